"""The rule for the diagonal coefficient of a solve, against its formulas."""

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.linear_solvers import SparsityPattern
from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses.rules.linear_solve import (
    _bound_by_laplacian,
    _bound_by_recurrence,
    _bound_diagonal_derivative,
    bound_coefficient_solve,
)
from certlm.errors import UndecidedError
from tests.core.hypotheses.rule_support import (
    apply_rule,
    create_hypothesis_ball,
    create_path_adjacency,
    is_tight_upper_bound,
)
from tests.soundness.containment import mp

pytestmark = pytest.mark.usefixtures("rule_precision")


def test_solve_rule_is_sharp_for_one_unknown():
    bounds = apply_rule(bound_coefficient_solve, create_hypothesis_ball("solve(diag(2 + x), [3])", [0], 0.5))
    assert is_tight_upper_bound(bounds.c, 1 / 1.5) and is_tight_upper_bound(bounds.M, 3 / mp.mpf(1.5) ** 2)
    with pytest.raises(UndecidedError):
        apply_rule(bound_coefficient_solve, create_hypothesis_ball("solve(diag(2 + x), [3])", [0], 3))


def test_solve_rule_requires_weights_and_sums_duplicate_indices():
    ball = create_hypothesis_ball("solve(diag(2 + x), [3])", [0], 0.5)
    with pytest.raises(UndecidedError, match="every entry"):
        bound_coefficient_solve(ball, ball.instance.forward, to_balls(np.zeros(1)), None)
    duplicated_ball = create_hypothesis_ball("x * [1, 2]", [0], 0.5, data_size=2)
    assert is_tight_upper_bound(
        _bound_diagonal_derivative(
            duplicated_ball, duplicated_ball.instance.forward, np.array([0, 0]), to_balls(np.ones(1))
        ),
        3,
    )


def to_sparse(matrix):
    return SparsityPattern(len(matrix), *matrix.nonzero()), to_balls(matrix[matrix.nonzero()])


def test_tridiagonal_inverse_column_norms_are_exact():
    matrix, weights = np.diag([3, 4, 5, 6]) - create_path_adjacency(4) + np.eye(4, k=1) / 2, np.arange(1.0, 5)
    actual = _bound_by_recurrence(*to_sparse(matrix), to_balls(weights)).astype(float)
    assert actual == pytest.approx(weights @ np.linalg.inv(matrix) ** 2, rel=1e-12)


def test_laplacian_comparison_uses_min_diagonal_element():
    matrix = (
        4 * np.eye(12) - np.kron(create_path_adjacency(3), np.eye(4)) - np.kron(np.eye(3), create_path_adjacency(4))
    )
    pattern, values = to_sparse(matrix)
    values[0], values[-1] = arb(9), arb(4.5, 0.5)
    values[1:-1][pattern.rows[1:-1] == pattern.columns[1:-1]] = arb(5)
    assert is_tight_upper_bound(
        _bound_by_laplacian(pattern, values), (np.linalg.eigvalsh(matrix) ** -2).sum() * 2 / 4 * 2 / 5
    )
