"""Proxies for library modules, functions and classes. Outside the tracing call a proxy forwards to its target."""

import builtins
import inspect
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from certlm.modeling.tracing.registry import find_implementation, register_function
from certlm.modeling.tracing.trace_context import is_intercepting
lazy from certlm.modeling.operations.linear_algebra.solves import solve_superlu
lazy from certlm.modeling.tracing.dispatch import call_function, call_ufunc_method  # it imports this module

_INTERCEPTED_PACKAGES = frozenset({"numpy", "scipy", "math", "cmath"})
_UFUNC_METHODS = frozenset({"at", "outer", "reduce", "accumulate"})


class Proxy:
    def __init__(self, target: Any) -> None:
        vars(self)["__wrapped__"] = target

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == _get_target(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)


class ModuleProxy(Proxy):
    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return create_proxy(value) if is_intercepting() else value


class FunctionProxy(Proxy):
    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if not is_intercepting():
            return self.__wrapped__(*arguments, **options)
        if isinstance(options.get("dtype"), Proxy):
            options["dtype"] = _get_target(options["dtype"])
        return call_function(self.__wrapped__, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _UFUNC_METHODS and isinstance(self.__wrapped__, np.ufunc) and is_intercepting():
            return partial(call_ufunc_method, self.__wrapped__, name)
        value = getattr(self.__wrapped__, name)
        return FunctionProxy(value) if is_intercepting() and find_implementation(value) else value


class ClassProxy(FunctionProxy):
    @property
    def __numpy_dtype__(self) -> np.dtype[Any]:
        return np.dtype(self.__wrapped__)  # type: ignore[no-any-return]

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return issubclass(_get_target(subclass), self.__wrapped__)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self.__wrapped__,)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | _get_target(other)

    def __ror__(self, other: Any) -> Any:
        return other | self.__wrapped__


class IndexerProxy(Proxy):
    """For `np.r_` and `np.c_`."""

    def __getitem__(self, key: Any) -> Any:
        return call_function(self.__wrapped__, key) if is_intercepting() else self.__wrapped__[key]


class SuperLUProxy(Proxy):
    """A sparse factorization that was computed before tracing."""

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        return solve_superlu(self.__wrapped__, rhs, trans)


def _get_target(value: Any) -> Any:
    return value.__wrapped__ if isinstance(value, Proxy) else value


def _is_intercepted_module(name: Any) -> bool:
    return isinstance(name, str) and name.partition(".")[0] in _INTERCEPTED_PACKAGES


def create_proxy(value: Any) -> Any:
    """A proxy for a library's module, function or registered class. Any other value is returned unchanged."""
    if isinstance(value, ModuleType):
        return ModuleProxy(value) if value is builtins or _is_intercepted_module(value.__name__) else value
    if value is np.r_ or value is np.c_:
        return IndexerProxy(value) if find_implementation(value) else value
    if type(value).__name__ == "SuperLU":
        return SuperLUProxy(value)
    if inspect.isbuiltin(value) and type(value.__self__).__name__ == "SuperLU" and value.__name__ == "solve":
        return SuperLUProxy(value.__self__).solve
    if not callable(value) or isinstance(value, Proxy):
        return value
    if find_implementation(value):
        return _get_class_proxy(value) if isinstance(value, type) else FunctionProxy(value)
    if type(value) is partial and (function := create_proxy(value.func)) is not value.func:
        return partial(function, *value.args, **value.keywords)
    is_function = inspect.isroutine(value) and _is_intercepted_module(getattr(value, "__module__", None))
    return FunctionProxy(value) if is_function or isinstance(value, np.ufunc) else value


_get_class_proxy = cache(ClassProxy)


@register_function(type, is_unconditional=True)
def get_type(*arguments: Any, **options: Any) -> Any:
    """So that `type(value) is float` holds where `float` is a proxy."""
    return create_proxy(type(*arguments, **options))
