"""A problem as graphs and exact numbers, with no user code."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from certlm.core.arithmetic.vector import Array, BallVector
from certlm.core.graph.autodiff import build_cotangent, build_tangent, build_tangents
from certlm.core.graph.constants import create_unit_vector, create_zeros
from certlm.core.graph.domains import POSITIVE, BoundaryError
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear_fusion import fuse_linear_updates
from certlm.core.graph.node import DIRECTION, STATE, Node, Variable
from certlm.core.graph.scalar_program import ProgramEvaluation, ScalarProgram, compile_scalar_program
from certlm.core.problem.boundary import check_boundary
from certlm.core.problem.source import ProblemSource
from certlm.core.spaces.base import Discretization, HilbertSpace, IdentityDiscretization
from certlm.core.spaces.functions.discretization import FunctionDiscretization, FunctionProblem
from certlm.core.spaces.l2.discretization import HeadDiscretization, SequenceProblem
from certlm.errors import OutsideDomainError, UndecidedError

INPUT_PRECISION = 512  # bits at which every constant must be proved defined
DENSE_JACOBIAN_LIMIT = 12  # up to here, derivatives are formed as matrices


def create_state_variable(size: int) -> Variable:
    return Variable("x", size, STATE)


@dataclass(frozen=True, eq=False)
class CompiledProblem:
    """All nodes but `forward` and `constraints` are constant. U is where F is smooth and each constraint positive."""

    forward: Node
    constraints: tuple[Node, ...]
    x_space: HilbertSpace
    y_space: HilbertSpace
    x0: Node
    y_delta: Node
    delta: Node
    sigma: Node
    tau: Node
    max_steps: int
    x_true: Node | None = None
    radius: Node | None = None
    M: Node | None = None
    c: Node | None = None
    error_bound: Node | None = None
    gamma: Node | None = None
    name: str = "problem"
    title: str = ""
    x_shape: tuple[int, ...] | None = None  # of the results, if x0 has several axes; no proof uses it
    source: ProblemSource | None = None  # for reports; no proof uses it
    sequence: SequenceProblem | None = None  # on l2, the source of the spaces and of the vector graphs
    functions: FunctionProblem | None = None  # on L2 and H1, likewise

    @cached_property
    def discretization(self) -> Discretization:
        if self.functions is not None:
            return FunctionDiscretization(self.functions)
        return IdentityDiscretization() if self.sequence is None else HeadDiscretization(self.sequence, self.head)

    @property
    def equation(self) -> CompiledProblem | SequenceProblem | FunctionProblem:
        """F, x0 and the data as the user states them, before any truncation."""
        return self.sequence or self.functions or self

    @property
    def head(self) -> int:
        """The number of unknowns that are not truncated."""
        return self.x_space.size - (self.sequence is not None)

    def with_head(self, head: int) -> CompiledProblem:
        """Return the same problem, on l2 with `head` terms."""
        return self if self.sequence is None else replace(self, **self.sequence.build_fields(head))

    def refine_discretization(self) -> CompiledProblem:
        return replace(self, **self.discretization.build_fields(refined=True))

    @cached_property
    def x(self) -> Variable:
        return create_state_variable(self.x_space.size)

    @cached_property
    def uses_dense_jacobian(self) -> bool:
        return self.x.size <= DENSE_JACOBIAN_LIMIT and self.discretization.is_exact

    @cached_property
    def scalar_program(self) -> ScalarProgram | None:
        """F as a flat program, where that is faster than the graph."""
        return compile_scalar_program(self.forward, self.x) if self.uses_dense_jacobian else None

    @property
    def fused(self) -> CompiledProblem:
        """The same problem, with a graph of F on which the radii of balls grow less."""
        return self._fused_problem or self

    @cached_property
    def _fused_problem(self) -> CompiledProblem | None:
        if not self.discretization.is_exact or self.scalar_program is not None:
            return None
        forward = fuse_linear_updates(self.forward)
        return None if forward is self.forward else replace(self, forward=forward)

    @cached_property
    def v(self) -> Variable:
        return Variable("v", self.x_space.size, DIRECTION)

    @cached_property
    def w(self) -> Variable:
        return Variable("w", self.y_space.size, DIRECTION)

    @cached_property
    def tangents(self) -> dict[Node, Node]:
        """The derivative along v of each node that depends on x."""
        return build_tangents([self.forward], self.x, self.v)

    @cached_property
    def derivative(self) -> Node:
        """F'(x) v"""
        return self.tangents.get(self.forward) or create_zeros(self.forward.size)

    @cached_property
    def second_derivative(self) -> Node:
        """F''(x)[v, v]"""
        return build_tangent(self.derivative, self.x, self.v)

    @cached_property
    def transpose(self) -> Node:
        """F'(x)^t w, which is not the adjoint."""
        return build_cotangent(self.forward, self.x, self.w)

    def apply_adjoint[Vector: BallVector](self, context: EvaluationContext, vector: Vector) -> Vector:
        """T* vector, in the arithmetic of a context that holds x."""
        return self.x_space.solve_gram(
            context, context.evaluate_direction(self.transpose, self.w, self.y_space.apply_gram(context, vector))
        )

    def build_partial(self, node: Node, index: int) -> Node:
        """The derivative of a node with respect to element `index` of x."""
        return build_tangent(node, self.x, create_unit_vector(self.x.size, index))

    @cached_property
    def columns(self) -> list[Node]:
        return [self.build_partial(self.forward, index) for index in range(self.x.size)]

    @cached_property
    def second_partials(self) -> dict[tuple[int, int], Node]:
        """The second partial derivatives (i, j) with j <= i that are not zero by structure."""
        zero = create_zeros(self.forward.size)
        partials = {
            (i, j): self.build_partial(column, j) for i, column in enumerate(self.columns) for j in range(i + 1)
        }
        return {pair: node for pair, node in partials.items() if node is not zero}

    def evaluate_partials(self, context: EvaluationContext) -> GraphEvaluation | ProgramEvaluation:
        """For few unknowns. A scalar program that proves F smooth also stores the value of F in `context`."""
        if self.scalar_program is not None:
            with suppress(UndecidedError, OutsideDomainError):  # the graph tells these two cases apart
                evaluation = ProgramEvaluation(self.scalar_program, context.constants, context[self.x])
                context.values.setdefault(self.forward, evaluation.value)
                return evaluation
        return GraphEvaluation(self, context)

    def compute_initial_residual(self, constants: EvaluationContext) -> Array:
        return constants[self.y_delta] - constants.bind_variables({self.x: constants[self.x0]})[self.forward]

    def evaluate_forward(self, context: EvaluationContext) -> Array:
        """Return F(x) and prove x in U. Raise OutsideDomainError if x is proved outside U, else UndecidedError."""
        undecided_error = None
        for node in (*self.constraints, self.forward):
            try:
                values = context[node]
                if node in self.constraints:
                    POSITIVE.check_membership(values, "the margin of an inequality of the domain")
            except UndecidedError as reason:  # a later test may still prove that x is outside
                if isinstance(reason, BoundaryError) and self.functions is None:
                    check_boundary(reason, node, self.x, context)
                undecided_error = reason
        if undecided_error is not None:
            raise undecided_error
        return values


@dataclass(frozen=True)
class GraphEvaluation:
    """The partial derivatives of F, each from its own graph."""

    instance: CompiledProblem
    context: EvaluationContext

    def compute_columns(self) -> list[BallVector]:
        return [self.context[column] for column in self.instance.columns]

    def compute_second_partials(self) -> dict[tuple[int, int], BallVector]:
        """For the pairs (i, j) with j <= i. A missing one is zero."""
        return {pair: self.context[node] for pair, node in self.instance.second_partials.items()}
