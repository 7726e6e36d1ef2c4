"""A short run of the campaign on function models. `make soak-functions` is the long one."""

import pytest

from tests.soundness.function_models import CHECKS, run_trials
from tests.soundness.function_runs import check_seed

TRIAL_COUNTS = {"kernel": 30, "values": 60, "composition": 80, "two_point": 100, "riesz_map": 60}


@pytest.mark.parametrize("name", CHECKS)
def test_operation_contains_members_on_the_edge(name):
    trial_count = TRIAL_COUNTS.get(name, 200)
    assert run_trials(name, range(trial_count)) >= trial_count * (0.7 if name == "two_point" else 0.95)


@pytest.mark.parametrize("seed", [0, 1, 2, 6, 7, 8, 9, 10, 11, 15])
def test_run_and_constants_agree_with_the_spectral_reference(seed):
    counts = check_seed(seed)
    assert counts["steps"] >= 2
    assert counts["derived M"]
