"""Matrix products and array constructors on traced arrays."""

from typing import Any

import numpy as np

from certlm import limits
from certlm.core.graph.elementwise import add_nodes
from certlm.core.graph.linear import MatrixProduct, multiply_sparse
from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import multiply, to_integer, to_sparse, to_vector_node
from certlm.modeling.operations.linear_algebra.sparse_products import count_products, multiply_sparse_matrices
from certlm.modeling.operations.linear_algebra.terms import MAX_DENSE_ENTRIES, to_real_matrix
from certlm.modeling.operations.reductions import compute_sum
from certlm.modeling.tracing.trace_context import get_trace_context, is_intercepting
from certlm.modeling.tracing.traced_array import TracedArray, TracedSparseMatrix, to_traced_array

_MAX_ROW_NODES = 8  # a product with fewer rows keeps one node for each, which the hypothesis rules can decompose
_MAX_SPARSE_PRODUCTS = 50_000


def matmul(left: Any, right: Any) -> TracedArray:
    left, right = to_traced_array(left), to_traced_array(right)
    if not (left.ndim and right.ndim and left.shape[-1] == right.shape[-min(2, right.ndim)]):
        raise InputError(f"the shapes {left.shape} and {right.shape} do not match in a matrix product")
    if left.ndim > 2 or right.ndim > 2:
        return _multiply_stacks(left, right)
    if left.ndim == right.ndim == 1:
        return compute_sum(left * right)  # type: ignore[no-any-return]
    if left.ndim == right.ndim == 2:
        if right.shape[1] == 1 and get_trace_context().has_column_state:  # the same graph as for a flat x
            return matmul(left, right[:, 0])[:, None]  # type: ignore[no-any-return]
        if _prefers_sparse_product(left, right):
            return multiply_sparse_matrices(to_real_matrix(left), to_real_matrix(right))
        if len(left) <= _MAX_ROW_NODES or 1 in right.shape:
            return to_traced_array([matmul(row, right) for row in left])
        return TracedArray(MatrixMultiply(left.node, right.node, len(right)), (len(left), right.shape[1]))
    transposed = left.ndim == 1
    matrix, factor = (right, left) if transposed else (left, right)
    size = matrix.shape[transposed]
    if isinstance(matrix, TracedSparseMatrix):
        parts = to_sparse(matrix.T if transposed else matrix).terms
        get_trace_context().add_element_count(size * len(parts))
        return TracedArray(add_nodes([multiply_sparse(term, factor.node, size) for term in parts]), (size,))
    return TracedArray(MatrixProduct(matrix.node, factor.node, transposed), (size,))


def _multiply_stacks(left: TracedArray, right: TracedArray) -> TracedArray:
    if right.ndim <= 2:
        return matmul(left.reshape(-1, left.shape[-1]), right).reshape(left.shape[:-1] + right.shape[1:])  # type: ignore[no-any-return]
    if left.ndim == 1:
        return matmul(right.mT, left)
    return compute_sum(left[..., None] * right[..., None, :, :], -2)  # type: ignore[no-any-return]


def _prefers_sparse_product(left: TracedArray, right: TracedArray) -> bool:
    if not (isinstance(left, TracedSparseMatrix) or isinstance(right, TracedSparseMatrix)):
        if not is_intercepting() or min(left.size, right.size) <= MAX_DENSE_ENTRIES:
            return False
        return count_products(to_real_matrix(left), to_real_matrix(right)) < left.shape[0] * right.shape[1] // 2
    dense_cost = 4 * (left.size + right.size + left.shape[0] * right.shape[1])
    max_count = _MAX_SPARSE_PRODUCTS if is_intercepting() else limits.ENTRIES  # formulas keep their fingerprints
    return count_products(to_real_matrix(left), to_real_matrix(right)) <= max(max_count, dense_cost)


def dot(left: Any, right: Any) -> TracedArray:
    first, second = to_traced_array(left), to_traced_array(right)
    if second.ndim > 2 and first.ndim:
        columns = second.transpose(-2, *range(second.ndim - 2), -1)
        return matmul(first, columns.reshape(len(columns), -1)).reshape(first.shape[:-1] + columns.shape[1:])  # type: ignore[no-any-return]
    return matmul(left, right) if first.ndim and second.ndim else multiply(left, right)


def diag(value: Any, k: Any = 0) -> TracedArray:
    node, offset = to_vector_node(value, "diag"), to_integer(k)
    indices = np.arange(node.size)
    term = node, indices + max(-offset, 0), indices + max(offset, 0)
    return TracedSparseMatrix((term,), (node.size + abs(offset),) * 2)


def to_size(value: Any) -> int:
    check_size(count := to_integer(value))
    return count


def zeros(size: Any) -> TracedArray:
    return to_traced_array(np.zeros(to_size(size)))


def ones(size: Any) -> TracedArray:
    return to_traced_array(np.ones(to_size(size)))


def eye(size: Any) -> TracedArray:
    return diag(ones(size))


def arange(*bounds: Any) -> TracedArray:
    values = range(*map(to_integer, bounds))
    check_size(len(values))
    return to_traced_array(np.arange(values.start, values.stop, values.step, dtype=float))


def linspace(start: Any, stop: Any, count: Any) -> TracedArray:
    if to_traced_array(start).shape or to_traced_array(stop).shape:
        raise InputError("the ends of linspace must be single numbers")
    fractions = arange(count) / (to_integer(count) - 1)
    return to_traced_array(start) + (to_traced_array(stop) - to_traced_array(start)) * fractions  # type: ignore[no-any-return]
