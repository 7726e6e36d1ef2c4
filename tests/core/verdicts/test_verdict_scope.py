"""A verdict is about the problem, not about the radius that certlm chose or the unit of F."""

import math
import re

import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.hypotheses import Witnesses, check_hypotheses
from certlm.results.run import Run
from certlm.results.verification import Verification
from tests.support.paths import VERSION_1_DIRECTORY

UNIT_ERROR = {"x0": 0, "x_true": 1, "noise": 0, "delta": "0.01"}
MEASURED = {"forward": "exp(x)", "x0": 0, "delta": "1e-3", "sigma": "0.5", "tau": 5}


def verify_problem(**arguments):
    return certlm.verify(certlm.Problem(**arguments))


@pytest.mark.parametrize(
    "arguments", [{"forward": "x", "domain": "x < 2.005"}, {"forward": "exp(x/10)", "M": "0.1222"}]
)
def test_tighter_radius_proves_hypotheses(arguments, tmp_path):
    result = verify_problem(**UNIT_ERROR, **arguments)
    assert result.verdict == "proved"
    assert 1 < float(result.hypotheses.radius) <= 1.001
    certlm.write_certificate(result, path := tmp_path / "run.cert")
    assert certlm.audit(path).verdict == "proved"
    assert verify_problem(**UNIT_ERROR, **arguments, radius="1.01").verdict == "refuted"


@pytest.mark.parametrize(
    ("arguments", "hypothesis", "verdict"),
    [
        ({"forward": "x", "domain": "x < 1.999"}, "domain", "refuted"),
        ({"forward": "x", "domain": "x < 2.0000001"}, "domain", "undecided"),
        ({"forward": "exp(x/10)", "M": "0.1221"}, "derivative_bound", "refuted"),
        ({"forward": "x", "domain": "x < 1e-7", "x_true": 0}, "domain", "undecided"),
    ],
)
def test_only_witness_within_twice_e0_refutes(arguments, hypothesis, verdict):
    assert verify_problem(**UNIT_ERROR | arguments).hypotheses.findings[hypothesis].verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "hypothesis", "verdict"),
    [
        ({"forward": "log(x)", "x0": 1, "y_delta": "log(1.1)"}, "domain", "undecided"),
        ({"y_delta": "1.1", "M": 2}, "derivative_bound", "undecided"),
        ({"y_delta": "1.1", "c": "0.55"}, "cone", "undecided"),
        ({"y_delta": "1.1", "M": "0.9"}, "derivative_bound", "refuted"),
        ({"y_delta": "1.1", "c": "0.1"}, "cone", "refuted"),
    ],
)
def test_error_bound_is_only_an_upper_bound(arguments, hypothesis, verdict):
    result = verify_problem(**MEASURED | arguments, error_bound="0.6")
    assert (result.hypotheses.findings[hypothesis].verdict, result.verdict) == (verdict, verdict)


@pytest.mark.parametrize("scale", ["1e-6", "1", "1e6"])
def test_verdict_does_not_depend_on_unit(scale):
    arguments = MEASURED | {"forward": f"{scale} * exp(x)", "delta": f"2e-6 * {scale}"}
    result = verify_problem(**arguments, x_true="0.05", noise=0)
    assert (result.verdict, result.run.index) == ("proved", 13)
    if scale == "1e6":
        product = float(result.hypotheses.c) * 0.05
        expected = 1 + math.log(1e5 * math.expm1(0.05)) / -math.log((0.5 + product) / (1 - product))
        assert float(result.bound) == pytest.approx(expected)


@pytest.mark.parametrize(("limit", "verdict"), [("1.9", "refuted"), ("2.005", "undecided")])
def test_stored_witness_beyond_twice_e0_is_scaled(limit, verdict):
    instance = certlm.Problem("x", **UNIT_ERROR, domain=f"x < {limit}").instance
    evidence = Witnesses(radius=arb("1.01").lower(), outside_point=np.array([arb(2.0199)], dtype=object))
    assert check_hypotheses(instance, evidence).findings["domain"].verdict == verdict


def test_summary_lists_refuted_cells():
    result = verify_problem(**MEASURED, y_delta="exp(1)", error_bound=1)
    assert (result.verdict, result.lemmas["forcing_existence"].premises) == ("undecided", "refuted")
    assert "Nothing is refuted" not in str(result)
    assert "the derived c" in result.statement
    assert "the premises of forcing_existence" in result.statement


def test_refuted_error_bound_is_named():
    result = verify_problem(**MEASURED | {"forward": "x"}, y_delta=1, error_bound="1e-3")
    assert result.verdict == "refuted"
    assert "error_bound = 0.001 or delta is too small" in result.hypotheses.findings["noise"].reason
    assert "Refuted hypotheses: noise" in result.statement


@pytest.mark.parametrize(("error_bound", "verdict"), [("0.998", "refuted"), ("0.999", "conditional")])
def test_error_bound_is_refuted_only_below_min_error(error_bound, verdict):
    assert verify_problem(**MEASURED | {"forward": "x"}, y_delta=1, error_bound=error_bound).verdict == verdict


def test_refuted_link_is_named():
    arguments = {"forward": "2**-k * (exp(x) - 1)", "space": "l2", "x0": "0", "x_true": "0.29 / k", "noise": "0"}
    run = certlm.solve(certlm.Problem(**MEASURED | arguments, c="1e-3"))
    result = Verification(Run(run.outcome, lambda: Witnesses(run.witnesses.radius)))
    assert re.search(r"The run refutes \w+ at step \d+ .* false: cone", result.statement)


@pytest.mark.parametrize(("y_delta", "is_suggested"), [("1.1", True), ("1.3", True), (2, False), (20, False)])
def test_advice_omits_contradicted_error_bound(y_delta, is_suggested):
    problem = certlm.Problem(**MEASURED, y_delta=y_delta, error_bound=4)
    bounds = re.findall(r"error_bound = (\S+) would", " ".join(certlm.verify(problem).advice))
    assert len(bounds) == is_suggested
    for bound in bounds:
        assert certlm.verify(problem.replace(error_bound=bound)).verdict == "conditional"


def test_iterates_audit_names_unchecked_lemmas():
    problem = certlm.Problem("x", x0=0, y_delta=1, delta="0.06", sigma="0.5", tau=5)
    audit = certlm.audit_iterates(problem, [0, 0.5, 0.75], steps=slice(0, None))
    assert audit.unchecked_lemmas == ["range_bound", "fejer_decrease", "alpha_bound", "stopping_bound"]
    assert "checked: forcing_existence; not checked at every step: range_bound" in audit.format_text(width=300)
    assert audit.verdict == "proved"


def test_full_step_range_checks_status(tmp_path):
    path = tmp_path / "false-status.cert"
    path.write_text(
        (VERSION_1_DIRECTORY / "error-bound.cert").read_text().replace('"discrepancy"', '"budget-exhausted"')
    )
    assert certlm.audit(path, slice(0, None)).verdict == "refuted"
    assert certlm.audit(path, slice(1, None)).verdict == "conditional"


@pytest.mark.parametrize(
    ("name", "index", "verdict"), [("chosen-radius", 7, "undecided"), ("large-delta", 13, "refuted")]
)
def test_false_claim_of_version_1_is_not_confirmed(name, index, verdict):
    audit = certlm.audit(VERSION_1_DIRECTORY / f"{name}.cert")
    assert (audit.verdict, audit.run.status, audit.run.index) == (verdict, "discrepancy", index)
    run_claims = [claim for claim in audit.claims if claim.kind in ("ending", "state", "residual", "alpha")]
    assert {claim.verdict for claim in run_claims} == {"proved"}
    assert (audit.claims[-1].subject, audit.claims[-1].verdict) == ("the whole is refuted", verdict)
