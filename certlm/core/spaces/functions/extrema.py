"""Enclosures of the minimum and the maximum of a piecewise polynomial, to about four digits of its variation."""

from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from certlm.core.arithmetic.vector import UNIT, Array
from certlm.core.spaces.functions.polynomial import Piece, Polynomial

_BITS = 30  # of the coefficients' sum and of the cosines, so that every sum fits in int64
_MAX_SAMPLE_COUNT = 4096


class Extrema(NamedTuple):
    minimum: arb
    maximum: arb


@cache
def _tabulate_cosines(sample_count: int) -> Array:
    """Integers within 2 of 2**_BITS cos(pi j / sample_count), for one period."""
    with ctx.workprec(64):
        cosines = (arb.cos_pi_fmpq(fmpq(j, sample_count)) * 2**_BITS for j in range(2 * sample_count))
        return np.array([int(cosine.mid().fmpq().floor()) for cosine in cosines], np.int64)


def _enclose_piece_extrema(piece: Piece) -> Extrema:
    """Samples f(theta) = p(cos theta). An extremum is stationary, and within half a spacing of a sample."""
    shift = (2 * sum(map(abs, piece[1:]))).bit_length() - _BITS
    scaled = [(c << 1 - shift) if shift <= 0 else (2 * c + (1 << shift - 1)) >> shift for c in piece[1:]]
    rounding_error = len(scaled) * (shift > 0)
    while scaled and not scaled[-1]:
        scaled.pop()
    if not scaled:
        return Extrema(arb(piece[0]), arb(piece[0]))
    sample_count = min(max(256, 1 << (8 * len(scaled)).bit_length()), _MAX_SAMPLE_COUNT)
    coefficients, orders = np.array(scaled, np.int64), np.arange(1, len(scaled) + 1)
    angles = np.outer(np.arange(sample_count + 1), orders) & (2 * sample_count - 1)
    samples = _tabulate_cosines(sample_count)[angles] @ coefficients
    curvature = sum(k * k * abs(c) for k, c in enumerate(scaled, 1))
    error = rounding_error + arb((2 * sum(map(abs, scaled)), -_BITS))
    error += arb(curvature) * arb.pi() * arb.pi() / (8 * sample_count * sample_count)
    ends = (arb((int(sample), -_BITS)) + UNIT * error for sample in (samples.min(), samples.max()))
    return Extrema(*(end * arb((1, shift)) + piece[0] for end in ends))


@lru_cache(maxsize=32)
def _enclose_extrema(polynomial: Polynomial, precision: int) -> Extrema:
    minima, maxima = zip(*map(_enclose_piece_extrema, polynomial.pieces), strict=True)
    scale = arb((1, polynomial.exponent))
    return Extrema(reduce(arb.min, minima) * scale, reduce(arb.max, maxima) * scale)


def enclose_extrema(polynomial: Polynomial) -> Extrema:
    return _enclose_extrema(polynomial, ctx.prec)
