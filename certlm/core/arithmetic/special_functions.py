"""Enclosures of special functions on balls. docs/theory/functions.md derives the bounds.

FLINT sums series, whose cancellation amplifies the radius of the argument exponentially. These functions therefore call
it at exact points, and extend the result to the ball by monotonicity or by the mean value theorem.
"""

from collections.abc import Callable

from flint import acb, arb, ctx, fmpq

from certlm.core.arithmetic.vector import UNIT, ZERO

type RealFunction = Callable[[arb], arb]

_GUARD_BITS, _SLOPE_PRECISION = 40, 16
_NARROW_DEVIATION = 2.0**-10
_PRECISION_FACTORS = (1, 2, 4, 16)


def evaluate_accurately[Ball: (arb, acb)](function: Callable[[Ball], Ball], point: Ball) -> Ball:
    """`function` at an exact point, retried with more bits until it is accurate to the current precision."""
    precision = ctx.prec
    for factor in _PRECISION_FACTORS:
        with ctx.workprec(factor * (precision + _GUARD_BITS)):
            value = function(point)
        if value.rel_accuracy_bits() >= precision:
            break
    return +value


def enclose_monotone(function: RealFunction, ball: arb) -> arb:
    """`function` must be monotone between the endpoints of `ball`."""
    if ball.is_exact():
        return evaluate_accurately(function, ball)
    return evaluate_accurately(function, ball.lower()).union(evaluate_accurately(function, ball.upper()))


def enclose_by_slope(function: RealFunction, enclose_slope: RealFunction, ball: arb) -> arb:
    """`enclose_slope(ball)` must have a magnitude at least that of the derivative on `ball`."""
    value = evaluate_accurately(function, ball.mid())
    if ball.is_exact():
        return value
    with ctx.workprec(_SLOPE_PRECISION):
        slope = enclose_slope(ball).abs_upper()
    return value + slope * ball.rad() * UNIT


def enclose_polygamma(order: int, ball: arb) -> arb:
    def evaluate_point(u: arb) -> arb:
        return u.digamma() if order == 0 else acb(u).polygamma(order).real

    if ball > 0 or (order % 2 == 0 and not ball.lower().union(ball.upper()).contains_integer()):
        return enclose_monotone(evaluate_point, ball)
    return evaluate_point(ball)


def enclose_log_gamma(ball: arb) -> arb:
    """log |gamma|"""
    return ball.lgamma() if ball > 0 else abs(ball.gamma()).log()


def enclose_exponential_integral(ball: arb) -> arb:
    """Ei is monotone on each side of its singularity at 0."""
    return enclose_monotone(arb.ei, ball) if ball > 0 or ball < 0 else arb.nan()


def enclose_hyp0f1(parameter: fmpq, ball: arb) -> arb:
    """Requires `parameter` >= 1/2."""

    def bound_slope(u: arb) -> arb:
        return u.upper().max(ZERO).hypgeom_0f1(parameter + 1) / parameter

    return enclose_by_slope(lambda u: u.hypgeom_0f1(parameter), bound_slope, ball)


def enclose_bessel_j(order: fmpq, ball: arb) -> arb:
    def enclose_slope(u: arb) -> arb:
        return arb(1) if order.q == 1 or order >= 1 else (u.bessel_j(order - 1) - u.bessel_j(order + 1)) / 2

    return enclose_by_slope(lambda u: u.bessel_j(order), enclose_slope, ball)


def enclose_bessel_y(order: fmpq, ball: arb) -> arb:
    def bound_slope(
        u: arb,
    ) -> arb:  # by the modulus of the Hankel function, which decreases in u and grows with |order|
        low, neighbor = u.lower(), abs(order).ceil() + fmpq(3, 2)  # half-integer orders are the fastest
        return abs(low.bessel_j(neighbor)) + abs(low.bessel_y(neighbor))

    return enclose_by_slope(lambda u: u.bessel_y(order), lambda u: evaluate_accurately(bound_slope, u), ball)


def enclose_bessel_i(order: fmpq, ball: arb, *, scaled: bool = False) -> arb:
    """With `scaled`, the product with exp(-u)."""

    def evaluate_point(u: arb) -> arb:
        return u.bessel_i(order)

    if order.q == 1:  # |I_n(u)| <= I_0(|u|) for every integer n
        value = enclose_by_slope(evaluate_point, lambda u: u.abs_upper().bessel_i(0), ball)
    else:
        value = enclose_monotone(evaluate_point, ball) if order > 0 else evaluate_point(ball)
    return value * (-ball).exp() if scaled else value


def enclose_bessel_k(order: fmpq, ball: arb, *, scaled: bool = False) -> arb:
    """With `scaled`, the product with exp(u)."""

    def evaluate_point(u: arb) -> arb:
        return u.bessel_k(order) * (u.exp() if scaled else 1)

    deviation = (1 + max(abs(order), fmpq(1, 2)) / ball) * ball.rad()  # of the logarithm
    if ball > 0 and deviation < _NARROW_DEVIATION:
        return evaluate_accurately(evaluate_point, ball.mid()) * (deviation * UNIT).exp()
    return enclose_monotone(evaluate_point, ball)


def enclose_faddeeva(ball: acb) -> acb:
    """w(z) = exp(-z^2) erfc(-iz)"""
    value = evaluate_accurately(lambda z: (-z * z).exp() * (z * acb(0, -1)).erfc(), ball.mid())
    slope = 2 / arb.const_sqrt_pi()
    if not ball.imag >= 0:
        depth, distance = ball.imag.lower(), ball.real.abs_lower()
        slope += 4 * ball.abs_upper() * (depth * depth - distance * distance).exp()
    error = slope * (ball.real.rad() + ball.imag.rad()) * UNIT
    return value + acb(error, error)
