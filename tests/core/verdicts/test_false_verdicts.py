"""Inputs that an unsound checker would falsely prove or refute."""

import pytest

import certlm

EXP_ARGUMENTS = {"forward": "exp(x)", "x0": [0], "delta": "1e-6", "sigma": "0.5", "tau": 5}
CONSTANTS = {"sigma": "0.5", "tau": 5, "delta": "1e-3", "c": "0.01", "M": 1, "e0": 1, "radius": 2, "initial_misfit": 1}


def get_scaled_cone_verdict(factors):
    constants = {"k": factors, "Q": [[1, 1], [1, -1]]}
    problem = certlm.Problem("k * (Q @ exp(x))", constants=constants, x0=[0, 0], y_delta=[0, 0], delta=1, radius="0.1")
    return certlm.solve(problem).hypotheses.findings["cone"].verdict


def test_possibly_zero_factor_does_not_imply_injectivity():
    # This F is 1e-38 (exp(x[0]) + exp(x[1]), 0). At x = (t, -t), z = -x F(x) = F(z), but the remainder is nonzero.
    assert get_scaled_cone_verdict("[1e-38, sin(pi)]") == "undecided"
    assert get_scaled_cone_verdict("[1, sin(pi / 3)]") == "proved"


@pytest.mark.parametrize("declared", [{}, {"c": 1}])
def test_loose_error_bound_does_not_refute(declared):
    problem = certlm.Problem(**EXP_ARGUMENTS, y_delta=["1.01"], error_bound=1, radius="0.5", **declared)
    assert certlm.verify(problem.replace(x_true="log(1.01)")).verdict == "proved"
    result = certlm.verify(problem)
    assert result.verdict == result.hypotheses.findings["start"].verdict == "undecided"
    assert result.bound is None
    assert certlm.verify(problem, tau=2).verdict == "refuted"


@pytest.mark.parametrize(
    "arguments",
    [
        EXP_ARGUMENTS | {"y_delta": ["0.1"], "error_bound": "0.001"},
        EXP_ARGUMENTS | {"forward": "x", "x0": [1], "domain": "x > 0", "y_delta": [-5], "error_bound": "0.1"},
        EXP_ARGUMENTS
        | {
            "forward": "2**-k * (exp(x) - 1)",
            "space": "l2",
            "x0": "0",
            "x_true": "0.29 / k",
            "noise": "0",
            "c": "1e-3",
        },
    ],
    ids=["slow steps", "leaves the domain", "false cone on l2"],
)
def test_refuted_assumption_suppresses_bound(arguments):
    result = certlm.verify(certlm.Problem(**arguments))
    assert result.run_check.premises_verdict == "refuted"
    assert result.verdict == "refuted"
    assert result.bound is None
    assert "B =" not in result.statement


def test_affine_map_with_error_bound_is_conditional():
    problem = certlm.Problem("[[2, 1], [1, 3]] @ x", x0=[0, 0], y_delta=[1, 1], delta="1e-3", error_bound=1)
    result = certlm.verify(problem)
    assert result.verdict == "conditional"
    assert result.run.index < result.bound


@pytest.mark.parametrize(
    ("residual", "verdict", "count"), [("1e-3", "proved", 1), ("5e-3", "proved", 1), (1, "refuted", 40)]
)
def test_stopping_index_is_first_threshold_crossing(residual, verdict, count):
    (conclusion,) = certlm.check_stopping_bound([1, *[residual] * 39, 0], **CONSTANTS).conclusions
    assert (conclusion.verdict, conclusion.left) == (verdict, count)


@pytest.mark.parametrize("name", ["c", "M", "e0", "radius", "delta", "initial_misfit", "residuals"])
def test_negative_magnitude_is_rejected(name):
    with pytest.raises(certlm.InputError, match=f"{name} must not be negative"):
        certlm.check_stopping_bound(**{"residuals": [1, 0], **CONSTANTS, name: "-0.4"})


def test_missing_initial_misfit_is_rejected():
    with pytest.raises(certlm.InputError, match="initial_misfit is missing"):
        certlm.check_stopping_bound([1, 0], **CONSTANTS | {"initial_misfit": None})
