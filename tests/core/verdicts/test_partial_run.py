"""Claimed steps, checked from the enclosure of their own state."""

import pytest
from flint import arb

import certlm
from certlm.core.iteration.step_check import Candidate
from certlm.core.verdicts.claims import ClaimedState, ClaimedStep
from certlm.core.verdicts.partial_run import check_claimed_steps

HALVING = {"forward": "[x[0], 0]", "x0": [1], "y_delta": [0, 0], "delta": "1/100", "sigma": "1/2", "tau": 5}


@pytest.mark.parametrize(
    ("overrides", "expected_verdict", "expected_subject"),
    [
        ({}, "proved", "step 1 is taken"),
        ({"max_steps": 1}, "refuted", "the budget ends"),
        ({"domain": "x[0] > 3/4"}, "refuted", "step 1 is taken ("),
        ({"delta": 1}, "refuted", "meets the discrepancy test"),
        ({"delta": "1/10"}, "undecided", "the discrepancy test is undecided"),
        ({"y_delta": [0, 1]}, "refuted", "no alpha meets the forcing rule"),
    ],
)
def test_step_claim_verdict(overrides, expected_verdict, expected_subject):
    outcome = certlm.solve(certlm.Problem(**HALVING)).outcome
    step = outcome.steps[1]
    candidate = Candidate(step.next_state.centre, step.trial_alpha)
    claimed_step = ClaimedStep(candidate, (arb(0), arb(2)), ClaimedState(step.next_state, None))
    instance = certlm.Problem(**HALVING | overrides).instance
    _, claims = check_claimed_steps(instance, ClaimedState(step.state, None), {1: claimed_step}, 128, outcome.tightness)
    assert (claims[0].kind, claims[0].verdict) == ("step", expected_verdict)
    assert expected_subject in claims[0].subject
    if expected_verdict == "proved":
        assert [claim.subject for claim in claims[1:]] == ["alpha 1", "state 2"]
