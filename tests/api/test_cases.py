"""The stored cases, whose expected values come from plain mpmath."""

import json
from fractions import Fraction

import pytest

import certlm
from benchmarks import nist
from tests.support.paths import CASES_DIRECTORY

NIST_CASES_DIRECTORY = nist.get_data_directory().parent / "cases"
CASE_PATHS = sorted(CASES_DIRECTORY.glob("*.toml")) + sorted(NIST_CASES_DIRECTORY.glob("nist-*.toml"))
parametrize_cases = pytest.mark.parametrize("path", CASE_PATHS, ids=lambda path: path.stem)
needs_nist = pytest.mark.skipif(
    not nist.get_data_directory().is_dir(), reason="NIST's datasets are absent; set CERTLM_NIST"
)


def load_expected(path):
    return json.loads(path.with_suffix(".expected.json").read_text())


def assert_encloses(interval, text):
    value = Fraction(text)
    tolerance = abs(value or 1) / 10**44  # the stored values have 45 digits
    assert interval.lower - tolerance <= value <= interval.upper + tolerance


@parametrize_cases
def test_status_index_and_enclosures_match_expected(path):
    expected, run = load_expected(path), certlm.solve(certlm.load(path))
    x, index, status = run
    assert (status, index) == (expected["status"], expected["index"])
    scale = max(abs(Fraction(text)) for text in expected["x"]) or 1
    for entry, text in zip(x, expected["x"], strict=True):
        assert_encloses(entry, text)
        assert entry.upper - entry.lower <= scale / 10**14
    for step, text in zip(run.steps, expected["alpha"], strict=True):
        assert_encloses(step.alpha, text)
        assert step.alpha.upper - step.alpha.lower <= step.alpha.lower / 2**52


@parametrize_cases
@pytest.mark.parametrize("tightness", ["2**-53", "1/4"])
def test_insufficient_precision_never_changes_result(path, tightness):
    expected, problem = load_expected(path), certlm.load(path)
    for bits in (2, 3, 8, 17, 30, 53, 64, 100):
        run = certlm.solve(problem, max_precision=bits, tightness=tightness)
        if run.status == "solve-unverified":
            assert run.index <= expected["index"]
            assert f"{bits} bits" in run.reason
            assert "max_precision" in run.remedy
        else:
            assert (run.status, run.index) == (expected["status"], expected["index"])
        for step, text in zip(run.steps, expected["alpha"], strict=False):
            assert_encloses(step.alpha, text)


@needs_nist
@pytest.mark.parametrize("sigma", ["0.7", "0.9"])
def test_nist_runs_match_expected(sigma):
    for row in (row for row in nist.read_expected_runs() if row.sigma == sigma):
        problem = certlm.Problem(**nist.build_problem_arguments(row.dataset, row.start), sigma=row.sigma, tau=row.tau)
        assert tuple(certlm.solve(problem))[1:] == (row.index, row.status), row


@needs_nist
@pytest.mark.parametrize(("dataset", "cause"), [("MGH17", "limit of 2**"), ("Rat43", "4096 bits")])
def test_divergent_run_preserves_verified_steps(dataset, cause):
    run = certlm.solve(certlm.Problem(**nist.build_problem_arguments(dataset, 1), sigma="0.7", tau="1.5"))
    assert run.status == "solve-unverified"
    assert cause in run.reason
    assert len(run.steps) == run.index > 10
    assert cause in str(run)
    assert "diverge" in run.remedy
