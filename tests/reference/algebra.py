"""Dense linear algebra on NumPy arrays of mpmath numbers."""

import numpy as np

from tests.reference.dual import Unresolved


def compute_norm(mp, vector):
    return mp.sqrt(mp.fdot(vector, vector))


def factorize_cholesky(mp, matrix):
    """The lower triangular L with L L^t = matrix."""
    lower = np.full(matrix.shape, mp.zero)
    for j in range(len(matrix)):
        column = [matrix[i, j] - mp.fdot(lower[i, :j], lower[j, :j]) for i in range(j, len(matrix))]
        if column[0] <= 0:
            raise Unresolved
        lower[j:, j] = np.array(column) / mp.sqrt(column[0])
    return lower


def solve_lower(mp, lower, vector):
    solution = []
    for i, row in enumerate(lower):
        solution.append((vector[i] - mp.fdot(row[:i], solution)) / row[i])
    return np.array(solution)


def solve_transposed(mp, lower, vector):
    return solve_lower(mp, lower.T[::-1, ::-1], vector[::-1])[::-1]


def compute_range_basis(mp, matrix):
    """Independent columns that span the range, by elimination with complete pivoting.

    An entry counts as zero once half its bits have cancelled, a test that no scaling of rows or columns affects.
    """
    basis, sizes, cancelled = [], abs(matrix), mp.ldexp(1, -mp.prec // 2)
    while matrix.any():
        i, j = np.unravel_index(np.argmax(abs(matrix)), matrix.shape)
        basis.append(matrix[:, j] / matrix[i, j])
        update = np.outer(basis[-1], np.delete(matrix[i], j))
        matrix, sizes = np.delete(matrix, j, axis=1) - update, np.delete(sizes, j, axis=1) + abs(update)
        matrix[abs(matrix) <= sizes * cancelled] = mp.zero
    return basis


def compute_distance_to_span(mp, vector, basis):
    """Modified Gram-Schmidt."""
    vectors = [*basis, vector]
    while len(vectors) > 1:
        first, square = vectors[0], mp.fdot(vectors[0], vectors[0])
        if not square:
            raise Unresolved
        vectors = [v - first * (mp.fdot(first, v) / square) for v in vectors[1:]]
    return compute_norm(mp, vectors[0])
