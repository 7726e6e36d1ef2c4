"""`domain-failure` is not reported for a Python function that is finite outside the domain of its graph."""

import math

import numpy as np
import pytest
from scipy import special

import certlm


def compute_bump(x):
    return x + np.exp(-1 / np.maximum(x, 0))


def create_problem(forward, **fields):
    return certlm.Problem(forward, **{"x0": [1], "y_delta": [-20], "delta": "0.001"} | fields)


@pytest.mark.parametrize(
    ("forward", "operation"),
    [
        (compute_bump, "divisor"),
        (lambda x: x + special.voigt_profile(1, x, 1) / 100, "sqrt"),
        (lambda x: x + np.interp(0.5, np.concatenate([[0], x, [2]]), [0, 0.01, 0.02]), "sqrt"),
    ],
)
def test_finite_function_is_unverified(forward, operation):
    run = certlm.solve(create_problem(forward))
    assert (run.status, run.index) == ("solve-unverified", 1)
    assert operation in run.reason and "finite on floats" in run.reason


@pytest.mark.parametrize(
    ("forward", "fields"),
    [
        (np.log, {}),
        (np.sqrt, {}),
        (lambda x: math.log(x[0]), {}),
        (lambda x: float(x[0]) ** 0.5, {}),
        (lambda x: x, {"domain": "x > 0"}),
        (compute_bump, {"domain": "x > 0"}),
        ("x + exp(-1/maximum(x, 0))", {}),
        (lambda x: x + 0 / x, {"y_delta": [-1], "sigma": "1/2"}),
    ],
)
def test_domain_failure_is_still_proved(forward, fields):
    run = certlm.solve(create_problem(forward, **fields))
    assert (run.status, run.index) == ("domain-failure", 1)


@pytest.mark.parametrize("entry_point", [certlm.solve, certlm.verify])
def test_certificate_of_unverified_run_audits(entry_point, tmp_path):
    result = entry_point(create_problem(compute_bump, x_true=[2], radius="1.5", M=2, c="0.01"))
    certlm.write_certificate(result, tmp_path / "run.json")
    audit = certlm.audit(tmp_path / "run.json")
    assert (audit.verdict, audit.run.status) == ("proved", "solve-unverified")


def test_removable_pole_of_beta_is_unverified():
    run = certlm.solve(create_problem(lambda x: x + 0 * special.beta(0.5, x), y_delta=[-2], sigma="1/2"))
    assert (run.status, run.index) == ("solve-unverified", 1)
    assert "gamma" in run.reason
