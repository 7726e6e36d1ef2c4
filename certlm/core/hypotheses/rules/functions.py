"""M and c for problems on L2 and H1. docs/theory/function-spaces.md derives the rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import ZERO, Array, bound_max_abs, create_object_array, is_all_positive
from certlm.core.graph.autodiff import build_tangent, find_affine_nodes
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Gather
from certlm.core.graph.node import CONSTANT, STATE, Arithmetic, Node, Variable, rebuild_node, sort_topologically
from certlm.core.hypotheses.ball import ConeBounds
from certlm.core.hypotheses.norms import INFINITY, bound_abs
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.functions import nodes
from certlm.core.spaces.functions.discretization import VALIDATION_PRECISION
from certlm.core.spaces.functions.model import FunctionModel, create_constant, create_unit_ball
from certlm.core.spaces.functions.sobolev import bound_embedding
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.core.spaces.functions.two_point import FLUX, VALUE, solve_two_point
from certlm.errors import OutsideDomainError, UndecidedError

_SUBINTERVAL_COUNT = 512
_NO_RULE = "F is none of g(Kx), the potential problem, the groundwater problem and a Hammerstein equation"


class ScalarBounds(NamedTuple):
    """Bounds for g on the range of its argument, with l = g'' / g'."""

    slope: arb  # |g'|
    log_slope: arb  # |l|
    log_curvature: arb  # |l'|, which is infinite if g depends on t


def bound_weighted_mean(exponent: arb) -> arb:
    """chi(y) = 1 / (1 - exp(-y)) - 1 / y, the mean of [0, 1] under the weight exp(y theta). It increases with y."""
    y = bound_abs(exponent).max(2.0**-10)
    return bound_abs(-1 / (-y).expm1() - 1 / y) if y.is_finite() else INFINITY


def _list_variable_inputs(node: Node) -> list[Node]:
    return [operand for operand in node.inputs if operand.level != CONSTANT]


def _strip_affine_maps(node: Node, is_pointwise: bool) -> Node:
    """Removes constant shifts and numeric factors. With `is_pointwise`, also function factors and point evaluation."""
    while len(operands := _list_variable_inputs(node)) == 1:
        is_scaling = isinstance(node, Multiply) and any(
            isinstance(factor, nodes.ConstantFunction) and factor.level == CONSTANT for factor in node.inputs
        )
        is_selection = isinstance(node, Multiply | Gather | Concatenate | nodes.PointValues)
        if not (isinstance(node, Add | Negate) or is_scaling or (is_pointwise and is_selection)):
            break
        node = operands[0]
    return node


def _find_argument(root: Node, is_final: Callable[[Node], bool]) -> Node | None:
    """The first node that `is_final` and of which `root` is a pointwise function."""
    frontier = {root}
    for node in reversed(sort_topologically([root])):
        if node in frontier:
            if frontier == {node} and is_final(node):
                return node
            if not isinstance(node, Add | Multiply | Negate | nodes.Composition):
                return None
            frontier = (frontier - {node}) | set(_list_variable_inputs(node))
    return None


def _is_function(node: Node) -> bool:
    while isinstance(node, Add | Multiply | Negate):
        node = _list_variable_inputs(node)[0]
    is_number = isinstance(node, nodes.Integral | nodes.PointValues)
    return isinstance(node, Variable | nodes.FunctionNode) and not is_number


class FunctionRules:
    """Each rule returns None unless F has its form. A result also proves that F is smooth on the ball."""

    def __init__(self, instance: CompiledProblem, extent: arb) -> None:
        assert isinstance(instance.x_space, FunctionSpace)
        self.instance, self.extent, self.partition = instance, extent, instance.x_space.partition
        self.constants = EvaluationContext(Arithmetic.BALL)
        self.unit_ball = instance.x_space.enclose_unit_ball(self.constants)
        self.ball = self.constants.bind_variables({instance.x: self.constants[instance.x0] + self.unit_ball * extent})
        self.directions = self.ball.bind_variables({instance.v: self.unit_ball})
        self.affine_nodes = find_affine_nodes(instance.forward, instance.x)
        # The rules in norm need Y = L2; the pointwise one holds in every diagonal norm.
        is_l2 = isinstance(instance.y_space, FunctionSpace)
        self.core = _strip_affine_maps(instance.forward, is_pointwise=False) if is_l2 else None
        self.has_diagonal_norm = is_l2 or instance.y_space.is_diagonal

    def enclose_tangent(self, node: Node) -> Any:
        return self.directions[self.instance.tangents[node]][0]

    def bound_l2_gain(self, node: Node) -> arb:
        """A bound on the norm of the derivative of a function, into L2."""
        gain = bound_abs(self.enclose_tangent(node).enclose_norm())
        if isinstance(node, nodes.Antiderivative):
            return bound_abs(gain.min(self.bound_l2_gain(node.inputs[0]) * self.partition.length * 2 / arb.pi()))
        return gain

    def bound_derivative(self, tangents: dict[Node, FunctionModel]) -> arb:
        """M, from enclosures of the derivatives of some nodes on the unit ball."""
        instance = self.instance
        values = {instance.tangents[node]: create_object_array([model]) for node, model in tangents.items()}
        image = self.ball.bind_variables({instance.v: self.unit_ball, **values})[instance.derivative]
        return bound_abs(instance.y_space.norm(self.constants, image))

    def bound_by_enclosure(self) -> ConeBounds:
        self.ball[self.instance.forward]  # raises unless F is proved smooth
        M = self.bound_derivative({})
        if self.core is not None and self.core in self.instance.tangents:
            M = M.min(
                self.bound_derivative({self.core: create_unit_ball(self.partition) * self.bound_l2_gain(self.core)})
            )
        if self.instance.forward in self.affine_nodes:
            return ConeBounds(bound_abs(M), ZERO, "affine map")
        return ConeBounds(bound_abs(M), INFINITY, "enclosure of the derivative")

    def bound_scalar_function(self, outer: Node, argument: Node) -> ScalarBounds:
        """`outer` as g(t, argument). Each function of t alone is replaced by its range."""
        minimum, maximum = self.ball[argument][0].enclose_extrema()
        low, width = minimum.lower(), maximum.upper() - minimum.lower()
        offsets = (arb(index + 0.5, 0.5) / _SUBINTERVAL_COUNT for index in range(_SUBINTERVAL_COUNT))
        scalars: dict[Node, Node] = {argument: (u := Variable("u", 1, STATE))}
        values: dict[Node, Array] = {u: create_object_array(low + width * offset for offset in offsets)}
        is_autonomous = True
        for node in sort_topologically([outer], lambda n: () if n is argument or n.level == CONSTANT else n.inputs):
            if node.level == CONSTANT:
                scalars[node] = parameter = Variable(f"parameter {len(scalars)}", 1, STATE)
                values[parameter] = create_object_array([arb.union(*self.constants[node][0].enclose_extrema())])
                is_autonomous &= isinstance(node, nodes.ConstantFunction)
            elif isinstance(node, nodes.Composition) and node is not argument:
                scalars[node] = ElementwiseFunction(node.name, scalars[node.inputs[0]])
            elif node is not argument:
                scalars[node] = rebuild_node(node, scalars)
        derivatives = [scalars[outer]]
        for _ in range(3):
            derivatives.append(build_tangent(derivatives[-1], u, ONE))
        context = self.constants.bind_variables(values)
        _, first, second, third = (context[derivative] for derivative in derivatives)  # proves g smooth
        ratio = second / first
        log_curvature = bound_abs(bound_max_abs(third / first - ratio * ratio)) if is_autonomous else INFINITY
        return ScalarBounds(bound_abs(bound_max_abs(first)), bound_abs(bound_max_abs(ratio)), log_curvature)

    def bound_superposition_derivative(self, outer: Node, argument: Node, slope: arb) -> arb:
        """M, for an F that is an affine map of `outer`."""
        zero = create_constant(self.partition, 0)
        M = self.bound_derivative({outer: zero.widen(slope * self.enclose_tangent(argument).bound_supremum())})
        if isinstance(self.instance.y_space, FunctionSpace):
            M = M.min(self.bound_derivative({outer: zero.widen(l2_radius=slope * self.bound_l2_gain(argument))}))
        return bound_abs(M)

    def bound_superposition(self) -> ConeBounds | None:
        outer = _strip_affine_maps(self.instance.forward, is_pointwise=True)
        if outer in self.affine_nodes or not (self.has_diagonal_norm and _is_function(outer)):
            return None
        if (argument := _find_argument(outer, self.affine_nodes.__contains__)) is None:
            return None
        bounds = self.bound_scalar_function(outer, argument)
        rate = bounds.log_slope * self.enclose_tangent(argument).bound_supremum()
        c = bound_abs(rate * bound_weighted_mean(rate * 2 * self.extent))
        M = self.bound_superposition_derivative(outer, argument, bounds.slope)
        return ConeBounds(M, c, "pointwise function of an affine map")

    def bound_state_slope(self) -> arb:
        """A bound on the L2 norm of x' on the ball, in H1."""
        return self.constants[self.instance.x0][0].slope.enclose_norm() + self.extent  # type: ignore[no-any-return]

    def bound_hammerstein(self) -> ConeBounds | None:
        if not isinstance(self.core, nodes.Antiderivative) or self.core in self.affine_nodes:
            return None
        outer = _strip_affine_maps(self.core.inputs[0], is_pointwise=True)
        if (argument := _find_argument(outer, lambda node: isinstance(node, nodes.Embedding))) is None:
            return None
        slope, log_slope, log_curvature = self.bound_scalar_function(outer, argument)
        kappa = bound_embedding(self.partition)
        mean = bound_weighted_mean(exponent := log_slope * kappa * 2 * self.extent)
        variation = (1 + exponent * mean) * (log_slope + log_curvature * kappa * self.bound_state_slope())
        c = bound_abs(mean * (log_slope * kappa + self.partition.root_length * variation))
        return ConeBounds(self.bound_superposition_derivative(outer, argument, slope), c, "Hammerstein equation in H1")

    def bound_green_norm(self, solve: Node, row: int) -> arb:
        """The norm from f in L2 to the supremum of u or of the flux, for every x in the ball."""
        b, q = (self.ball[coefficient][0] for coefficient in solve.inputs[:2])
        return solve_two_point(b, q, create_unit_ball(self.partition), row, VALUE).bound_supremum()

    def bound_potential(self) -> ConeBounds | None:
        if not isinstance(solve := self.core, nodes.TwoPointSolve):
            return None
        b, q, source = solve.inputs
        if not (b.level == source.level == CONSTANT and q in self.affine_nodes):
            return None
        c = bound_abs(self.bound_green_norm(solve, VALUE) * self.bound_l2_gain(q))
        return self.bound_by_enclosure()._replace(c=c, rule="potential problem")

    def bound_groundwater(self) -> ConeBounds | None:
        if not isinstance(solve := self.core, nodes.TwoPointSolve):
            return None
        b, q, source = solve.inputs
        if not (q.level == source.level == CONSTANT and isinstance(a := b.inputs[0], nodes.Embedding)):
            return None
        bounds, kappa = self.bound_by_enclosure(), bound_embedding(self.partition)
        b_bound = 1 / arb.union(*self.ball[a][0].enclose_extrema()).abs_lower()
        flux_term = self.bound_green_norm(solve, FLUX) * (1 + kappa * b_bound * self.bound_state_slope())
        source_term = kappa * (1 + self.constants[q][0].enclose_norm() * self.bound_green_norm(solve, VALUE))
        return bounds._replace(c=bound_abs(b_bound * (flux_term + source_term)), rule="groundwater problem in H1")

    def prove_constraints(self) -> bool:
        try:
            return all(is_all_positive(self.ball[node]) for node in self.instance.constraints)
        except UndecidedError, OutsideDomainError:
            return False


def bound_function_map(instance: CompiledProblem, extent: arb) -> tuple[list[ConeBounds], bool, str]:
    """The bounds on the ball of radius `extent`, whether the constraints hold there, and the obstacle to a finite c."""
    results, obstacles = [], []
    with use_precision(VALIDATION_PRECISION):
        rules = FunctionRules(instance, extent)
        specific_rules = (
            rules.bound_superposition,
            rules.bound_hammerstein,
            rules.bound_potential,
            rules.bound_groundwater,
        )
        for rule in (*specific_rules, rules.bound_by_enclosure):
            try:
                if (bounds := rule()) is not None:
                    results.append(bounds)
                    obstacles += ["g'' / g' is not proved bounded on the ball"] * (rule in specific_rules)
            except (UndecidedError, OutsideDomainError) as reason:
                obstacles.append(f"on the ball, {reason}")
        return results, rules.prove_constraints(), [*obstacles, _NO_RULE][0]
