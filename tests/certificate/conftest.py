import json

import pytest

import certlm


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.cert"


@pytest.fixture
def build_document(path):
    """Return a function that writes the certificate of `problem` (arguments or a path) and returns its JSON."""

    def write(problem, run_problem=certlm.verify, **options):
        problem = certlm.Problem(**problem) if isinstance(problem, dict) else certlm.load(problem)
        certlm.write_certificate(run_problem(problem, **options), path)
        return json.loads(path.read_text())

    return write


@pytest.fixture
def audit_document(path):
    def audit(document, steps=None):
        path.write_text(json.dumps(document))
        return certlm.audit(path, steps)

    return audit
