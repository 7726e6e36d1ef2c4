"""Candidates for few unknowns, from the normal equations in multiprecision."""

from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.matrix import to_column_matrix
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import BallVector, create_ball_vector, to_balls
from certlm.core.iteration.dense_form import DenseLinearization
from certlm.core.iteration.state import Linearization
from certlm.search.root_finding import find_root

_COARSE_PRECISION, _COARSE_ACCURACY = 128, 108


class ColumnLinearization(DenseLinearization):
    """`point` as a matrix, from one product for each unknown. No graph of a partial derivative is built."""

    def __init__(self, point: Linearization) -> None:
        super().__init__(point.model, point.context)
        self.column_vectors = [point.apply(to_balls(unit)) for unit in np.eye(point.model.X.size)]


def solve_dense_step(point: DenseLinearization, initial_alpha: arb | None) -> tuple[BallVector, arb] | None:
    sigma, gram, normal = point.model.sigma, point.model.gram, point.normal
    right = to_column_matrix(point.gradient)
    target_decrease = (1 - sigma * sigma) * point.residual_norm * point.residual_norm

    def evaluate_profile(alpha: arb) -> tuple[Any, Any, Any]:
        shifted = normal + gram * alpha
        weighted = gram * (h := _solve_system(shifted, right))
        w = _solve_system(shifted, weighted)
        return (
            target_decrease - _compute_dot(h, right + weighted * alpha),
            _compute_dot(weighted, w),
            _compute_dot(w, gram * w),
        )

    size = (point.model.inverse_gram * normal).trace().mid()
    if not size > 0:
        return None
    initial_alpha = size * sigma / (1 - sigma) if initial_alpha is None else initial_alpha
    if ctx.prec > _COARSE_PRECISION + 64:  # the first iterations, and any bisection, need few bits
        with use_precision(_COARSE_PRECISION):
            # Below this alpha, rounding errors prevent convergence.
            min_alpha = size * arb((1, _COARSE_ACCURACY // 2 - ctx.prec))
            coarse_alpha = find_root(evaluate_profile, initial_alpha, min_alpha, _COARSE_ACCURACY)
        initial_alpha = initial_alpha if coarse_alpha is None else coarse_alpha
    alpha = find_root(evaluate_profile, initial_alpha, size * arb((1, 8 - ctx.prec)), ctx.prec)
    return None if alpha is None else (create_ball_vector(_solve_system(normal + gram * alpha, right).entries()), alpha)


def _solve_system(matrix: arb_mat, right: arb_mat) -> arb_mat:
    return matrix.solve(right, nonstop=True, algorithm="approx")


def _compute_dot(left: arb_mat, right: arb_mat) -> Any:
    return (left.transpose() * right)[0, 0]
