import pytest
from flint import fmpq

from certlm.core.verdicts.version_1 import _get_claimed_constant


@pytest.mark.parametrize(("high", "expected"), [(fmpq(1, 2), fmpq(3334, 10_000)), (fmpq(33334, 100_000), fmpq(1, 3))])
def test_claimed_constant_is_a_short_decimal_within_the_bounds_or_the_lower_bound(high, expected):
    assert _get_claimed_constant((fmpq(1, 3), high)) == expected
