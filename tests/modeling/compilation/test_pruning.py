"""Unused and constant entries do not restrict U; every other domain condition remains."""

import numpy as np
import pytest

import certlm
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.graph.pruning import prune_domain
from certlm.core.problem.compiled import create_state_variable
from certlm.errors import OutsideDomainError
from certlm.modeling.compilation.formula_parser import evaluate_formula
from certlm.modeling.tracing.traced_array import TracedArray

TIMES = np.array([0.0, 1.0, 2.0])


def evaluate_at_start(forward, x0, size=3):
    instance = certlm.Problem(forward, x0=x0, y_delta=np.zeros(size), delta=1, constants={"t": TIMES}).instance
    context = EvaluationContext(Arithmetic.BALL)
    return instance.evaluate_forward(context.bind_variables({instance.x: context[instance.x0]})).astype(float)


@pytest.mark.parametrize(
    "formula",
    [
        "sqrt(x*t)",
        "(x*t)**1.5 + (x*t)**0.3 + 0**x[0]",
        "sqrt(t**x[0]) + t**0.3",
        "(1 - exp(-x[0]*t))**x[1]",
        "sqrt(cumsum(x*t)) + sqrt(diag(t) @ x) + sqrt(outer(t, x) @ x) + sqrt(convolve(t, x)[:3])",
        "sqrt((x[:, None] - x)**2).T[0]",
        "sum(t[:, None]**x, 1)",
        "sqrt(solve(diag(x) - diag(x[1:], -1), t)) + sqrt(solve(diag(x) - diag(x[1:], 1), t))",
        "sqrt(solve(diag(x), 0*t)) + x",
        "x * sum(log(t)[1:]) + t**x",
        "log(x - 2)[1:] @ t[1:] + x",
        "cumsum(log(3 - x))[1] + convolve(log(3 - x), t)[1] + concatenate([log(-x), x])[3:]",
    ],
)
def test_value_matches_numpy(formula):
    x0 = np.array([1.5, 2.5, 3.5])
    with np.errstate(all="ignore"):
        expected = eval(formula, {**vars(np), "solve": np.linalg.solve, "x": x0, "t": TIMES})
    assert np.allclose(evaluate_at_start(formula, x0), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "x0"),
    [
        ("t**x[0]", -1),
        ("t**x[0]", 0),
        ("sqrt(t * log(x))", [-1, 2, 2]),
        ("(t / x)**0.3", [0, 1, 1]),
        ("sqrt(x*t)", [1, 0, 1]),
    ],
)
def test_domain_conditions_remain(formula, x0):
    with pytest.raises(OutsideDomainError):
        evaluate_at_start(formula, x0)


@pytest.mark.parametrize("formula", ["log(x*t)", "1/(x - x[0])", "sqrt(x*t - 1)", "(x*t)**-0.3"])
def test_undefined_constant_entry_is_an_input_error(formula):
    with pytest.raises(certlm.InputError, match="entry 0 is a constant"):
        evaluate_at_start(formula, [2, 3, 4])


@pytest.mark.parametrize("formula", ["x**[0.5, -2, 0.3]", "log(x)[0] / sum(sqrt(x)) + log(x)[1:]", "x**x"])
def test_unaffected_graph_is_identical(formula):
    graph = evaluate_formula(formula, {"x": TracedArray(create_state_variable(3), (3,))}).node
    assert prune_domain(graph) is graph


def test_distance_matrix_with_zero_diagonal_converges():
    def compute_distances(x):
        return np.sqrt((x[:, None] - x) ** 2)[np.triu_indices(3, 1)]

    problem = certlm.Problem(compute_distances, x0=[0, 1, 2], y_delta=[1.25, 2.75, 1.5], delta="1e-3")
    assert certlm.solve(problem).status is certlm.Status.DISCREPANCY


@pytest.mark.parametrize(("formula", "index"), [("x/(k*log(k))", 1), ("x/(k - 40)", 40)])
def test_undefined_term_is_an_input_error(formula, index):
    with pytest.raises(certlm.InputError, match=f"forward is not defined at k = {index}:"):
        certlm.Problem(formula, x0=0, y_delta="1/k**2", delta="0.01", space="l2")
