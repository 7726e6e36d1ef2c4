"""Directed rounding to decimals, against exact values."""

import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.rounding import format_enclosure, format_midpoint, round_up_decimal


@pytest.mark.parametrize(
    ("value", "expected", "strictly_expected"),
    [
        ("0", "0", "1"),
        ("1/3", "34/100", "34/100"),
        ("1/4", "1/4", "26/100"),
        ("9871/2", "5000", "5000"),
        ("10/7001", "15/10000", "15/10000"),
    ],
)
def test_value_is_rounded_up_to_two_digits(value, expected, strictly_expected):
    assert round_up_decimal(fmpq(value), 2) == fmpq(expected)
    assert round_up_decimal(fmpq(value), 2, strictly=True) == fmpq(strictly_expected)


def test_midpoint_keeps_its_exponent():
    assert format_midpoint(fmpq(15, 10**21)) == "1.5e-20"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (fmpq(1, 3), "0.333"),
        (fmpq(1, 30_000), "3.33e-5"),
        (fmpq(10_000, 3), "3.33e+3"),
        (arb(1.0625, 2.0**-5), "[1.03, 1.10]"),
        (arb(-1.0625, 2.0**-5), "[-1.10, -1.03]"),
        (arb(0, 1.0625), "[-1.1, 1.1]"),
    ],
)
def test_enclosure_is_one_number_or_is_rounded_outward(value, expected):
    assert format_enclosure(value, 3) == expected
