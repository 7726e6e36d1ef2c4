"""Assignment to the elements of arrays."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array
from certlm.errors import InputError
from certlm.modeling.tracing import buffers
from certlm.modeling.tracing.dtypes import check_integer_assignment
from certlm.modeling.tracing.interception import replace_array_aliases
from certlm.modeling.tracing.masks import TracedMask, resolve_index
from certlm.modeling.tracing.registry import dispatch_operation, register_family, register_function
from certlm.modeling.tracing.trace_context import get_trace_context, is_intercepting, record_error
from certlm.modeling.tracing.traced_array import BaseArray, encode_array, resolve_values, to_array
from certlm.modeling.tracing.values import Function, contains_traced


def get_writable_storage(target: Any) -> Any:
    if not isinstance(target, BaseArray):
        return target
    if target.is_scalar:
        raise TypeError("a scalar does not support item assignment")
    if buffer := buffers.find_buffer(target.storage):
        buffer.is_modified = True
    return target.storage


def write_elements(target: Any, value: Any, write: Callable[[Array, Any], Any]) -> None:
    """Call `write(storage, elements)`, a NumPy operation that only copies `elements` into `storage`."""
    check_integer_assignment(target, value)
    storage = get_writable_storage(target)
    source: Any = value._storage if isinstance(value, BaseArray) else value
    is_overlapping = buffers.is_assignable(source) and buffers.get_owner(source) is buffers.get_owner(storage)
    value = source if is_overlapping and source.dtype == storage.dtype else resolve_values(value)
    if contains_traced(value) and storage.dtype != object:
        value = to_array(value)
        if not buffers.is_assignable(storage):
            message = f"an array of type {storage.dtype} would round values that depend on x"
            raise record_error(InputError(f"{message}; create it with dtype=float"))
        if value.dtype.kind == "c" and storage.dtype.kind != "c":
            raise record_error(InputError("a real array cannot store complex values; create it with dtype=complex"))
        value = encode_array(value, buffers.find_buffer(storage) or _attach_buffer(storage), storage.dtype)
    write(storage, value)


def _attach_buffer(storage: Array) -> buffers.Buffer:
    """Let an array of numbers hold references until the end of the tracing call."""
    owner = buffers.get_owner(storage)
    if not (is_intercepting() and buffers.is_assignable(owner)):
        raise record_error(InputError("this array cannot store values that depend on x; assign to a copy of it"))
    buffer = buffers.create_buffer(owner)
    buffer.is_modified = True
    buffer.initial_values = owner.copy()
    get_trace_context().cleanup.callback(_detach_buffer, weakref.ref(owner))
    replace_array_aliases(owner)
    return buffer


def _detach_buffer(owner_reference: weakref.ref[Array]) -> None:
    if (owner := owner_reference()) is not None and (buffer := buffers.find_buffer(owner)):
        components = buffers.split_components(owner), buffers.split_components(buffer.initial_values)
        for component, initial_values in zip(*components, strict=True):
            if component.flags.writeable:
                np.copyto(component, initial_values, where=buffers.find_references(component))
        buffers.release_buffer(owner)


def set_item(array: Any, key: Any, value: Any) -> None:
    """`array[key] = value`, where `key` may be or contain a traced mask."""
    key = resolve_values(key)
    if isinstance(key, TracedMask) and key.shape == array.shape and not np.shape(value):
        check_integer_assignment(array, value)
        selected = dispatch_operation("where", key, value, array)  # needs no branch
        if array.integer_dtype is not None:
            selected.integer_dtype = array.integer_dtype
        array[...] = selected
    else:
        assign_elements(array, resolve_index(key), value)


def assign_elements(target: Any, key: Any, value: Any) -> None:
    write_elements(target, value, lambda storage, elements: storage.__setitem__(key, elements))


@register_function(np.copyto, is_unconditional=True)
def copy_to_array(dst: Any, src: Any, **options: Any) -> None:
    options = {name: resolve_values(value) for name, value in options.items()}
    write_elements(dst, src, lambda storage, elements: np.copyto(storage, elements, **options))


@register_function(np.fill_diagonal, is_unconditional=True)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    write_elements(a, val, lambda storage, elements: np.fill_diagonal(storage, elements, wrap))


def _write_indexed(function: Function, target: Any, key: Any, values: Any, *arguments: Any, **options: Any) -> None:
    write_elements(target, values, lambda storage, new: function(storage, key, new, *arguments, **options))


register_family(_write_indexed, np.put, np.place, np.putmask, np.put_along_axis, is_unconditional=True)
