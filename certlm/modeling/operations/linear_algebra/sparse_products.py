"""The matrix, elementwise and Kronecker products of real sparse matrices."""

import numpy as np

from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.indexing import gather_elements
from certlm.core.graph.linear import SparseTerm
from certlm.errors import InputError
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.linear_algebra.terms import (
    create_matrix,
    get_entries,
    get_flat_indices,
    join_keys,
    sum_duplicates,
)
from certlm.modeling.tracing.trace_context import is_intercepting
from certlm.modeling.tracing.traced_array import TracedArray, TracedSparseMatrix, check_term_count


def multiply_sparse_matrices(left: TracedSparseMatrix, right: TracedSparseMatrix) -> TracedSparseMatrix:
    if left.shape[1] != right.shape[0]:
        raise InputError(f"the shapes {left.shape} and {right.shape} do not match in a matrix product")
    firsts, seconds = (_limit_duplicates(matrix).terms for matrix in (left, right))
    check_term_count(len(firsts) * len(seconds))
    products = [term for first in firsts for second in seconds for term in _multiply_terms(first, second)]
    return create_matrix(products, (left.shape[0], right.shape[1]))


def _limit_duplicates(matrix: TracedSparseMatrix) -> TracedSparseMatrix:
    """In repeated products the number of duplicate entries would grow exponentially."""
    if not is_intercepting():
        return matrix
    indices = get_flat_indices(matrix)
    return sum_duplicates(matrix) if len(indices) > 2 * len(np.unique(indices)) else matrix


def _multiply_terms(first: SparseTerm, second: SparseTerm) -> list[SparseTerm]:
    """The matrix product, as one term or none."""
    left, right = join_keys(first[2], second[1])
    if not len(left):
        return []
    values = Multiply(gather_elements(first[0], left), gather_elements(second[0], right))
    return [(values, first[1][left], second[2][right])]


def count_products(left: TracedSparseMatrix, right: TracedSparseMatrix) -> int:
    """The number of entries in the terms of the matrix product."""
    left_counts, right_counts = (
        np.bincount(np.concatenate(indices), minlength=left.shape[1])
        for indices in ([columns for _, _, columns in left.terms], [rows for _, rows, _ in right.terms])
    )
    return int(left_counts @ right_counts)


def multiply_entries(matrix: TracedSparseMatrix, factor: TracedArray) -> TracedArray:
    """The elementwise product with a sparse matrix, or with a dense array that broadcasts to `matrix`."""
    if factor.size == 1:
        return arrays.multiply(matrix, factor)
    if np.broadcast_shapes(matrix.shape, factor.shape) != matrix.shape:
        raise InputError(f"the shape {factor.shape} does not broadcast to the sparse matrix, of shape {matrix.shape}")
    terms = []
    for values, rows, columns in matrix.terms:
        height, width = (1, *factor.shape)[-2:]
        indices = rows % height * width + columns % width
        if isinstance(factor, TracedSparseMatrix):
            entries = get_entries(factor, indices).node
        else:
            entries = gather_elements(factor.node, indices)
        terms.append((Multiply(values, entries), rows, columns))
    return create_matrix(terms, matrix.shape)


def multiply_kronecker(left: TracedSparseMatrix, right: TracedSparseMatrix) -> TracedSparseMatrix:
    (height, width), terms = right.shape, []
    for a, a_rows, a_columns in left.terms:
        for b, b_rows, b_columns in right.terms:
            i, j = join_keys(np.zeros(a.size, np.intp), np.zeros(b.size, np.intp))
            values = Multiply(gather_elements(a, i), gather_elements(b, j))
            terms.append((values, a_rows[i] * height + b_rows[j], a_columns[i] * width + b_columns[j]))
    return create_matrix(terms, (left.shape[0] * height, left.shape[1] * width))
