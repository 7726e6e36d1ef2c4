import pytest

import certlm
from certlm.testing import assert_index, assert_no_regression, assert_proved

HALVING = certlm.Problem("x", x0=1, x_true=0, y_delta=0, delta="1e-3", sigma="1/2", tau=5, M="3/2")


def test_assert_proved_shows_the_link_with_both_sides_and_the_margin():
    assert assert_proved(HALVING).run.index == 8
    with pytest.raises(AssertionError, match=r"alpha_bound +A3 +0 +alpha <= .* 1(\.0*)? +0\.250* +-0\.750* +refuted"):
        assert_proved(HALVING.replace(M="1/2"))


def test_assert_proved_needs_a_run_that_stops():
    with pytest.raises(AssertionError, match="budget-exhausted"):
        assert_proved(HALVING, max_steps=3)


def test_an_assumed_hypothesis_passes_only_if_allowed():
    problem = HALVING.replace(x_true=None, error_bound=1)
    with pytest.raises(AssertionError, match="noise is assumed"):
        assert_proved(problem)
    assert assert_proved(problem, allow_assumed=True).verdict == "conditional"


def test_assert_index():
    assert assert_index(HALVING, 8).index == 8
    assert assert_index(HALVING, 3, status="budget-exhausted", max_steps=3).index == 3
    with pytest.raises(AssertionError, match="expected discrepancy at index 7, found discrepancy at index 8"):
        assert_index(HALVING, 7)
    with pytest.raises(AssertionError, match="found budget-exhausted at index 3"):
        assert_index(HALVING, 3, max_steps=3)
    with pytest.raises(certlm.InputError, match="not a status"):
        assert_index(HALVING, 8, status="done")


def test_assert_no_regression(tmp_path):
    path = tmp_path / "b.json"
    with pytest.raises(certlm.InputError, match="never writes"):
        assert_no_regression(HALVING, path, update=True)
    certlm.regress(HALVING, path, update=True)
    assert assert_no_regression(HALVING, path).passed
    with pytest.raises(AssertionError, match=r"margin of alpha <= .* \[1.24999, 1.25001\] +\[0.562499"):
        assert_no_regression(HALVING.replace(M="5/4"), path)
    with pytest.raises(AssertionError, match="not in the baseline"):
        assert_no_regression(HALVING.replace(name="other"), path, subset=True)
