"""Upper bounds on the largest eigenvalue of a symmetric matrix. Floats propose a factorization, and balls check it."""

import numpy as np
from flint import arb, arb_mat

from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.rounding import round_up_decimal
from certlm.core.arithmetic.vector import ZERO, Array, bound_max_abs, is_all_finite, sqrt_nonnegative, to_floats
from certlm.core.hypotheses.norms import bound_abs
from certlm.errors import UndecidedError

# The shift exceeds the error of the float eigenvalue. It is no short decimal, so that it causes no rounding tie.
_SHIFT_FACTOR = 1 + 2**0.5 * 1e-6
_DIGITS = 4  # far fewer than binary64 gets right, so that the bound does not depend on the BLAS


def bound_max_eigenvalue(matrix: Array) -> arb:
    """An upper bound for every positive semidefinite matrix in the ball matrix `matrix`."""
    if (scale := _get_finite_scale(matrix)).is_zero():
        return ZERO
    return scale * arb(round_up_decimal(_bound_by_cholesky(to_arb_mat(matrix) * (1 / scale)), _DIGITS))


def bound_generalized_eigenvalue(matrix: Array, gram: Array) -> arb:
    """A k with matrix <= k gram, for positive semidefinite matrices. Raises unless `gram` is proved definite."""
    scale = _get_finite_scale(gram)
    try:
        factor = np.linalg.inv(np.linalg.cholesky(np.nan_to_num(to_floats(gram / scale))))
    except np.linalg.LinAlgError:
        raise UndecidedError("the outer matrix is not proved injective") from None
    left = to_arb_mat(factor) * scale.rsqrt()
    right = left.transpose()
    if not (margin := 1 - _bound_frobenius_norm(left * to_arb_mat(gram) * right - 1)) > 0:
        raise UndecidedError("the outer matrix is not proved injective")
    bound = bound_max_eigenvalue(to_object_array(left * to_arb_mat(matrix) * right))
    return bound * arb(round_up_decimal(bound_abs(_SHIFT_FACTOR / margin), _DIGITS))


def _get_finite_scale(matrix: Array) -> arb:
    """A power of two near the largest diagonal element, which is 0 only if the semidefinite `matrix` is 0."""
    if not is_all_finite(matrix.ravel()):
        raise UndecidedError("a matrix has no finite enclosure")
    mantissa, exponent = bound_max_abs(matrix.diagonal()).man_exp()
    return arb((1, int(exponent) + mantissa.bit_length())) if mantissa else ZERO


def _bound_by_cholesky(matrix: arb_mat) -> arb:
    """For every L, matrix = shift I - L L^t + E has no eigenvalue above shift + |E|."""
    midpoints = np.nan_to_num(to_floats(to_object_array(matrix)))
    try:
        shift = float(np.linalg.eigvalsh(midpoints)[-1]) * _SHIFT_FACTOR
        factor = to_arb_mat(np.linalg.cholesky(shift * np.eye(len(midpoints)) - midpoints))
    except np.linalg.LinAlgError:
        raise UndecidedError("the largest eigenvalue of a matrix is not bounded") from None
    if not (bound := shift + _bound_frobenius_norm(matrix + factor * factor.transpose() - shift)).is_finite():
        raise UndecidedError("the largest eigenvalue of a matrix is not bounded")
    return bound_abs(bound)


def _bound_frobenius_norm(matrix: arb_mat) -> arb:
    row = arb_mat(1, matrix.nrows() * matrix.ncols(), matrix.entries())
    return bound_abs(sqrt_nonnegative((row * row.transpose())[0, 0]))
