"""Operations on sparse matrices that are stored as sums of terms."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Indices
from certlm.core.graph.constants import Constant, create_zeros
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.indexing import Concatenate, Gather, gather_elements, scatter_add
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import Node, check_size
from certlm.modeling.operations.array_operations import to_sparse
from certlm.modeling.tracing.constant_folding import concatenate_nodes
from certlm.modeling.tracing.trace_context import get_trace_context, is_intercepting
from certlm.modeling.tracing.traced_array import (
    TracedArray,
    TracedSparseMatrix,
    resolve_values,
    split_complex,
    to_traced_array,
)
from certlm.modeling.tracing.values import Shape, is_complex

type Components = tuple[TracedSparseMatrix, ...]  # the real part and, if the matrix is complex, the imaginary part

MAX_DENSE_ENTRIES = 1024  # a smaller dense matrix is not searched for structural zeros
_MAX_SEARCH_DEPTH = 12
_MAX_TERM_COUNT = 8


def get_shape(value: Any) -> Shape:
    """np.shape, without a dense template of a large sparse matrix."""
    return value.shape if hasattr(value, "shape") else np.shape(value)  # type: ignore[no-any-return]


def create_matrix(terms: Iterable[SparseTerm], shape: Shape) -> TracedSparseMatrix:
    origin = np.zeros(1, np.intp)
    return TracedSparseMatrix(tuple(terms) or ((create_zeros(1), origin, origin),), shape)


def to_components(value: Any) -> Components:
    """Any dense or sparse matrix, which may be complex."""
    value = resolve_values(value)
    if not is_complex(value):
        return (to_real_matrix(value),)
    return tuple(map(to_real_matrix, (value.real, value.imag) if hasattr(value, "tocoo") else split_complex(value)))


def to_real_matrix(value: Any) -> TracedSparseMatrix:
    if hasattr(type(value), "to_real_matrix"):
        return value.to_real_matrix()  # type: ignore[no-any-return]
    if getattr(value, "nnz", None) == 0:
        return create_matrix((), value.shape)
    matrix = to_traced_array(value)
    is_large = matrix.ndim == 2 and matrix.size > MAX_DENSE_ENTRIES
    if not (is_large and is_intercepting()):  # the graphs of formulas are part of stored fingerprints
        return to_sparse(matrix)
    if not isinstance(matrix, TracedSparseMatrix):
        return create_matrix(_drop_zeros(matrix.node, np.arange(matrix.size), matrix.shape), matrix.shape)
    terms: list[SparseTerm] = []
    for values, rows, columns in matrix.terms:  # a sum may include a dense matrix
        is_dense = values.size == matrix.size
        terms += (
            _drop_zeros(values, rows * matrix.shape[1] + columns, matrix.shape)
            if is_dense
            else [(values, rows, columns)]
        )
    return create_matrix(terms, matrix.shape)


def _drop_zeros(node: Node, positions: Indices, shape: Shape) -> list[SparseTerm]:
    """The terms of a matrix that has element k of `node` at the flat index positions[k]."""
    entries = _find_nonzero_entries(node, np.arange(node.size), positions, node.size // 4, _MAX_SEARCH_DEPTH)
    terms = [(values, *np.divmod(entry_positions, shape[1])) for values, entry_positions in entries]
    return [merge_terms(terms)] if len(terms) > _MAX_TERM_COUNT else terms


def _find_nonzero_entries(
    node: Node, indices: Indices, positions: Indices, min_size: int, depth: int
) -> Iterator[tuple[Node, Indices]]:
    """Values and positions whose sum is node[indices] at `positions`, without the constant zeros."""

    def search_operand(
        operand: Node, indices: Indices = indices, positions: Indices = positions
    ) -> list[tuple[Node, Indices]]:
        return list(_find_nonzero_entries(operand, indices, positions, min_size, depth - 1))

    if isinstance(node, Constant):
        if (is_nonzero := (node.values != 0)[indices]).any():
            yield gather_elements(node, indices[is_nonzero]), positions[is_nonzero]
    elif node.size < min_size or not depth:
        yield gather_elements(node, indices), positions
    elif isinstance(node, Gather):
        yield from search_operand(node.inputs[0], node.indices[indices])
    elif isinstance(node, Concatenate):
        order = np.argsort(indices, kind="stable")
        groups = np.split(order, np.searchsorted(indices[order], node.offsets[1:-1]))
        for part, offset, group in zip(node.inputs, node.offsets, groups, strict=False):
            if len(group):
                yield from search_operand(part, indices[group] - offset, positions[group])
    elif isinstance(node, Negate):
        yield from ((Negate(values), entry_positions) for values, entry_positions in search_operand(node.inputs[0]))
    elif isinstance(node, Add) and node.inputs[0].size == node.inputs[1].size:
        yield from search_operand(node.inputs[0]) + search_operand(node.inputs[1])
    elif (
        isinstance(node, Multiply)
        and (operands := sorted(node.inputs, key=lambda operand: operand.size))[0].size == 1
        and (entries := search_operand(operands[1]))  # otherwise the domain of the factor would be lost
    ):
        yield from ((Multiply(operands[0], values), entry_positions) for values, entry_positions in entries)
    elif isinstance(node, Multiply) and (is_needed := _find_needed_products(node, indices)) is not None:
        factors = (gather_elements(operand, indices[is_needed]) for operand in node.inputs)
        yield Multiply(*(_compose_gathers(factor) for factor in factors)), positions[is_needed]
    else:
        yield gather_elements(node, indices), positions


def _find_needed_products(node: Multiply, indices: Indices) -> Any:
    """For a constant times a broadcast array: the nonzero products, and one for each element, to keep its domain."""
    for constant, other in (node.inputs, node.inputs[::-1]):
        if isinstance(constant, Constant) and isinstance(other, Gather) and constant.size == other.size:
            is_needed, sources = (constant.values != 0)[indices], other.indices[indices]
            is_unused = np.bincount(sources[is_needed], minlength=other.inputs[0].size)[sources] == 0
            is_needed[np.flatnonzero(is_unused)[np.unique(sources[is_unused], return_index=True)[1]]] = True
            return is_needed
    return None


def _compose_gathers(node: Node) -> Node:
    if isinstance(node, Gather) and isinstance(inner := node.inputs[0], Gather):
        return gather_elements(inner.inputs[0], inner.indices[node.indices])
    return node


def merge_terms(terms: Iterable[SparseTerm]) -> SparseTerm:
    values, rows, columns = zip(*terms, strict=True)
    return concatenate_nodes(list(values)), np.concatenate(rows), np.concatenate(columns)


def get_flat_indices(matrix: TracedSparseMatrix) -> Indices:
    """The flat index of each entry of each term."""
    return np.concatenate([rows * matrix.shape[1] + columns for _, rows, columns in matrix.terms])


def sum_duplicates(matrix: TracedSparseMatrix) -> TracedSparseMatrix:
    """The same matrix as one term with distinct indices in row-major order."""
    keys, groups = np.unique(get_flat_indices(matrix), return_inverse=True)
    values = scatter_add(merge_terms(matrix.terms)[0], groups, len(keys))
    return create_matrix([(values, *np.divmod(keys, matrix.shape[1]))], matrix.shape)


def filter_entries(matrix: TracedSparseMatrix, predicate: Callable[[Indices, Indices], Any]) -> TracedSparseMatrix:
    """The entries whose row and column satisfy `predicate`."""
    terms = (
        (gather_elements(values, indices), rows[indices], columns[indices])
        for values, rows, columns in matrix.terms
        if len(indices := np.flatnonzero(predicate(rows, columns)))
    )
    return create_matrix(terms, matrix.shape)


def join_keys(first: Indices, second: Indices) -> tuple[Indices, Indices]:
    """All index pairs (i, j) with first[i] == second[j]."""
    order = np.argsort(second, kind="stable")
    starts, stops = (np.searchsorted(second[order], first, side) for side in ("left", "right"))
    check_size(max(1, pair_count := int((stops - starts).sum())))
    get_trace_context().add_element_count(pair_count)
    left = np.repeat(np.arange(len(starts)), stops - starts)
    return left, order[np.arange(len(left)) + (stops - np.cumsum(stops - starts))[left]]


def get_entries(matrix: TracedSparseMatrix, flat_indices: Indices) -> TracedArray:
    """The dense array of the entries at `flat_indices`."""
    stored, requested = join_keys(get_flat_indices(matrix), flat_indices.ravel())
    if not len(stored):
        return TracedArray(create_zeros(flat_indices.size), flat_indices.shape)
    values = gather_elements(merge_terms(matrix.terms)[0], stored)
    return TracedArray(scatter_add(values, requested, flat_indices.size), flat_indices.shape)
