"""Piecewise maps and Python branches."""

import math

import numpy as np
import pytest
from scipy import linalg, special

import certlm
from certlm.api.solve import create_run
from certlm.core.arithmetic.vector import to_balls
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, sort_topologically
from certlm.solver.settings import Settings

GRID = np.linspace(0, 4, 9)


def create_problem(forward, x0, y_delta=None, **options):
    y_delta = np.zeros(np.size(x0)) if y_delta is None else y_delta
    return certlm.Problem(forward, **{"x0": x0, "y_delta": y_delta, "delta": 1e-3} | options)


def create_fit(forward, x0, x_true, **options):
    return create_problem(forward, x0, forward(np.array(x_true, float)), x_true=x_true, **options)


def assign_by_mask(x):
    y = np.sqrt(x)
    y[x < 0] = 7
    return y


def combine_assigned_masks(x):
    mask = x > 0
    mask[0] = True
    view = mask[1:]
    view[2] = x[3] > -1
    return x * np.sum((mask[1:] + (x[1:] > 1)) & ~mask[[0, 1, 1]] | view & mask[0]) + mask * x


FUNCTIONS = {
    "abs and sign": lambda x: abs(x) * np.sign(x[::-1]) + np.copysign(x[0], x) + np.heaviside(x, 0.5),
    "extrema": lambda x: np.maximum(x, x[0] / 2) + np.minimum(0.3, x) + max(x) - min(x[1], 0.2, x[2]),
    "clip": lambda x: x.clip(-0.5, 0.5) + np.clip(x, [0, -np.inf, 0, 0], np.inf) + np.clip(x, None, 0.1),
    "reductions": lambda x: np.outer(x, [1, -2, 3]).max(axis=1) + np.min(x) + np.ptp(x),
    "boolean algebra": lambda x: x * ((x > 0) + (x > 0.5)) + ((x < 1) & ~(x <= -1) | (x[0] > 0)) + np.any(x > 1),
    "unselected root": lambda x: np.where(x > 0, np.sqrt(x), 0) + np.where(x[::-1] < 0, 1, np.log(x)[::-1]),
    "nested where": lambda x: np.where(x > 0, np.where(np.log(x) > -1, np.sqrt(x), special.y0(x)), np.log(-x)),
    "unselected solve": lambda x: np.where(x[0] > 0, np.linalg.solve(np.diag(np.maximum(x[0], 0) + 0 * x), x), x),
    "non-finite constant": lambda x: np.where(x * [0, 1, 1, 1] > 0, np.log([0, 1, 2, 3]), x),
    "select": lambda x: np.select([x > 1, x > 0], [np.log(x - 1), x], -1),
    "rounding": lambda x: np.floor(3 * x * GRID[:4] + 1) + np.ceil(x + 0.01) + np.rint(x) + x % -0.37 + 7 // (x + 9.1),
    "root of a zero piece": lambda x: np.sqrt(np.maximum(x, 0)) + np.maximum(x, 0) ** 1.3 + abs(x * (x > 0)),
    "constant elements": lambda x: abs(0 * x) + np.maximum(x * GRID[:4], 0) + np.where(x > 0, np.sqrt(x * GRID[:4]), 0),
    "assignment": assign_by_mask,
    "unselected partial sum": lambda x: np.where(np.cumsum(x < 0) > 0.5, x, np.cumsum(np.log(x))),
    "unselected convolution": lambda x: np.where((x > 0) & (np.roll(x, 1) > 0), np.convolve(np.log(x), [1, 2])[:4], x),
    "unselected row": lambda x: np.where(x > 0, np.log(np.outer(x, [1, 2])) @ np.ones(2), x),
    "unselected element": lambda x: np.where(x > 0, np.array(list(np.log(x))), math.hypot(*x)),
    "entropy of a zero piece": lambda x: special.xlogy(np.maximum(x, 0), x) + special.xlogy(x * [0, 0, 0, 0], x),
    "boolean where": lambda x: x * (np.where(x > 0.1, x > 1.5, x < -0.5) + (x < -1)),
    "boolean maximum": lambda x: x * (np.maximum(x > 1.5, x < 0) + (x < -1)),
    "boolean outer sum": lambda x: np.add.outer(x < 0, x < -0.2) @ x,
    "masks as floats": lambda x: x * (np.add(x < 0, x < -0.2, dtype=float) + (float(x[0] < 0) + float(x[1] < 0))),
    "boolean list": lambda x: x * ((x < 0) + [x[0] < 0] * 4),
    "boolean scalar": lambda x: (GRID[1] > 0) * x + x * False,
    "assigned masks": combine_assigned_masks,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("forward", FUNCTIONS.values(), ids=FUNCTIONS)
def test_graph_equals_numpy_on_every_piece(forward):
    instance = create_problem(forward, [0.7, 0.2, 1.1, 0.4]).instance
    for point in np.random.default_rng(0).normal(size=(12, 4)):
        is_singular = forward is FUNCTIONS["unselected solve"] and point[0] < 0  # NumPy would raise
        expected = point if is_singular else forward(point.copy())
        context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: to_balls(point)})
        assert instance.evaluate_forward(context).astype(float) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("forward", "status", "reason"),
    [
        ("x + abs(x)**2", "discrepancy", None),
        (lambda x: x + abs(x * (1 + 2j)) ** 2, "discrepancy", None),
        ("where(abs(x) < 1e-8, x, sin(x)**2 / x)", "discrepancy", None),
        ("x + abs(x)", "solve-unverified", "exactly on a kink"),
        ("x if x > 0 else sin(x)", "solve-unverified", "exactly on a kink"),
        (lambda x: x if x[0] > 0 else np.sin(x), "solve-unverified", "exactly on a kink"),
        ("x + sqrt(x**4)", "solve-unverified", "not proved to change sign"),
        ("x + (x**4)**1.3", "solve-unverified", "not proved to change sign"),
        ("x + sqrt(2*x - x - x)", "solve-unverified", "not proved to change sign"),
        ("sqrt(x)", "domain-failure", None),
        ("x**1.3", "domain-failure", None),
        ("log(x**2)", "domain-failure", None),
        ("where(x > -1, log(x - 1), 0)", "domain-failure", None),
    ],
)
def test_status_at_zero(forward, status, reason):
    run = certlm.solve(create_problem(forward, [0], [0.25]))
    assert run.status == status
    assert reason is None or reason in run.reason


def add_jump(x):
    return x + (0.01 if x[0] > 1 else 0)


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize(
    "forward",
    [add_jump, lambda x: x + 0.01 * (x > 1), lambda x: np.maximum(x, 2 * x - 1), lambda x: 2 * x + abs(x - 1)],
)
def test_no_hypothesis_is_proved_across_a_kink(forward, size):
    for radius, is_smooth in ((0.02, True), (0.2, False)):
        problem = create_fit(forward, np.full(size, 0.9), np.full(size, 0.901), radius=radius, M=9, c=0.5)
        findings = certlm.verify(problem).hypotheses.findings
        assert (
            (findings["domain"].verdict == "proved") == is_smooth == (findings["derivative_bound"].verdict == "proved")
        )
        assert is_smooth or findings["cone"].verdict != "proved"


@pytest.mark.parametrize(
    "forward", [lambda x: np.exp(x) if x[0] > 0 else np.log(-x), lambda x: np.exp(x * np.sign(x.sum()))]
)
def test_ball_within_a_piece_has_the_constants_of_that_piece(forward):
    actual, expected = (
        certlm.verify(create_fit(function, np.ones(20), np.full(20, 1.001), radius=0.02)).hypotheses.findings["cone"]
        for function in (forward, np.exp)
    )
    assert actual.verdict == "proved" and actual.reason == expected.reason


@pytest.mark.parametrize("divisor", ["sign(x - 1)", "floor(x) - 0.5"])
def test_divisor_that_jumps_does_not_refute_the_domain(divisor):
    problem = create_problem(f"x * ({divisor}) / ({divisor})", [0.9], [0.95], x_true=[0.95], radius=0.2)
    assert certlm.verify(problem).hypotheses.findings["domain"].verdict == "undecided"


def evaluate_three_branches(x):
    if x[0] > 2:
        return np.array([math.sqrt(x[0] - 2) + 2])
    if math.log(2.5 - x[0]) < 0:
        return x + 0.01
    return x


def test_run_crosses_branches_and_audits_without_the_function(tmp_path):
    result = certlm.verify(create_problem(evaluate_three_branches, [3.1], [0.5]))
    expected = certlm.solve(create_problem("sqrt(x - 2) + 2 if x > 2 else x + 0.01 if x > 1.5 else x", [3.1], [0.5]))
    assert (result.run.status, result.run.index) == ("discrepancy", expected.index)
    certlm.write_certificate(result, tmp_path / "run.cert")
    audit = certlm.audit(tmp_path / "run.cert")
    assert audit.verdict == "proved"
    assert "unit_step(" in str(audit.problem) and "branches" in str(audit.problem)


@pytest.mark.parametrize(
    "forward",
    [
        lambda p: np.array([p[0] * (t - p[1]) if t > p[1] else 0 for t in GRID]) + p[1],
        lambda p: GRID * p[0] + np.sum(GRID[p[1] < GRID] - p[1]),
        lambda p: np.piecewise(GRID - p[1], [p[1] < GRID], [lambda u: p[0] * u, np.tanh]),
        lambda p: GRID * np.sort(p)[0] + p[np.argmax(p)] ** 2 + np.median(p),
    ],
)
def test_data_dependent_control_flow_reaches_the_solution(forward):
    run = certlm.solve(create_problem(forward, [1.3, 2.7], forward(np.array([2, 1.2]))))
    assert run.status == "discrepancy"
    assert np.linalg.norm(forward(run.x.balls.astype(float)) - forward(np.array([2, 1.2]))) <= 2e-3


def test_graph_alone_is_undecided_on_an_untraced_branch():
    instance = create_problem(evaluate_three_branches, [3.1], [0.5]).instance
    run = create_run(instance, Settings())
    assert run.status == "solve-unverified" and "was not traced" in run.reason


def test_exception_on_a_new_branch_is_undecided():
    def forward(x):
        if x[0] < 1:
            raise ValueError("x is too small")
        return x

    run = certlm.solve(create_problem(forward, [3.1], [0.5]))
    assert run.status == "solve-unverified" and "x is too small" in run.reason


def test_changed_closure_is_not_merged():
    offset = [0]
    problem = create_problem(lambda x: (x if x[0] > 1 else 2 * x) + offset[0], [3.1], [0.5])
    offset[0] = 1
    assert "has changed" in certlm.solve(problem).reason


def test_where_in_a_loop_grows_the_graph_linearly():
    def forward(x):
        u = x
        for _ in range(60):
            u = u + 0.01 * np.where(x[0] > 0, np.sqrt(u), u)
        return u

    assert len(sort_topologically([create_problem(forward, [1.0]).instance.forward])) < 8000


def test_large_unselected_operand_does_not_restrict_the_domain():
    def forward(x):
        u = np.log(x)
        for _ in range(300):
            u = 0.999 * u + 0.001
        return np.where(x > 0.5, u + 1, x)

    run = certlm.solve(create_problem(forward, [1.5], [-1.0]))
    assert run.status == "discrepancy" and run.x.balls[0] < 0


def test_cross_check_agrees():
    problem = create_fit(
        lambda p: special.voigt_profile(GRID, 1, p[0]) + abs(special.k0(p[1] + GRID) - 0.1), [1, 1], [2, 2]
    )
    assert certlm.cross_check(certlm.solve(problem).steps[1]).agrees


def branch_on_element(x):
    y = np.log(x)
    return y if y[0] > 0 else x


def select_long_operand(x):
    y = np.log(x)
    for _ in range(8):
        y = y + np.sin(y) / 1000
    return np.where((y[0] > 0) & (x > 0), y, x)


def solve_if_definite(x):
    return linalg.cho_solve(linalg.cho_factor(np.diag(x)), x * x) if x.min() > 0 else x


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("forward", [branch_on_element, select_long_operand, solve_if_definite])
def test_undefined_value_on_another_path_is_no_domain_failure(forward, monkeypatch):
    monkeypatch.setattr("certlm.modeling.tracing.guards.MAX_GUARDED_NODES", 20)
    assert certlm.solve(create_fit(forward, [2, 3], [0.5, -1], delta=0.1)).status == "discrepancy"


def test_unselected_singular_inverse_does_not_restrict_domain():
    problem = create_problem(lambda x: np.where(x > 0, np.linalg.inv(np.diag(x * (x > 0)))[0], x), [-1], [-2])
    assert certlm.solve(problem).status == "discrepancy"


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: np.where(np.isnan(np.log(x)), 1, x),
        lambda x: np.where(np.isfinite(np.arcsin(x - 1)), x, 1),
        lambda x: x + np.nan_to_num(np.sqrt(x)),
        lambda x: x + np.fmax(np.sqrt(x), 0.001),
    ],
)
def test_nan_handling_is_traced_only_where_no_nan_occurs(forward):
    assert certlm.solve(create_problem(forward, [1], [0.5])).status == "discrepancy"
    assert certlm.solve(create_problem(forward, [1], [-5])).status == "solve-unverified"
    with pytest.raises(certlm.InputError, match="may be NaN or infinite"):
        create_problem(forward, [-1])


@pytest.mark.parametrize(
    "forward", [lambda x: x + np.diff(x > 0), lambda x: x * (np.concatenate([x[:1] < 0, x[1:] < 0]) + (x < 0) + 1)]
)
def test_rearranged_masks_keep_boolean_arithmetic(forward):
    run = certlm.solve(create_problem(forward, [1, 2], [4, -6]))
    assert run.status == "discrepancy"
    assert forward(np.asarray(run.x, float)) == pytest.approx([4, -6], abs=0.01)


@pytest.mark.parametrize("forward", [lambda x: x * (x > 0) * ~(1 * (x > 0)), lambda x: x * (2 * (x > 0) & (x > 0))])
def test_bitwise_operator_on_integers_is_rejected(forward):
    with pytest.raises(certlm.InputError, match="must be comparisons or boolean arrays"):
        create_problem(forward, [-1])


def test_angle_of_zero_piece_is_no_domain_failure():
    run = certlm.solve(create_problem("x + arctan2(maximum(x, 0), maximum(2*x, 0))", [-1]))
    assert run.status == "solve-unverified"
