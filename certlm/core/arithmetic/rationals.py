"""Exact numbers: parsing, and conversion to and from balls."""

import math
import numbers
from decimal import Decimal, InvalidOperation
from typing import Any

from flint import arb, fmpq, fmpz
from numpy.typing import NDArray

from certlm import limits
from certlm.errors import InputError


def to_rational(value: object) -> fmpq:
    """The exact value of a number. A string or Decimal has its decimal value; a float has its binary value."""
    if isinstance(value, str):
        try:
            value = Decimal(value)
        except InvalidOperation:
            raise InputError(f"{value!r:.40} is not a number") from None
    if isinstance(value, fmpq | fmpz):
        result = fmpq(value)
    elif isinstance(value, Decimal):
        _check_decimal(value)
        result = fmpq(*value.as_integer_ratio())
    elif callable(value):  # mpmath's constants, which would be rounded at the current precision
        raise InputError(f'{value!r:.40} has no exact value; write a constant as a formula, such as "pi"')
    elif isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{value!r:.40} is not a real number")
    elif isinstance(value, numbers.Rational):
        result = fmpq(int(value.numerator), int(value.denominator))
    elif not math.isfinite(value) or not hasattr(value, "as_integer_ratio"):
        raise InputError(f"{value!s:.40} is not a finite number")
    else:
        result = fmpq(*value.as_integer_ratio())
    if result.height_bits() > limits.EXPONENT:
        raise InputError(f"a number has more than {limits.EXPONENT} bits, which is the limit")
    return result


def is_rational_array(array: NDArray[Any]) -> bool:
    return array.dtype == object and set(map(type, array.flat)) == {fmpq}


def _check_decimal(value: Decimal) -> None:
    if not value.is_finite():
        raise InputError(f"{value!s:.40} is not a finite number")
    if len(value.as_tuple().digits) > limits.DIGITS:
        raise InputError(f"a number has more than {limits.DIGITS} digits, which is the limit")
    if abs(value.adjusted()) > limits.EXPONENT * math.log10(2):
        raise InputError(f"{value:.3e} is past the limit of 2**±{limits.EXPONENT} on magnitudes")


def get_magnitude_exponent(ball: arb) -> int:
    """About log2 of the largest magnitude in a finite ball, which lies below 2**exponent."""
    mantissa, shift = ball.abs_upper().man_exp()
    return int(shift) + mantissa.bit_length() if mantissa else -(1 << 40)


def is_within_magnitude_limit(ball: arb) -> bool:
    """Whether a ball is finite and within the exponent limit of exact conversion."""
    return ball.is_finite() and (ball.is_zero() or abs(get_magnitude_exponent(ball)) <= limits.EXPONENT)


def create_power_of_two(exponent: int) -> arb:
    return arb((1, exponent))


def get_endpoints(ball: arb) -> tuple[fmpq, fmpq]:
    """Rational lower and upper bounds of a finite ball. Parts too small to convert are rounded outward."""
    min_exponent = -4 * limits.EXPONENT
    if not ball.is_finite() or get_magnitude_exponent(ball) > -min_exponent:
        raise OverflowError("the ball is too large for exact conversion")
    midpoint, radius, slack = ball.mid(), ball.rad(), fmpq(0)
    if not midpoint.is_zero() and get_magnitude_exponent(midpoint) < min_exponent:
        midpoint, slack = arb(0), slack + fmpq(2) ** min_exponent
    if not radius.is_zero() and get_magnitude_exponent(radius) < min_exponent:
        radius, slack = arb(0), slack + fmpq(2) ** min_exponent
    return midpoint.fmpq() - radius.fmpq() - slack, midpoint.fmpq() + radius.fmpq() + slack


def find_simplest_rational(ball: arb) -> fmpq:
    """The rational of least height in a positive ball, by continued fractions."""
    low, high = get_endpoints(ball)
    (p, q), (p_previous, q_previous) = (fmpz(1), fmpz(0)), (fmpz(0), fmpz(1))
    while low.ceil() > high:
        integer_part = low.floor()
        (p, q), (p_previous, q_previous) = (integer_part * p + p_previous, integer_part * q + q_previous), (p, q)
        low, high = 1 / (high - integer_part), 1 / (low - integer_part)
    return fmpq(low.ceil() * p + p_previous, low.ceil() * q + q_previous)
