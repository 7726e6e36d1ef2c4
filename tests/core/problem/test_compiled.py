"""The preconditions that every proof assumes of a compiled problem."""

from dataclasses import replace

import pytest
import scipy.sparse
from flint import arb

import certlm
from certlm import catalog, limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.linear import Solve
from certlm.core.graph.node import sort_topologically
from certlm.core.iteration.state import BallProblem
from certlm.core.problem.validation import validate_problem
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.errors import UndecidedError

LINEAR_PROBLEM = {"forward": "x", "x0": [0], "y_delta": [1], "delta": "0.1", "sigma": "0.5", "tau": 3}


@pytest.mark.parametrize("epsilon", ["1 / 3**900", "sqrt(2) / 1000"])
def test_tau_must_exceed_one_strictly(epsilon):
    assert certlm.solve(certlm.Problem(**LINEAR_PROBLEM | {"tau": f"1 + {epsilon}"})).index == 4
    with pytest.raises(certlm.InputError, match="tau must be greater"):
        certlm.solve(certlm.Problem(**LINEAR_PROBLEM | {"tau": f"1 - {epsilon}"}))


@pytest.mark.parametrize("shape", [{"forward": "sum(x)", "x0": [0] * 3}, {"forward": "[x, x, x]", "y_delta": [1] * 3}])
def test_dimension_limit_applies_to_both_spaces(shape, monkeypatch):
    instance = certlm.Problem(**LINEAR_PROBLEM | shape).instance
    monkeypatch.setattr(limits, "DIMENSION", 2)
    with pytest.raises(certlm.InputError, match="more than 2 unknowns or data"):
        validate_problem(instance)


def test_sequence_problem_requires_l2_spaces():
    instance = catalog.load_problem("P10").instance
    finite = certlm.Problem(**LINEAR_PROBLEM | {"x0": [0] * instance.x.size, "y_delta": [1] * instance.x.size}).instance
    with pytest.raises(certlm.InputError, match="not those of the problem on sequences"):
        validate_problem(replace(instance, y_space=finite.y_space))


def test_weight_must_exclude_zero_at_working_precision():
    instance = certlm.Problem(**LINEAR_PROBLEM | {"x_weights": "[pi - 3.14159]"}).instance
    with use_precision(8), pytest.raises(UndecidedError, match="different from zero"):
        BallProblem(instance)


def test_unit_ball_requires_finite_bounding_box(monkeypatch):
    monkeypatch.setattr(
        DiagonalSpace, "bound_inverse_diagonal", lambda self, context: create_object_array([arb("nan")])
    )
    with use_precision(64), pytest.raises(UndecidedError, match="inner product of X"):
        BallProblem(certlm.Problem(**LINEAR_PROBLEM).instance)


def test_sparse_solve_stores_full_diagonal():
    """The diagonal dominance check reads every diagonal element."""
    permutation = scipy.sparse.csr_array([[0.0, 1.0], [1.0, 0.0]])
    problem = certlm.Problem(
        **LINEAR_PROBLEM | {"forward": "solve(S, x)", "x0": [0, 0], "y_delta": [1, 0]}, constants={"S": permutation}
    )
    (pattern,) = (
        node.operands[0].pattern for node in sort_topologically([problem.instance.forward]) if isinstance(node, Solve)
    )
    assert sorted(zip(pattern.rows, pattern.columns, strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert 0.75 in certlm.solve(problem).x[1]


def test_second_partials_cover_the_lower_triangle():
    problem = certlm.Problem(**LINEAR_PROBLEM | {"forward": "exp(x[0] + 2 * x[1])", "x0": [0, 0]})
    assert sorted(problem.instance.second_partials) == [(0, 0), (1, 0), (1, 1)]
