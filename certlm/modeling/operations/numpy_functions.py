"""Array constructors, type queries, type conversions and the functions of math and cmath."""

import cmath
import math
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from certlm.errors import InputError
from certlm.modeling.tracing import assignment, branches
from certlm.modeling.tracing.buffers import is_assignable
from certlm.modeling.tracing.dispatch import call_function
from certlm.modeling.tracing.dtypes import convert_dtype
from certlm.modeling.tracing.registry import register_family, register_function
from certlm.modeling.tracing.traced_array import (
    AssignableArray,
    BaseArray,
    create_template,
    resolve_values,
    to_array,
    wrap_result,
)
from certlm.modeling.tracing.values import Function, contains_traced, map_nested


def _allocate_array(function: Function, /, *arguments: Any, **options: Any) -> Any:
    return wrap_result(function(*arguments, **options))


def _allocate_like(function: Function, prototype: Any, /, *arguments: Any, **options: Any) -> Any:
    return wrap_result(function(create_template(prototype), *arguments, **options))


def _query_metadata(function: Function, /, *arguments: Any, **options: Any) -> Any:
    return function(*map_nested(_create_placeholder, arguments), **options)


def _test_finiteness(function: Function, value: Any, /, **options: Any) -> Any:
    branches.require_finite(value)
    return _query_metadata(function, value, **options)


def _create_placeholder(value: Any) -> Any:
    """A plain array with the shape and type of a traced `value`, in constant memory."""
    if not isinstance(value, BaseArray):
        return value
    return value.dtype.type() if value.is_scalar else np.broadcast_to(value.dtype.type(), value.shape)


register_family(_allocate_array, np.zeros, np.ones, np.eye, np.identity, is_unconditional=True)
register_family(_allocate_like, np.zeros_like, np.ones_like, is_unconditional=True)
register_function(np.empty, is_unconditional=True)(partial(_allocate_array, np.zeros))
register_function(np.empty_like, is_unconditional=True)(partial(_allocate_like, np.zeros_like))
register_family(_query_metadata, np.shape, np.ndim, np.size, np.isscalar, np.iterable, is_unconditional=True)
register_family(_query_metadata, np.iscomplexobj, np.isrealobj, np.result_type, np.common_type)
register_family(_test_finiteness, np.isfinite, np.isnan, np.isinf)


@register_function(isinstance, is_unconditional=True)
def check_instance(value: Any, classes: Any) -> bool:
    return isinstance(value, classes) or (
        isinstance(value, BaseArray) and isinstance(_create_placeholder(value), classes)
    )


def _fill_array(function: Function, prototype: Any, fill_value: Any, *arguments: Any, **options: Any) -> Any:
    fill_value = resolve_values(fill_value)
    array = wrap_result(function(create_template(prototype), create_template(fill_value), *arguments, **options))
    if contains_traced(fill_value):
        assignment.assign_elements(array, ..., fill_value)
    return array


@register_function(np.full, is_unconditional=True)
def create_full(shape: Any, fill_value: Any, *arguments: Any, **options: Any) -> Any:
    return _fill_array(np.full, shape, fill_value, *arguments, **options)


@register_function(np.full_like, is_unconditional=True)
def create_full_like(a: Any, fill_value: Any, *arguments: Any, **options: Any) -> Any:
    return _fill_array(np.full_like, a, fill_value, *arguments, **options)


@register_function(np.array, is_unconditional=True)
def create_array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", **options: Any) -> Any:
    if not contains_traced(value := resolve_values(object)):
        result = np.array(value, dtype, copy=copy, order=order, **options)
        return object if result is value else wrap_result(result)
    source = AssignableArray(object) if is_assignable(object) else object
    array = convert_dtype(source, dtype)
    needs_reordering = order in ("C", "F") and array.ndim > 1 and not array.storage.flags[order]
    if (copy and array is source) or needs_reordering:
        array = array.copy(order or "K")
    array = array[...] if array.is_scalar else array
    if (missing_count := options.get("ndmin", 0) - array.ndim) > 0:
        return array[(None,) * missing_count]
    return array


@register_function(np.asarray, is_unconditional=True)
def convert_to_array(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **options: Any) -> Any:
    return create_array(a, dtype, copy=copy, order=order, **options)


register_function(np.asanyarray, is_unconditional=True)(partial(convert_to_array, subok=True))
register_function(np.asarray_chkfinite)(convert_to_array)
register_function(np.ascontiguousarray, is_unconditional=True)(partial(convert_to_array, order="C", ndmin=1))
register_function(np.asfortranarray, is_unconditional=True)(partial(convert_to_array, order="F", ndmin=1))


@register_function(np.fromiter, is_unconditional=True)
def create_from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(islice(iter, None if count < 0 else count))
    return create_array(items, dtype) if contains_traced(items) else wrap_result(np.fromiter(items, dtype, count))


@register_function(np.copy, is_unconditional=True)
def copy_array(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return create_array(a, order=order, subok=subok)


@register_function(np.astype, is_unconditional=True)
def cast_array(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    return create_array(x, dtype, copy=copy or None, order=order, subok=True)


@register_function(float, np.float64)
def convert_to_float(value: Any) -> Any:
    return convert_dtype(value, float)


@register_function(complex, np.complex128)
def convert_to_complex(real: Any = 0, imag: Any = None) -> Any:
    return convert_dtype(real, complex) if imag is None else real + 1j * imag


def _get_component(function: Function, val: Any) -> Any:
    array = to_array(val) if type(val) in (list, tuple) and contains_traced(val) else val
    return getattr(array, function.__name__) if isinstance(array, BaseArray) else function(val)


register_family(_get_component, np.real, np.imag, is_unconditional=True)


def _apply_scalar_function(ufunc: np.ufunc, dtype: type, first: Any, *others: Any) -> Any:
    if ufunc is np.log and others:
        return call_function(ufunc, convert_dtype(first, dtype)) / call_function(ufunc, *others)
    return call_function(ufunc, convert_dtype(first, dtype), *others)


for _module, _dtype in ((math, float), (cmath, complex)):
    for _name, _function in vars(_module).items():
        if isinstance(_ufunc := vars(np).get(_name), np.ufunc) and _name not in ("remainder", "hypot"):
            register_function(_function)(partial(_apply_scalar_function, _ufunc, _dtype))


register_function(cmath.phase)(np.angle)
register_function(cmath.polar)(lambda z: (abs(z), np.angle(z)))
register_function(cmath.rect)(lambda r, phi: r * np.exp(1j * phi))


@register_function(np.nan_to_num)
def copy_finite_array(x: Any, *arguments: Any, **options: Any) -> Any:
    branches.require_finite(x)
    return x


@register_function(np.require)
def reject_require(*arguments: Any, **options: Any) -> NoReturn:
    raise InputError("np.require is not supported, as it may or may not copy; use the array or copy()")
