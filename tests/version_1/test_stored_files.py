"""Files written by certlm 0.1.0 at commit e4a80ef. Never regenerate them: every later release must open them whole."""

import json
import shutil
from pathlib import Path

import pytest

import certlm
from tests.version_1.functions import FUNCTIONS, run_sweep

DIRECTORY = Path(__file__).parent
VALID_CERTIFICATES = [
    "coefficient",
    "decay",
    "domain-left",
    "error-bound",
    "forcing-floor",
    "groundwater",
    "operations",
    "refuted-cone",
    "sequence",
]
SWEEP_AXES = {
    "coefficient": {"delta": "1e-2,1e-4", "constants": {"m": "4,6"}},
    "operations": {"delta": "1e-3", "seed": "0,1"},
    "sequence": {"delta": "1e-3", "seed": "0,1"},
}


@pytest.mark.parametrize("name", VALID_CERTIFICATES)
def test_certificate_audits_as_proved(name):
    path = DIRECTORY / f"{name}.cert"
    stored, audit = json.loads(path.read_bytes()), certlm.audit(path)
    assert stored["version"] == 1
    assert (audit.verdict, audit.run.status, audit.run.index) == ("proved", stored["status"], stored["index"])


def test_baseline_reports_no_regression():
    baseline = DIRECTORY / "baseline.json"
    names = json.loads(baseline.read_bytes())["problems"]
    result = certlm.regress([DIRECTORY / f"{name}.toml" for name in names], baseline)
    assert set(result.changes) == set(names)
    assert result.passed, result.alarms
    assert ("verdict", "newly-decided") in [(change.what, change.effect) for change in result.changes["decay"]]


@pytest.mark.parametrize("name", SWEEP_AXES)
def test_sweep_resumes_without_recomputing(name, tmp_path):
    path = Path(shutil.copy(DIRECTORY / f"{name}.sweep.jsonl", tmp_path))
    content = path.read_bytes()
    stored = [json.loads(line) for line in content.splitlines()[1:]]
    points = certlm.read_sweep(path).points
    assert {point.key: (point.index, point.verdict) for point in points} == {
        line["key"]: (line["index"], line["verdict"]) for line in stored
    }
    resumed = certlm.sweep(certlm.load(DIRECTORY / f"{name}.toml"), output=path, workers=1, **SWEEP_AXES[name])
    assert {point.key for point in resumed.points} == {line["key"] for line in stored}
    assert path.read_bytes() == content


@pytest.mark.parametrize("forward", FUNCTIONS)
def test_sweep_of_python_function_resumes_without_recomputing(forward, tmp_path):
    path = Path(shutil.copy(DIRECTORY / f"{forward.__name__.replace('_', '-')}.sweep.jsonl", tmp_path))
    content = path.read_bytes()
    assert run_sweep(forward, path).points == certlm.read_sweep(path).points
    with pytest.raises(certlm.InputError, match="another problem"):
        run_sweep(lambda x: 2 * forward(x), path)
    assert path.read_bytes() == content
