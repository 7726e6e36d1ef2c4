"""The operators of a problem on functions. A function has the shape (), and a list of functions broadcasts."""

from typing import Any

from certlm.core.spaces.functions.operations import FunctionOperation, S, T, is_function_valued
from certlm.errors import InputError
from certlm.modeling.tracing.registry import index_by_name
from certlm.modeling.tracing.trace_context import get_trace_context, record_error
from certlm.modeling.tracing.traced_array import TracedArray, resolve_values, to_traced_array

# On one function these would return its value at t, which is never the intended result.
_ARRAY_OPERATIONS = frozenset(
    "sum cumsum mean average prod cumprod norm vector_norm amax amin ptp std var median flip roll convolve"
    " percentile quantile".split()
)
_BINARY_ARRAY_OPERATIONS = frozenset("dot vdot inner matmul max min".split())  # pointwise if an operand is a number


def _convert_operands(name: str, operands: tuple[Any, ...]) -> list[TracedArray]:
    if not get_trace_context().on_functions:
        raise record_error(InputError(f'{name} applies only in a Problem with space = "functions"'))
    return [to_traced_array(operand) for operand in resolve_values(operands)]


def _apply_operation(name: str, *operands: Any) -> TracedArray:
    arrays = _convert_operands(name, operands)
    if len(shapes := {array.shape for array in arrays} - {()}) > 1:
        raise record_error(InputError(f"the arguments of {name} have different shapes: {sorted(shapes)}"))
    return TracedArray(FunctionOperation(name, *(array.node for array in arrays)), shapes.pop() if shapes else ())


def cumulative_integral(u: Any) -> Any:
    """The function t -> the integral of u from the left endpoint to t."""
    return _apply_operation("cumulative_integral", u)


def integral(u: Any) -> Any:
    """The integral of u over the interval."""
    return _apply_operation("integral", u)


def fredholm(kernel: Any, u: Any) -> Any:
    """The function t -> the integral of kernel(t, s) u(s) over s."""
    is_function = callable(kernel) and get_trace_context().on_functions
    return _apply_operation("fredholm", kernel(TracedArray(T, ()), TracedArray(S, ())) if is_function else kernel, u)


def convolve(u: Any, v: Any) -> Any:
    """The function t -> the integral of u(t - s) v(s) from 0 to t."""
    return _apply_operation("convolve", u, v)


def solve_dirichlet(a: Any, q: Any, f: Any) -> Any:
    """The u with -(a u')' + q u = f that is 0 at both endpoints."""
    return _apply_operation("solve_dirichlet", a, q, f)


def evaluate(u: Any, points: Any) -> Any:
    """The values of u at these points."""
    function, positions = _convert_operands("evaluate", (u, points))
    return TracedArray(FunctionOperation("evaluate", function.node, positions.node), function.shape + positions.shape)


FUNCTION_OPERATIONS = index_by_name(cumulative_integral, integral, fredholm, solve_dirichlet, evaluate)


def is_function(value: Any) -> bool:
    """Whether `value` is traced and depends on t."""
    return get_trace_context().on_functions and isinstance(value, TracedArray) and is_function_valued(value.node)


def intercept_operation(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The result of an array operation that has another meaning on functions, or None for any other operation."""
    if name == "convolve" and any(map(is_function, arguments)):
        if len(arguments) != 2 or options:
            raise record_error(InputError("convolve of functions integrates from 0 to t, and takes no mode or option"))
        return convolve(*arguments)
    reject_array_operation(name, arguments)
    return None


def reject_array_operation(name: str, arguments: tuple[Any, ...]) -> None:
    """Raise InputError if the operation `name` would treat one function as a scalar."""
    operands = arguments if name in _BINARY_ARRAY_OPERATIONS else arguments[:1] if name in _ARRAY_OPERATIONS else ()
    if operands and all(is_function(value) and not value.shape for value in operands):
        raise record_error(InputError(f"{name} does not apply to a function; use integral or cumulative_integral"))
