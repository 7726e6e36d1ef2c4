import json
from functools import cache

import pytest

import certlm
from certlm import catalog
from tests.support.paths import CASES_DIRECTORY


@pytest.fixture(scope="session")
def verify_case():
    """Return a cached function that verifies the catalog problem or stored case `name`."""

    def load_problem(name):
        return catalog.load_problem(name) if name in catalog.NAMES else certlm.load(CASES_DIRECTORY / f"{name}.toml")

    return cache(lambda name: certlm.verify(load_problem(name)))


@pytest.fixture
def create_certificate(verify_case, tmp_path):
    """Return a function that writes the certificate of `name` after `change` has modified its JSON."""

    def write(name="P2", change=lambda fields: None):
        path = tmp_path / "run.json"
        certlm.write_certificate(verify_case(name), path)
        fields = json.loads(path.read_text())
        change(fields)
        path.write_text(json.dumps(fields))
        return path

    return write


@pytest.fixture(scope="session")
def sweep_file(tmp_path_factory):
    """With sigma = 0.9 the conditions on the start fail."""
    path = tmp_path_factory.mktemp("sweep") / "P2.jsonl"
    certlm.sweep(catalog.load_problem("P2"), delta="1e-2..1e-3", sigma="0.5,0.9", output=path, workers=1)
    return path
