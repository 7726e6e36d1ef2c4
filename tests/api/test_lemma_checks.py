import numpy as np

import certlm
from certlm.api import lemma_checks
from tests.support.limbs import treat_problems_as_large


def test_check_step_runs_on_flint_alone(monkeypatch):
    outcomes, check_single_step = [], lemma_checks.check_single_step

    def record_outcome(outcome, nodes):
        outcomes.append(outcome)
        return check_single_step(outcome, nodes)

    monkeypatch.setattr(lemma_checks, "check_single_step", record_outcome)
    with treat_problems_as_large():
        certlm.check_step(np.diag([1.0, 2, 3]), [1, 2, 3], sigma="1/2")
    assert [(len(outcome.steps), outcome.uses_limbs) for outcome in outcomes] == [(1, False)]
