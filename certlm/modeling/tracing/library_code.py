"""Traces a library function that has no registered implementation by running its own Python code."""

import builtins
from collections.abc import Callable
from functools import lru_cache
from traceback import walk_tb
from types import CellType, FunctionType
from typing import Any

import numpy as np

from certlm.errors import InputError
from certlm.modeling.tracing.interception import intercept_calls, is_user_code
from certlm.modeling.tracing.proxies import create_proxy
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.rewrites import (
    UnsupportedOperationError,
    create_unsupported_error,
    get_public_name,
    get_rewrite,
)
from certlm.modeling.tracing.trace_context import is_intercepting
from certlm.modeling.tracing.traced_array import resolve_values


class _ProxyGlobals(dict[str, Any]):
    """The globals of a copy of a library function. The library's own namespace is not modified."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        super().__init__({name: value for name, value in namespace.items() if name.startswith("__")})
        self.namespace = namespace

    def __missing__(self, name: str) -> Any:
        return create_proxy(self.namespace[name] if name in self.namespace else vars(builtins)[name])


@lru_cache(maxsize=256)
def _copy_with_proxies(function: FunctionType) -> FunctionType:
    closure = tuple(CellType(create_proxy(cell.cell_contents)) for cell in function.__closure__ or ())
    namespace = _ProxyGlobals(function.__globals__)
    return FunctionType(function.__code__, namespace, None, function.__defaults__, closure, function.__kwdefaults__)


def trace_library_code(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    module_name, name = getattr(function, "__module__", None) or "", getattr(function, "__name__", repr(function))
    if rewrite := get_rewrite(module_name, name):
        raise InputError(rewrite)
    function = getattr(function, "_implementation", function)  # without the dispatch on __array_function__
    if not isinstance(function, FunctionType):
        raise create_unsupported_error(get_public_name(module_name, name))
    try:
        if is_intercepting():
            return _copy_with_proxies(function)(*arguments, **options)
        with intercept_calls():  # assignments last until it ends
            return resolve_values(_copy_with_proxies(function)(*arguments, **options))
    except UnsupportedOperationError as error:
        if any(is_user_code(frame.f_code) for frame, _ in walk_tb(error.__traceback__)):  # raised in a callback
            raise
        raise create_unsupported_error(get_public_name(module_name, name)) from None


@register_function("scipy._lib._array_api.array_namespace")
def get_array_namespace(*arrays: Any, **options: Any) -> Any:
    return create_proxy(np)
