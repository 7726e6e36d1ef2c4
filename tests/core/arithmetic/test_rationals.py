import itertools
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import (
    find_simplest_rational,
    get_endpoints,
    get_magnitude_exponent,
    is_rational_array,
    is_within_magnitude_limit,
    to_rational,
)
from certlm.core.arithmetic.vector import bound_max_abs, create_object_array, sqrt_nonnegative
from tests.soundness.containment import contains_value


@pytest.mark.parametrize("bits", [2, 10, 64])
def test_endpoints_are_rounded_outward(bits):
    with use_precision(bits):
        low, high = get_endpoints(arb(fmpq(1, 3)))
        assert low < fmpq(1, 3) < high and high - low <= fmpq(2) ** (2 - bits)


def test_simplest_rational_has_min_denominator():
    with use_precision(64):
        for numerator, width in itertools.product(range(20, 400, 37), (0.1, 1e-2, 1e-3)):
            low, high = get_endpoints(ball := arb(numerator / 97, width))
            expected = next(fmpq((low * q).ceil(), q) for q in itertools.count(1) if (low * q).ceil() <= high * q)
            assert find_simplest_rational(ball) == expected


@pytest.mark.parametrize("value", ["0.1", Fraction(1, 10), fmpq(1, 10), "1e-1"])
def test_rational_conversion_is_exact(value):
    assert to_rational(value) == fmpq(1, 10) != to_rational(0.1)
    assert to_rational(np.float32(0.1)) == fmpq(13421773, 2**27)


def test_sqrt_nonnegative_clips_negative_part():
    with use_precision(64):
        assert contains_value([sqrt_nonnegative(arb(1, 3))] * 2, [0, 2]) and sqrt_nonnegative(arb(1, 3)) < 2.01
        assert sqrt_nonnegative(arb(0)).is_zero() and not sqrt_nonnegative(arb("nan")).is_finite()


def test_max_abs_bounds_all_elements():
    with use_precision(64):
        assert 6 <= bound_max_abs(create_object_array([arb(3), arb(-1, 5), arb(4, 1)])) < 6.01


def test_magnitude_exponent_is_strict_upper_bound():
    assert [get_magnitude_exponent(ball) for ball in (arb(1023), arb(1024), arb(-0.375), arb(0, 5))] == [10, 11, -1, 3]


def test_endpoints_enclose_underflowing_values():
    tiny = arb((1, -(2**40)))
    with use_precision(64):
        low, high = get_endpoints(arb(1, tiny))
        assert low < 1 < high and high - low < fmpq(1, 10**100)
        assert get_endpoints(-tiny)[0] < 0 < get_endpoints(tiny)[1]


def test_rational_array_holds_only_rationals():
    arrays = [np.array([fmpq(1)]), np.array([fmpq(1), arb(1)]), np.ones(1)]
    assert list(map(is_rational_array, arrays)) == [True, False, False]


def test_magnitude_limit_applies_to_large_and_small_numbers():
    exponents = -2 * limits.EXPONENT, 0, 2 * limits.EXPONENT
    assert [is_within_magnitude_limit(arb((1, exponent))) for exponent in exponents] == [False, True, False]


def test_endpoints_are_the_midpoint_plus_and_minus_the_radius():
    radius = (ball := arb(3, 1)).rad().fmpq()
    assert get_endpoints(ball) == (3 - radius, 3 + radius)
