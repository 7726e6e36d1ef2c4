"""The list of rules, and the best bounds that they prove for F on the ball."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import ZERO, Array
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.norms import bound_abs, bound_gram_by_diagonals, bound_norm_ratio
from certlm.core.hypotheses.rules import composition
from certlm.core.hypotheses.rules.affine_solve import bound_affine_solve
from certlm.core.hypotheses.rules.functions import bound_function_map
from certlm.core.hypotheses.rules.hammerstein import bound_hammerstein
from certlm.core.hypotheses.rules.l2_diagonal import bound_diagonal_map
from certlm.core.hypotheses.rules.linear_solve import bound_coefficient_solve
from certlm.core.hypotheses.rules.pieces import restrict_to_piece
from certlm.core.hypotheses.rules.subdivision import bound_by_subdivision, generate_box_covers
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.base import Discretization, IdentityDiscretization
from certlm.core.spaces.functions.discretization import FunctionDiscretization
from certlm.core.spaces.l2.discretization import HeadDiscretization
from certlm.errors import OutsideDomainError, UndecidedError
from certlm.memory import MEMORY_ERRORS, describe_resource_error

PRECISION = 128  # fixed, so that the constants are the same in every run
_MAX_DEPTH, _MAX_VISITS = 40, 2000

type Rule = Callable[[HypothesisBall, Node, Array, composition.DeriveBounds], ConeBounds | None]
NODE_RULES: list[Rule] = [
    composition.bound_elementwise,
    composition.bound_quotient,
    composition.bound_concatenation,
    composition.bound_gather,
    composition.bound_linear_composition,
    bound_coefficient_solve,
    bound_affine_solve,
    bound_hammerstein,
]


class Derivation(NamedTuple):
    """What one or more rules prove on the ball."""

    bounds: list[ConeBounds]  # each also proves that F is smooth
    constraints_hold: bool
    obstacle: str

    def get_best_bound(self, name: str) -> tuple[arb | None, str]:
        """The least M or c and its rule, or None and the obstacle."""
        pairs = ((getattr(bounds, name), bounds.rule) for bounds in self.bounds)
        finite_pairs = (pair for pair in pairs if is_within_magnitude_limit(pair[0]))
        return min(finite_pairs, key=lambda pair: pair[0], default=(None, self.obstacle))


def _derive_finite_dimensional(
    instance: CompiledProblem, extent: arb, is_exhaustive: bool = False, quick: bool = False
) -> Derivation:
    ball = HypothesisBall(instance, extent, is_exhaustive)
    if (piece := restrict_to_piece(ball)) is not instance:
        instance, ball = piece, HypothesisBall(piece, extent, is_exhaustive)
    evaluator, results = RuleEvaluator(ball), []
    lower, upper = bound_gram_by_diagonals(ball.context, instance.y_space)
    with suppress(UndecidedError):
        results.append(evaluator.derive_bounds(instance.forward, upper))
    if instance.uses_dense_jacobian and (is_exhaustive or not (results and _is_sufficient(ball, results[0]))):
        try:
            results.append(bound_by_subdivision(ball, upper, quick))
            evaluator.obstacles.append(
                "the form of F gives no finite constant, and F' varies too much on boxes or may lose rank"
            )
        except (UndecidedError, OutsideDomainError) as reason:
            evaluator.obstacles.append(str(reason))
    factor = bound_norm_ratio(lower, upper)
    results = [bounds._replace(c=composition.scale_cone_constant(bounds.c, factor)) for bounds in results]
    evaluator.obstacles.append("the form of F gives no finite constant, and there are too many unknowns for boxes")
    return Derivation(results, _prove_constraints(ball), evaluator.obstacles[0])


def _derive_on_l2(instance: CompiledProblem, extent: arb) -> Derivation:
    bounds, obstacle = bound_diagonal_map(instance, extent)
    return Derivation(bounds, True, obstacle)


# The rules for each class of discretization. `extent` is an upper bound on 2r.
METHODS: dict[type[Discretization], Callable[[CompiledProblem, arb], Derivation]] = {
    IdentityDiscretization: _derive_finite_dimensional,
    HeadDiscretization: _derive_on_l2,
    FunctionDiscretization: lambda instance, extent: Derivation(*bound_function_map(instance, extent)),
}

_DERIVATION_CACHE: WeakKeyDictionary[CompiledProblem, dict[tuple[fmpq | Node, bool], Derivation]] = WeakKeyDictionary()


def derive_constants(instance: CompiledProblem, radius: fmpq | Node, quick: bool = False) -> Derivation:
    """With `quick`, box subdivision stops at a coarser cover, so the bounds may be larger but never smaller."""
    cache, quick = _DERIVATION_CACHE.setdefault(instance, {}), quick and instance.uses_dense_jacobian
    if (radius, quick) not in cache:
        method = partial(_derive_finite_dimensional, quick=True) if quick else METHODS[type(instance.discretization)]
        try:
            with use_precision(PRECISION):
                cache[radius, quick] = method(instance, _bound_extent(radius))
        except MEMORY_ERRORS as error:  # not cached, since the available memory changes
            return Derivation([], False, describe_resource_error(error))
    return cache[radius, quick]


def extend_derivation(instance: CompiledProblem, radius: fmpq | Node) -> None:
    """Make `derive_constants` return the bounds of every rule, with no limit on the work of box subdivision."""
    if isinstance(instance.discretization, IdentityDiscretization):
        with use_precision(PRECISION):
            derivation = _derive_finite_dimensional(instance, _bound_extent(radius), is_exhaustive=True)
        _DERIVATION_CACHE.setdefault(instance, {})[radius, False] = derivation


def _bound_extent(radius: fmpq | Node) -> arb:
    context = EvaluationContext(Arithmetic.BALL)
    return bound_abs(2 * (context.evaluate_scalar(radius) if isinstance(radius, Node) else arb(radius)))


class RuleEvaluator:
    """Applies the rules from the top of the graph downward."""

    def __init__(self, ball: HypothesisBall) -> None:
        self.ball, self.obstacles, self.depth, self.visits = ball, list[str](), 0, 0

    def derive_bounds(self, node: Node, weights: Array) -> ConeBounds:
        self.visits += 1
        if self.depth > _MAX_DEPTH or self.visits > _MAX_VISITS:
            raise UndecidedError("the graph is too large for the rules")
        rules: list[Rule] = [composition.bound_affine] if self.ball.is_affine(node) else NODE_RULES
        results = self._apply_rules(rules, node, weights)
        if not results or self.ball.is_exhaustive:
            results += self._apply_rules([composition.bound_by_enclosure], node, weights)
        if not results:
            raise UndecidedError(self.obstacles[0])
        return min(results, key=lambda bounds: bounds.c)._replace(M=min(bounds.M for bounds in results))

    def _apply_rules(self, rules: list[Rule], node: Node, weights: Array) -> list[ConeBounds]:
        results = []
        self.depth += 1
        for rule in rules:
            try:
                results.append(rule(self.ball, node, weights, self.derive_bounds))
            except (UndecidedError, OutsideDomainError) as reason:
                self.obstacles.append(str(reason))
        self.depth -= 1
        return [bounds for bounds in results if bounds is not None]


def _is_sufficient(ball: HypothesisBall, bounds: ConeBounds) -> bool:
    """Boxes are slow, so they are tried only if c r > 1/4 or if a declared constant is not yet proved."""
    declared = ((ball.instance.M, bounds.M), (ball.instance.c, bounds.c))
    met = all(node is None or value <= ball.context.evaluate_scalar(node) for node, value in declared)
    return bounds.c.is_zero() or (met and bounds.c * ball.extent <= 0.5)


def _prove_constraints(ball: HypothesisBall) -> bool:
    if not (constraints := ball.instance.constraints):
        return True
    with suppress(UndecidedError, OutsideDomainError):
        for contexts in generate_box_covers(ball):
            with suppress(UndecidedError):
                if all((context[node] > ZERO).all() for context in contexts for node in constraints):
                    return True
    return False
