"""Selection between values: by a condition, or as their maximum or minimum."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.indexing import broadcast_node, select_entries
from certlm.core.graph.node import CONSTANT
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.comparisons import compare_greater, compute_not
from certlm.modeling.operations.reductions import reduce_pairwise, resolve_axis
from certlm.modeling.tracing import branches
from certlm.modeling.tracing.guards import GuardLimitError, guard_elements
from certlm.modeling.tracing.masks import TracedMask, decide_elements, is_boolean, to_mask, wrap_mask
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.traced_array import (
    ComplexArray,
    TracedArray,
    resolve_values,
    split_complex,
    to_array,
    to_traced_array,
    wrap_result,
)
from certlm.modeling.tracing.values import Function, contains_traced, is_complex


def _broadcast_array(value: Any, shape: tuple[int, ...]) -> TracedArray:
    array = to_traced_array(value)
    if array.size == 1 or array.shape == shape:
        return array
    return array.select_elements(np.broadcast_to(array.flat_indices, shape))  # type: ignore[no-any-return]


def select_by_condition(condition: Any, *choices: Any) -> Any:
    """`where`. An element that is not selected does not restrict the domain."""
    if not choices:
        return np.nonzero(decide_elements(condition))
    if is_boolean(choices):
        first, second = choices
        return wrap_mask(select_by_condition(condition, to_mask(first).astype(float), to_mask(second).astype(float)))
    if is_complex(choices):
        real_parts, imaginary_parts = zip(*map(split_complex, choices), strict=True)
        return ComplexArray(*(select_by_condition(condition, *parts) for parts in (real_parts, imaginary_parts)))
    mask, (first, second) = to_mask(condition), choices
    shape = np.broadcast_shapes(mask.shape, np.shape(first), np.shape(second))
    if mask.node.level == CONSTANT and (outcomes := branches.decide_constant_mask(mask.node)) is not None:
        return _select_statically(np.broadcast_to(outcomes.reshape(mask.shape), shape), first, second)
    mask = wrap_mask(_broadcast_array(mask, shape))
    try:
        return _apply_mask(mask, first, shape) + _apply_mask(compute_not(mask), second, shape)
    except GuardLimitError:
        branches.require_finite(mask)  # an enclosing `where` cannot guard a condition of the path
        outcomes = decide_elements(mask).reshape(mask.shape if mask.size > 1 else ())
        return _select_statically(np.broadcast_to(outcomes, shape), first, second)


def _select_statically(is_first: Array, first: Any, second: Any) -> TracedArray:
    nodes = []
    for value, is_selected in ((first, is_first), (second, ~is_first)):
        selected = value if contains_traced(value) else np.where(is_selected, value, 0)  # drops NaN and infinity
        nodes.append(broadcast_node(_broadcast_array(selected, is_first.shape).node, is_first.size))
    return TracedArray(select_entries(is_first.ravel(), *nodes), is_first.shape)


def _apply_mask(mask: TracedMask, value: Any, shape: tuple[int, ...]) -> TracedArray:
    if not contains_traced(value := resolve_values(value)) and not np.all(is_finite := np.isfinite(value)):
        # F is undefined where such an element is selected, as 1 / 0 is.
        return np.where(is_finite, value, 0) * mask + 0 / (1 - mask * (~is_finite * 1))  # type: ignore[no-any-return]
    array = _broadcast_array(value, shape)
    product = Multiply(mask.node, guard_elements(array.node, mask.node, branches.record_domain))
    return TracedArray(product, shape if product.size > 1 else (1,) * len(shape))


@register_function(np.select)
def select_first(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = select_by_condition(condition, choice, default)
    return default


@register_function(np.piecewise, is_unconditional=True)  # a piece may capture x in its closure
def evaluate_pieces(x: Any, condlist: Any, funclist: Sequence[Any], *arguments: Any, **options: Any) -> Any:
    """By branches, since a piece receives only its own elements."""
    x, condlist = resolve_values((x, condlist))
    x = to_array(x) if contains_traced(x) else np.asarray(x)
    masks = [decide_elements(c) for c in (condlist if isinstance(condlist, list | tuple) else [condlist])]
    conditions = list(np.array(masks, bool).reshape(-1, max(x.size, 1)))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    values, result = np.ravel(x), wrap_result(np.zeros(x.size, x.dtype))
    for condition, piece in zip(conditions, funclist, strict=True):
        if condition.any():
            result[condition] = piece(values[condition], *arguments, **options) if callable(piece) else piece
    return result.reshape(np.shape(x))


def _blend_arrays(mask: TracedMask, first: Any, second: Any) -> TracedArray:
    return arrays.add(arrays.multiply(mask, first), arrays.multiply(compute_not(mask), second))


def _is_infinite(value: Any, sign: int) -> bool:
    return not contains_traced(value) and bool(np.any(np.asarray(value, float) == sign * np.inf))


def select_extremum(sign: int, left: Any, right: Any) -> TracedArray:
    """The maximum for `sign` = 1 and the minimum for -1. A constant operand may be infinite."""
    if _is_infinite(left, -sign):
        left, right = right, left
    if _is_infinite(right, -sign):
        is_finite = np.isfinite(right)
        bounded = select_extremum(sign, left, np.where(is_finite, right, 0))
        return np.where(is_finite, bounded, left)  # type: ignore[return-value]
    return _blend_arrays(compare_greater(left, right) if sign > 0 else compare_greater(right, left), left, right)


def _select_ignoring_nan(sign: int, left: Any, right: Any) -> TracedArray:
    for operand in filter(contains_traced, (left, right)):
        branches.require_finite(operand)
    return select_extremum(sign, left, right)


def reduce_extremum(sign: int, value: Any, axis: Any = None, keepdims: Any = False) -> Any:
    """A tie in any pairwise comparison is a kink."""
    return reduce_pairwise(partial(select_extremum, sign), to_traced_array(value), resolve_axis(axis), keepdims)


def clip_elements(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for sign, bound in ((1, a_min), (1, min), (-1, a_max), (-1, max)):
        a = a if bound is None else select_extremum(sign, a, bound)
    return a


def _apply_builtin_extremum(builtin: Callable[..., Any], sign: int, /, *values: Any, **options: Any) -> Any:
    items = list(values[0]) if len(values) == 1 else values
    if options or any(isinstance(item, list | tuple) or np.ndim(item) for item in items):
        return builtin(items, **options)
    return reduce(
        lambda left, right: (
            select_extremum(sign, left, right) if contains_traced((left, right)) else builtin(left, right)
        ),
        items,
    )


register_function(max)(partial(_apply_builtin_extremum, max, 1))
register_function(min)(partial(_apply_builtin_extremum, min, -1))

SELECTION_OPERATIONS: dict[str, Function] = {
    "where": select_by_condition,
    "maximum": partial(select_extremum, 1),
    "minimum": partial(select_extremum, -1),
    "fmax": partial(_select_ignoring_nan, 1),
    "fmin": partial(_select_ignoring_nan, -1),
    **dict.fromkeys(("max", "amax"), partial(reduce_extremum, 1)),
    **dict.fromkeys(("min", "amin"), partial(reduce_extremum, -1)),
    "ptp": lambda *values, **options: (
        dispatch_operation("max", *values, **options) - dispatch_operation("min", *values, **options)
    ),
    "clip": clip_elements,
}
