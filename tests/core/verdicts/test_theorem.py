"""Each part of the overall verdict, on a proved run in which one input is replaced."""

from dataclasses import replace

import pytest

import certlm
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.lemma_checks import RunChecker, build_undecided_checks
from certlm.core.verdicts.theorem import TheoremResult
from certlm_lemmas import Link, Verdict

HALVING = {"forward": "x", "x0": [2], "y_delta": [10], "x_true": [10], "delta": "1/2", "sigma": "1/2", "tau": 3}


def create_run_checker(first_index=0, outcome_changes=None, **changes):
    run = certlm.solve(certlm.Problem(**HALVING | changes))
    return RunChecker(replace(run.outcome, **outcome_changes or {}), run.hypotheses, first_index)


def build_result_with_link(checker, part, link):
    def get_step_checks(n):
        checks = checker.check_step(n)
        return checks | {"forcing_existence": replace(checks["forcing_existence"], **{part: (link,)})}

    return TheoremResult(checker, get_step_checks)


@pytest.mark.parametrize("verdict", [Verdict.PROVED, Verdict.REFUTED])
def test_refuted_inner_link_refutes_the_theorem(verdict):
    assert build_result_with_link(create_run_checker(), "links", Link("E3", "", "H", verdict)).verdict is verdict


def test_run_that_leaves_the_domain_refutes_proved_premises():
    checker = create_run_checker(outcome_changes={"status": Status.DOMAIN_FAILURE})
    assert TheoremResult(checker, checker.check_step).verdict is Verdict.REFUTED


@pytest.mark.parametrize("name", ["range", "sigma"])
def test_declared_gamma_is_refuted_only_by_the_range_condition(name):
    result = build_result_with_link(create_run_checker(gamma="1.2"), "premises", Link(name, "", "H", Verdict.REFUTED))
    assert result.is_declared_gamma_refuted == (name == "range")


@pytest.mark.parametrize("how", ["balls", "from the hypotheses"])
def test_only_overlapping_balls_need_precision(how):
    link = Link("sigma", "", "H", Verdict.UNDECIDED, how=how)
    assert build_result_with_link(create_run_checker(), "premises", link).needs_precision == (how == "balls")


def test_checks_are_indexed_from_the_first_index_up_to_the_state_without_a_root():
    checker = create_run_checker(5, forward="[x[0], 0]", y_delta=[10, 3])
    assert (checker.outcome.status, len(checker.outcome.steps)) == (Status.FORCING_UNAVAILABLE, 1)
    assert list(TheoremResult(checker, checker.check_step).lemmas["range_bound"].checks) == [5, 6]
    assert [step.violates_range_condition for step in checker.measurements.constants.steps] == [False, True]


def test_rational_step_measures_from_x_true_and_from_x0():
    checker = create_run_checker()
    assert checker._build_rational_step(1).E == 4
    assert checker.measurements.measure_step(1).distance_to_start == 4


def test_interruption_is_the_reason_of_an_unchecked_step():
    checker = create_run_checker()
    assert TheoremResult(checker, checker.check_step).interruption is None
    assert TheoremResult(checker, lambda _: build_undecided_checks("timeout")).interruption == "timeout"


@pytest.mark.parametrize("part", ["premises", "conclusions"])
def test_undecided_lemma_leaves_the_theorem_undecided(part):
    link = Link("E4", "", "H", Verdict.UNDECIDED)
    assert build_result_with_link(create_run_checker(), part, link).verdict is Verdict.UNDECIDED
