"""Finds the traced implementation of a library's callable, or of an operation's name."""

import sys
from collections.abc import Callable, Hashable
from functools import partial, reduce
from operator import call
from types import MethodType
from typing import Any, NamedTuple

from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.values import Function
lazy from certlm.modeling.operations import table  # the operations are built on this package


class Implementation(NamedTuple):
    function: Function
    is_unconditional: bool


_implementations: dict[Hashable, Implementation] = {}  # by a library callable's identity, or by its dotted name
_resolved_module_count = 0


def register_function[F: Function](*targets: Any, is_unconditional: bool = False) -> Callable[[F], F]:
    """Register the traced implementation of callables or classes, given as objects or as dotted names.

    A dotted name is resolved once its module is imported. The implementation is called if an argument is traced, with
    the current values of the arguments; with `is_unconditional`, always, and with the arguments unchanged.
    """

    def add_implementation(function: F) -> F:
        global _resolved_module_count
        for target in targets:
            key = target if isinstance(target, str) else _get_identity(target)
            assert key not in _implementations, f"{target} is registered twice"
            _implementations[key], _resolved_module_count = Implementation(function, is_unconditional), 0
        return function

    return add_implementation


def register_family(implementation: Function, *targets: Any, is_unconditional: bool = False) -> None:
    """Register `implementation` for each of `targets`; it receives the target before the arguments."""
    for target in targets:
        bound = partial(_call_with_named_target if isinstance(target, str) else call, implementation, target)
        register_function(target, is_unconditional=is_unconditional)(bound)


def _call_with_named_target(implementation: Function, name: str, /, *arguments: Any, **options: Any) -> Any:
    return implementation(_find_named_target(name), *arguments, **options)


def _find_named_target(name: str) -> Any:
    """`name` is "module.attribute" or "module:object.method"."""
    module_name, _, path = name.rpartition(":" if ":" in name else ".")
    return reduce(
        lambda owner, attribute: getattr(owner, attribute, None), path.split("."), sys.modules.get(module_name)
    )


def _get_identity(target: Any) -> Hashable:
    return (id(target.__self__), id(target.__func__)) if type(target) is MethodType else id(target)


def find_implementation(target: Any) -> Implementation | None:
    global _resolved_module_count
    if _resolved_module_count != len(sys.modules) and table.OPERATIONS:  # the import registers the functions
        _resolved_module_count = len(sys.modules)
        for name, implementation in list(_implementations.items()):
            if isinstance(name, str) and (value := _find_named_target(name)) is not None:
                _implementations[_get_identity(value)] = implementation
    return _implementations.get(_get_identity(target))


def index_by_name(*functions: Function) -> dict[str, Function]:
    """A table of operations for `functions` that have the names of their operations."""
    return {function.__name__: function for function in functions}


def dispatch_operation(name: str, *arguments: Any, **options: Any) -> Any:
    """Apply the operation that formulas call `name`."""
    try:
        return table.apply_operation(name, arguments, options)
    except Exception as error:
        record_error(error)
        raise
