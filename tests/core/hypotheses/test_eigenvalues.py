"""Matrices whose eigenvalues must not be bounded."""

import numpy as np
import pytest
from flint import arb, arb_mat

from certlm.core.hypotheses import eigenvalues
from certlm.errors import UndecidedError

pytestmark = pytest.mark.usefixtures("rule_precision")


def test_gram_ball_that_contains_zero_is_not_proved_definite():
    with pytest.raises(UndecidedError, match="not proved injective"):
        eigenvalues.bound_generalized_eigenvalue(np.array([[arb(1)]]), np.array([[arb(1, 2)]]))


@pytest.mark.parametrize(("element", "message"), [(arb(1, "inf"), "no finite enclosure"), (arb(0, 1), "not bounded")])
def test_infinite_ball_or_failed_factorization_is_undecided(element, message):
    with pytest.raises(UndecidedError, match=message):
        eigenvalues.bound_max_eigenvalue(np.array([[element]]))


def test_infinite_factorization_error_is_undecided():
    with pytest.raises(UndecidedError, match="not bounded"):
        eigenvalues._bound_by_cholesky(arb_mat([[arb(1, "inf")]]))
