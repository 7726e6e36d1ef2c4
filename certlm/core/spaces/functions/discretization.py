"""A problem on L2 or H1, and the graphs that evaluate it on piecewise polynomials with remainders."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from flint import fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import bound_max_abs
from certlm.core.graph.elementwise import Add
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically, substitute_nodes
from certlm.core.spaces.base import Discretization, HilbertSpace
from certlm.core.spaces.functions.lowering import GraphLowering
from certlm.core.spaces.functions.nodes import FunctionNode, KernelFormula
from certlm.core.spaces.functions.operations import X
from certlm.core.spaces.functions.polynomial import Partition
from certlm.core.spaces.functions.space import FunctionSpace, SobolevSpace
from certlm.errors import InputError, OutsideDomainError, UndecidedError

SPACES = {space.name: space for space in (FunctionSpace, SobolevSpace)}
VALIDATION_PRECISION = 64  # the degree of a function grows with the precision


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OutsideDomainError, UndecidedError) as reason:
        raise InputError(f"{name} must be defined and piecewise analytic on the closed interval: {reason}") from None


class FunctionProblem(NamedTuple):
    """Graphs of the `operations`. The breakpoints affect only how much is proved, but for the first and the last."""

    x_norm: str
    breakpoints: tuple[fmpq, ...]
    constraints: tuple[Node, ...]
    forward: Node
    x0: Node
    y_delta: Node | None = None
    noise: Node | None = None
    x_true: Node | None = None

    def build_fields(self) -> dict[str, Any]:
        """The fields of a CompiledProblem. `y_space` is among them only if Y is L2."""
        if self.x_norm not in SPACES:
            raise InputError('x_norm must be "L2" or "H1"')
        data_name, data = ("y_delta", self.y_delta) if self.noise is None else ("noise", self.noise)
        if data is None or (self.noise is not None and (self.y_delta is not None or self.x_true is None)):
            raise InputError("give either y_delta, or x_true and noise")
        partition = Partition(self.breakpoints)
        if self.x_norm == "H1" and partition.length > limits.SOBOLEV_LENGTH:
            raise InputError(
                f"in H1 the interval is longer than {limits.SOBOLEV_LENGTH}, which is the limit; rescale t"
            )
        lowering = GraphLowering(partition, self.x_norm == "H1")
        fields: dict[str, Any] = {"functions": self, "x_space": SPACES[self.x_norm](partition), "x_true": None}
        for name in ("x0", "x_true"):
            with _prefix_errors(name):
                if (formula := getattr(self, name)) is not None:
                    fields[name] = lowering.lower_state(formula)
        with _prefix_errors("domain"):
            fields["constraints"] = tuple(map(lowering.lower_constraint, self.constraints))
        with _prefix_errors("forward"):
            if not isinstance(forward := lowering.lower_graph(self.forward), Node):
                if len(forward) > 1:
                    raise InputError("it must give one function or a list of numbers, not a list of functions")
                forward, fields["y_space"] = forward[0].node, FunctionSpace(partition)
            if forward.level == CONSTANT:
                raise InputError("it must depend on x")
        with _prefix_errors(data_name):
            y_delta = lowering.lower_function(data).node if "y_space" in fields else lowering.lower_graph(data)
            if not isinstance(y_delta, Node) or y_delta.size != forward.size:
                raise InputError(f"forward gives {forward.size} numbers, so it must be a list of that many")
        if self.noise is not None:
            y_delta = Add(substitute_nodes(forward, {X: fields["x_true"]}), y_delta)
        return fields | {"forward": forward, "y_delta": y_delta}


class FunctionDiscretization(Discretization):
    """Each function chooses its own degree from the precision, so there is nothing else to refine."""

    is_exact = False

    def __init__(self, problem: FunctionProblem) -> None:
        self.problem = problem

    def format_scope(self, X: HilbertSpace, Y: HilbertSpace) -> str:
        data = Y if isinstance(Y, FunctionSpace) else f"{Y.size} numbers"
        return f"the continuous problem from {X} to {data} (no discretization error)"

    def check_consistency(self, fields: dict[str, Any]) -> bool:
        expected, context = self.problem.build_fields(), EvaluationContext(Arithmetic.BALL)
        spaces = {name: expected.pop(name, None) for name in ("x_space", "y_space")}
        if any(fields[name] != value for name, value in expected.items()) or any(
            fields[name].dimension != "finite" if space is None else not space.is_equal(fields[name])
            for name, space in spaces.items()
        ):
            return False
        nodes = sort_topologically([fields["forward"], *fields["constraints"]])
        roots = [("forward", node) for node in nodes if node.level == CONSTANT and isinstance(node, FunctionNode)]
        for name, node in roots + [(name, fields[name]) for name in ("x0", "x_true", "y_delta") if fields[name]]:
            with _prefix_errors(name), use_precision(VALIDATION_PRECISION):
                if node.level != CONSTANT:
                    raise InputError("it must not depend on x")
                values = context[node]
                if not (isinstance(node, KernelFormula) or is_within_magnitude_limit(bound_max_abs(values))):
                    raise InputError(f"it is past the limit of 2**±{limits.EXPONENT} on magnitudes")
        return True
