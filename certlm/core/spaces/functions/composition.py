"""g(f) for an elementary function g and a bounded model f."""

from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from flint import acb, arb, ctx, fmpq

from certlm import limits
from certlm.core.arithmetic.rationals import get_endpoints, get_magnitude_exponent, is_within_magnitude_limit
from certlm.core.arithmetic.vector import bound_max_abs, create_object_array
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import FUNCTIONS, ElementwiseFunction
from certlm.core.graph.node import STATE, Arithmetic, Node, Variable
from certlm.core.spaces.functions import analytic
from certlm.core.spaces.functions.model import FunctionModel, create_constant
from certlm.core.spaces.functions.polynomial import Partition, Polynomial, set_exponent
from certlm.errors import LimitExceededError, OutsideDomainError, UndecidedError

ARGUMENT = Variable("argument", 1, STATE)
_SLOPE_SUBINTERVALS = 16
_GUARD_BITS = 8
_MAX_RECIPROCAL_SERIES_BITS = 28


class Range(NamedTuple):
    midpoint: fmpq
    radius: fmpq


class Series(NamedTuple):
    """sum coefficients[k] T_k is within `error` of g on a range."""

    coefficients: list[arb]
    error: arb


def _evaluate_scalar(node: Node, argument: arb) -> arb:
    context = EvaluationContext(Arithmetic.BALL).bind_variables({ARGUMENT: create_object_array([argument])})
    return context.evaluate_scalar(node)  # type: ignore[no-any-return]


def _round_range(name: str, minimum: arb, maximum: arb) -> Range:
    """Rounds outward to a coarse grid, so that successive states share one series."""
    if not (is_within_magnitude_limit(minimum) and is_within_magnitude_limit(maximum)):
        raise UndecidedError(f"an argument of {name} has no finite enclosure")
    low, high = get_endpoints(minimum)[0], get_endpoints(maximum)[1]
    scale = high - low
    if FUNCTIONS[name].domain is not None and low * high > 0:
        scale = min(scale, 4 * abs(low), 4 * abs(high))
    spacing = fmpq(2) ** (scale.p.bit_length() - scale.q.bit_length() - 5)
    low, high = (low / spacing).floor() * spacing, ((high / spacing).floor() + 1) * spacing
    return Range((low + high) / 2, (high - low) / 2)


@lru_cache(maxsize=1024)
def _bound_on_ellipses(name: str, span: Range) -> list[analytic.EllipseBound]:
    return analytic.bound_on_ellipses(lambda z, _: analytic.evaluate_analytic(name, z * span.radius + span.midpoint))


@lru_cache(maxsize=1024)
def _bound_slope(name: str, span: Range) -> arb:
    derivative, offsets = FUNCTIONS[name].derivative(ARGUMENT), range(1 - _SLOPE_SUBINTERVALS, _SLOPE_SUBINTERVALS, 2)
    with ctx.workprec(64):
        parts = (arb(offset, 1) * span.radius / _SLOPE_SUBINTERVALS + span.midpoint for offset in offsets)
        return bound_max_abs(create_object_array(_evaluate_scalar(derivative, part) for part in parts))


@lru_cache(maxsize=1024)
def approximate_function(name: str, span: Range, bits: int) -> Series:
    if not (ellipses := _bound_on_ellipses(name, span)):
        raise LimitExceededError(f"an argument of {name} is too near a singularity for a Chebyshev series")

    def evaluate_at(node: arb) -> arb:
        return analytic.evaluate_analytic(name, acb(node * span.radius + span.midpoint)).real

    with ctx.workprec(bits + 32):
        scale = bound_max_abs(create_object_array(map(evaluate_at, analytic.list_nodes(5))))
        degree, error = analytic.select_degree(ellipses, scale, bits)
        if degree > limits.SERIES_DEGREE:
            raise LimitExceededError(
                f"{name} needs a series of degree above {limits.SERIES_DEGREE}, which is the limit"
            )
        coefficients = analytic.interpolate_values(list(map(evaluate_at, analytic.list_nodes(degree))))
        while len(coefficients) > 1 and coefficients[-1].abs_upper() < scale * arb((1, -bits)):
            error += coefficients.pop().abs_upper()
        return Series(coefficients, error)


@lru_cache(maxsize=64)
def _evaluate_series(name: str, span: Range, polynomial: Polynomial, bits: int) -> FunctionModel:
    """Clenshaw's recurrence. An error at step k acts as an error of coefficient k, and |T_k| <= 1 on the range."""
    coefficients, error = approximate_function(name, span, bits)
    magnitudes = list(accumulate(map(get_magnitude_exponent, coefficients[::-1]), max))[::-1]
    with ctx.workprec(bits + _GUARD_BITS):
        position = (FunctionModel(polynomial) - span.midpoint) * (1 / span.radius)
        doubled, current = position * 2, create_constant(polynomial.partition, 0)
    previous = current
    for k in reversed(range(len(coefficients))):
        with ctx.workprec(max(16, bits + _GUARD_BITS + magnitudes[k] - magnitudes[0])):
            term = (doubled if k else position) * current - (previous - coefficients[k])
        current, previous, error = term.mid(), current, error + term.sup_radius
    return current.widen(error).round_to_precision()


@lru_cache(maxsize=64)
def _invert_polynomial(span: Range, polynomial: Polynomial, bits: int) -> FunctionModel:
    """Newton's step from half the precision. With e = 1 - p q, 1 / p = q (1 + e) + q e**2 / (1 - e)."""
    if bits <= _MAX_RECIPROCAL_SERIES_BITS:
        return _evaluate_series("reciprocal", span, polynomial, bits)
    with ctx.workprec(half_bits := bits // 2 + _GUARD_BITS + 2):
        candidate = _invert_polynomial(span, polynomial, half_bits).mid()
    with ctx.workprec(bits + _GUARD_BITS):
        defect = -(FunctionModel(polynomial) * candidate) + 1
    if not (size := defect.bound_supremum()) < 0.5:
        raise UndecidedError("a divisor is not proved different from zero")
    with ctx.workprec(bits // 2 + 2 * _GUARD_BITS):
        correction = candidate * defect
    return (candidate + correction).widen(2 * candidate.bound_supremum() * size * size)


def _compose_on_hull(name: str, model: FunctionModel) -> FunctionModel:
    minimum, maximum = model.enclose_extrema()
    value = _evaluate_scalar(ElementwiseFunction(name, ARGUMENT), minimum.union(maximum))  # proves the domain
    if model.polynomial.degree == 0 and len(set(model.polynomial.pieces)) == 1:
        return create_constant(model.partition, value)
    span = _round_range(name, *model.mid().enclose_extrema())
    if name == "reciprocal":
        result = _invert_polynomial(span, model.polynomial, ctx.prec)
    else:
        result = _evaluate_series(name, span, model.polynomial, ctx.prec)
    if model.sup_radius.is_zero():
        return result
    return result.widen(_bound_slope(name, _round_range(name, minimum, maximum)) * model.sup_radius)


def _prove_outside_domain(name: str, model: FunctionModel) -> None:
    """Raises OutsideDomainError if it can. On one piece a bounded node is continuous, so it attains its extrema."""
    minimum, maximum = model.enclose_extrema()
    if name == "reciprocal" and minimum < 0 < maximum:
        raise OutsideDomainError("a divisor changes its sign")
    for extremum in (minimum, maximum):
        with suppress(UndecidedError):
            _evaluate_scalar(ElementwiseFunction(name, ARGUMENT), extremum)


def compose_model(name: str, model: FunctionModel) -> FunctionModel:
    """Uses one series for all pieces if the function is analytic around their whole range, and otherwise bisects."""
    polynomial, piece_count = model.polynomial, len(model.partition.widths)
    try:
        if piece_count == 1 or not _is_near_singularity(name, model):
            return _compose_on_hull(name, model)
    except UndecidedError:
        if piece_count == 1:
            _prove_outside_domain(name, model)
            raise
    parts = []
    for start, stop in ((0, piece_count // 2), (piece_count // 2, piece_count)):
        partition = Partition(model.partition.breakpoints[start : stop + 1])
        restriction = Polynomial(partition, polynomial.pieces[start:stop], polynomial.exponent)
        parts.append(compose_model(name, FunctionModel(restriction, model.get_sup_deviation())))
    exponent = max(part.polynomial.magnitude_exponent for part in parts) - ctx.prec - _GUARD_BITS
    (left, left_error), (right, right_error) = (set_exponent(part.polynomial, exponent) for part in parts)
    radius = (parts[0].sup_radius + left_error).max(parts[1].sup_radius + right_error)
    return FunctionModel(Polynomial(model.partition, left.pieces + right.pieces, exponent), radius)


def _is_near_singularity(name: str, model: FunctionModel) -> bool:
    ellipses = _bound_on_ellipses(name, _round_range(name, *model.mid().enclose_extrema()))
    return not ellipses or ellipses[-1].parameter < 3
