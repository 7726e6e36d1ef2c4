"""A formula on functions compiles to the function that it denotes, or is rejected."""

import numpy as np
import pytest
import scipy.ndimage

import certlm

MIDPOINTS = (np.arange(128) + 0.5) / 128
IS_RIGHT_HALF = MIDPOINTS > 0.5


def create_problem(**changes):
    return certlm.Problem(**{"forward": "x", "space": "functions", "x0": 0, "y_delta": 0, "delta": 100} | changes)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("where(t > 0.5, cumulative_integral(1 / (2 + t)), 0)", IS_RIGHT_HALF * np.log1p(MIDPOINTS / 2)),
        ("where(t > 0.5, integral(1 / (2 + t)) * log(t), 0)", IS_RIGHT_HALF * np.log(1.5) * np.log(MIDPOINTS)),
        ("where(t > 0.5, fredholm(1 / (2 + t + s), 1), 0)", IS_RIGHT_HALF * np.log1p(1 / (2 + MIDPOINTS))),
        ("where(t > 0.5, solve_dirichlet(1, 0, log(exp(2 + 0 * t))), 0)", IS_RIGHT_HALF * (MIDPOINTS - MIDPOINTS**2)),
        ("where(t > 0.5, evaluate(1 / (2 + t), [0, 1])[0], 0)", IS_RIGHT_HALF / 2),
        ("where(integral(t) > 1, cumulative_integral(log(t - 2)), t)", MIDPOINTS),
        ("where(t < 0.25, 1, where(t < 0.5, 2, 3))", 1 + (MIDPOINTS > 0.25) + 1 * IS_RIGHT_HALF),
        ("where(t > 0.5, abs(t - 0.75), 0)", IS_RIGHT_HALF * abs(MIDPOINTS - 0.75)),
    ],
)
def test_conditional_formula_has_expected_cell_means(formula, expected):
    run = certlm.solve(create_problem(x0=formula), tightness="1e-4")
    assert [float(ball) for ball in run.x.balls] == pytest.approx(expected, abs=2e-5)


def test_condition_on_t_does_not_change_the_integrand_of_forward():
    """At x = 0 the integral is log(2), and the mask has the norm 1/2."""
    problem = create_problem(forward="where(t < 0.25, integral(log(2 + cumulative_integral(x))), 0)")
    assert float(certlm.solve(problem).residual.ball) == pytest.approx(np.log(2) / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x0": "t + cumulative_integral(1)"}, "x0: .* without cumulative_integral"),
        ({"x_true": "solve_dirichlet(1, 0, 8)"}, "x_true: .* without solve_dirichlet"),
        ({"forward": "gamma(2 + x)"}, "forward: gamma applies to a formula in t"),
        ({"forward": lambda x: np.linalg.norm(2 + x, None)}, "norm does not apply to a function"),
        ({"forward": lambda x: np.flip(x)}, "flip does not apply to a function"),
        ({"forward": lambda x, t: scipy.ndimage.convolve(x, t)}, "convolve does not apply to a function"),
        ({"forward": lambda x: np.roll(x, 1)}, "roll does not apply to a function"),
        ({"forward": lambda x, t: np.convolve(x, t, mode="same")}, "takes no mode"),
    ],
)
def test_unsupported_formula_on_h1_is_rejected(changes, message):
    with pytest.raises(certlm.InputError, match=message):
        create_problem(x_norm="H1", **changes)


@pytest.mark.parametrize(
    ("function", "x_norm"),
    [
        (lambda t: np.clip(t, 0.25, 0.75), "H1"),
        (lambda t: np.interp(t, [0.125, 0.25, 0.875], [1, 2, 0.5]), "H1"),
        (lambda t: np.maximum(0, 1 - 4 * abs(t - 0.5)), "H1"),
        (lambda t: np.exp(np.minimum(t, 1 - t)), "H1"),
        (lambda t: np.interp(t, [0.25, 0.5], [1, 2], left=0, right=3), "L2"),
        (lambda t: np.where(np.clip(t, 0, 0.5) >= 0.5, 1, t), "L2"),
        (lambda t: np.where(abs(abs(t - 0.5) - 0.25) < 0.125, np.log(t), t * t), "L2"),
    ],
)
def test_piecewise_affine_formula_matches_numpy(function, x_norm):
    run = certlm.solve(create_problem(x0=function, x_norm=x_norm), tightness="1e-8")
    cell_means = function((np.arange(128 * 100) + 0.5) / (128 * 100)).reshape(128, -1).mean(axis=1)
    assert np.asarray(run.x) == pytest.approx(cell_means, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "message"), [("clip(t, 0, 0.5) + (t > 0.5)", "no jumps"), ("maximum(t * t, 0.25)", "piecewise affine")]
)
def test_jump_or_nonaffine_kink_on_h1_is_rejected(formula, message):
    with pytest.raises(certlm.InputError, match=message):
        create_problem(x0=formula, x_norm="H1")


@pytest.mark.parametrize(
    "function", ["where(t == 0.5, 2, x)", "x * sign(t - 0.5)**2", "x * ((t < 0.5) * 1 + (t > 0.5))"]
)
def test_evaluation_at_a_removable_jump_is_rejected(function):
    with pytest.raises(certlm.InputError, match="jump at t = 1/2"):
        create_problem(forward=f"evaluate({function}, [0.25, 0.5])", x_norm="H1", y_delta=[0, 0])
    for forward in (f"evaluate({function}, [0.25])", f"evaluate(2 * cumulative_integral({function}), [0.5])"):
        run = certlm.solve(create_problem(forward=forward, x0=1, x_norm="H1", y_delta=[0]))
        assert float(run.outcome.residual) == pytest.approx(1)


@pytest.mark.parametrize(
    ("domain", "outside", "inside"),
    [
        ("x > where(t == 1/3, 2, 0)", 1, 3),
        ("x > where(t <= 0, 2, 0)", 1, 3),
        ("x + t > where(t >= 1, 3, 0)", 1, 3),
        ("cumulative_integral(x) + integral(x) > where(t == 0.5, 2, 0)", 1, 1.5),
        ("x * (t < 0.5) + x * (t > 0.5) > x - 2", 3, 1),
    ],
)
def test_domain_inequality_applies_at_isolated_points(domain, outside, inside):
    statuses = [certlm.solve(create_problem(x0=x0, x_norm="H1", domain=domain)).status for x0 in (outside, inside)]
    assert statuses == ["domain-failure", "discrepancy"]
