"""The absolute value, the sign, rounding and the other piecewise smooth functions."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from flint import fmpq

from certlm.core.graph.constant_elements import ConstantAnalysis
from certlm.core.graph.constants import Constant
from certlm.core.graph.piecewise import build_abs, build_modulus
from certlm.errors import InputError
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.comparisons import compare_greater, compare_not_equal, compute_all, compute_not
from certlm.modeling.tracing.masks import TracedMask
from certlm.modeling.tracing.registry import dispatch_operation, register_function
from certlm.modeling.tracing.traced_array import TracedArray, split_complex, to_traced_array
from certlm.modeling.tracing.values import Function, contains_traced, is_complex


def compare_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> TracedMask:
    return compute_not(compare_greater(abs(a - to_traced_array(b)), atol + rtol * compute_abs(b)))


@register_function(math.hypot)
def compute_hypot(*values: Any) -> TracedArray:
    squares = reduce(arrays.add, [arrays.power(value, 2) for value in values])
    return TracedArray(build_modulus(squares.node), squares.shape)


def compute_abs(value: Any) -> TracedArray:
    if is_complex(value):
        return compute_hypot(*split_complex(value))
    array = to_traced_array(value)
    return TracedArray(build_abs(array.node), array.shape)


def compute_sign(value: Any) -> TracedArray:
    return arrays.add(compare_greater(value, 0), arrays.negative(compare_greater(0, value)))


def copy_sign(magnitude: Any, sign: Any) -> Any:
    factor = 1 - 2 * compare_greater(0, sign) if contains_traced(sign) else np.copysign(1, sign)
    return compute_abs(magnitude) * factor


def compute_heaviside(value: Any, value_at_zero: Any) -> Any:
    return compare_greater(value, 0) + arrays.multiply(compute_not(compare_not_equal(value, 0)), value_at_zero)


def round_elements(round_exactly: Callable[[fmpq], Any], offset: fmpq, value: Any) -> Any:
    """The integer nearest to `value + offset`. A constant element is rounded by `round_exactly`, also at a jump."""
    array = to_traced_array(value)
    facts, integers = ConstantAnalysis().get_facts(array.node), np.full(array.size, fmpq(0))
    integers[facts.is_known] = [fmpq(round_exactly(element)) for element in facts.get_rationals(facts.is_known)]
    is_variable = (~facts.is_known * 1).reshape(array.shape)
    rounded = arrays.apply_function("nearest_integer", arrays.multiply(arrays.add(array, offset), is_variable))
    return rounded + TracedArray(Constant(integers), array.shape)


compute_floor = partial(round_elements, fmpq.floor, fmpq(-1, 2))


def compute_floor_quotient(dividend: Any, divisor: Any) -> Any:
    return compute_floor(dispatch_operation("divide", dividend, divisor))


PIECEWISE_OPERATIONS: dict[str, Function] = {
    "isclose": compare_close,
    "allclose": lambda *values, **options: compute_all(compare_close(*values, **options)),
    **dict.fromkeys(("abs", "absolute", "fabs"), compute_abs),
    "floor": compute_floor,
    "ceil": partial(round_elements, fmpq.ceil, fmpq(1, 2)),
    **dict.fromkeys(("rint", "round"), partial(round_elements, round, fmpq(0))),
    "floor_divide": compute_floor_quotient,
    **dict.fromkeys(("remainder", "mod"), lambda a, b: a - compute_floor_quotient(a, b) * b),
    "hypot": compute_hypot,
    "sign": compute_sign,
    "signbit": partial(compare_greater, 0),
    "copysign": copy_sign,
    "heaviside": compute_heaviside,
}


@register_function(np.unwrap)
def unwrap_phase(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    """A difference of an odd multiple of `period` / 2 is a kink."""
    if discont is not None:
        raise InputError("unwrap is supported only with the default discont, which is period / 2")
    array: Any = to_traced_array(p)
    phases = np.moveaxis(array, axis, 0)
    period_counts = np.cumsum(np.rint(np.diff(phases, axis=0, prepend=phases[:1]) / period), axis=0)
    return np.moveaxis(phases - period * period_counts, 0, axis)
