from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from flint import arb

import certlm
from certlm import cross_check, limits
from certlm.core.arithmetic.precision import use_precision
from certlm.reports.formats.json import serialize_cross_check
from certlm.results.run import Run
from tests import reference
from tests.reference.random_problems import random_problem
from tests.support.paths import CASES_DIRECTORY

CATALOG_DIRECTORY = Path(certlm.__file__).parent / "catalog" / "problems"
PROBLEM_FILES = {
    "scalar": CASES_DIRECTORY / "theorem-exp.toml",
    "weighted": CASES_DIRECTORY / "weighted-adjoint.toml",
    "graded weights": CASES_DIRECTORY / "theorem-growth-graded.toml",
    "convolution": CASES_DIRECTORY / "autoconvolution.toml",
    "tiny": CASES_DIRECTORY / "tiny-scale.toml",
    "diagonal": CATALOG_DIRECTORY / "P5.toml",
    "PDE in 1D": CATALOG_DIRECTORY / "P7.toml",
    "PDE in 2D": CATALOG_DIRECTORY / "P8.toml",
    "l2": CATALOG_DIRECTORY / "P10.toml",
}
GRAM = [[2, 1], [1, 3]]
PROBLEM_ARGUMENTS = {
    "Gram": {"forward": "exp(x)", "x0": [0, 0], "y_delta": [2, 3], "x_gram": GRAM, "y_gram": [[1, -1], [-1, 4]]},
    "tall": {"forward": "[x[0], sin(x[1]), x[0] * x[1]]", "x0": [0.1, 0.1], "y_delta": [0.5, 0.5, 0.26]},
    "wide": {"forward": "[x[0] + tanh(x[1]), x[1] * x[2] + pi]", "x0": [1, 1, 1], "y_delta": [2, 5]},
    "l2 with nonzero x0": {"forward": "x / k", "space": "l2", "x0": "2**-k", "y_delta": "3**-k"},
}


@cache
def solve_case(case_name):
    if case_name in PROBLEM_FILES:
        return certlm.solve(certlm.load(PROBLEM_FILES[case_name]), max_steps=3)
    return certlm.solve(certlm.Problem(**PROBLEM_ARGUMENTS[case_name], delta="1e-6", sigma="0.5", tau=5, max_steps=3))


def create_tampered_step(case_name, change):
    """Return step 1 of `case_name` with the proof fields that `change` returns replaced."""
    outcome = solve_case(case_name).outcome
    with use_precision(4 * outcome.precision):
        proof = replace(outcome.steps[1], **change(outcome.steps[1]))
    return Run(replace(outcome, steps=[proof]), None, 1).steps[0]


def shift_ball(ball):
    """Return a translate of `ball` that is disjoint from it."""
    return ball + 2.5 * ball.rad() + ball.mid() * arb(2) ** -150


def shift_next_state(proof):
    shift = np.zeros(len(proof.next_state.centre), object)
    shift[0] = 3 * (proof.error + proof.next_state.radius) * 100
    centre = np.array([entry.mid() for entry in proof.next_state.centre + shift])
    return {"next_state": replace(proof.next_state, centre=centre)}


@pytest.mark.parametrize("case_name", [*PROBLEM_FILES, *PROBLEM_ARGUMENTS])
def test_cross_check_agrees_with_certified_step(case_name):
    steps = solve_case(case_name).steps
    for step in (steps[0], steps[-1]):
        result = cross_check(step)
        assert result.agrees is True
        assert result.precision > step.run.precision
        assert [row.quantity for row in result.comparisons] == ["residual", "alpha", "step", "next state"]


@pytest.mark.parametrize("seed", range(20))
def test_cross_check_values_match_reference(seed):
    arguments = random_problem(seed) | {"max_steps": 1}
    exact, run = reference.compute_orbit(arguments, 512), certlm.solve(certlm.Problem(**arguments))
    assert run.index == exact.index
    for step in run.steps:
        result, model = cross_check(step), reference.Model(arguments)
        assert result.agrees is True
        expected = (
            exact.residuals[0],
            exact.alphas[0],
            model.compute_x_norm(exact.steps[0]),
            model.compute_x_norm(exact.states[1]),
        )
        for row, value in zip(result.comparisons, expected, strict=True):
            assert abs(model.mp.mpf(row.reference) / value - 1) < 1e-15


@pytest.mark.parametrize("case_name", ["scalar", "Gram", "convolution", "graded weights", "l2"])
@pytest.mark.parametrize(
    ("change", "expected_quantities"),
    [
        (lambda proof: {"alpha": shift_ball(proof.alpha)}, ["alpha"]),
        (lambda proof: {"residual": shift_ball(proof.residual)}, ["residual"]),
        (shift_next_state, ["step", "next state"]),
    ],
)
def test_detects_shifted_enclosure(case_name, change, expected_quantities):
    result = cross_check(create_tampered_step(case_name, change))
    assert result.agrees is False
    assert [row.quantity for row in result.comparisons if not row.inside] == expected_quantities
    assert "DISAGREES" in str(result)


def test_detects_zeroed_radius():
    step = create_tampered_step(
        "graded weights", lambda proof: {"next_state": replace(proof.next_state, radius=arb(0))}
    )
    assert "outside the enclosure of: next state" in cross_check(step).reason


@pytest.mark.parametrize(("forward", "reason"), [("log(x)", "outside the domain of log"), ("x**2", "no alpha meets")])
def test_detects_state_without_valid_step(forward, reason):
    outcome = certlm.solve(certlm.Problem(forward, x0=[1], y_delta=[2], delta="0.1", sigma="0.5", tau=4)).outcome
    proof = replace(outcome.steps[0], state=replace(outcome.steps[0].state, centre=np.array([arb(0)])))
    result = cross_check(Run(replace(outcome, steps=[proof]), None).steps[0])
    assert result.agrees is False
    assert reason in result.reason


def test_output_is_labeled_as_not_a_proof():
    result = cross_check(solve_case("scalar").steps[2])
    for text in (str(result), result._repr_html_(), serialize_cross_check(result)["label"]):
        assert "a second opinion, not a proof" in text


def test_cross_check_is_skipped_above_product_limit(monkeypatch):
    monkeypatch.setattr(limits, "CROSS_CHECK_PRODUCTS", 1000)
    result = cross_check(solve_case("PDE in 1D").steps[0])
    assert (result.agrees, result.comparisons) == (None, ())
    assert "not attempted; it needs more than 1000 products" in result.format_text(width=200)


def test_rejects_argument_that_is_not_a_step():
    with pytest.raises(certlm.InputError, match=r"run\.steps\[0\]"):
        cross_check(solve_case("scalar"))
