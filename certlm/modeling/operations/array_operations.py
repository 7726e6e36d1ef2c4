"""Arithmetic, powers and reshaping of real traced arrays, for both functions and formulas."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from certlm import limits
from certlm.core.arithmetic.vector import Array, Indices
from certlm.core.graph import constants, elementwise
from certlm.core.graph.constants import ONE, create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction, invert_elements, square_node
from certlm.core.graph.indexing import Cumsum, broadcast_node, gather_elements, select_entries
from certlm.core.graph.linear import Convolve
from certlm.core.graph.node import Node, check_size
from certlm.errors import InputError
from certlm.modeling.tracing.constant_folding import concatenate_nodes
from certlm.modeling.tracing.traced_array import (
    TracedArray,
    TracedSparseMatrix,
    get_exact_values,
    map_components,
    to_traced_array,
)
from certlm.modeling.tracing.values import Function

JOIN_FUNCTIONS: tuple[Function, ...] = (np.concatenate, np.stack, np.hstack, np.vstack)


def to_integer_array(array: TracedArray) -> Indices:
    values = get_exact_values(array)
    if values is None or any(value.q != 1 or abs(value) > limits.ENTRIES for value in values):
        raise InputError(f"an index or a size must be a constant integer, up to {limits.ENTRIES}")
    return np.array([int(value.p) for value in values], np.intp).reshape(array.shape)


def to_integer(value: Any) -> int:
    if (array := to_traced_array(value)).shape:
        raise InputError(f"a single integer is needed, not the shape {array.shape}")
    return int(to_integer_array(array))


def to_vector_node(value: Any, subject: str) -> Node:
    if (array := to_traced_array(value)).ndim != 1:
        raise InputError(f"{subject} needs a vector, not the shape {array.shape}")
    return array.node


def _broadcast_operands(left: TracedArray, right: TracedArray) -> tuple[Node, Node, tuple[int, ...]]:
    if left.shape == right.shape:
        return left.node, right.node, left.shape
    try:
        shape = np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        raise InputError(f"the shapes {left.shape} and {right.shape} do not match") from None
    check_size(size := math.prod(shape))
    first, second = (array.node if array.size in (1, size) else array.expand_node(shape) for array in (left, right))
    return first, second, shape


def to_sparse(matrix: TracedArray) -> TracedSparseMatrix:
    if isinstance(matrix, TracedSparseMatrix):
        return matrix
    if matrix.ndim != 2:
        raise InputError(f"a matrix is needed, not the shape {matrix.shape}")
    nonzero_indices = np.arange(matrix.size)
    if isinstance(matrix.node, constants.Constant) and (matrix.node.values != 0).any():
        nonzero_indices = np.flatnonzero(matrix.node.values != 0)
    return TracedSparseMatrix(
        ((gather_elements(matrix.node, nonzero_indices), *np.divmod(nonzero_indices, matrix.shape[1])),), matrix.shape
    )


def add(left: Any, right: Any) -> TracedArray:
    left, right = to_traced_array(left), to_traced_array(right)
    if (isinstance(left, TracedSparseMatrix) or isinstance(right, TracedSparseMatrix)) and left.shape == right.shape:
        return TracedSparseMatrix(to_sparse(left).terms + to_sparse(right).terms, left.shape)
    first, second, shape = _broadcast_operands(left, right)
    return TracedArray(Add(first, second), shape)


def multiply(left: Any, right: Any) -> TracedArray:
    left, right = to_traced_array(left), to_traced_array(right)
    for matrix, factor in ((left, right), (right, left)):
        if isinstance(matrix, TracedSparseMatrix) and factor.size == 1 and factor.ndim <= 2:
            terms = tuple((Multiply(factor.node, values), i, j) for values, i, j in matrix.terms)
            return TracedSparseMatrix(terms, matrix.shape)
    first, second, shape = _broadcast_operands(left, right)
    return TracedArray(elementwise.multiply_nodes(first, second), shape)


def negative(value: Any) -> TracedArray:
    array = to_traced_array(value)
    if isinstance(array, TracedSparseMatrix):
        return multiply(-1, array)
    return TracedArray(Negate(array.node), array.shape)


def apply_function(name: str, value: Any) -> TracedArray:
    array = to_traced_array(value)
    return TracedArray(ElementwiseFunction(name, array.node), array.shape)


def power(base: Any, exponent: Any) -> TracedArray:
    if type(exponent) in (int, float) and exponent == 2:  # the graph of the general case, built faster
        base = to_traced_array(base)
        return TracedArray(square_node(base.node), base.shape)
    base, exponent = to_traced_array(base), to_traced_array(exponent)
    first, second, shape = _broadcast_operands(base, exponent)
    values = get_exact_values(exponent)
    if values is None or all(value.q > 2 for value in values):
        if base.node is create_scalar(0):  # folding would reject log(0), which prune_domain removes
            return TracedArray(_build_real_power(first, second), shape)
        return apply_function("exp", exponent * apply_function("log", base))
    if any(abs(value) > limits.INTEGER_POWER for value in values):
        raise InputError(f"an exponent is past the limit of {limits.INTEGER_POWER}")
    # Elementwise, since an integer exponent must not require a positive base.
    fractions = np.array([(int(value.p), int(value.q)) if value.q <= 2 else (0, 0) for value in values])
    counts, roots = (np.broadcast_to(part.reshape(exponent.shape), shape).ravel() for part in fractions.T)
    first = broadcast_node(first, len(counts))
    radical = select_entries(roots == 2, ElementwiseFunction("sqrt", select_entries(roots == 2, first, ONE)), first)
    general = _build_real_power(select_entries(roots == 0, first, ONE), second)
    return TracedArray(select_entries(roots == 0, general, _build_integer_power(_fold_node(radical), counts)), shape)


def _build_real_power(base: Node, exponent: Node) -> Node:
    return ElementwiseFunction("exp", Multiply(exponent, ElementwiseFunction("log", base)))


def _build_integer_power(base: Node, counts: Array) -> Node:
    """By multiplication, since the base may be negative and FLINT's power fails on a ball centred at 0."""
    if (counts < 0).any():
        base = select_entries(counts < 0, invert_elements(select_entries(counts < 0, base, ONE)), base)
    # The base stays in the graph when every exponent is 0, so that its domain still counts.
    result: Node = ONE if counts.any() else Add(Multiply(create_scalar(0), base), ONE)
    counts = np.abs(counts)
    while counts.any():
        result = _fold_node(elementwise.multiply_nodes(result, select_entries(counts % 2 == 1, base, ONE)))
        base, counts = _fold_node(square_node(base)), counts // 2
    return result


def _fold_node(node: Node) -> Node:
    return TracedArray(node, (node.size,)).node


def cumsum(value: Any) -> Any:
    return map_components(lambda part: TracedArray(Cumsum(part.node), (part.size,)), value)


def convolve(left: Any, right: Any, mode: str = "full") -> Any:
    first, second = to_vector_node(left, "convolve"), to_vector_node(right, "convolve")
    full = TracedArray(Convolve(first, second), (first.size + second.size - 1,))
    short, long = sorted((first.size, second.size))
    parts = {"full": (0, full.size), "same": ((short - 1) // 2, long), "valid": (short - 1, long - short + 1)}
    if mode not in parts:
        raise InputError(f"the mode of convolve must be one of {', '.join(parts)}")
    return full[parts[mode][0] :][: parts[mode][1]]


def join_arrays(arrange: Callable[..., Array], values: Any, *axis: Any, **options: Any) -> Any:
    if len(axis) > 1 or options.keys() - {"axis"}:
        raise InputError(f"{arrange.__name__} takes an axis, but no out, dtype or casting")
    parts = [to_traced_array(value) for value in values]
    starts = np.cumsum([0, *(part.size for part in parts)])
    concatenated = TracedArray(concatenate_nodes([part.node for part in parts]), (int(starts[-1]),))
    indices = [part.flat_indices + start for part, start in zip(parts, starts, strict=False)]
    return concatenated.select_elements(arrange(indices, *map(to_integer, axis), **options))


def _to_shape(lengths: TracedArray) -> list[int]:
    if lengths.size > 32:
        raise InputError("a shape has more than 32 dimensions, which is the limit")
    return to_integer_array(lengths).ravel().tolist()


def reshape(value: Any, *shape: Any) -> Any:
    array, lengths = to_traced_array(value), to_traced_array(shape[0] if len(shape) == 1 else shape)
    return array.select_elements(array.flat_indices.reshape(_to_shape(lengths)))


def ravel(value: Any) -> Any:
    array = to_traced_array(value)
    return array.select_elements(array.flat_indices.ravel())


def transpose(value: Any) -> Any:
    array = to_traced_array(value)
    if isinstance(array, TracedSparseMatrix):
        return TracedSparseMatrix(tuple((values, j, i) for values, i, j in array.terms), array.shape[::-1])
    return array.select_elements(array.flat_indices.T)
