"""Enclosures of special functions contain the values of mpmath, and are nearly attained on narrow balls."""

from functools import partial

import mpmath
import pytest
from flint import acb, arb, ctx, fmpq

from certlm.core.arithmetic import special_functions as enclosures
from certlm.core.arithmetic.precision import use_precision

NARROW = 2.0**-16
FAMILIES = {
    "polygamma": (lambda order, ball: enclosures.enclose_polygamma(int(order), ball), mpmath.psi),
    "log_gamma": (lambda _, ball: enclosures.enclose_log_gamma(ball), lambda _, u: mpmath.loggamma(u).real),
    "expi": (lambda _, ball: enclosures.enclose_exponential_integral(ball), lambda _, u: mpmath.ei(u)),
    "hyp0f1": (enclosures.enclose_hyp0f1, mpmath.hyp0f1),
    "bessel_j": (enclosures.enclose_bessel_j, mpmath.besselj),
    "bessel_y": (enclosures.enclose_bessel_y, mpmath.bessely),
    "bessel_i": (enclosures.enclose_bessel_i, mpmath.besseli),
    "bessel_k": (enclosures.enclose_bessel_k, mpmath.besselk),
}


@pytest.fixture(autouse=True)
def use_low_precision():
    with use_precision(40):
        yield


@pytest.mark.parametrize(
    ("name", "order", "midpoint", "radius", "max_ratio"),
    [
        ("polygamma", 0, 2, 1, 1.01),
        ("polygamma", 0, -0.5, 0.25, 1.01),
        ("polygamma", 1, 2, 1, 1.01),
        ("polygamma", 1, -0.5, 2.0**-6, 1000),
        ("log_gamma", 0, -0.25, NARROW, 10),
        ("expi", 0, 2, 1, 1.01),
        ("expi", 0, -2, 1, 1.01),
        ("hyp0f1", 1.5, 3, NARROW, 1.01),
        ("hyp0f1", 1.5, 20, 10, 5),
        ("hyp0f1", 1.5, -0.25, NARROW, 1.2),
        ("bessel_j", 0.25, 0.0625, NARROW, 1.1),
        ("bessel_j", 0.25, 3, NARROW, 1.1),
        ("bessel_j", 2, 1.5, NARROW, 5),
        ("bessel_y", 0, 2.796875, NARROW, 3),  # near a zero of Y of order 3/2
        ("bessel_y", 0, 0.125, NARROW, 5),
        ("bessel_y", 3, 1, 0.5, 100),
        ("bessel_i", 2, 0, 1, 30),
        ("bessel_i", 1, 3, 3, 10),
        ("bessel_i", 0.5, 2, 1, 1.01),
        ("bessel_i", -0.5, 0.78125, 2.0**-5, 1000),  # near its minimum
        ("bessel_k", 3.25, 0.25, NARROW, 1.2),
        ("bessel_k", 0.25, 8, NARROW, 1.2),
        ("bessel_k", 0.25, 2, 1, 1.01),
    ],
)
def test_enclosure_contains_the_values_on_the_ball(name, order, midpoint, radius, max_ratio):
    enclose, reference = FAMILIES[name]
    ball = enclose(fmpq(*order.as_integer_ratio()), arb(midpoint, radius))
    values = [float(reference(order, midpoint + sign * radius)) for sign in (-1, 0, 1)]
    assert all(map(ball.contains, values))
    assert 2 * ball.rad() < max_ratio * (max(values) - min(values))


@pytest.mark.parametrize("midpoint", [-1.125, -0.875])
def test_digamma_across_a_pole_is_not_finite(midpoint):
    assert not enclosures.enclose_polygamma(0, arb(midpoint, 0.25)).is_finite()


def test_slope_bound_uses_its_largest_magnitude():
    assert enclosures.enclose_by_slope(lambda u: u * u, partial(arb.__mul__, arb(2)), arb(1, 1)).contains(4)


def test_evaluation_is_repeated_until_it_is_accurate():
    with use_precision(300):
        value = enclosures.evaluate_accurately(lambda u: arb(u, (1, 400 - ctx.prec)), arb(1))
    assert value.rel_accuracy_bits() >= 290


@pytest.mark.parametrize("midpoint", [0.125j, 0.25 - 2j])
@pytest.mark.parametrize("offset", [NARROW, NARROW * 1j])
def test_faddeeva_enclosure_is_nearly_attained(midpoint, offset):
    ball = enclosures.enclose_faddeeva(acb(arb(midpoint.real, offset.real), arb(midpoint.imag, offset.imag)))
    low, high = (complex(mpmath.exp(-z * z) * mpmath.erfc(-1j * z)) for z in (midpoint - offset, midpoint + offset))
    assert ball.contains(acb(low)) and ball.contains(acb(high))
    assert 2 * ball.real.rad() < 1.3 * abs(high - low)


def test_faddeeva_slope_uses_the_worst_corner_of_a_wide_ball():
    slope = 2 / mpmath.sqrt(mpmath.pi) + 4 * abs(3 - 4j) * mpmath.exp(4**2 - 1**2)
    assert 1 <= enclosures.enclose_faddeeva(acb(arb(2, 1), arb(-3, 1))).real.rad() / float(2 * slope) < 1.01
