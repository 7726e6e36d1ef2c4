"""Boolean arrays that depend on x, and their conversion to the conditions of a path."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array
from certlm.errors import InputError
from certlm.modeling.tracing import branches
from certlm.modeling.tracing.buffers import find_buffer
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import AssignableArray, TracedArray, resolve_values, to_traced_array
from certlm.modeling.tracing.values import Function, contains_traced, map_nested

# These accept a traced mask. Other functions compute differently on booleans than on 0 and 1, so they get its value.
_MASK_FUNCTION_NAMES = frozenset(
    "where select piecewise any all sum mean cumsum bool float isinstance shape ndim size"
    " reshape ravel transpose squeeze expand_dims broadcast_to roll flip tile repeat".split()
)
_BITWISE_UFUNCS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_BOOLEAN_UFUNCS: dict[Any, Any] = {
    **dict.fromkeys((np.add, np.maximum, np.fmax, np.logical_or, np.bitwise_or), np.logical_or),
    **dict.fromkeys((np.multiply, np.minimum, np.fmin, np.logical_and, np.bitwise_and), np.logical_and),
    **dict.fromkeys((np.not_equal, np.logical_xor, np.bitwise_xor), np.logical_xor),
    **dict.fromkeys((np.invert, np.logical_not), np.logical_not),
}


class TracedMask(TracedArray):
    """A boolean array, as 0 and 1. Where NumPy needs its values, they become a condition of the current path."""

    integer_dtype = np.dtype(bool)

    def rearrange_elements(self, select: Callable[[Array], Any], *, uses_layout: bool = False) -> Any:
        result = super().rearrange_elements(select, uses_layout=uses_layout)
        if type(result) is TracedArray:
            result.__class__ = TracedMask
        elif isinstance(result, AssignableArray):  # after an assignment
            storage, result = result.storage, wrap_mask(to_traced_array(result))
            if buffer := find_buffer(storage):
                result._storage, result._buffer = storage, buffer
        return result if isinstance(result, TracedMask) else result != 0

    def resolve_value(self) -> Any:
        value = super().resolve_value()
        return value if value is self else value != 0 if isinstance(value, np.ndarray) else wrap_mask(value)

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, to_mask(value))

    def copy(self, order: Any = "C") -> Any:
        return wrap_mask(self)

    def astype(self, dtype: Any, **options: Any) -> Any:
        result = (TracedMask if np.dtype(dtype) == bool else TracedArray)(self.node, self.shape)
        if np.dtype(dtype).kind in "iu":
            result.integer_dtype = np.dtype(dtype)
        return result

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(decide_elements(self), dtype)

    def __int__(self) -> int:
        return int(bool(self))


def apply_boolean_ufunc(ufunc: np.ufunc, values: Sequence[Any], options: dict[str, Any]) -> Any:
    """NumPy's result if all `values` are boolean, which may differ from that on 0 and 1. Otherwise None."""
    if not all(map(is_boolean, values)):
        if ufunc in _BITWISE_UFUNCS:  # on integers it is not the logical operator
            raise InputError("the operands of &, |, ^ and ~ must be comparisons or boolean arrays")
        return None
    if ufunc is np.add and not any(map(np.ndim, values)):  # True + True is 2 in Python, and True in NumPy
        raise InputError("the sum of two comparisons is ambiguous; write a | b, or 1 * a + b")
    if ufunc in _BOOLEAN_UFUNCS:
        return dispatch_operation(_BOOLEAN_UFUNCS[ufunc].__name__, *values, **options)
    if ufunc in (np.subtract, np.negative, np.positive):  # NumPy rejects these, and Python's bool counts as 0 or 1
        return None
    return ufunc(*map(np.asarray, values), **options)


def is_boolean(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_boolean, value))
    return isinstance(value, TracedMask | bool) or getattr(value, "dtype", None) == np.dtype(bool)


def to_mask(value: Any) -> TracedMask:
    """The truth values of the elements."""
    if isinstance(value, TracedMask):
        return value
    if isinstance(value, list | tuple) and contains_traced(value) and is_boolean(value):
        return wrap_mask(to_traced_array(list(map(to_mask, value))))
    if not contains_traced(value := resolve_values(value)):
        return wrap_mask(to_traced_array(np.asarray(value, bool).astype(int)))
    return dispatch_operation("not_equal", value, 0)  # type: ignore[no-any-return]


def wrap_mask(array: TracedArray) -> TracedMask:
    return TracedMask(array.node, array.shape)


def decide_elements(value: Any) -> Array:
    mask = to_mask(value)
    try:
        return branches.decide_mask(mask.node).reshape(mask.shape)
    except InputError as error:
        raise record_error(error) from None


@register_function(bool)
def decide_truth(value: Any) -> bool:
    return bool(decide_elements(value))


def _contains_mask(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_contains_mask, value))
    return isinstance(value, TracedMask)


def decide_mask_arguments(function: Function, arguments: tuple[Any, ...]) -> Any:
    """`arguments`, with each mask replaced by its value unless `function` accepts traced masks."""
    accepts_masks = isinstance(function, np.ufunc) or getattr(function, "__name__", "") in _MASK_FUNCTION_NAMES
    if accepts_masks or not _contains_mask(arguments):
        return arguments
    return map_nested(lambda value: np.asarray(value) if _contains_mask(value) else value, arguments)


def resolve_index(key: Any) -> Any:
    """`key` as a plain NumPy index."""
    key = resolve_values(key)
    return _decide_index(key) if contains_traced(key) else key


def _decide_index(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_decide_index, key))
    if contains_traced(key) and not isinstance(key, TracedMask):
        raise record_error(InputError("an index cannot depend on x, unless it is a comparison"))
    return decide_elements(key) if isinstance(key, TracedMask) else key
