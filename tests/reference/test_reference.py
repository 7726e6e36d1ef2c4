import json
import re
import tomllib
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.reference import Model, OutsideDomain, compute_converged_orbit, compute_orbit, evaluate, to_fraction
from tests.reference.formulas import DERIVATIVES
from tests.reference.random_problems import random_problem, random_structured_problem

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.toml"))
BASE = {"forward": "x", "x0": [1], "y_delta": [0], "delta": "1e-3", "sigma": 0.5, "tau": 5, "max_steps": 20}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_reproduces_the_stored_runs(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    orbit = compute_orbit(tomllib.loads(path.read_text(), parse_float=Decimal), 512)
    assert (orbit.status, orbit.index) == (expected["status"], expected["index"])
    for actual, stored in zip([*orbit.states[-1], *orbit.alphas], expected["x"] + expected["alpha"], strict=True):
        value = Fraction(stored)
        assert abs(to_fraction(actual) - value) <= (abs(value) or 1) / Fraction(10**43)  # tiny entries are stored as 0


def test_tiny_states_keep_their_relative_accuracy():
    orbit = compute_converged_orbit(
        BASE | {"forward": "x + x**3", "x0": ["2**-1100"], "delta": "2**-1100 / 20", "tau": 4}
    )
    assert float(to_fraction(orbit.states[-1][0]) * 2**1103) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"sigma": "0.6", "tau": 3, "delta": "81/3125"},
        {"forward": "1 / x", "y_delta": [3]},
        {"forward": "[x[0], 0]", "y_delta": [4, 4], "sigma": "0.8"},
    ],
    ids=["discrepancy", "domain", "forcing"],
)
def test_ties_do_not_converge(changes):
    assert compute_converged_orbit(BASE | changes) is None


@pytest.mark.parametrize("scale", ["1e-300", "1", "1e300"])
@pytest.mark.parametrize(("perturbation", "status"), [("0", "forcing-unavailable"), ("1e-300", "discrepancy")])
def test_rank_needs_no_absolute_threshold(scale, perturbation, status):
    forward = f"{scale} * ([[1/3, 1/7], [1, 3/7 + {perturbation}]] @ x)"
    changes = {"forward": forward, "x0": [0, 0], "y_delta": [scale, 0], "delta": f"{scale} / 30"}
    assert compute_converged_orbit(BASE | changes).status == status


@pytest.mark.parametrize("forward", ["log(x)", "sqrt(x)", "x**0.5", "x**x", "1 / x", "x**-1", "solve(diag(x), [1])"])
def test_the_domain_is_open(forward):
    with pytest.raises(OutsideDomain):
        evaluate(BASE | {"forward": forward}, [0])


def test_norms_and_cone_ratio_use_the_inner_products():
    model = Model(BASE | {"forward": "x[0] / x[1]", "x0": [1, 1], "x_gram": [[2, 1], [1, 2]], "y_weights": [9]})
    assert float(model.compute_x_norm([1, 1]) ** 2) == 6
    assert float(model.compute_y_norm([2])) == 6
    assert float(model.compute_operator_norm(model.evaluate([1, 1])[1]) ** 2) == 18
    assert float(model.compute_cone_ratio([1, 2], [1, 1]) ** -2) == 8


@pytest.mark.parametrize("seed", range(60))
def test_derivatives_match_differences(seed):
    model = Model(arguments := random_problem(seed) | {"domain": []}, 256)
    x = model.to_vector(arguments["x_true"])
    shift = (x - model.x0) / 10**30
    (image, jacobian), (shifted_image, _) = model.evaluate(x), model.evaluate(x + shift)
    assert (
        model.compute_y_norm(shifted_image - image - jacobian @ shift)
        < model.compute_y_norm(shifted_image - image) * 1e-20
    )


@pytest.mark.parametrize("seed", range(20))
def test_steps_meet_the_normal_equation_and_the_forcing_rule(seed):
    model, orbit = Model(arguments := random_problem(seed), 256), compute_orbit(arguments, 256)
    assert orbit.status != "unresolved"
    for x, step, alpha in zip(orbit.states, orbit.steps, orbit.alphas, strict=False):
        image, jacobian = model.evaluate(x)
        linear_residual = model.y_delta - image - jacobian @ step
        gradient = linear_residual @ model.y_factor @ model.y_factor.T @ jacobian
        assert abs(step @ model.x_factor @ model.x_factor.T * alpha - gradient).max() < abs(gradient).max() * 1e-40
        assert (
            abs(
                model.compute_y_norm(linear_residual) / model.compute_y_norm(model.y_delta - image) - arguments["sigma"]
            )
            < 1e-40
        )


def test_random_problems_are_varied():
    problems = [random_problem(seed) for seed in range(120)]
    orbits = [compute_orbit(arguments, 128) for arguments in problems]
    statuses = Counter(orbit.status for orbit in orbits)
    assert all(statuses[s] >= 4 for s in ("discrepancy", "budget-exhausted", "domain-failure", "forcing-unavailable"))
    assert np.median([orbit.index for orbit in orbits]) >= 3
    assert sum(bool(orbit.deficient) for orbit in orbits) >= 10
    assert 5 <= sum(len(arguments["x0"]) >= 13 for arguments in problems) <= 24
    words = set(re.findall(r"[\w-]+", " ".join(arguments["forward"] for arguments in problems)))
    assert words >= {*DERIVATIVES, "sum", "cumsum", "convolve", "concatenate", "diag", "solve", "laplacian", "pi"}
    assert words >= {"1e300", "1e-300"}
    assert set().union(*problems) >= {"domain", "x_weights", "y_weights", "x_gram", "y_gram"}
    assert problems[7] == random_problem(7)


@pytest.mark.parametrize("seed", range(30))
def test_structured_problems_are_mild(seed):
    model = Model(arguments := random_structured_problem(seed))
    x_true = model.to_vector(arguments["x_true"])
    assert model.compute_x_norm(x_true - model.x0) < model.to_numbers(arguments["radius"])
    assert model.compute_y_norm(model.evaluate(x_true)[0] - model.y_delta) < model.to_numbers(arguments["delta"])
    assert compute_orbit(arguments, 128).status == "discrepancy"
