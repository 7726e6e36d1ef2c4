"""Certificates of certlm 0.1.0 on problems for which the rules now derive other constants or decide more."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

import certlm
from certlm.core.hypotheses.rules import subdivision
from tests.certificate.documents import format_dyadic, parse_number

DIRECTORY = Path(__file__).parent


def audit_modified(name, tmp_path, modify_theory):
    document = json.loads((DIRECTORY / f"{name}.cert").read_bytes())
    modify_theory(document["theory"])
    (path := tmp_path / "modified.cert").write_text(json.dumps(document))
    return certlm.audit(path)


@pytest.mark.parametrize("name", ["affine-tie", "boxes", "declared-constants", "hammerstein", "open-ball"])
def test_certificate_audits_as_proved(name):
    assert certlm.audit(DIRECTORY / f"{name}.cert").verdict == "proved"


def test_stored_constant_and_bound_are_confirmed_with_smaller_derived_constant():
    audit = certlm.audit(DIRECTORY / "hammerstein.cert")
    assert float(audit.verification.hypotheses.c) < 0.99 * float(
        parse_number(audit.certificate.theory.constants["c"][0])
    )
    assert {claim.verdict for claim in audit.claims if claim.subject in ("c", "B")} == {"proved"}


@pytest.mark.parametrize("steps", [None, 1])
def test_audit_exceeds_work_limit_of_subdivision(monkeypatch, steps):
    monkeypatch.setattr(subdivision, "_MAX_WORK", 0)
    assert certlm.audit(DIRECTORY / "boxes.cert", steps).verdict == ("conditional" if steps else "proved")


@pytest.mark.parametrize("name", ["M", "c"])
def test_constant_below_derived_bound_is_not_confirmed(tmp_path, name):
    def reduce_constant(theory):
        theory["constants"][name] = [format_dyadic(Fraction(1, 8))] * 2

    assert audit_modified("hammerstein", tmp_path, reduce_constant).verdict == "undecided"


@pytest.mark.parametrize(
    ("name", "modify_theory"),
    [
        ("hammerstein", lambda theory: theory.update(bound=[format_dyadic(1)] * 2)),
        ("hammerstein", lambda theory: theory["hypotheses"].update(cone="refuted")),
        ("groundwater", lambda theory: theory["hypotheses"].update(cone="refuted")),
        ("groundwater", lambda theory: theory.update(verdict="refuted")),
        ("declared-constants", lambda theory: theory["lemmas"]["fejer_decrease"].update(conclusion="refuted")),
        ("refuted-cone", lambda theory: theory["hypotheses"].update(cone="proved")),
    ],
)
def test_false_claim_is_refuted(tmp_path, name, modify_theory):
    assert audit_modified(name, tmp_path, modify_theory).verdict == "refuted"
