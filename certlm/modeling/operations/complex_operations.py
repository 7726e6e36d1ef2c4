"""Complex arithmetic on pairs of real arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.array_operations import JOIN_FUNCTIONS
from certlm.modeling.tracing.registry import dispatch_operation, index_by_name
from certlm.modeling.tracing.traced_array import (
    ComplexArray,
    combine_components,
    get_exact_values,
    list_components,
    map_components,
    split_complex,
    to_traced_array,
)
from certlm.modeling.tracing.values import is_complex


def multiply_components(
    multiply: Callable[[Any, Any], Any], left: Sequence[Any], right: Sequence[Any]
) -> tuple[Any, ...]:
    """`apply_bilinear` on the results of `list_components`."""
    sums: dict[int, Any] = {}
    for i, first in enumerate(left):
        for j, second in enumerate(right):
            product = arrays.negative(multiply(first, second)) if i + j == 2 else multiply(first, second)
            sums[i ^ j] = arrays.add(sums[i ^ j], product) if i ^ j in sums else product
    return tuple(sums.values())


def apply_bilinear(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Extend a real bilinear `function` to operands that may be complex."""
    return combine_components(multiply_components(function, list_components(left), list_components(right)))


def _extend_linear(name: str, value: Any, /, *arguments: Any, **options: Any) -> Any:
    return map_components(lambda part: dispatch_operation(name, part, *arguments, **options), value)


def _extend_bilinear(name: str, left: Any, right: Any, /, *arguments: Any, **options: Any) -> Any:
    return apply_bilinear(lambda *pair: dispatch_operation(name, *pair, *arguments, **options), left, right)


def _extend_join(name: str, values: Any, /, *arguments: Any, **options: Any) -> ComplexArray:
    components = zip(*map(split_complex, values), strict=True)
    return ComplexArray(*(dispatch_operation(name, parts, *arguments, **options) for parts in components))


def add(left: Any, right: Any) -> ComplexArray:
    (a, b), (c, d) = split_complex(left), split_complex(right)
    return ComplexArray(a + c, d if not is_complex(left) else b if not is_complex(right) else b + d)


def conjugate(value: Any) -> ComplexArray:
    real, imag = split_complex(value)
    return ComplexArray(real, -imag)


def compute_squared_modulus(value: Any) -> Any:
    real, imag = split_complex(value)
    return real * real + imag * imag


def reciprocal(value: Any) -> Any:
    return conjugate(value) / compute_squared_modulus(value)


def exp(value: Any) -> ComplexArray:
    real, imag = split_complex(value)
    return ComplexArray(np.exp(real) * np.cos(imag), np.exp(real) * np.sin(imag))


def log(value: Any) -> ComplexArray:
    """The principal branch, smooth off the closed negative real axis."""
    return ComplexArray(np.log(compute_squared_modulus(value)) / 2, dispatch_operation("angle", value))


def sqrt(value: Any) -> ComplexArray:
    real, imag = split_complex(value)
    root = np.sqrt((np.sqrt(compute_squared_modulus(value)) + real) / 2)
    return ComplexArray(root, imag / (2 * root))


def power(base: Any, exponent: Any) -> Any:
    values = None if is_complex(exponent) else get_exact_values(to_traced_array(exponent))
    if values is None or any(value.q != 1 for value in values):
        return exp(dispatch_operation("multiply", exponent, dispatch_operation("log", base)))
    counts = np.array([int(value) for value in values]).reshape(np.shape(exponent))
    base = ComplexArray(*split_complex(base))
    if (is_negative := counts < 0).all():
        base = reciprocal(base)
    elif is_negative.any():
        base = np.where(is_negative, reciprocal(np.where(is_negative, base, 1)), base)
    result, counts = (None if counts.any() else 0 * base * counts + 1), abs(counts)
    while counts.any():
        if (is_odd := counts % 2 == 1).any():
            factor = base * np.ones(counts.shape) if is_odd.all() else np.where(is_odd, base, 1)
            result = factor if result is None else result * factor
        base, counts = base * base, counts // 2
    return result


def sinh(value: Any) -> ComplexArray:
    real, imag = split_complex(value)
    return ComplexArray(np.sinh(real) * np.cos(imag), np.cosh(real) * np.sin(imag))


def cosh(value: Any) -> ComplexArray:
    real, imag = split_complex(value)
    return ComplexArray(np.cosh(real) * np.cos(imag), np.sinh(real) * np.sin(imag))


def _multiply_by_i(value: Any, sign: int = 1) -> ComplexArray:
    """`sign * 1j * value`."""
    real, imag = split_complex(value)
    return ComplexArray(-imag, real) if sign > 0 else ComplexArray(imag, -real)


COMPLEX_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_extend_linear, name) for name in "negative positive copy diff diag".split()},
    **{name: partial(_extend_linear, name) for name in "reshape ravel flatten transpose".split()},
    **{name: partial(_extend_bilinear, name) for name in "multiply matmul dot outer convolve".split()},
    **{function.__name__: partial(_extend_join, function.__name__) for function in JOIN_FUNCTIONS},
    **index_by_name(add, reciprocal, power, conjugate, exp, log, sqrt, sinh, cosh),
    "subtract": lambda left, right: add(left, dispatch_operation("negative", right)),
    "divide": lambda left, right: dispatch_operation("multiply", left, dispatch_operation("reciprocal", right)),
    "square": lambda value: dispatch_operation("multiply", value, value),
    "real": lambda value: split_complex(value)[0],
    "imag": lambda value: split_complex(value)[1],
    "conj": conjugate,
    "tanh": lambda value: sinh(value) / cosh(value),
    "sin": lambda value: _multiply_by_i(sinh(_multiply_by_i(value)), -1),
    "cos": lambda value: cosh(_multiply_by_i(value)),
    "tan": lambda value: _multiply_by_i(sinh(_multiply_by_i(value)) / cosh(_multiply_by_i(value)), -1),
}
