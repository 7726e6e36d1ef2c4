"""The short decimal intervals of baselines contain their values."""

import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.stable_rounding import get_min_exponent, parse_decimal_bounds, round_stably


@pytest.mark.parametrize(
    ("value", "min_exponent", "expected", "is_stable"),
    [
        (fmpq(0), None, ("0", "0"), True),
        (fmpq(1000, 3), None, ("333.332", "333.334"), True),
        (fmpq(1000, 3), -1, ("333.2", "333.4"), True),
        (fmpq(1000, 3), -9, ("333.332", "333.334"), True),
        (arb(2, 0.5), None, ("1.49999", "2.50001"), False),
    ],
)
def test_interval_has_one_unit_on_each_side(value, min_exponent, expected, is_stable):
    assert round_stably(value, min_exponent) == (expected, is_stable)


@pytest.mark.parametrize(
    ("sides", "expected"),
    [([arb(0, 1), None], None), ([arb(2000, 1999), fmpq(1)], -6), ([arb(-2000, 1999), fmpq(1)], -6)],
)
def test_min_exponent_follows_the_largest_side_that_excludes_zero(sides, expected):
    assert get_min_exponent(sides) == expected


def test_parsed_bounds_contain_both_ends():
    ball = parse_decimal_bounds(("-0.5", "2.25"))
    assert ball.contains(-0.5) and ball.contains(2.25) and ball.rad() < 1.4
