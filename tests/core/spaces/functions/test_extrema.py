"""Each error term of the sampled extrema, on a polynomial for which the other terms do not suffice."""

import math

import pytest

from certlm.core.arithmetic.precision import use_precision
from certlm.core.spaces.functions.extrema import enclose_extrema
from tests.core.spaces.functions.rational_reference import assert_contains, create_polynomial


@pytest.fixture(autouse=True)
def use_double_precision():
    with use_precision(64):
        yield


@pytest.mark.parametrize("slope", [-(2**50), -3, 3, 2**50])
def test_extrema_at_the_endpoints_are_enclosed(slope):
    for ball, sign in zip(enclose_extrema(create_polynomial(7, slope)), (-1, 1), strict=True):
        assert_contains(ball, 7 + 2 * sign * abs(slope))
        assert ball.rad() < abs(slope) * 1e-4


def test_maximum_midway_between_two_samples_is_enclosed():
    """The polynomial is -4 (163 t - 1)**2, and 1 / 163 is about pi / 512."""
    maximum = enclose_extrema(create_polynomial(-2 * 163**2 - 4, 4 * 163, -(163**2))).maximum
    assert_contains(maximum, 0)
    assert maximum.rad() < 5


def test_coefficients_that_round_to_zero_are_covered():
    piece = (0, 2**40, *[1023] * 30_000)
    assert_contains(enclose_extrema(create_polynomial(*piece)).maximum, 2 * sum(piece))


def test_radius_includes_the_error_of_the_cosine_table():
    """No polynomial attains this term, which is 10**4 times smaller than the curvature term."""
    radius = float(enclose_extrema(create_polynomial(0, 1, exponent=-1)).maximum.rad())
    assert 1 <= radius / (math.pi**2 / 8 / 256**2 + 2.0**-29) < 1 + 1e-6
