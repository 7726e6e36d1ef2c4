from decimal import Decimal
from fractions import Fraction

import pytest
from flint import arb, fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from certlm.core.arithmetic.rounding import format_enclosure, round_outward
from certlm.results.interval import Interval


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.integers(-(2**90), 2**90), st.integers(-3000, 3000), st.integers(0, 2**20), st.integers(1, 40))
def test_outward_rounding_is_enclosing_and_tight(mantissa, exponent, radius, digits):
    ball = arb((mantissa, exponent), (radius, exponent - 30))
    low, high = (Fraction(Decimal(text)) for text in round_outward(ball, digits))
    midpoint, exact_radius = mantissa * Fraction(2) ** exponent, radius * Fraction(2) ** (exponent - 30)
    assert (
        low
        <= Interval(ball).lower
        <= midpoint - exact_radius
        <= midpoint + exact_radius
        <= Interval(ball).upper
        <= high
    )
    assert high - low <= 3 * exact_radius + 20 * (abs(midpoint) + exact_radius) / 10**digits


def test_balls_that_cannot_be_converted_are_widened():
    assert round_outward(arb.nan(), 5) == round_outward(arb((1, 2**40)), 5) == ("-Infinity", "Infinity")
    low, high = round_outward(arb((1, -(2**40))), 5)
    assert Decimal(low) < 0 < Decimal(high) < Decimal("1e-70000")


@pytest.mark.parametrize(
    ("value", "text"),
    [(fmpq(7, 10), "0.7"), (arb(100), "100"), (fmpq(1, 10**6), "1e-6"), (arb(0), "0"), (arb(0, 1), "[-1.1, 1.1]")],
)
def test_format_enclosure_returns_shortest_text(value, text):
    assert format_enclosure(value) == text


def test_membership_is_exact():
    assert "0.1" in Interval(fmpq(1, 10))
    assert 0.1 not in Interval(fmpq(1, 10))
