"""The parts of a full audit beyond the steps."""

from tests.certificate.documents import HALVING, format_dyadic


def test_false_constant_of_the_run_is_refuted(build_document, audit_document):
    document = build_document(HALVING)
    document["theory"]["run_constants"]["M"] = [format_dyadic(2)] * 2
    assert audit_document(document).verdict == "refuted"


def test_domain_failure_is_not_reported_where_the_certificate_claims_no_ending(build_document, audit_document):
    document = build_document(HALVING | {"domain": "x > 0.4"})
    assert audit_document(document).run.status == "domain-failure"
    document["status"] = "solve-unverified"
    assert audit_document(document).run.status == "solve-unverified"
