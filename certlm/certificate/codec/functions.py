"""An exact function in a certificate, as a list of strings.

They are the exponent and then, for each piece, its integer coefficients in hexadecimal, separated by spaces. In H1
these give the derivative, and the value at the left endpoint comes first.
"""

import re
from typing import Any

from certlm import limits
from certlm.certificate.codec.numbers import decode_dyadic, decode_vector, encode_dyadic, encode_vector
from certlm.core.arithmetic.vector import BallVector, create_object_array
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.polynomial import Piece, Polynomial
from certlm.core.spaces.functions.sobolev import SobolevModel
from certlm.core.spaces.functions.space import FunctionSpace, SobolevSpace
from certlm.errors import InputError

_EXPONENT = re.compile(r"-?[0-9]{1,6}")
_COEFFICIENT = re.compile(rf"-?[0-9a-f]{{1,{limits.PRECISION // 4 + 32}}}")


def encode_point(vector: BallVector) -> list[str]:
    """An exact point of any space."""
    if isinstance(element := vector[0], SobolevModel):
        return [encode_dyadic(element.initial), *encode_point(create_object_array([element.slope]))]
    if not isinstance(element, FunctionModel):
        return encode_vector(vector)
    pieces = (" ".join(f"{c:x}" for c in piece) for piece in element.polynomial.pieces)
    return [str(element.polynomial.exponent), *pieces]


def _decode_piece(text: str) -> Piece:
    coefficients = text.split(" ", limits.DEGREE)
    if not all(map(_COEFFICIENT.fullmatch, coefficients)):
        raise InputError(f"{text[:40]!r} is not a list of at most {limits.DEGREE + 1} hexadecimal integers")
    return tuple(int(coefficient, 16) for coefficient in coefficients)


def decode_point(texts: list[str], space: HilbertSpace) -> Any:
    if not isinstance(space, FunctionSpace):
        return decode_vector(texts, space.size)
    is_sobolev = isinstance(space, SobolevSpace)
    if len(texts) != (count := is_sobolev + 1 + len(space.partition.widths)):
        raise InputError(f"a function has {len(texts)} entries, where the problem needs {count}")
    exponent, *pieces = texts[is_sobolev:]
    if not _EXPONENT.fullmatch(exponent) or abs(int(exponent)) > 4 * limits.EXPONENT:
        raise InputError(f"{exponent[:40]!r} is not an exponent of magnitude at most {4 * limits.EXPONENT}")
    model = FunctionModel(Polynomial(space.partition, tuple(map(_decode_piece, pieces)), int(exponent)))
    return create_object_array([SobolevModel(decode_dyadic(texts[0]), model) if is_sobolev else model])
