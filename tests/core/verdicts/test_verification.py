from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import certlm
from certlm import catalog
from certlm.catalog.cases import CASES
from certlm.catalog.runner import CatalogReport
from certlm.core.verdicts.lemma_checks import LEMMAS, get_all_links
from certlm.results.verification import Verification
from certlm_lemmas import Verdict
from certlm_lemmas.numbers import to_ball
from tests.support.paths import CASES_DIRECTORY

BASE_ARGUMENTS = {"forward": "x", "x0": 1, "x_true": 0, "y_delta": 0, "delta": "1e-6", "sigma": "1/2", "tau": 5}


def verify_case(name):
    return certlm.verify(certlm.load(CASES_DIRECTORY / f"{name}.toml"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_catalog_case_matches_expected_result(case):
    assert CatalogReport([case]).case_results[0].mismatches == []


def test_catalog_mismatch_is_reported():
    report = CatalogReport([replace(CASES[0], expected={"index": 3, "alpha_bound": "refuted"})])
    assert len(report.failures) == 1
    assert "index is 17, not 3; alpha_bound is proved, not refuted" in str(report)


@pytest.mark.parametrize("name", catalog.NAMES)
def test_catalog_problem_declares_no_constant_and_refutes_no_link(name):
    problem = catalog.load_problem(name)
    assert problem.M is problem.c is None
    result = certlm.verify(problem)
    links = [
        link for lemma in result.lemmas.values() for check in lemma.checks.values() for link in get_all_links(check)
    ]
    assert {link.verdict for link in links if link.kind == "S"} == {"proved"}
    is_tight = {link.verdict for link in links if link.kind in "IG"} <= {"proved", "consistent"}
    assert is_tight or problem.space == "l2"  # the tail of the error is known only by its norm
    assert not any(link.verdict == "refuted" for link in links)
    assert result.run.index < result.bound


@pytest.mark.parametrize(
    "name", ["theorem-exp", "theorem-decay", "theorem-growth-graded", "theorem-logistic", "theorem-ratio", "tie-alpha"]
)
def test_theorem_is_proved(name):
    result = verify_case(name)
    assert result.verdict == "proved"
    assert {finding.verdict for finding in result.hypotheses.findings.values()} == {"proved"}
    assert {(lemma.premises, lemma.conclusion) for lemma in result.lemmas.values()} == {("proved", "proved")}


@pytest.mark.parametrize(
    ("name", "hypothesis", "lemmas"),
    [
        ("refuted-cone", "cone", {"range_bound", "stopping_bound"}),
        ("refuted-norm", "derivative_bound", {"alpha_bound"}),
        ("refuted-noise", "noise", {"range_bound", "fejer_decrease"}),
    ],
)
def test_false_hypothesis_refutes_dependent_lemmas(name, hypothesis, lemmas):
    result = verify_case(name)
    assert result.verdict == result.hypotheses.findings[hypothesis].verdict == "refuted"
    assert {name for name, lemma in result.lemmas.items() if lemma.conclusion == "refuted"} == lemmas
    assert result.bound is None
    assert "B =" not in result.statement


def test_rational_tie_is_decided_exactly():
    result = certlm.verify(certlm.Problem(**BASE_ARGUMENTS | {"sigma": "1/3", "M": 1, "c": "1/100", "radius": 2}))
    assert result.verdict == "proved"
    assert {(location.link.how, location.link.margin) for location in result.lemmas["alpha_bound"].margins} == {
        ("exact arithmetic", 0)
    }


def test_exact_arithmetic_measures_error_from_x_true():
    def get_exact_link_values(solution):
        translated = {"x0": solution + 1, "x_true": solution, "y_delta": solution}
        result = certlm.verify(
            certlm.Problem(**BASE_ARGUMENTS | translated | {"sigma": "1/3", "M": 1, "c": "1/100", "radius": 2})
        )
        links = get_all_links(result.run.steps[1].checks["fejer_decrease"])
        return [(link.name, link.verdict, link.left) for link in links if link.how == "exact arithmetic"]

    assert get_exact_link_values(5) == get_exact_link_values(0) != []


def test_residual_ratio_is_not_applicable_outside_domain():
    result = certlm.verify(certlm.Problem(**BASE_ARGUMENTS | {"domain": "x > 1/8", "c": "1/100", "radius": 2}))
    assert (result.run.status, result.run.index) == ("domain-failure", 3)
    assert [location.step for location in result.links("T8") if location.link.verdict == "not-applicable"] == [2, 2]


def test_min_margin_reports_step_index():
    result = certlm.verify(
        certlm.Problem(**BASE_ARGUMENTS | {"delta": "1/40", "M": 2})
    )  # three steps, each with alpha = 1
    assert {location.link.name for location in result.lemmas["forcing_existence"].margins} == {"E4"}
    lemma = result.lemmas["range_bound"]
    assert lemma.closest.step == 2
    assert lemma.smallest_margin.overlaps(to_ball(lemma.closest.link.margin))
    assert lemma.smallest_margin < to_ball(lemma.margins[1].link.margin)


def test_refuted_intermediate_link_refutes_verification():
    result = verify_case("theorem-exp")
    checks = result.lemmas["fejer_decrease"].checks
    checks[1] = replace(checks[1], links=(replace(checks[1].links[0], verdict=Verdict.REFUTED),))
    assert Verification(result.run).verdict == "proved"
    assert result.verdict == "refuted"


def test_irrational_tie_is_undecided_and_near_tie_is_decided():
    arguments = BASE_ARGUMENTS | {"forward": "pi * x", "c": "1/100", "radius": 2}
    assert certlm.verify(certlm.Problem(**arguments, M="pi")).lemmas["alpha_bound"].conclusion == "undecided"
    for sign, verdict in (("+", "proved"), ("-", "refuted")):
        result = certlm.verify(certlm.Problem(**arguments, M=f"pi {sign} 2**-400"))
        assert result.lemmas["alpha_bound"].conclusion == verdict


def test_lemmas_independent_of_x_true_are_checked():
    result = certlm.verify(certlm.Problem(**BASE_ARGUMENTS | {"x_true": None, "M": 2, "delta": "1e-2"}))
    conclusions = [result.lemmas[name].conclusion for name in LEMMAS]
    assert conclusions == ["not-applicable", "proved", "not-applicable", "proved", "not-applicable"]
    assert result.verdict == "not-applicable"
    assert "x_true" in result.lemmas["range_bound"].reason
    assert certlm.verify(certlm.Problem(**BASE_ARGUMENTS | {"x_true": None, "M": "1/2"})).verdict == "refuted"


def test_error_bound_gives_conditional_index_bound():
    result = certlm.verify(
        certlm.Problem("exp(x)", x0=0, y_delta="1.3", delta="1e-6", sigma="1/2", tau=5, error_bound="0.3")
    )
    assert result.verdict == "conditional"
    assert result.run.index < result.bound
    assert "On what is assumed" in result.statement


def test_overestimated_derived_constant_does_not_refute():
    result = certlm.verify(certlm.Problem("exp(x)", x0=0, x_true="0.395", noise=0, delta="1e-6", sigma="1/2", tau=5))
    assert result.hypotheses.c_lower < result.hypotheses.c_limit < result.hypotheses.c_upper
    assert result.verdict == "undecided"
    assert result.bound is None
    assert result.advice


def test_unverified_run_is_undecided():
    result = certlm.verify(catalog.load_problem("P1"), max_precision=64)
    assert (result.run.status, result.verdict) == ("solve-unverified", "undecided")


def test_step_display_lists_links_and_escapes_text():
    step = certlm.solve(catalog.load_problem("P4").replace(name="<b>\x1b[2J")).steps[3]
    text = step.format_text(verbose=True, width=300)
    assert all(link.statement in text for check in step.checks.values() for link in get_all_links(check))
    assert "\x1b" not in str(step)
    assert "<b>" not in step._repr_html_()
    assert "&lt;b&gt;" in step._repr_html_()
    assert np.allclose(np.asarray(step.x) + np.asarray(step.h), step.run.steps[4].x)


class TestStandaloneChecks:
    def test_exact_step_decides_fejer_tie(self):
        checks = certlm.check_step([[1]], [1], e=["-3/4"], sigma="1/2", gamma=2, M=1)
        (conclusion,) = checks["fejer_decrease"].conclusions
        assert (conclusion.verdict, conclusion.margin) == ("proved", 0)
        assert checks["fejer_decrease"].premises_verdict == "proved"
        assert checks["alpha_bound"].premises_verdict == "assumed"

    def test_transpose_is_rejected_as_adjoint(self):
        arguments = {"sigma": "1/2", "x_weights": [1, 4]}
        adjoint_checks = certlm.check_step([[1, 1]], [1], h=["2/5", "1/10"], alpha="5/4", **arguments)
        transpose_checks = certlm.check_step([[1, 1]], [1], h=["1/4", "1/4"], alpha=2, **arguments)
        assert adjoint_checks["forcing_existence"].conclusion_verdict == "proved"
        assert {link.name: link.verdict for link in transpose_checks["forcing_existence"].links}.items() >= {
            ("E1", "refuted"),
            ("E6", "proved"),
        }

    def test_irrational_parameters_are_supported(self):
        T = np.random.default_rng(0).standard_normal((5, 20))
        checks = certlm.check_step(T, -T @ np.ones(20), e=np.ones(20), sigma="1 / sqrt(2)", gamma="pi", M=100)
        assert [checks[name].conclusion_verdict for name in LEMMAS[1:4]] == ["proved"] * 3

    @pytest.mark.parametrize(("sigma", "verdict"), [("1/2", "proved"), ("1/4", "refuted")])
    def test_stopping_bound_verdict(self, sigma, verdict):
        residuals = [Fraction(1, 2**n) for n in range(19)]
        check = certlm.check_stopping_bound(
            residuals, initial_misfit=1, sigma=sigma, tau=5, delta="1e-6", c="0.01", e0=1
        )
        assert check.conclusion_verdict == verdict

    @pytest.mark.parametrize(
        ("changes", "cause"),
        [
            ({"T": [1]}, "T must be a matrix"),
            ({"e": [1, 2]}, "e must have 1"),
            ({"h": 1}, "both h and alpha"),
            ({"m": 1}, "unknown"),
        ],
    )
    def test_invalid_input_is_rejected(self, changes, cause):
        with pytest.raises(certlm.InputError, match=cause):
            certlm.check_step(**{"T": [[1]], "r": [1], "sigma": "1/2"} | changes)


@pytest.mark.parametrize(
    ("fields", "expected_cause"),
    [({"y_delta": 1}, "needs x_true or error_bound"), ({"x_true": 1, "noise": 0}, "needs a run that has stopped")],
)
def test_not_applicable_verdict_names_its_cause(fields, expected_cause):
    result = certlm.verify(certlm.Problem("x", x0=0, delta="0.01", max_steps=1, **fields))
    assert result.verdict == "not-applicable" and expected_cause in result.statement
