"""Exact numbers in a certificate. Syntax and length are validated before FLINT or NumPy parses the text."""

import re
from typing import Any

import numpy as np
from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.vector import Array, BallVector, create_ball_vector, to_list
from certlm.errors import InputError

StoredInterval = tuple[str, str]  # an interval; each end is a dyadic or a rational

_BITS = 4 * limits.EXPONENT
_HEX_DIGITS, _DIGITS = limits.PRECISION // 4 + 32, _BITS // 3
_DYADIC = re.compile(rf"(-?0x[0-9a-f]{{1,{_HEX_DIGITS}}})p(-?[0-9]{{1,6}})")
_RATIONAL = re.compile(rf"-?[0-9]{{1,{_DIGITS}}}(?:/[1-9][0-9]{{0,{_DIGITS - 1}}})?")


def encode_dyadic(value: arb) -> str:
    """An exact ball. One too small to be read back, such as exp(-10**9), becomes 0."""
    mantissa, shift = map(int, value.man_exp())
    return f"{mantissa:#x}p{shift}" if shift + mantissa.bit_length() > -_BITS else "0x0p0"


def decode_dyadic(text: str) -> arb:
    if (match := _DYADIC.fullmatch(text)) is None:
        raise InputError(f"{text[:40]!r} is not a number such as -0x1fp-3, or is too long")
    mantissa, shift = int(match[1], 16), int(match[2])
    if abs(shift + mantissa.bit_length()) > _BITS:
        raise InputError(f"{text[:40]!r} is past the limit of 2**±{_BITS} on a certificate's numbers")
    return arb((mantissa, shift))


def encode_vector(values: BallVector) -> list[str]:
    return list(map(encode_dyadic, to_list(values)))


def decode_vector(texts: list[str], size: int) -> Any:
    if len(texts) != size:
        raise InputError(f"a vector has {len(texts)} entries, where the problem needs {size}")
    return create_ball_vector(map(decode_dyadic, texts))


def decode_rational(text: str) -> fmpq:
    if _RATIONAL.fullmatch(text) is None:
        raise InputError(f"{text[:40]!r} is not a number such as -22/7, or is too long")
    return fmpq(text)


def decode_interval(texts: StoredInterval) -> tuple[arb | fmpq, arb | fmpq]:
    """Dyadics stay balls of radius 0, since a short one can stand for a very long rational."""
    low, high = (decode_dyadic(text) if "x" in text else decode_rational(text) for text in texts)
    if low > high:
        raise InputError("an interval has its upper end first")
    return low, high


def decode_array(data: bytes, dtype: str) -> Array:
    if len(data) % np.dtype(dtype).itemsize:
        raise InputError("an array ends in the middle of an entry")
    return np.frombuffer(data, dtype)
