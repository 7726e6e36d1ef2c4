"""The final iterate and input fingerprint of a baseline record, and concurrent updates."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import certlm
from certlm.regression.baseline_file import read_baseline
from certlm.regression.runner import Policy, compare_with_baseline, compute_record
from tests.support.paths import VERSION_1_DIRECTORY


def make_problem(forward, y_delta, name="linear"):
    return certlm.Problem(
        forward, x0=np.zeros(len(y_delta)), y_delta=y_delta, delta="0.1", sigma="1/2", tau=5, name=name
    )


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("forward", "y_delta"),
    [
        (lambda x: -2 * x, [1]),
        (lambda x: -2 * x, [1, -1] * 16),
        (lambda x: 2 * x[::-1], [1, 2, 2, 1] * 3 + [2, 1, 1, 2] * 5),
        (lambda x: x * [2, -2], [1, 1e-14]),
    ],
    ids=["sign", "zero-sum blocks", "permutation", "small entry"],
)
def test_changed_final_iterate_is_an_alarm(tmp_path, forward, y_delta, strict):
    path = tmp_path / "baseline.json"
    certlm.regress(make_problem(lambda x: 2 * x, y_delta), path, update=True)
    assert len(read_baseline(path)["linear"].final_iterate) == min(len(y_delta), 8)
    result = certlm.regress(make_problem(forward, y_delta), path, strict=strict)
    assert not result.passed
    assert all(alarm.what.startswith("final iterate") for alarm in result.alarms)
    assert "The input of linear changed" in str(result)


def test_changed_input_alone_is_reported_and_passes(tmp_path):
    problem, path = make_problem("2*x", [1]), tmp_path / "baseline.json"
    certlm.regress(problem, path, update=True)
    assert certlm.regress(problem.replace(title="Another title"), path).changes == {"linear": []}
    result = certlm.regress(problem.replace(max_steps=77), path, strict=True)
    assert result.passed
    assert "The input of linear changed" in str(result)


def test_record_is_independent_of_precision():
    problem = make_problem("exp(x) - 1", [1, 0, 1e-14])
    record = compute_record(problem).record
    assert compute_record(problem, precision=700, tightness="2**-300").record == record
    lower, upper = map(float, record.final_iterate["x[1]"])
    assert -1e-9 < lower <= 0 <= upper < 1e-9


def test_version_1_baseline_passes_in_strict_mode():
    path = VERSION_1_DIRECTORY / "baseline.json"
    assert "final_iterate" not in json.loads(path.read_bytes())["problems"]["sequence"]
    result = certlm.regress(VERSION_1_DIRECTORY / "sequence.toml", path, strict=True, subset=True)
    assert result.passed
    assert "no final iterate to compare for sequence" in str(result)


@pytest.mark.parametrize("prune", [False, True])
def test_concurrent_updates_keep_every_record(tmp_path, prune):
    recording, path = compute_record(make_problem("2*x", [1])), tmp_path / "baseline.json"
    names = [f"problem-{index}" for index in range(6)]
    barrier = Barrier(len(names), timeout=30)

    def wait_for_all_writers():
        barrier.wait()
        return recording

    def update_baseline(name):
        return compare_with_baseline({name: wait_for_all_writers}, path, Policy(update=True, prune=prune))

    with ThreadPoolExecutor(len(names)) as executor:
        assert all(result.passed for result in executor.map(update_baseline, names))
    assert list(read_baseline(path)) == names
