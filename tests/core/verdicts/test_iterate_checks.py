"""The inputs that the checker of external iterates passes to the lemmas, for F(x) = x."""

import numpy as np
import pytest
from flint import fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.verdicts import iterate_checks
from certlm.core.verdicts.iterate_checks import IterateChecker
from certlm.core.verdicts.iterates import IterateVerdicts
from certlm.errors import UndecidedError
from certlm.search.step_search import StepSearch
from certlm_lemmas.numbers import Absent

HALVING = {"forward": "x", "x0": [2], "y_delta": [10], "x_true": [10], "delta": "1/2", "sigma": "1/2", "tau": 3}
ROWS, RATIO_RANGE = (2, 6, 8, 9), (fmpq(1, 3), fmpq(2, 3))


def create_checker(rows=ROWS, alphas=None, ratio_range=None):
    run = certlm.solve(certlm.Problem(**HALVING))
    arrays = [np.array([fmpq(row)]) for row in rows]
    return IterateChecker(run.outcome, run.hypotheses, arrays, alphas, StepSearch(), 64, 128, ratio_range)


@pytest.mark.parametrize("method", ["_build_ball_step", "_build_rational_step"])
def test_lemma_step_has_the_quantities_of_its_rows(method):
    with use_precision(64):
        build_step = getattr(
            iterate_checks._FixedPrecisionChecker(create_checker(alphas=np.arange(5.0, 8)), 64), method
        )
        steps = [build_step(n) for n in range(2)]
        assert [(step.first, step.H, step.E, step.R_next, step.alpha) for step in steps] == [
            (True, 4, 8, 4, 5),
            (False, 2, 4, 2, 6),
        ]


def test_undecided_next_residual_is_omitted_only_at_the_maximum_precision(monkeypatch):
    parent, enclose_row = create_checker(), iterate_checks._FixedPrecisionChecker._enclose_row

    def enclose_first_row(checker, n):
        if n:
            raise UndecidedError("the domain is undecided")
        return enclose_row(checker, n)

    monkeypatch.setattr(iterate_checks._FixedPrecisionChecker, "_enclose_row", enclose_first_row)
    with pytest.raises(UndecidedError):
        iterate_checks._FixedPrecisionChecker(parent, 64)._build_ball_step(0)
    assert isinstance(iterate_checks._FixedPrecisionChecker(parent, 128)._build_ball_step(0).R_next, Absent)


@pytest.mark.parametrize(("offset", "expected"), [(0, "proved"), (fmpq(1, 2**300), "refuted")])
def test_ratio_at_the_end_of_the_range_is_decided_exactly(offset, expected):
    checker = create_checker((2, 6, fmpq(26, 3) + offset), ratio_range=RATIO_RANGE)
    assert checker.check_step(1).in_range == expected


@pytest.mark.parametrize(
    ("rows", "message"), [((10, 11), "not proved to be nonzero"), ((2, -6), "not proved to lie between 0 and 1")]
)
def test_step_without_a_valid_ratio_is_undecided(rows, message):
    step = create_checker(rows, ratio_range=RATIO_RANGE).check_step(0)
    assert step.has_exact_step == "undecided" and message in step.note


def test_ratio_without_a_root_is_undecided(monkeypatch):
    monkeypatch.setattr(iterate_checks, "decide_step", lambda *_: None)
    step = create_checker(ratio_range=RATIO_RANGE).check_step(0)
    assert (step.has_exact_step, step.note) == ("undecided", "no alpha attains the forcing ratio")


@pytest.mark.parametrize(("step_count", "expected"), [(2, "conditional"), (3, "proved")])
def test_audit_of_some_steps_is_conditional(step_count, expected):
    assert IterateVerdicts(create_checker(), range(step_count), fmpq(1, 100), None).verdict == expected
