"""Calls a user's function on traced arrays, and reports where it cannot be traced."""

import ctypes
import linecache
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from types import TracebackType
from typing import Any

from certlm.errors import InputError
from certlm.modeling.tracing.array_interface import NUMBER_CONVERSION_MESSAGE
from certlm.modeling.tracing.dtypes import IntegerCastError
from certlm.modeling.tracing.interception import intercept_calls, is_user_code
from certlm.modeling.tracing.proxies import create_proxy
from certlm.modeling.tracing.rewrites import COMPILED_CODE_REWRITE, get_rewrite
from certlm.modeling.tracing.trace_context import get_trace_context
from certlm.modeling.tracing.traced_array import TracedArray, resolve_values


@dataclass(frozen=True)
class UninterceptedFunction:
    """A function that is traced without interception, which gives the graph that certlm 0.1.0 recorded."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def trace_function(function: Any, *arguments: TracedArray) -> Any:
    if not callable(function):
        raise InputError("it must be a function of x or a formula in x")
    context, errors = get_trace_context(), []
    element_count = context.element_count
    # Compiled code that demands a true ndarray runs only without interception.
    for intercept in (nullcontext,) if isinstance(function, UninterceptedFunction) else (intercept_calls, nullcontext):
        try:
            with intercept():
                value = create_proxy(function)(*(TracedArray(array.node, array.shape) for array in arguments))
                value = resolve_values(value)
            if not context.errors:
                return value
            # The function, or a library that it calls, caught the error.
            user_entries = (entry for entry in context.first_error_stack if is_user_code(entry.tb_frame.f_code))
            errors.append(context.errors[0].with_traceback(next(user_entries, None)))
        except Exception as error:
            errors.append(error)
        context.errors.clear()
        context.element_count = element_count
        if isinstance(errors[0], IntegerCastError):  # without interception, an object array would accept the value
            break
    raise InputError(_describe_error(errors[0])) from errors[0]


def _describe_error(error: Exception) -> str:
    # NumPy wraps the InputError of __float__ in an error of its own.
    cause = error.__cause__ if isinstance(error.__cause__, InputError) else error
    reason = str(cause)
    if isinstance(cause, ctypes.ArgumentError):
        reason = COMPILED_CODE_REWRITE
    elif not isinstance(cause, InputError):
        reason = (
            f"the function failed on certlm's array ({type(error).__name__}: {error}); "
            "if it runs on floats, write this call with NumPy's array operations"
        )
    entry, user_entry, is_inside_scipy = error.__traceback__, None, False
    while entry:
        code, module_name = entry.tb_frame.f_code, entry.tb_frame.f_globals.get("__name__", "")
        if is_user_code(code):
            user_entry, is_inside_scipy = entry, False
        elif rewrite := get_rewrite(module_name, code.co_qualname):
            reason = rewrite
            break
        is_inside_scipy |= module_name.startswith("scipy.")
        entry = entry.tb_next
    if is_inside_scipy and reason.startswith(NUMBER_CONVERSION_MESSAGE):
        reason = (
            "SciPy converts an argument of this call to floats, and no general rewrite exists; "
            "if it has a formula, write that with NumPy's array operations"
        )
    return reason if user_entry is None else f"{describe_call(user_entry)}: {reason}"


def describe_call(entry: TracebackType) -> str:
    code = entry.tb_frame.f_code
    first, last, start, end = next(islice(code.co_positions(), entry.tb_lasti // 2, None))
    source = linecache.getline(code.co_filename, entry.tb_lineno).encode()[start : end if first == last else None]
    location = f"{code.co_filename}, line {entry.tb_lineno}"
    return f"{location}, `{source.decode(errors='replace').strip():.120}`" if source else location
