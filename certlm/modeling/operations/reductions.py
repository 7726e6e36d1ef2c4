"""Sums, products and norms along axes."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from certlm.core.graph.indexing import scatter_add
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import cumsum, to_integer
from certlm.modeling.operations.complex_operations import compute_squared_modulus
from certlm.modeling.tracing.dtypes import convert_dtype
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import TracedArray, map_components, to_array
from certlm.modeling.tracing.values import is_complex

type Axes = int | tuple[int, ...] | None

_OMITTED = inspect.signature(np.sum).parameters["initial"].default  # NumPy's own functions pass it on


def resolve_axis(axis: Any) -> Any:
    """In a formula an axis is a traced constant."""
    return to_integer(axis) if isinstance(axis, TracedArray) else axis


def _normalize_axes(array: Any, axis: Axes) -> tuple[int, ...]:
    return tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)


def _get_reduced_shape(array: Any, axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    return tuple(1 if axis in axes else n for axis, n in enumerate(array.shape) if keepdims or axis not in axes)


@register_function(np.sum)
def compute_masked_sum(a: Any, *arguments: Any, **options: Any) -> Any:
    options = {name: value for name, value in options.items() if value is not _OMITTED}
    initial, mask = options.pop("initial", None), options.pop("where", True)
    total = compute_sum(a if mask is True else np.where(mask, a, 0), *arguments, **options)
    return total if initial is None else total + initial


def compute_sum(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    array = convert_dtype(to_array(a), dtype)
    axes = () if not array.ndim and axis in (0, -1) else _normalize_axes(array, axis)  # NumPy accepts them on a scalar
    shape = _get_reduced_shape(array, axes, keepdims)
    size = math.prod(shape)
    targets = np.broadcast_to(np.arange(size).reshape(_get_reduced_shape(array, axes, True)), array.shape).ravel()
    return map_components(lambda part: TracedArray(scatter_add(part.node, targets, size), shape), array)


@register_function(np.mean)
def compute_mean(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = compute_sum(a, axis, dtype, keepdims=keepdims)
    return total / (to_array(a).size // total.size)


def _square_magnitudes(array: Any) -> Any:
    return compute_squared_modulus(array) if is_complex(array) else array * array


@register_function(np.var)
def compute_variance(a: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    array = to_array(a)
    total = compute_sum(_square_magnitudes(array - compute_mean(array, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / (array.size // total.size - ddof)


@register_function(np.std)
def compute_standard_deviation(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(compute_variance(*arguments, **options))


@register_function(np.trace)
def compute_trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return compute_sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def reduce_pairwise(combine: Callable[[Any, Any], Any], array: Any, axis: Axes, keepdims: bool) -> Any:
    """A tree reduction, whose graph has logarithmic size."""
    axes = _normalize_axes(array, axis)
    shape = _get_reduced_shape(array, axes, keepdims)
    indices = np.moveaxis(array.flat_indices, axes, range(len(axes))).reshape(-1, math.prod(shape))
    rows = array.select_elements(indices)
    while half := len(rows) // 2:
        combined = combine(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([combined, rows[-1:]]) if len(rows) % 2 else combined
    return rows.select_elements(rows.flat_indices.reshape(shape))


@register_function(np.prod)
def compute_product(a: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reduce_pairwise(np.multiply, convert_dtype(to_array(a), dtype), axis, keepdims)


def _scan_axis(combine: Callable[[Any, Any], Any], array: Any, axis: int | None) -> Any:
    """The Hillis-Steele prefix scan, whose graph has logarithmic size."""
    array, axis = (np.ravel(array), 0) if axis is None else (array, axis)
    rows, distance = np.moveaxis(array, axis, 0), 1
    while distance < len(rows):
        rows, distance = np.concatenate([rows[:distance], combine(rows[:-distance], rows[distance:])]), 2 * distance
    return np.moveaxis(rows, 0, axis).copy()


@register_function(np.cumsum)
def compute_cumulative_sum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    array = convert_dtype(to_array(a), dtype)
    if axis is None or (array.ndim == 1 and axis in (0, -1)):
        return cumsum(array)
    return _scan_axis(np.add, array, axis)


@register_function(np.cumprod)
def compute_cumulative_product(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _scan_axis(np.multiply, convert_dtype(to_array(a), dtype), axis)


@register_function(np.diff)
def compute_differences(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    array: Any = to_array(a)
    (axis,) = _normalize_axes(array, axis)
    if prepend is not None or append is not None:
        edge_shape = _get_reduced_shape(array, (axis,), True)
        parts = [part for part in (prepend, array, append) if part is not None]
        array = np.concatenate([part if np.ndim(part) else np.broadcast_to(part, edge_shape) for part in parts], axis)
    leading = (slice(None),) * axis
    for _ in range(n):
        array = array[*leading, 1:] - array[*leading, :-1]
    return array


@register_function(np.linalg.norm, "scipy.linalg.norm")
def compute_norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    array = to_array(x)
    is_vector_norm = len(_normalize_axes(array, axis)) == 1
    if ord is None or ord == (2 if is_vector_norm else "fro"):
        return np.sqrt(compute_sum(_square_magnitudes(array), axis, keepdims=keepdims))
    if not is_vector_norm or ord == 0:
        raise InputError(f"norm does not support ord={ord!r} here; use a vector p-norm or the Frobenius norm")
    if math.isinf(ord):
        return getattr(abs(array), "max" if ord > 0 else "min")(axis=axis, keepdims=keepdims)
    powers = _square_magnitudes(array) ** (ord // 2) if ord % 2 == 0 else abs(array) ** ord
    return compute_sum(powers, axis, keepdims=keepdims) ** (1 / to_array(ord))


@register_function(np.bincount)
def sum_by_index(x: Any, weights: Any = None, minlength: int = 0) -> TracedArray:
    size = len(np.bincount(np.asarray(x), minlength=minlength))
    return TracedArray(scatter_add(to_array(weights).node, np.asarray(x, np.intp), size), (size,))


register_function(math.fsum)(sum)
register_function(math.prod)(math.prod)
