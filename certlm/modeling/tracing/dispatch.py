"""Calls a NumPy, SciPy or math function, or a method of a ufunc, on arguments that may be traced."""

from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

import numpy as np

from certlm.core.graph.indexing import scatter_add
from certlm.errors import InputError
from certlm.modeling.tracing.assignment import assign_elements, get_writable_storage
from certlm.modeling.tracing.buffers import contains_references, find_buffer
from certlm.modeling.tracing.dtypes import check_integer_assignment, convert_dtype, infer_integer_dtype
from certlm.modeling.tracing.function_operations import intercept_operation, reject_array_operation
from certlm.modeling.tracing.library_code import trace_library_code
from certlm.modeling.tracing.masks import apply_boolean_ufunc, decide_mask_arguments
from certlm.modeling.tracing.registry import Implementation, dispatch_operation, find_implementation
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import (
    BaseArray,
    TracedArray,
    create_template,
    map_components,
    resolve_values,
    wrap_result,
)
from certlm.modeling.tracing.values import Function, contains_traced
lazy from certlm.modeling.operations.linear_algebra.sparse_matrix import apply_operator
lazy from certlm.modeling.operations.table import is_formula_operation

_ARITHMETIC_UFUNCS = frozenset({np.add, np.subtract, np.multiply, np.divide, np.negative, np.power})
_REDUCTIONS: dict[tuple[np.ufunc, str], Function] = {
    (np.add, "reduce"): np.sum,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "reduce"): np.prod,
    (np.multiply, "accumulate"): np.cumprod,
}


def call_function(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Call a library's `function` with arguments that may be traced."""
    implementation = find_implementation(function)
    arguments = decide_mask_arguments(function, arguments)
    if implementation and implementation.is_unconditional:
        reject_array_operation(getattr(function, "__name__", ""), arguments)
        result = implementation.function(*arguments, **options)
        return infer_integer_dtype(result, function, arguments, options)
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        arguments, options = arguments[: function.nin], options | {"out": arguments[function.nin :]}
    values = resolve_values(arguments)
    options = {name: value if name == "out" else resolve_values(value) for name, value in options.items()}
    out = options.pop("out", None)
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is ...:
        return call_function(np.asarray, call_function(function, *values, **options))
    if not (contains_traced(values) or (options and contains_traced(list(options.values())))):
        if out is None:
            result = function(*values, **options)
            if not contains_traced(arguments):
                return result
            return infer_integer_dtype(wrap_result(result), function, arguments, options)
        storage = get_writable_storage(out)
        with np.errstate(invalid="ignore") if contains_references(storage) else nullcontext():
            function(*values, out=storage, **options)
        return out
    try:
        mask, original_options = True, dict(options)
        if isinstance(function, np.ufunc) and options:
            mask, _, dtype = options.pop("where", True), options.pop("subok", None), options.pop("dtype", None)
            if dtype is not None:
                values = tuple(convert_dtype(value, dtype) for value in values)
        if implementation or isinstance(function, np.ufunc) or is_formula_operation(function):
            result = _call_traced(function, implementation, values, options)
        else:  # on the arrays themselves, which it may modify or return views of
            result = trace_library_code(function, *arguments, **options)
        infer_integer_dtype(result, function, arguments, original_options)
        if out is None:
            return result
        assign_elements(out, ..., result if mask is True else call_function(np.where, mask, result, out))
    except Exception as error:
        record_error(error)
        raise
    return wrap_result(out)


def _call_traced(function: Function, implementation: Implementation | None, values: Any, options: Any) -> Any:
    name, is_ufunc = getattr(function, "__name__", ""), isinstance(function, np.ufunc)
    if is_ufunc and any(type(value) is np.ndarray and not value.size for value in values):
        return function(*create_template(values), **options)  # a graph has no empty nodes
    if function is not np.convolve:  # SciPy's functions of that name are discrete filters
        reject_array_operation(name, values)
    if (result := intercept_operation(name, values, options)) is not None:
        return result
    if is_ufunc and (result := apply_boolean_ufunc(function, values, options)) is not None:  # type: ignore[arg-type]
        return result
    if is_ufunc:  # as in (t > 0) * x for a scalar t
        values = tuple(int(value) if isinstance(value, bool | np.bool_) else value for value in values)
    if implementation:
        result = implementation.function(*values, **options)
    else:
        result = dispatch_operation(name, *values, **options)
    if isinstance(result, BaseArray):
        if any(result is value for value in values):
            result = result.copy()
        if is_ufunc and result.shape and function is not np.matmul:
            result.pandas_axes = _find_common_axes(values)
        if result.ndim > 1:
            result.inherit_memory_order(partial(function, **options), values)
    return result


def _find_common_axes(operands: tuple[Any, ...]) -> list[Any] | None:
    """The pandas axes of the operands. pandas aligns entries by label, whereas a graph pairs them by index."""
    labelled = [
        operand.pandas_axes if isinstance(operand, BaseArray) else getattr(operand, "axes", None)
        for operand in operands
    ]
    first, *others = [axes for axes in labelled if axes] or [None]
    if first and not all(a.equals(b) for axes in others for a, b in zip(first[::-1], axes[::-1], strict=False)):
        raise InputError("pandas operands have different indexes; align them, then convert with to_numpy()")
    return first


def call_array_ufunc(array: Any, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`array.__array_ufunc__`."""
    if ufunc in _ARITHMETIC_UFUNCS and method == "__call__" and not options and all(map(_is_real_scalar, inputs)):
        return dispatch_operation(ufunc.__name__, *inputs)  # the fast path for loops over elements
    if array.is_scalar and options.get("out", (None,))[0] is array:  # `a += b` rebinds a scalar
        del options["out"]
    if len(inputs) == 2 and not options and method == "__call__" and any(hasattr(type(a), "tocoo") for a in inputs):
        return apply_operator(ufunc, *inputs)
    return call_ufunc_method(ufunc, method, *inputs, **options)


def _is_real_scalar(value: Any) -> bool:
    if type(value) is TracedArray:
        return not value.shape and value.integer_dtype is None
    return type(value) in (float, int, np.float64)


def call_ufunc_method(ufunc: np.ufunc, method: str, /, *arguments: Any, **options: Any) -> Any:
    if method == "__call__":
        return call_function(ufunc, *arguments, **options)
    if method == "at":
        return _apply_unbuffered(ufunc, *arguments)
    if method == "outer":
        left, right = arguments
        left = call_function(np.reshape, left, np.shape(left) + (1,) * np.ndim(right))
        return call_function(ufunc, left, right, **options)
    if (function := _REDUCTIONS.get((ufunc, method))) and contains_traced(resolve_values(arguments)):
        return call_function(function, *arguments, **({"axis": 0} if len(arguments) == 1 else {}) | options)
    if method == "reduce" and len(arguments) == 1 and not options and contains_traced(resolve_values(arguments)):
        return reduce(lambda left, right: call_function(ufunc, left, right), arguments[0])
    return call_function(getattr(ufunc, method), *arguments, **options)


def _apply_unbuffered(ufunc: np.ufunc, target: Any, key: Any, *operands: Any) -> None:
    """`ufunc.at`: an index that is repeated in `key` is applied repeatedly."""
    check_integer_assignment(target, operands)
    storage = get_writable_storage(target)
    key, operands = resolve_values(key), resolve_values(tuple(call_function(np.copy, value) for value in operands))
    if not (contains_traced(operands) or find_buffer(storage)):
        ufunc.at(storage, key, *operands)
        return
    coordinates = [np.broadcast_to(axis, storage.shape)[key] for axis in np.indices(storage.shape, sparse=True)]
    indices = np.ravel(np.ravel_multi_index(coordinates, storage.shape))
    operands = tuple(np.ravel(call_function(np.broadcast_to, value, coordinates[0].shape)) for value in operands)
    if len(indices) and ufunc in (np.add, np.subtract):
        indices, groups = np.unique(indices, return_inverse=True)
        sums = map_components(
            lambda part: TracedArray(scatter_add(part.node, groups, len(indices)), indices.shape), operands[0]
        )
        operands = (sums,)
    remaining = np.arange(len(indices))
    while len(remaining):
        unique_indices, first = np.unique(indices[remaining], return_index=True)
        key = np.unravel_index(unique_indices, storage.shape)
        current = resolve_values(storage)[key]
        assign_elements(storage, key, call_function(ufunc, current, *(value[remaining[first]] for value in operands)))
        remaining = np.delete(remaining, first)
