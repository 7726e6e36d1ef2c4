import json
import subprocess
import sys

import pytest

import certlm
from benchmarks import nist
from certlm import catalog
from tests.certificate.documents import CURVED, EVERY_OPERATION, HALVING, SEQUENCE, STORED_CERTIFICATE
from tests.support.paths import CASES_DIRECTORY

FILES = sorted(CASES_DIRECTORY.glob("*.toml")) + sorted(
    (nist.get_data_directory().parent / "cases").glob("nist-*.toml")
)


def check_round_trip(result, path):
    """Audits the certificates of a verification and of its run alone."""
    for source in (result.run, result):
        certlm.write_certificate(source, path)
        audit = certlm.audit(path)
        assert audit.verdict == "proved", str(audit)
        assert (audit.run.status, audit.run.index) == (result.run.status, result.run.index)
        assert repr(audit.run.x) == repr(result.run.x)
        assert (audit.verification is None) == (source is result.run)
    assert audit.verification.verdict == result.verdict
    assert audit.verification.build_lemma_table().format_rows() == result.build_lemma_table().format_rows()
    for n in {0, result.run.index // 2, result.run.index - 1} if result.run.steps else ():
        partial_audit = certlm.audit(path, n)
        assert partial_audit.verdict == ("proved" if result.run.index == 1 else "conditional"), str(partial_audit)
        (step,), original = partial_audit.run.steps, result.run.steps[n]
        assert step.index == n
        assert step.alpha.ball.overlaps(original.alpha.ball)
        assert step.alpha.upper - step.alpha.lower < step.alpha.lower / 2**40
    return audit


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_stored_case_round_trips(file, path):
    expected = json.loads(file.with_suffix(".expected.json").read_text())
    audit = check_round_trip(certlm.verify(certlm.load(file)), path)
    assert (audit.run.status, audit.run.index) == (expected["status"], expected["index"])


@pytest.mark.parametrize("name", catalog.NAMES)
def test_catalog_problem_round_trips(name, path):
    assert check_round_trip(certlm.verify(catalog.load_problem(name)), path).verification.verdict == "proved"


@pytest.mark.parametrize("arguments", [CURVED, EVERY_OPERATION, SEQUENCE, HALVING | {"x_true": 1, "y_delta": 1}])
def test_every_space_and_operation_round_trips(arguments, path):
    assert check_round_trip(certlm.verify(certlm.Problem(**arguments)), path).run.status == "discrepancy"


@pytest.mark.parametrize("bits", [2, 40, 70])
def test_unverified_run_is_confirmed_up_to_its_index(bits, build_document, audit_document):
    audit = audit_document(build_document(CASES_DIRECTORY / "theorem-exp.toml", max_precision=bits))
    assert (audit.verdict, audit.run.status) == ("proved", "solve-unverified")
    assert "only the first part" in audit.statement


def test_version_1_certificate_is_proved():
    audit = certlm.audit(STORED_CERTIFICATE)
    assert (audit.verdict, audit.run.status, audit.verification.verdict) == ("proved", "discrepancy", "proved")
    assert audit.problem.parts["F(x)"] == "exp(x)"
    assert audit.run.index == 3


def test_audit_imports_neither_search_nor_modeling(build_document, path):
    build_document(EVERY_OPERATION)
    script = """
import sys, certlm.cli.main
codes = [certlm.cli.main.main(["audit", sys.argv[1], *more]) for more in ([], ["--json"], ["--step", "0"])]
print(2 in codes, [name for name in sys.modules if name.startswith(("certlm.search", "certlm.modeling"))])
import certlm.search, certlm.modeling  # fails if either package is renamed
"""
    process = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert "Audit: proved." in process.stdout
    assert process.stdout.splitlines()[-1] == "False []"


def test_write_certificate_rejects_partial_run(path):
    with pytest.raises(certlm.InputError, match="from the result of"):
        certlm.write_certificate(certlm.audit(STORED_CERTIFICATE, 0).run, path)
    assert not path.exists()
