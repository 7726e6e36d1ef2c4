"""The constants of a run, and the lemma checks that use them."""

import json
import re
from fractions import Fraction
from pathlib import Path

import pytest
from flint import arb, fmpq

import certlm
from benchmarks.theory_problems import MODELS
from certlm.core.verdicts.lemma_checks import LEMMAS, RunChecker
from certlm.core.verdicts.run_constants import RunConstants
from certlm.files.fingerprint import compute_input_fingerprint
from certlm.reports.formats.json import serialize_verification
from certlm.sweeps.planning import hash_problem

EXPECTED = json.loads(Path(__file__).with_name("theory-problems.expected.json").read_text())
# R_n = 0.99 / 2**n and w = 0.01, so gamma_n = 99 / 2**(n + 1).
LINEAR = {"forward": "x", "x0": 1, "x_true": 0, "y_delta": "0.01", "delta": "0.01", "sigma": "1/2", "tau": 5}
DECAY = {"forward": "x[0] * exp(-x[1] * arange(4))", "x0": [1, 1], "x_true": [2, "0.7"], "delta": "1e-3"}
DECAY |= {"noise": "4e-4 * (-1)**arange(4)"}


@pytest.fixture(scope="module")
def decay():
    return certlm.verify(certlm.Problem(**DECAY))


@pytest.mark.parametrize("name", [name for name in MODELS if "near" not in name])
def test_four_lemmas_hold_where_theorem_fails(name):
    result, expected = certlm.verify(certlm.Problem(**MODELS[name]())), EXPECTED[name]
    assert (result.verdict, result.run.index, result.bound) == ("refuted", expected["index"], None)
    for lemma in LEMMAS[:4]:
        assert result.lemmas[lemma].conclusion == "proved"
    for key in ("gamma", "c"):
        enclosure = getattr(result.run_constants, key)
        assert float(enclosure) == pytest.approx(expected[key], rel=1e-3)
        assert enclosure.upper - enclosure.lower < 1e-6
    assert result.summary[0].startswith("The error falls at every step; the range condition holds with gamma = ")
    assert result.summary[1].startswith("The theorem does not apply from this start: c >= ")


def test_constants_of_linear_run_are_analytic():
    constants = certlm.verify(certlm.Problem(**LINEAR)).run_constants
    expected_gammas = [Fraction(99, 2 ** (n + 1)) for n in range(5)]
    assert all(gamma in step.gamma for gamma, step in zip(expected_gammas, constants.steps, strict=True))
    assert expected_gammas[-1] in constants.gamma and 1 in constants.M
    assert constants.c.lower == constants.c.upper == 0


def test_run_constants_are_marked_and_prove_no_hypothesis(decay):
    assert decay.hypotheses.findings["cone"].verdict != "proved" and decay.hypotheses.c is None
    assert decay.lemmas["range_bound"].reason == "for this run only, with c_run"
    assert decay.lemmas["fejer_decrease"].reason == "for this run only, with gamma_run"
    assert decay.lemmas["stopping_bound"].premises != "proved"
    for name, constant in (("R4", "c"), ("T5a", "c"), ("range", "gamma")):
        outcomes = {(link.verdict, link.how) for _, link in decay.links(name)}
        assert outcomes == {("proved", f"by definition of {constant}_run")}
    assert [link.verdict for _, link in decay.links("T11")] == ["proved"]
    assert not any(lemma.refuted_links for lemma in decay.lemmas.values())


def test_summary_follows_heading_and_json_has_constants(decay):
    assert decay.format_text(width=300).splitlines()[2:4] == decay.summary
    constants = serialize_verification(decay)["run_constants"]
    assert Fraction(constants["gamma"][0]) <= decay.run_constants.gamma.lower
    assert min(float(step["gamma"][0]) for step in constants["steps"]) == pytest.approx(float(constants["gamma"][0]))
    assert max(float(step["c"][0]) for step in constants["steps"]) == pytest.approx(float(constants["c"][0]))


def test_proved_theorem_uses_no_run_constant():
    result = certlm.verify(certlm.Problem(**LINEAR))
    assert result.summary[1] == "The theorem applies: its hypotheses are proved."
    assert not any(lemma.run_constants for lemma in result.lemmas.values())


def test_overshooting_step_refutes_range_condition_and_decrease():
    result = certlm.verify(certlm.Problem("x + x**3", x0=0, x_true=2, noise=0, delta="0.01", sigma="1/2"))
    assert 1 / Fraction(8, 5) in result.run_constants.steps[0].gamma
    assert (
        result.summary[0] == "The error does not fall at step 0; the range condition fails at index 0 for every gamma."
    )
    assert result.lemmas["fejer_decrease"].premises == result.lemmas["fejer_decrease"].conclusion == "refuted"


def test_reason_and_table_name_step_at_which_range_condition_fails():
    result = certlm.verify(certlm.Problem(**LINEAR | {"tau": "1.01"}))
    assert result.run_constants.steps[0].gamma.lower > 1 > result.run_constants.gamma.upper
    assert result.lemmas["fejer_decrease"].reason.endswith("no gamma > 1 meets the range condition at step 6")
    assert re.search(r"forcing_existence +range +6 ", str(result)) and "1 < gamma" not in str(result)


def test_stopping_bound_is_not_applicable_if_derived_c_gives_no_contraction():
    problem = certlm.Problem("exp(x)", x0=0, x_true="0.4", noise=0, delta="1e-4")
    lemma = certlm.verify(problem).lemmas["stopping_bound"]
    assert (lemma.premises, lemma.conclusion) == ("not-applicable", "not-applicable")
    assert lemma.reason == "needs q < 1, which the derived c does not give"
    assert certlm.verify(problem.replace(c="0.64")).lemmas["stopping_bound"].conclusion == "refuted"


def test_summary_and_start_reason_round_c_limit_up(decay):
    # c_limit = (0.4 / 3) / sqrt(1.09) = 0.12771
    assert decay.summary[1].endswith("c < 0.1278.")
    assert decay.hypotheses.findings["start"].reason.endswith("c < 0.1278")


def test_only_M_is_known_without_x_true():
    result = certlm.verify(certlm.Problem("2 * x", x0=0, y_delta=1, delta="0.01"))
    assert (result.run_constants.gamma, result.run_constants.c, result.summary) == (None, None, [])
    assert 2 in result.run_constants.M
    assert (result.verdict, result.lemmas["alpha_bound"].conclusion) == ("not-applicable", "proved")


def test_unbounded_gamma_has_no_enclosure():
    result = certlm.verify(certlm.Problem(**LINEAR | {"y_delta": 0}))
    assert result.run_constants.gamma is None
    assert result.summary[0].endswith("holds with gamma = 1000000.")


@pytest.mark.parametrize(("gamma", "verdict"), [("1.01", "proved"), ("99/32", "proved"), ("3.1", "refuted")])
def test_declared_gamma_is_checked_and_certified(gamma, verdict, tmp_path):
    result = certlm.verify(certlm.Problem(**LINEAR, gamma=gamma))
    assert result.verdict == result.lemmas["fejer_decrease"].premises == verdict
    certlm.write_certificate(result, tmp_path / "run.cert")
    audit = certlm.audit(tmp_path / "run.cert")
    assert (audit.verdict, audit.verification.verdict) == ("proved", verdict)


def test_gamma_must_exceed_one():
    with pytest.raises(certlm.InputError, match="gamma must be greater than 1"):
        certlm.Problem(**LINEAR, gamma=1)


def test_gamma_is_key_of_problem_files_and_sweeps(tmp_path):
    path = tmp_path / "linear.toml"
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in LINEAR.items()) + "gamma = 100\n")
    problem = certlm.load(path)
    assert [point.verdict for point in certlm.sweep(problem, delta="0.01", workers=1).points] == ["refuted"]
    assert hash_problem(problem) != hash_problem(problem.replace(gamma=None))
    assert compute_input_fingerprint(problem.instance) != compute_input_fingerprint(problem.replace(gamma=2).instance)


def test_constant_named_gamma_is_not_the_key(tmp_path):
    path = tmp_path / "linear.toml"
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in LINEAR.items()) + "[constants]\ngamma = 0.1\n")
    assert certlm.load(path).instance.gamma is None


@pytest.mark.parametrize("name", ["gamma", "c", "M"])
def test_audit_confirms_run_constant_and_refutes_false_one(decay, name, tmp_path):
    certlm.write_certificate(decay, path := tmp_path / "run.cert")
    audit = certlm.audit(path)
    assert audit.verdict == "proved" and ("constant", f"{name}_run", "proved") in audit.claims
    document = json.loads(path.read_text())
    document["theory"]["run_constants"][name] = ["100", "101"]
    path.write_text(json.dumps(document))
    assert [claim.subject for claim in certlm.audit(path).claims if claim.verdict == "refuted"] == [f"{name}_run"]


def test_undecided_hypothesis_starts_no_rational_retry(monkeypatch):
    monkeypatch.setattr(RunChecker, "_compute_exact_state", lambda *_: pytest.fail("a rational state was computed"))
    result = certlm.verify(certlm.Problem(**MODELS["groundwater_h1"]()))
    assert result.hypotheses.findings["domain"].verdict != "proved"


def test_proved_gamma_near_one_gets_more_digits():
    inverse_gamma = 1 - arb(2.0**-30)
    assert 1 < RunConstants([], inverse_gamma, None, None, None).proved_gamma < fmpq(2**30, 2**30 - 1)
