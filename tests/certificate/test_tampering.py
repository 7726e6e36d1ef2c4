"""Tampered certificates, and files that must be rejected."""

import json
import os
from fractions import Fraction

import pytest
from flint import arb

import certlm
from certlm import limits
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.iteration.state import BallProblem, NormBall
from certlm.core.verdicts.claims import check_state_claim
from tests.certificate.documents import (
    CURVED,
    HALVING,
    SEQUENCE,
    STORED_CERTIFICATE,
    add_constant,
    add_node,
    encode_base64_array,
    format_dyadic,
    parse_number,
)
from tests.support.paths import CASES_DIRECTORY


def raises_input_error(cause):
    return pytest.raises(certlm.InputError, match=cause)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":3', "version 3.*upgrade certlm"),
        ('"version":1', '"version":3,"novelty":[]', "upgrade certlm"),
        ('"version":1', '"version":1,"novelty":[]', "unknown field"),
        ("certlm-certificate", "something", "is not a certificate"),
        ('"status"', '"status":"domain-failure","status"', "same key twice"),
        ('"tau"', '"\\u0074au":0,"tau"', "same key twice"),
        ('"index":3', '"index":2', "index is 2, but it holds 3 steps"),
        ('"precision":', '"precision":99999', "precision"),
        ('"0x1p-53"', '"0x1p0"', "tightness"),
        ('"0x0p0"', '"0x1p1099511627776"', "too long"),
        ('"0x0p0"', '"0x1p-999999"', "past the limit"),
        ('"0x0p0"', f'"0x{"f" * 20_000}p0"', "too long"),
        ('"0x0p0"', '"nan"', "not a number"),
        ('"0x0p0"', "0.5", "Expected `str`"),
        ('"radius":"0x0p0"', '"radius":"-0x1p0"', "negative"),
        ('["0x0p0"]', '["0x0p0","0x0p0"]', "2 entries"),
        ('"1/2"', '"1/0"', "not a number"),
        ('"1/2"', '"1e999999999"', "not a number"),
        ('"1/2"', f'"{"9" * 100_000}"', "too long"),
        ('"op":"x","size":1', '"op":"x","size":1000000000000', "size"),
        ('"op":"x","size":1', '"op":"x","size":20000000', "more work than the limit"),
        ('"op":"x","size":1', '"op":"k"', "variable other than x"),
        ('"name":"exp"', '"name":"eval"', "unknown function"),
        ('"operand":0', '"operand":1', "not defined before"),
        ('"libraries"', f'"deep":{"[" * 100_000},"libraries"', "corrupt"),
    ],
    ids=lambda text: text[:30],
)
def test_error_identifies_corrupt_input(old, new, cause, path):
    assert old in STORED_CERTIFICATE.read_text()
    path.write_text(STORED_CERTIFICATE.read_text().replace(old, new, 1))
    with raises_input_error(f"run.cert.*{cause}"):
        certlm.audit(path)


def test_rejects_non_certificate_files(path):
    for file, cause in (
        (path, "No such file"),
        (path.parent, "directory"),
        (CASES_DIRECTORY / "long-run.toml", "not a certificate"),
    ):
        with raises_input_error(cause):
            certlm.audit(file)
    for data in (b"", STORED_CERTIFICATE.read_bytes()[:-20], b"\x80\x04pickle"):
        path.write_bytes(data)
        with raises_input_error("corrupt"):
            certlm.audit(path)
    os.truncate(path, limits.FILE_BYTES + 1)
    with raises_input_error("bytes, which is the limit"):
        certlm.audit(path)


@pytest.mark.parametrize(
    ("name", "number"), [("sigma", 1), ("sigma", 0), ("tau", 1), ("delta", 0), ("radius", -1), ("M", 0), ("c", -1)]
)
def test_rejects_scalars_out_of_range(name, number, build_document, audit_document):
    document = build_document(HALVING)
    document["problem"]["scalars"][name] = add_constant(document, number)
    for steps in (None, 1):
        with raises_input_error(f"{name} must"):
            audit_document(document, steps)


def create_gram_record(document, values, rows, columns):
    term = {
        "values": add_constant(document, *values),
        "rows": encode_base64_array(rows),
        "columns": encode_base64_array(columns),
    }
    return {"product": "gram", "size": 2, "terms": [term]}


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (lambda d: {"product": "weights", "size": 2, "weights": add_constant(d, 1, -4)}, "positive"),
        (lambda d: {"product": "weights", "size": 2, "weights": add_constant(d, 0)}, "positive"),
        (lambda d: {"product": "weights", "size": 2, "weights": add_constant(d, 1, 2, 3)}, "3 weights"),
        (lambda d: {"product": "weights", "size": 2, "weights": add_node(d, "x", size=2)}, "constant"),
        (lambda d: create_gram_record(d, [1, 2, 2, 1], [0, 0, 1, 1], [0, 1, 0, 1]), "positive definite"),
        (
            lambda d: create_gram_record(d, [1, 1, -2], [0, 1, 1], [0, 1, 1]),
            "positive definite",
        ),  # duplicate indices are summed
        (lambda d: create_gram_record(d, [1], [0], [0]), "positive definite"),
        (lambda d: create_gram_record(d, [2, 1, 2], [0, 0, 1], [0, 1, 1]), "symmetric"),
        (lambda d: create_gram_record(d, [1, 1], [0, -1], [0, -1]), "out of range"),
        (lambda d: create_gram_record(d, [1], [0, 1], [0, 1]), "one row and one column"),
    ],
)
def test_rejects_invalid_inner_product(space, cause, build_document, audit_document):
    document = build_document(CURVED, certlm.solve)
    document["problem"]["equation"]["x_space"] = space(document)
    with raises_input_error(cause):
        audit_document(document)


def test_changed_inner_product_is_undecided(build_document, audit_document):
    document = build_document(CASES_DIRECTORY / "weighted-adjoint.toml", certlm.solve)
    document["problem"]["equation"]["x_space"]["weights"] = add_constant(document, 1)
    assert audit_document(document).verdict == audit_document(document, 1).verdict == "undecided"


def test_audit_recomputes_l2_tail(build_document, audit_document):
    document = build_document(SEQUENCE, certlm.solve)
    equation = document["problem"]["equation"]
    document["steps"][-1]["following"]["centre"][-1] = "0x1p-20"
    assert audit_document(document).verdict == "undecided"
    equation["x_true"] = add_node(document, "function", name="sqrt", operand=add_node(document, "k"))
    with raises_input_error("cannot be bounded in l2"):
        audit_document(document)
    equation["x_true"] = add_constant(document, *[1] * (equation["head"] + 1))
    with raises_input_error("the head must have"):
        audit_document(document)


@pytest.mark.parametrize("radius", [Fraction(1, 2), 1, 100])
def test_rejects_radius_outside_allowed_range(radius, build_document, audit_document):
    """With r <= e0 the start fails, and with a large r the ball leaves the domain."""
    document = build_document(HALVING | {"domain": "x > -5"})
    assert "judged with r = 1.01" in str(audit_document(document))
    assert document["theory"]["verdict"] == "proved"
    evidence = document["theory"]["evidence"] | {"radius": format_dyadic(radius), "outside_point": [format_dyadic(-6)]}
    document["theory"] |= {"evidence": evidence, "verdict": "refuted", "bound": None}
    document["theory"] |= {"constants": {}, "hypotheses": {}, "lemmas": {}}
    for steps in (None, 1):
        with raises_input_error("from e0 to 1.02 e0"):
            audit_document(document, steps)


def test_cone_claim_without_valid_witness_is_undecided(build_document, audit_document):
    document = build_document(CASES_DIRECTORY / "refuted-cone.toml")
    theory = document["theory"]
    for pair in (None, [[format_dyadic(1)], [format_dyadic(1)]], [[format_dyadic(50)], [format_dyadic(-50)]]):
        theory["evidence"]["cone_pair"] = theory["evidence"]["lower_bound_pair"] = pair
        for claimed_value in ("refuted", "proved"):
            theory["hypotheses"]["cone"] = claimed_value
            assert {claim.subject: claim.verdict for claim in audit_document(document).claims}[
                f"cone is {claimed_value}"
            ] == "undecided"


@pytest.mark.parametrize("name", ["M", "e0", "bound"])
def test_understated_constant_is_not_proved(name, build_document, audit_document):
    document = build_document(HALVING)
    container = document["theory"] if name == "bound" else document["theory"]["constants"]
    container[name] = [str(parse_number(end) / 2) for end in container[name]]
    assert audit_document(document).verdict == ("undecided" if name == "M" else "refuted")


def get_claim_verdicts(audit, kind):
    return {claim.verdict for claim in audit.claims if claim.kind == kind}


def test_claims_for_changed_constants_are_undecided(build_document, audit_document):
    document = build_document(HALVING)
    document["theory"]["constants"]["M"] = ["1/2", "1/2"]
    audit = audit_document(document)
    assert (
        get_claim_verdicts(audit, "hypothesis")
        == get_claim_verdicts(audit, "bound")
        == get_claim_verdicts(audit, "verdict")
        == {"undecided"}
    )


def test_invalid_step_affects_lemma_claims_but_not_hypotheses(build_document, audit_document):
    document = build_document(HALVING)
    document["steps"][1]["trial_alpha"] = format_dyadic(7)
    audit = audit_document(document)
    assert get_claim_verdicts(audit, "hypothesis") == {"proved"}
    assert get_claim_verdicts(audit, "lemma") == {"undecided"}


def test_full_audit_refutes_wrong_alpha(build_document, audit_document):
    document = build_document(HALVING, certlm.solve)
    document["steps"][2]["alpha"] = ["2", "3"]
    assert [claim.subject for claim in audit_document(document).claims if claim.verdict == "refuted"] == ["alpha 2"]


def test_run_prefix_leaves_theory_undecided(build_document, audit_document):
    document = build_document(HALVING)
    document |= {"status": "solve-unverified", "index": 2, "steps": document["steps"][:2]}
    assert audit_document(document).verdict == "undecided"


def test_unverified_index_claim_requires_proved_steps(build_document, audit_document):
    document = build_document(HALVING, certlm.solve)
    document |= {"status": "solve-unverified", "index": 2, "steps": document["steps"][:2]}
    assert audit_document(document).claims[0] == ("ending", "the run reaches index 2", "proved")
    document["steps"][1]["trial_alpha"] = format_dyadic(7)
    assert audit_document(document).claims[0] == ("ending", "the run reaches index 2", "undecided")


@pytest.mark.parametrize(
    ("proved_value", "claimed_value", "verdict"),
    [(2, 7, "proved"), (2, 5, "undecided"), (2, 3, "undecided"), (3, 2, "undecided"), (2, 1, "refuted")],
)
def test_state_claim_accounts_for_center_distance_and_both_radii(proved_value, claimed_value, verdict):
    model = BallProblem(certlm.Problem(**HALVING).instance)
    assert (
        check_state_claim(
            model,
            NormBall(create_object_array([arb(0)]), arb(proved_value)),
            NormBall(create_object_array([arb(4)]), arb(claimed_value)),
        )
        == verdict
    )


def test_early_stop_is_refuted_only_if_continuation_is_proved(build_document, audit_document):
    document = build_document(HALVING, certlm.solve)
    audit = audit_document(document | {"index": 2, "steps": document["steps"][:2]})
    assert audit.verdict == "refuted"
    assert ["ending", "1 refuted"] in next(audit.build_claim_tables()).rows
    tie = {"forward": "x", "x0": 0, "y_delta": "pi", "delta": "pi / 36", "sigma": "1/3", "tau": 4}
    document = build_document(tie, certlm.solve, max_precision=256)
    assert audit_document(document | {"status": "discrepancy"}).verdict == "undecided"


def test_output_shows_proved_enclosure_for_widened_claim(audit_document):
    document = json.loads(STORED_CERTIFICATE.read_text())
    document["steps"][-1]["following"]["radius"] = "0x1p9"
    audit = audit_document(document)
    assert audit.verdict == "proved"
    assert repr(certlm.audit(STORED_CERTIFICATE).run.x[0]) in str(audit)
    assert "printed" not in str(audit)


def test_partial_audit_checks_only_selected_step(build_document, audit_document):
    document = build_document(HALVING)
    document["steps"][0]["trial_alpha"] = format_dyadic(7)
    assert [audit_document(document, steps).verdict for steps in (None, 0, 2)] == [
        "undecided",
        "undecided",
        "conditional",
    ]
    document["steps"][2]["alpha"] = ["2", "3"]
    assert audit_document(document, 2).verdict == "refuted"
    document["steps"][2]["alpha"] = ["3", "2"]
    with raises_input_error("upper end first"):
        audit_document(document, 2)


def test_partial_audit_refutes_invalid_incoming_state(build_document, audit_document):
    document = build_document(HALVING)
    document["start"]["centre"] = [format_dyadic(2)]
    document["steps"][1]["following"]["centre"] = [format_dyadic(Fraction(1, 64))]  # where the run would have stopped
    document["problem"]["max_steps"] = 4
    assert [audit_document(document, n).verdict for n in (0, 2, 4)] == ["refuted"] * 3


def test_partial_audit_refutes_a_conclusion_only_with_the_stored_constants(build_document, audit_document):
    problem = {"forward": "exp(x)", "x0": 0, "x_true": "0.1", "noise": "0.01", "delta": "1e-3", "sigma": "0.5"}
    document = build_document(problem | {"tau": 3})
    theory, last_step = document["theory"], document["index"] - 1
    theory["lemmas"]["range_bound"]["conclusion"] = "proved"
    assert audit_document(document, last_step).verdict == "refuted"
    # A version-1 writer may have derived a larger c, with which the conclusion holds.
    document["version"], theory["constants"]["c"] = 1, ["100", "100"]
    assert "range_bound.conclusion is proved" in [
        claim.subject for claim in audit_document(document).claims if claim.verdict == "proved"
    ]
    assert audit_document(document, last_step).verdict == "conditional"
