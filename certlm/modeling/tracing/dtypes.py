"""The dtypes of traced arrays. One with an integer or boolean dtype, such as `(x > 0) * 1`, is stored as float64."""

import inspect
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from certlm.errors import InputError
from certlm.modeling.tracing.masks import TracedMask
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import BaseArray, ComplexArray, resolve_values, split_complex, to_array
from certlm.modeling.tracing.values import Function, Traced, contains_traced, is_complex, map_nested


class IntegerCastError(InputError):
    """An assignment whose cast to an integer dtype a graph does not represent."""


def _list_leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _list_leaves(item)] if type(value) in (list, tuple) else [value]


def _create_typed_template(value: Any) -> Any:
    return np.ones(np.shape(value), value.integer_dtype) if isinstance(value, BaseArray) else value


def infer_integer_dtype(result: Any, function: Function, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Return `result`, with `integer_dtype` set from NumPy's result if no traced argument has a float dtype."""
    if not isinstance(result, Traced):
        return result
    leaves = _list_leaves([arguments, list(options.values())])
    traced = [leaf for leaf in leaves if isinstance(leaf, Traced)]
    if not traced or any(array.integer_dtype is None or array is result for array in traced):
        return result
    if any(inspect.isfunction(leaf) for leaf in leaves):  # a callback may capture traced floats
        return result
    with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        template_options = {name: map_nested(_create_typed_template, value) for name, value in options.items()}
        dtype = np.asarray(function(*map_nested(_create_typed_template, arguments), **template_options)).dtype
        if dtype.kind in "iu":
            result.integer_dtype = dtype
    return result


def check_integer_assignment(target: Any, value: Any) -> None:
    """Raise IntegerCastError if NumPy's cast to the dtype of `target` may change `value`."""
    if not isinstance(target, Traced) or (dtype := target.integer_dtype) is None:
        return
    for leaf in _list_leaves(value):
        if contains_traced(elements := resolve_values(leaf)):
            leaf_dtype = getattr(leaf, "integer_dtype", None)
            is_preserved = leaf_dtype is not None and np.can_cast(leaf_dtype, dtype, "same_kind")
        else:
            is_preserved = np.array_equal(np.asarray(elements).astype(dtype), elements)
        if not is_preserved:
            message = f"an array of type {dtype} that depends on x would round the assigned value"
            raise record_error(IntegerCastError(f"{message}; convert the array with astype(float)"))


def convert_dtype(value: Any, dtype: Any) -> Any:
    """A traced `value` with the type `dtype`; `value` itself if it has that type."""
    array = value if isinstance(value, BaseArray) else to_array(value)
    if isinstance(array, TracedMask) and dtype is not None and np.dtype(dtype) == float:
        return array.astype(float)
    if array.integer_dtype is not None and dtype is not None and np.dtype(dtype) == float:
        array = array.copy("K")
        array.integer_dtype = None
    if dtype is None or np.dtype(dtype) in (array.dtype, np.dtype(object)):
        return array
    if np.dtype(dtype) == complex:
        return ComplexArray(*split_complex(array))
    message = f"conversion from {array.dtype} to {np.dtype(dtype)} would change values that depend on x"
    raise record_error(InputError(f"{message}; use dtype={'complex, or .real' if is_complex(array) else 'float'}"))
