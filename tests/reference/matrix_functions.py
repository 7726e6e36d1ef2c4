"""Matrix functions on NumPy arrays of dual numbers, by their textbook definitions."""

import numpy as np

from tests.reference.dual import Unresolved


def invert_matrix(evaluator, matrix):
    return np.column_stack([evaluator.solve(matrix, unit) for unit in evaluator.to_duals(np.eye(len(matrix)))])


def exponentiate_matrix(evaluator, matrix):
    """The Taylor series, after scaling the matrix below 2**-sqrt(precision)."""
    mp, norm = evaluator.mp, sum(abs(entry.value) for entry in matrix.flat)
    if not norm < 1000:
        raise Unresolved
    reduction = int(mp.prec**0.5) + 1
    square_count = reduction + int(norm).bit_length()
    with mp.extraprec(square_count):
        term = total = evaluator.to_duals(np.eye(len(matrix)))
        for order in range(1, reduction + 4):
            term = term @ matrix * evaluator.to_duals(mp.ldexp(1, -square_count) / order)
            total = total + term
        for _ in range(square_count):
            total = total @ total
    return total


def compute_determinant(evaluator, matrix):
    """Laplace expansion along the first row."""
    total = matrix[0, -1]
    for column in reversed(range(len(matrix) if len(matrix) > 1 else 0)):
        term = matrix[0, column] * compute_determinant(evaluator, np.delete(matrix[1:], column, axis=1))
        total = term if column == len(matrix) - 1 else term - total
    return total


def convolve_cyclically(left, right):
    indices = np.arange(len(left))
    return left[indices[:, None] - indices] @ right


MATRIX_FUNCTIONS = {"inv": invert_matrix, "expm": exponentiate_matrix, "det": compute_determinant}
