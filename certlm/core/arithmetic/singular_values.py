"""Lower bounds on the smallest singular value of a sparse integer matrix, derived in docs/theory/linear-solves.md.

A binary64 factorization proposes. Its residual is evaluated in integers, so no bound depends on floating point.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching
lazy from scipy.sparse.linalg import splu

from certlm.deadline import check_deadline
from certlm.errors import UndecidedError

type SparseMatrix = Any  # a SciPy sparse array

ENTRY_BITS = 52  # every entry of an input matrix is at most 2**ENTRY_BITS in magnitude
_SHIFT_FRACTIONS = (0.75, 0.05)  # of the estimate, which is too large until inverse iteration has converged


class SingularValueBound(NamedTuple):
    lower: fmpq
    is_positive_definite: bool  # whether `lower` also bounds the eigenvalues of the symmetric part


def bound_min_singular_value(matrix: SparseMatrix, estimate: float) -> SingularValueBound:
    """A positive bound for a square int64 matrix. `estimate` only selects the shifts."""
    diagonal = matrix.diagonal()
    reorderings: list[Callable[[SparseMatrix], SparseMatrix]] = [_move_large_entries_to_diagonal]
    if diagonal.all() or not (matrix != matrix.T).nnz:
        reorderings.insert(0, lambda matrix: matrix)
    for fraction in _SHIFT_FRACTIONS:
        shift = int(2 * fraction * min(estimate, 2.0**ENTRY_BITS))
        if (diagonal > 0).all() and (lower := bound_eigenvalue(matrix + matrix.T, shift, 0)) > 0:
            return SingularValueBound(lower / 2, True)
        for reorder_rows in reorderings:
            if (lower := bound_eigenvalue(_build_augmented_matrix(reorder_rows(matrix)), shift, len(diagonal))) > 0:
                return SingularValueBound(lower / 2, False)
    raise UndecidedError("the smallest singular value is not proved positive")


def _build_augmented_matrix(matrix: SparseMatrix) -> SparseMatrix:
    """A symmetric matrix whose eigenvalues are 2 and -2 times the singular values of `matrix`."""
    symmetric, skew = matrix + matrix.T, matrix - matrix.T
    return sparse.block_array([[symmetric, -skew], [skew, -symmetric]], format="csr")


def _move_large_entries_to_diagonal(matrix: SparseMatrix) -> SparseMatrix:
    """A row permutation, which keeps the singular values, for a factorization without pivoting."""
    costs = sparse.csr_array(matrix.T, dtype=float)
    costs.eliminate_zeros()
    costs.data = np.rint(ENTRY_BITS + 1 - np.log2(np.abs(costs.data)))
    try:
        order = min_weight_full_bipartite_matching(costs)[1]
    except ValueError:
        raise UndecidedError("the matrix is structurally singular") from None
    return matrix[np.argsort(order).argsort()]


def bound_eigenvalue(matrix: SparseMatrix, shift: int, index: int) -> fmpq:
    """If positive, a lower bound on eigenvalue `index`, in ascending order from 0, of a symmetric int64 matrix."""
    check_deadline()
    shifted = sparse.csr_array(matrix - shift * sparse.eye_array(matrix.shape[0], dtype=np.int64))
    try:
        factor, is_negative = _factorize_symmetric(shifted)
    except RuntimeError:  # a pivot is zero
        return fmpq(0)
    if is_negative.sum() > index or not np.isfinite(factor.data).all():
        return fmpq(0)
    return shift - bound_residual_norm(shifted, factor, is_negative)


def _factorize_symmetric(matrix: SparseMatrix) -> tuple[SparseMatrix, Any]:
    """G and the mask of the entries -1 of J, where `matrix` is approximately G J G^T and J has the diagonal +-1."""
    options = {"SymmetricMode": True, "Equil": False}
    factors = splu(sparse.csc_array(matrix, dtype=float), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    pivots = factors.U.diagonal()
    return sparse.csr_array(factors.L @ sparse.diags_array(np.sqrt(np.abs(pivots))))[factors.perm_r], pivots < 0


def bound_residual_norm(matrix: SparseMatrix, factor: SparseMatrix, is_negative: Any) -> fmpq:
    """An upper bound on the 2-norm of `matrix` - G J G^T, for a fixed-point G near the CSR matrix `factor`.

    G is 2**exponent (high + low / 2**width), with integer limbs so short that no sum of products overflows int64.
    """
    width = (60 - _count_row_entries(factor).bit_length()) // 2
    exponent = max(0, int(np.frexp(np.abs(factor.data).max(initial=0))[1]) - width)
    scaled = np.ldexp(factor.data, -exponent)
    high, low = (
        _replace_data(factor, np.clip(limb.astype(np.int64), -(1 << width), 1 << width))
        for limb in (np.rint(scaled), np.rint(np.ldexp(scaled - np.rint(scaled), width)))
    )
    signs = sparse.diags_array(np.where(is_negative, -1, 1), dtype=np.int64)
    signed_high, signed_low = (sparse.csr_array(signs @ limb.T) for limb in (high, low))
    cross_product, low_product = high @ signed_low, low @ signed_low
    check_deadline()
    carry = cross_product + cross_product.T + _shift_right(low_product, width)
    residual = _shift_right(matrix, 2 * exponent) - high @ signed_high - _shift_right(carry, width)
    if int(np.abs(residual.data).max(initial=0)) * _count_row_entries(residual) >= 1 << 63:
        raise UndecidedError("the residual of a factorization overflows")
    truncation_error = sum(map(_count_row_entries, (matrix, carry, low_product)))  # below 1 for each shifted entry
    return fmpq((int(abs(residual).sum(axis=1).max()) + truncation_error) << 2 * exponent)


def _count_row_entries(matrix: SparseMatrix) -> int:
    """The maximum number of stored entries in a row."""
    return int(np.diff(matrix.tocsr().indptr).max())


def _replace_data(matrix: SparseMatrix, data: Any) -> SparseMatrix:
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def _shift_right(matrix: SparseMatrix, bits: int) -> SparseMatrix:
    matrix = matrix.tocsr()
    return _replace_data(matrix, matrix.data >> min(bits, 63))
