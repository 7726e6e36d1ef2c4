"""Models written without regard to certlm are certified unchanged."""

import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from lmfit import lineshapes
from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

import certlm
from benchmarks.synthetic import build_arguments
from tests.modeling import field_models
from tests.modeling.evaluation import assert_matches_numpy
from tests.modeling.idioms import MODELS

# From a binary64 run with a finite-difference Jacobian.
EXPECTED = json.loads(Path(__file__).with_name("idioms.expected.json").read_text())
ABSCISSAS = np.linspace(0.35, 4.1, 14)
PARAMETERS = {"center": 0.2, "center1": 1.2, "center2": 3.1, "gamma": 0.6, "fraction": 0.4, "skew": 0.3}


@pytest.mark.parametrize("name", MODELS)
def test_idiom_is_certified(name):
    run, expected = certlm.solve(certlm.Problem(**MODELS[name]())), EXPECTED[name]
    assert (run.status, run.index) == (expected["status"], expected["index"])
    assert float(run.residual) == pytest.approx(expected["residual"], rel=1e-5)


@pytest.mark.parametrize("name", lineshapes.functions)
def test_lmfit_line_shape_is_certified(name):
    function = getattr(lineshapes, name)
    names = [parameter for parameter in inspect.signature(function).parameters if parameter not in ("x", "y", "form")]
    x_true = np.array([PARAMETERS.get(parameter, 1.3) for parameter in names])

    def forward(x):
        return function(ABSCISSAS, **dict(zip(names, x, strict=True)))

    run = certlm.solve(certlm.Problem(**build_arguments(forward, 1.04 * x_true, x_true)), sigma="0.4")
    assert run.status == "discrepancy" and run.index > 0
    assert np.linalg.norm(forward(np.asarray(run.x)) - forward(x_true)) < 0.005 * np.linalg.norm(forward(x_true))


@pytest.mark.parametrize("name", MORE_WILD_PROBLEMS)
def test_more_wild_problem_takes_a_certified_step(name):
    function, x0 = MORE_WILD_PROBLEMS[name]["fun"], np.array(MORE_WILD_PROBLEMS[name]["start_x"], float)
    problem = assert_matches_numpy(function, x0).replace(y_delta=function(1.01 * x0 + 0.01), delta="1e-9")
    run = certlm.solve(problem, max_steps=1)
    assert (run.status, run.index) == ("budget-exhausted", 1)


@pytest.mark.parametrize("name", field_models.MODELS)
def test_field_model_is_certified(name):
    forward, x0, x_true = field_models.MODELS[name]
    problem = certlm.Problem(**build_arguments(forward, x0, x_true))
    run = certlm.solve(problem, sigma="0.4")
    assert run.status == "discrepancy" and run.index > 0
    residual = np.linalg.norm(np.asarray(forward(np.asarray(run.x))) - problem.y_delta)
    assert float(run.residual) == pytest.approx(residual, rel=1e-6)
