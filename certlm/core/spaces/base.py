"""The interfaces through which the loop, the solver and the reports use a space and its finite representation."""

from abc import ABC, abstractmethod
from typing import Any, Literal, Protocol

from flint import arb

from certlm.core.arithmetic.vector import UNIT, Array, BallVector, get_midpoints, map_elements, sqrt_nonnegative
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import DIRECTION, Node, Variable


class HilbertSpace(ABC):
    """Vectors of `size` elements with the inner product u^t W v. Gram products and `dot` work in any arithmetic."""

    dimension: Literal["finite", "infinite"] = "finite"
    first_index = 0  # of the visible elements
    is_diagonal = False  # whether W is diagonal

    def __init__(self, size: int) -> None:
        self.size, self.vector = size, Variable("vector", size, DIRECTION)
        self.gram_product: Node = self.vector  # W vector
        self.gram_solution: Node = self.vector  # W^-1 vector

    @abstractmethod
    def check_inner_product(self, context: EvaluationContext) -> None:
        """Prove that W is symmetric positive definite, or raise InputError."""

    @abstractmethod
    def bound_inverse_diagonal(self, context: EvaluationContext) -> Any:
        """Return balls whose upper endpoints bound the diagonal of W^-1."""

    @abstractmethod
    def bound_by_row_sums(self, context: EvaluationContext) -> tuple[Array, Array]:
        """Return weights with diag(lower) <= W <= diag(upper) as quadratic forms. `lower` may be negative."""

    @property
    def is_euclidean(self) -> bool:
        return self.gram_solution is self.vector

    def apply_gram[Vector: BallVector](self, context: EvaluationContext, vector: Vector) -> Vector:
        return vector if self.is_euclidean else context.evaluate_direction(self.gram_product, self.vector, vector)

    def solve_gram[Vector: BallVector](self, context: EvaluationContext, vector: Vector) -> Vector:
        return vector if self.is_euclidean else context.evaluate_direction(self.gram_solution, self.vector, vector)

    def dot(self, context: EvaluationContext, left: BallVector, right: BallVector) -> Any:
        return left @ self.apply_gram(context, right)

    def norm(self, context: EvaluationContext, vector: BallVector) -> arb:
        return sqrt_nonnegative(self.dot(context, vector, vector))

    def dual_norm(self, context: EvaluationContext, vector: BallVector) -> arb:
        """Return the norm of W^-1 `vector`."""
        return sqrt_nonnegative(vector @ self.solve_gram(context, vector))

    def enclose_unit_ball(self, context: EvaluationContext) -> Any:
        """Enclose the elements of every vector of norm at most 1."""
        return map_elements(sqrt_nonnegative, self.bound_inverse_diagonal(context)) * UNIT

    def split_midpoint(self, vector: BallVector) -> tuple[BallVector, BallVector]:
        """Enclose s and `vector` - s, for an s near `vector`."""
        midpoints = get_midpoints(vector)
        return midpoints, vector - midpoints

    def get_visible_elements(self, vector: BallVector) -> BallVector:
        """Return the elements of `vector` that results and reports show."""
        return vector


class Discretization(Protocol):
    """A representation of a problem by graphs of finite size, which enclose its truncation error.

    Its class selects the hypothesis rules, in `hypotheses.rules.registry`. The defaults describe no truncation.
    """

    is_exact: bool = True  # whether the elements of a vector are all of its coordinates
    is_diagonal: bool = False  # whether F' is diagonal by construction, which selects the diagonal search
    can_refine: bool = False

    def format_scope(self, X: HilbertSpace, Y: HilbertSpace) -> str:
        """Name the problem that the verdicts are about."""

    def check_consistency(self, fields: dict[str, Any]) -> bool:
        """Return whether the `fields` of a CompiledProblem belong to this discretization, or raise InputError."""

    def build_fields(self, refined: bool = False) -> dict[str, Any]:
        """Return the fields of a CompiledProblem that depend on the truncation: this one, or the next finer one."""
        return {}

    def enclose_truncation_error(self, vector: BallVector) -> arb:
        """Return a ball whose magnitude bounds the truncated part of `vector`, where that is an element of it."""
        return arb(0)

    def remove_truncated_part(self, vector: Array) -> Array:
        return vector

    def get_finite_noise(self) -> Node | None:
        """Return the noise as a Euclidean vector, if the data space is truncated but the noise is a finite list."""
        return None

    def explain_refinement_limit(self) -> str:
        return "the truncation error is too large"


class IdentityDiscretization(Discretization):
    """A finite-dimensional problem, which is its own representation."""

    def format_scope(self, X: HilbertSpace, Y: HilbertSpace) -> str:
        return f"the finite-dimensional problem as written (unknowns: {X.size}, data: {Y.size})"

    def check_consistency(self, fields: dict[str, Any]) -> bool:
        return all(fields[name].dimension == "finite" for name in ("x_space", "y_space"))
