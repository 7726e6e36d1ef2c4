"""Chooses the radius, and looks for counterexamples to unproved hypotheses. The results are untrusted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_magnitude_exponent, is_within_magnitude_limit
from certlm.core.arithmetic.rounding import round_up_decimal
from certlm.core.arithmetic.vector import (
    ZERO,
    Array,
    BallVector,
    create_filled_vector,
    get_midpoints,
    map_elements,
    to_balls,
)
from certlm.core.graph.autodiff import build_cotangent, build_tangent
from certlm.core.graph.constants import create_unit_vector
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.hypotheses import Witnesses
from certlm.core.hypotheses.checker import RADIUS_DIGITS, is_derivation_optional
from certlm.core.hypotheses.constants import evaluate_positive_constant
from certlm.core.hypotheses.results import FALLBACK_RADIUS, compute_c_limit, compute_initial_error, compute_min_error
from certlm.core.hypotheses.rules.registry import PRECISION, Derivation, derive_constants
from certlm.core.hypotheses.witnesses import has_divisor_sign_change, validate_witness
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import OutsideDomainError, UndecidedError
from certlm.memory import MEMORY_ERRORS
from certlm.search.cone_search import MAX_OFFSET, ConeSearch, list_test_directions
from certlm_lemmas.numbers import to_ball
lazy from certlm.search.functions.witness_search import FunctionWitnessSearch  # it imports this module

_EVALUATION_BUDGET = 300_000  # elements evaluated in one search


def find_witnesses(instance: CompiledProblem, states: Sequence[BallVector] = ()) -> Witnesses:
    """`states` approximate the iterates of the run, whose pairs are tried first."""
    with use_precision(PRECISION):
        e0 = compute_initial_error(instance)
        if instance.radius is None and (e0 is None or not is_within_magnitude_limit(to_ball(e0) * 2)):
            return Witnesses()
        radius = instance.radius or choose_default_radius(to_ball(0 if e0 is None else e0))
        c_upper = derive_constants(instance, radius, quick=True).get_best_bound("c")[0]
        inner_radius, target = _get_search_bounds(instance, radius, c_upper)
        lower_bound_pair, c_lower = None, fmpq(0)
        if inner_radius > 0 and not (c_upper is not None and c_upper.is_zero()):
            cone_search_type = ConeSearch if instance.functions is None else FunctionWitnessSearch
            with suppress(*MEMORY_ERRORS):
                lower_bound_pair, c_lower = cone_search_type(instance, 2 * inner_radius).find_best_pair(states, target)
        quick = instance.x_true is not None and is_derivation_optional(instance, c_lower)
        if isinstance(radius, fmpq) and not quick:
            radius = _tighten_radius(instance, to_ball(0 if e0 is None else e0), radius)
        radius_choice = arb(radius).lower() if isinstance(radius, fmpq) else None
        derivation, radii = derive_constants(instance, radius, quick), [inner_radius] if inner_radius > 0 else []
        if radius_choice is not None and (instance.x_true is None or not radii):
            radii.append(radius_choice)  # a witness in the rest of the ball still rules out `assumed`
        unproved = _find_unproved(instance, derivation)
        if instance.c is not None and c_lower > _get_declared(instance, "c"):
            unproved.discard("c")
        search_type = WitnessSearch if instance.functions is None else FunctionWitnessSearch
        searches = [search_type(instance, (2 * radius).mid()) for radius in radii if unproved]

        def find_witness[Witness](name: str, method: Callable[[WitnessSearch], Witness | None]) -> Witness | None:
            result = (method(search) for search in searches if name in unproved)
            with suppress(*MEMORY_ERRORS):
                return next((witness for witness in result if witness is not None), None)
            return None

        return Witnesses(
            radius_choice,
            find_witness("c", lambda search: search.find_cone_pair(_get_declared(instance, "c"))),
            find_witness("M", lambda search: search.find_norm_witness(_get_declared(instance, "M"))),
            find_witness("domain", lambda search: search.find_outside_point()),
            lower_bound_pair,
        )


def _get_search_bounds(instance: CompiledProblem, radius: Node | fmpq, c_upper: arb | None) -> tuple[arb, arb | None]:
    """The r for which a witness within 2 r refutes, and the cone ratio that refutes the declared c and the start.

    The ratio is None if `c_upper` proves both.
    """
    value = to_ball(radius if isinstance(radius, fmpq) else evaluate_positive_constant(radius, exact=False))
    min_error = None
    if instance.x_true or instance.error_bound:
        M = None if instance.x_true else derive_constants(instance, radius).get_best_bound("M")[0]
        min_error = to_ball(compute_min_error(instance, value, M))
    limits = [compute_c_limit(instance, min_error), _get_declared(instance, "c") if instance.c else None]
    attainable = [limit for limit in limits if limit is not None and (c_upper is None or not c_upper < limit)]
    target = max((limit.upper() * 1.002 for limit in attainable), default=None)  # c_lower is rounded
    return value if instance.radius or min_error is None else min_error.min(value).lower(), target


def choose_default_radius(e0: arb) -> fmpq:
    """A short decimal just above e0."""
    return round_up_decimal(e0 * 1.005 if e0 > 0 else FALLBACK_RADIUS, 3)


def _tighten_radius(instance: CompiledProblem, e0: arb, default: fmpq) -> fmpq:
    """A radius nearer to e0 if that proves more of the hypotheses, and otherwise `default`."""
    if e0 > 0 and (unproved := _find_unproved(instance, derive_constants(instance, default))):
        tight = round_up_decimal(e0 * 1.000001, RADIUS_DIGITS)
        if _find_unproved(instance, derive_constants(instance, tight)) < unproved:
            return tight
    return default


def _get_declared(instance: CompiledProblem, name: str) -> arb:
    return to_ball(evaluate_positive_constant(getattr(instance, name), exact=False))


def _find_unproved(instance: CompiledProblem, derivation: Derivation) -> set[str]:
    """Which of the domain and the declared M and c `derivation` does not prove."""
    unproved = set() if derivation.bounds and derivation.constraints_hold else {"domain"}
    for name in ("M", "c"):
        bound = derivation.get_best_bound(name)[0]
        if getattr(instance, name) is not None and not (bound is not None and bound <= _get_declared(instance, name)):
            unproved.add(name)
    return unproved


class WitnessSearch:
    """Works on the midpoints of balls, so that no scale overflows and no remainder is lost to cancellation.

    An offset is a vector of norm less than 1, which represents the point x0 + extent * offset.
    """

    def __init__(self, instance: CompiledProblem, extent: arb) -> None:
        self.instance, self.extent, self.context = instance, extent, EvaluationContext(Arithmetic.BALL)
        self.X, self.Y, self.n = instance.x_space, instance.y_space, instance.x.size
        self.random = np.random.default_rng(0)
        self.origin: Array = create_filled_vector(self.n)
        cost = sum(node.size for node in sort_topologically([instance.forward]) if node.level != CONSTANT)
        self.trial_count = int(np.clip(_EVALUATION_BUDGET // (cost + 1), 10, 600))

    def to_point(self, offset: Array) -> Array:
        point: Array = self.context[self.instance.x0] + offset * self.extent
        return get_midpoints(point)

    def create_context(self, offset: Array) -> EvaluationContext:
        return self.context.bind_variables({self.instance.x: self.to_point(offset)})

    def normalize_vector(self, vector: Array) -> Array:
        vector = self.instance.discretization.remove_truncated_part(vector)
        size = self.X.norm(self.context, vector)
        return get_midpoints(vector * (MAX_OFFSET / size)) if size > 0 and size.is_finite() else self.origin

    def clip_to_ball(self, offset: Array) -> Array:
        return (
            get_midpoints(offset) if self.X.norm(self.context, offset) < MAX_OFFSET else self.normalize_vector(offset)
        )

    def sample_direction(self) -> Array:
        return self.normalize_vector(to_balls(self.random.standard_normal(self.n)))

    def list_directions(self) -> list[Array]:
        """Smooth, oscillating and concentrated ones, with both signs."""
        shapes = [self.normalize_vector(to_balls(shape)) for shape in list_test_directions(self.n)]
        return [*shapes, *(-shape for shape in shapes)]

    def maximize_score(
        self, score: Callable[..., arb], starts: list[list[Array]], threshold: arb
    ) -> list[Array] | None:
        """Offsets whose score exceeds `threshold`, by random ascent from the best of the starts."""

        def evaluate_score(offsets: list[Array]) -> arb:
            with suppress(UndecidedError, OutsideDomainError):
                return result if (result := score(*offsets).lower()).is_finite() else ZERO
            return ZERO

        best_score, best = max(((evaluate_score(offsets), offsets) for offsets in starts), key=lambda pair: pair[0])
        for _ in range(self.trial_count):
            if best_score > threshold:
                break
            step_size = 2 ** self.random.uniform(-7, 1)
            shift_count = len(best) if self.random.random() < 0.6 else 1
            shifts = [self.sample_direction() * step_size for _ in range(shift_count)]
            offsets = [self.clip_to_ball(offset + shifts[i % len(shifts)]) for i, offset in enumerate(best)]
            if (trial := evaluate_score(offsets)) > best_score:
                best_score, best = trial, offsets
        return best if best_score > threshold else None

    def find_cone_pair(self, c: arb) -> tuple[Array, Array] | None:
        def compute_ratio(first: Array, second: Array) -> arb:
            at_x, d = self.create_context(first), self.to_point(first) - self.to_point(second)
            change = self.instance.evaluate_forward(at_x) - self.instance.evaluate_forward(self.create_context(second))
            linear = at_x.evaluate_direction(self.instance.derivative, self.instance.v, d)
            remainder = self.Y.norm(self.context, change - linear)
            allowed = (self.X.norm(self.context, d) * self.Y.norm(self.context, change)).upper()
            return remainder / (allowed + remainder / (c * 1024))  # finite where F(x) = F(z)

        starts = [[offset, offset * factor] for offset in self.list_directions() for factor in (-1, 0.99)]
        result = self.maximize_score(compute_ratio, starts, c)
        return None if result is None else (self.to_point(result[0]), self.to_point(result[1]))

    def find_norm_witness(self, M: arb) -> tuple[Array, Array] | None:
        instance, direction, best_score = self.instance, self.sample_direction(), M.upper()
        witness: tuple[Array, Array] | None = None

        def estimate_norm(offset: Array, iteration_count: int = 1) -> arb:
            """The power method, continued from the previous direction."""
            nonlocal direction, best_score, witness
            instance.evaluate_forward(context := self.create_context(offset))
            for _ in range(iteration_count):
                image = context.evaluate_direction(instance.derivative, instance.v, direction)
                size = (self.Y.norm(self.context, image) / self.X.norm(self.context, direction)).lower()
                if size > best_score:
                    best_score, witness = size, (self.to_point(offset), direction)
                next_direction = self.normalize_vector(instance.apply_adjoint(context, image))
                direction = self.sample_direction() if next_direction is self.origin else next_direction
            return size

        with suppress(UndecidedError, OutsideDomainError):
            estimate_norm(self.origin, min(self.trial_count, 30))
        if witness is None:
            starts = [[offset] for offset in (self.origin, *self.list_directions())]
            self.maximize_score(lambda offset: estimate_norm(offset, 2), starts, M)
        return witness

    def find_outside_point(self) -> Array | None:
        """Newton's method on each quantity that must not vanish, then a few fixed and random directions."""
        instance = self.instance
        nodes = sort_topologically([instance.forward, *instance.constraints])
        guarded = [node.inputs[0] for node in nodes if isinstance(node, ElementwiseFunction) and node.domain]
        for node in [node for node in (*instance.constraints, *guarded) if node.level != CONSTANT][:50]:
            with suppress(UndecidedError, OutsideDomainError):
                for point in self.generate_newton_points(node):
                    if self.is_outside(point):
                        return point
        offsets = self.list_directions()
        offsets += [self.sample_direction() * self.random.random() for _ in range(self.trial_count // 10)]
        return next(filter(self.is_outside, map(self.to_point, offsets)), None)

    def generate_newton_points(self, node: Node) -> Iterator[Array]:
        """Newton's method on the element nearest to 0, past its root and, for a pole, at nearby dyadic numbers."""
        offset, x = self.origin, self.instance.x
        context, tangent = self.create_context(offset), build_tangent(node, x, self.instance.v)
        slopes = [context.evaluate_direction(tangent, self.instance.v, self.sample_direction()) for _ in range(3)]
        sensitivity = sum(map(abs, slopes)) / abs(context[node])
        index = int(get_midpoints(sensitivity).argmax())
        gradient = build_cotangent(node, x, create_unit_vector(node.size, index))
        for _ in range(8):
            context = self.create_context(offset)
            ascent = self.normalize_vector(self.X.solve_gram(self.context, context[gradient]))
            step = ascent * (context[node][index] / (context[gradient] @ ascent * self.extent))
            yield self.to_point(self.clip_to_ball(offset - step * 1.01))
            offset = self.clip_to_ball(offset - step)
        unit = arb((1, get_magnitude_exponent(self.extent) - 24))
        yield map_elements(lambda element: (element / unit + 0.5).floor().mid() * unit, self.to_point(offset))

    def is_outside(self, point: Array) -> bool:
        try:
            self.instance.evaluate_forward(self.context.bind_variables({self.instance.x: point}))
        except OutsideDomainError:
            return bool(self.X.norm(self.context, point - self.context[self.instance.x0]) < self.extent)
        except UndecidedError:
            return False
        witness = validate_witness(self.instance, point)
        return witness is not None and has_divisor_sign_change(self.instance, witness)
