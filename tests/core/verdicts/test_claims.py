import pytest
from flint import arb, fmpq

from certlm.core.verdicts.claims import check_interval_claim


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0, 8, "proved"), (0, 4, "undecided"), (4, 8, "undecided"), (0, 2, "refuted"), (6, 8, "refuted")],
)
def test_interval_claim_is_refuted_only_if_it_is_disjoint_from_the_enclosure(low, high, expected):
    assert check_interval_claim(arb(4, 1), (fmpq(low), fmpq(high))) == expected
