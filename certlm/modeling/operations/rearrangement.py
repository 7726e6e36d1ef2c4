"""Functions that only select, copy or join elements. NumPy itself applies them to the arrays' storage."""

import inspect
from typing import Any

import numpy as np

from certlm.modeling.operations.array_operations import JOIN_FUNCTIONS
from certlm.modeling.tracing.buffers import Buffer
from certlm.modeling.tracing.dtypes import convert_dtype
from certlm.modeling.tracing.library_code import trace_library_code
from certlm.modeling.tracing.registry import dispatch_operation, register_family, register_function
from certlm.modeling.tracing.traced_array import (
    AssignableArray,
    BaseArray,
    TracedSparseMatrix,
    decode_array,
    encode_array,
    resolve_values,
    to_array,
    wrap_result,
)
from certlm.modeling.tracing.values import Function, contains_traced, map_nested


def _select_elements(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """For a `function` that returns elements of its first argument, possibly as a view."""
    if not arguments:
        arguments = (options.pop(next(iter(inspect.signature(function).parameters))),)
    array, arguments = arguments[0], resolve_values(arguments[1:])
    if not isinstance(array, BaseArray):
        if not contains_traced(array := resolve_values(array)):
            return function(array, *arguments, **options)
        array = to_array(array)
    if function is np.transpose and isinstance(array, TracedSparseMatrix) and not (array.is_modified or any(arguments)):
        return dispatch_operation("transpose", array)
    uses_layout = any(isinstance(value, str) and value in "KAka" for value in (*arguments, *options.values()))
    return array.rearrange_elements(lambda storage: function(storage, *arguments, **options), uses_layout=uses_layout)


def _create_views(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """For a `function` that returns one or several views of its arguments."""
    arrays = [
        to_array(value) if isinstance(value, list | tuple) and contains_traced(value) else value for value in arguments
    ]
    arrays = [array.copy() if isinstance(array, BaseArray) and array.is_scalar else array for array in arrays]
    views = function(*(array.storage if isinstance(array, BaseArray) else array for array in arrays), **options)
    if not contains_traced(arrays):
        return views
    return map_nested(lambda view: AssignableArray(view) if view.dtype.char in "dD" else view, views)


def _copy_elements(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """For a `function` whose results are new arrays of constants and of elements of its arguments."""
    buffer = Buffer()

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray) and contains_traced(value):
            value = to_array(value)
        return encode_array(value, buffer, value.dtype)[()] if isinstance(value, BaseArray) else value

    options = {name: map_nested(encode_value, value) for name, value in options.items()}
    result = function(*map_nested(encode_value, arguments), **options)
    return map_nested(lambda storage: decode_array(storage, buffer) if storage.size else storage, result)


def _list_numpy_names(names: str) -> list[str]:
    return [f"numpy.{name}" for name in names.split()]


register_family(
    _select_elements,
    *_list_numpy_names("reshape ravel transpose squeeze expand_dims swapaxes moveaxis rollaxis matrix_transpose flip"),
    *_list_numpy_names("fliplr flipud rot90 roll tile repeat take take_along_axis delete diagonal broadcast_to resize"),
    *_list_numpy_names("fft.fftshift fft.ifftshift lib.stride_tricks.sliding_window_view"),
    "scipy.fft.fftshift",
    "scipy.fft.ifftshift",
    is_unconditional=True,
)
register_family(
    _create_views,
    *_list_numpy_names("atleast_1d atleast_2d atleast_3d broadcast_arrays split array_split hsplit vsplit unstack"),
    is_unconditional=True,
)
register_family(
    _copy_elements,
    *_list_numpy_names("column_stack dstack block append insert triu tril diagflat meshgrid"),
    *(f"scipy.linalg.{name}" for name in ("toeplitz", "hankel", "circulant", "block_diag")),
)


def _join_arrays(function: Function, arrays: Any, *arguments: Any, **options: Any) -> Any:
    if options.get("dtype") is not None:
        arrays = [convert_dtype(array, options["dtype"]) for array in arrays]
    options.pop("dtype", None)
    if any(isinstance(array, np.ndarray | list) and not np.size(array) for array in arrays):
        return _copy_elements(function, list(arrays), *arguments, **options)  # a graph has no empty nodes
    return dispatch_operation(function.__name__, arrays, *arguments, **options)


register_family(_join_arrays, *JOIN_FUNCTIONS)


@register_function(np.where)
def _select_by_condition(condition: Any, /, *choices: Any) -> Any:
    if contains_traced(condition):
        return dispatch_operation("where", condition, *choices)
    return _copy_elements(np.where, condition, *choices)


@register_function(np.compress)
def compress_axis(condition: Any, a: Any, axis: int | None = None) -> Any:
    return np.take(a, np.flatnonzero(condition), axis)


@register_function(np.diag, is_unconditional=True)
def create_or_extract_diagonal(v: Any, k: int = 0) -> Any:
    if isinstance(v, BaseArray) and v.ndim == 2:
        return np.diagonal(v, k)
    if not contains_traced(value := resolve_values(v)):
        return wrap_result(np.diag(value, k))
    return np.diagonal(to_array(value), k) if np.ndim(to_array(value)) == 2 else dispatch_operation("diag", value, k)


@register_function(np.pad)
def pad_array(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode in ("constant", "edge", "wrap", "reflect", "symmetric") and options.get("reflect_type") != "odd":
        return _copy_elements(np.pad, array, pad_width, mode, **options)
    return trace_library_code(np.pad, array, pad_width, mode, **options)


def _concatenate_items(indexer: Any, key: Any) -> Any:
    """`np.r_[key]` and `np.c_[key]`."""
    if contains_traced(key := resolve_values(key)):
        return _copy_elements(indexer.__getitem__, key)
    return wrap_result(indexer[key])


register_family(_concatenate_items, np.r_, np.c_, is_unconditional=True)
