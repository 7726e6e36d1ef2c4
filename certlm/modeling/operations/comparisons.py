"""Comparisons and logical operations, whose results are masks, and the sorting and searching that they decide."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from certlm.core.graph.constants import create_scalar
from certlm.core.graph.piecewise import build_unit_step, complement_mask, find_abs_operand
from certlm.errors import InputError
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.reductions import compute_sum, resolve_axis
from certlm.modeling.tracing.guards import build_nonzero_mask
from certlm.modeling.tracing.masks import TracedMask, decide_elements, to_mask, wrap_mask
from certlm.modeling.tracing.registry import register_family, register_function
from certlm.modeling.tracing.traced_array import BaseArray, TracedArray, to_traced_array
from certlm.modeling.tracing.values import Function, contains_traced


def compare_greater(left: Any, right: Any) -> TracedMask:
    """A comparison with abs(u) is one with u and -u, so that `abs(u) < epsilon` has no kink at u = 0."""
    left, right = to_traced_array(left), to_traced_array(right)
    if operand := find_abs_operand(left.node):
        signed = TracedArray(operand, left.shape)
        return compute_or(compare_greater(signed, right), compare_greater(-signed, right))
    if operand := find_abs_operand(right.node):
        signed = TracedArray(operand, right.shape)
        return compute_and(compare_greater(left, signed), compare_greater(left, -signed))
    zero = create_scalar(0)
    margin = left if right.node is zero else -right if left.node is zero else arrays.add(left, arrays.negative(right))
    return TracedMask(build_unit_step(margin.node), np.broadcast_shapes(left.shape, right.shape))


def compare_not_equal(left: Any, right: Any) -> TracedMask:
    return compute_or(compare_greater(left, right), compare_greater(right, left))


def compute_not(value: Any) -> TracedMask:
    mask = to_mask(value)
    return TracedMask(complement_mask(mask.node), mask.shape)


def compute_and(left: Any, right: Any) -> TracedMask:
    return wrap_mask(arrays.multiply(to_mask(left), to_mask(right)))


def compute_or(left: Any, right: Any) -> TracedMask:
    return compute_not(compute_and(compute_not(left), compute_not(right)))


def compute_xor(left: Any, right: Any) -> TracedMask:
    return compute_and(compute_or(left, right), compute_not(compute_and(left, right)))


def compute_any(value: Any, axis: Any = None, keepdims: Any = False) -> TracedMask:
    counts = compute_sum(to_mask(value), resolve_axis(axis), keepdims=keepdims)
    return TracedMask(build_nonzero_mask(counts.node), counts.shape)


def compute_all(value: Any, axis: Any = None, keepdims: Any = False) -> TracedMask:
    return compute_not(compute_any(compute_not(value), axis, keepdims))


def _find_indices(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """NumPy compares the traced elements, and each comparison becomes a branch condition."""
    operands = [value.__array__(copy=True) if isinstance(value, BaseArray) else value for value in arguments]
    return function._implementation(*operands, **options)  # type: ignore[attr-defined]


register_family(_find_indices, np.argsort, np.searchsorted, np.argmax, np.argmin)


@register_function(np.sort)
def sort_elements(a: Any, axis: int | None = -1, **options: Any) -> Any:
    array = to_traced_array(a)
    return np.take_along_axis(array, np.argsort(array, axis, **options), axis)


@register_function(np.median)
def compute_median(a: Any, axis: int | None = None) -> Any:
    rows = np.moveaxis(sort_elements(a, axis), axis or 0, 0)
    return (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2


def compute_quantile(
    function: Function, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    """Each method interpolates between adjacent sorted elements, so on 0, 1, 2, ... it gives the fractional index."""
    if contains_traced(q) or options.get("weights") is not None:
        raise InputError(f"{function.__name__} needs a constant q and no weights; use np.interp on np.sort(a)")
    array: Any = to_traced_array(a)
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    moved = np.moveaxis(array, axes, range(len(axes)))
    rows = sort_elements(moved.reshape(-1, *moved.shape[len(axes) :]), 0)
    positions = function(np.arange(len(rows), dtype=float), q, **options)
    lower, upper = rows[np.floor(positions).astype(int)], rows[np.ceil(positions).astype(int)]
    result = lower + (upper - lower) * np.reshape(positions % 1, np.shape(q) + (1,) * (rows.ndim - 1))
    return np.expand_dims(result, [np.ndim(q) + index for index in axes]) if keepdims else result


register_family(compute_quantile, np.percentile, np.quantile)
register_family(lambda function, a: function(decide_elements(a)), np.nonzero, np.flatnonzero, np.argwhere)

COMPARISON_OPERATIONS: dict[str, Function] = {
    "greater": compare_greater,
    "less": lambda left, right: compare_greater(right, left),
    "greater_equal": lambda left, right: compute_not(compare_greater(right, left)),
    "less_equal": lambda left, right: compute_not(compare_greater(left, right)),
    "not_equal": compare_not_equal,
    "equal": lambda left, right: compute_not(compare_not_equal(left, right)),
    "logical_and": compute_and,
    "logical_or": compute_or,
    "logical_xor": compute_xor,
    "logical_not": compute_not,
    "any": compute_any,
    "all": compute_all,
    "count_nonzero": lambda value, **options: np.sum(to_mask(value), **options),
}
