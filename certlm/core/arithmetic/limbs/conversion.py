"""Conversions between blocks and floats, rationals and FLINT balls."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

from certlm.core.arithmetic.limbs.blocks import (
    CARRY_ROWS,
    LIMB_BITS,
    Block,
    Floats,
    create_accumulator,
    create_zero_block,
    normalize_block,
    round_up,
    scale_floats,
)

_MAX_EXPONENT = 1 << 30  # balls beyond 2**±_MAX_EXPONENT stay in FLINT
_RADIUS_BITS = 30
_PREFIX_SCALES = np.ldexp(1.0, LIMB_BITS * np.arange(3))[:, None]


def convert_floats(values: Floats, limb_count: int, exponent: int = 0) -> Block:
    """Enclose the finite numbers values * 2**(28 exponent)."""
    if not (max_magnitude := max(values.max(), -values.min())):
        return create_zero_block(len(values))
    shift = (math.frexp(max_magnitude)[1] - 1) // LIMB_BITS
    remainder, limb = np.array(scale_floats(values, -LIMB_BITS * shift)), np.empty(len(values))
    is_exact = shift <= 0 or np.array_equal(scale_floats(remainder, LIMB_BITS * shift), values)
    accumulator, row_count = create_accumulator(limb_count, len(values)), 0
    while row_count < limb_count and remainder.any():
        accumulator[CARRY_ROWS + row_count] = np.trunc(remainder, out=limb)
        remainder -= limb
        remainder *= 1 << LIMB_BITS
        row_count += 1
    radii = None if is_exact and not remainder.any() else scale_floats(np.abs(remainder), -LIMB_BITS * row_count)
    return normalize_block(accumulator[: CARRY_ROWS + row_count], exponent + shift, radii, limb_count + 1)


def round_to_nearest(values: Floats) -> Floats:
    """Unlike `np.rint`, it is independent of the rounding mode."""
    result = np.trunc(values + values)
    result -= np.trunc(values)
    return result


def enclose_floats(values: Floats, radii: Any, exponent: int) -> Block:
    """Three limbs that enclose (values +- radii) 2**(28 exponent). All are finite, and `radii` may be one float."""
    shift = math.frexp(max(np.abs(values).max(), np.max(radii)))[1] // LIMB_BITS
    prefixes = round_to_nearest(_PREFIX_SCALES * scale_floats(values, -LIMB_BITS * shift))
    prefixes[1:] -= prefixes[:-1] * (1 << LIMB_BITS)  # exact, and at most 2**27 + 1/2
    errors = scale_floats(radii, -LIMB_BITS * shift) + np.full(len(values), 0.5 / _PREFIX_SCALES[-1, 0])
    return Block(prefixes.astype(np.int64), exponent + shift, round_up(errors))


def approximate_floats(values: Floats, exponent: int) -> Block:
    """An exact block near the finite numbers values * 2**(28 exponent), with at least 53 bits of the largest."""
    shift, bit_count = divmod(math.frexp(max(values.max(), -values.min()))[1], LIMB_BITS)
    remainder = scale_floats(values, -LIMB_BITS * shift)
    limbs = np.empty((2 if bit_count > 24 else 3, len(values)), np.int64)
    for row in limbs:
        row[:] = rounded = np.rint(remainder)
        remainder = scale_floats(remainder - rounded, LIMB_BITS)
    return Block(np.clip(limbs, -(1 << (LIMB_BITS - 1)), 1 << (LIMB_BITS - 1), out=limbs), exponent + shift)


def _convert_integers(integers: Sequence[int], exponent: int, row_count: int, radii: Any) -> Block:
    """Element j is integers[j] units of row `row_count` - 1, and must be at most 2**(28 row_count) in magnitude."""
    accumulator, remainder = create_accumulator(row_count, len(integers)), np.array(integers, object)
    for row in range(CARRY_ROWS + row_count - 1, CARRY_ROWS + 1, -2):  # two limbs at a time; the carries separate them
        accumulator[row], remainder = remainder & ((1 << 2 * LIMB_BITS) - 1), remainder >> 2 * LIMB_BITS
    accumulator[CARRY_ROWS + (row_count + 1) % 2] = remainder
    return normalize_block(accumulator, exponent, radii, row_count + 1)


def convert_rationals(values: NDArray[Any], limb_count: int) -> Block:
    numerators, denominators = (list(map(int, map(attrgetter(name), values.tolist()))) for name in "pq")
    pairs = list(zip(numerators, denominators, strict=True))
    bit_count = max((p.bit_length() - q.bit_length() + 1 for p, q in set(pairs) if p), default=0)
    exponent = (bit_count - 1) // LIMB_BITS
    shift = LIMB_BITS * (limb_count - 1 - exponent)
    divisions = {(p, q): divmod(p << shift, q) if shift >= 0 else divmod(p, q << -shift) for p, q in set(pairs)}
    integers, remainders = zip(*map(divisions.__getitem__, pairs), strict=True)
    unit = math.ldexp(1, LIMB_BITS * (1 - limb_count))
    radii = np.fromiter(map(bool, remainders), bool, len(pairs)) * unit if any(remainders) else None
    return _convert_integers(integers, exponent, limb_count, radii)


def convert_balls(balls: Sequence[arb], limb_count: int) -> Block | None:
    """None if a ball is not finite, or has an extreme exponent."""
    if not all(map(arb.is_finite, balls)):
        return None
    midpoints = [(int(m), int(e)) for m, e in map(arb.man_exp, map(arb.mid, balls))]
    radii = (
        [] if all(map(arb.is_exact, balls)) else [(int(m), int(e)) for m, e in map(arb.man_exp, map(arb.rad, balls))]
    )
    bit_count = max((e + m.bit_length() for m, e in (*midpoints, *radii) if m), default=None)
    if bit_count is None:
        return create_zero_block(len(balls))
    if abs(bit_count) > _MAX_EXPONENT:
        return None
    exponent = (bit_count - 1) // LIMB_BITS
    low, unit = LIMB_BITS * (exponent + 1 - limb_count), math.ldexp(1, LIMB_BITS * (1 - limb_count))
    integers = [m << (e - low) if e >= low else m >> (low - e) for m, e in midpoints]
    is_rounded = [m != 0 and e < low for m, e in midpoints]
    bounds = np.array(is_rounded) * unit
    if radii:
        bounds += [math.ldexp(m, max(e - LIMB_BITS * exponent, -2000)) for m, e in radii]
    return _convert_integers(integers, exponent, limb_count, bounds if radii or any(is_rounded) else None)


def convert_scalar(value: Any, limb_count: int) -> Block | None:
    """Like `convert_balls` for one number, with no array operations."""
    if not (isinstance(value, arb | fmpq | int | float) and (ball := arb(value)).is_finite()):
        return None
    (mantissa, shift), (radius, radius_shift) = parts = [tuple(map(int, x.man_exp())) for x in (ball.mid(), ball.rad())]
    if (bit_count := max((e + m.bit_length() for m, e in parts if m), default=None)) is None:
        return create_zero_block(1)
    if abs(bit_count) > _MAX_EXPONENT:
        return None
    exponent, row_count = bit_count // LIMB_BITS, limb_count + (bit_count % LIMB_BITS == 0)
    low, half = LIMB_BITS * (exponent + 1 - row_count), 1 << (LIMB_BITS - 1)
    integer, limbs = mantissa << (shift - low) if shift >= low else mantissa >> (low - shift), list[int]()
    for _ in range(row_count - 1):
        integer, biased_limb = divmod(integer + half, 1 << LIMB_BITS)
        if limbs or biased_limb != half:
            limbs.append(biased_limb - half)
    limbs += [integer] if limbs or integer else []
    is_rounded = mantissa != 0 and shift < low
    bound = math.ldexp(is_rounded, LIMB_BITS * (1 - row_count))
    bound += math.ldexp(radius, max(radius_shift - LIMB_BITS * exponent, -2000))
    radii = np.array([round_up(bound)]) if radius or is_rounded else None
    return Block(np.array(limbs[::-1], np.int64).reshape(-1, 1), exponent, radii)


def convert_to_balls(block: Block) -> NDArray[Any]:
    """FLINT balls with the same midpoints, and radii that are rounded up."""
    integers: Any = np.zeros(block.size, object)
    for row in range(0, len(block.limbs), 2):
        pair = block.limbs[row] << LIMB_BITS
        pair = (pair + block.limbs[row + 1] if row + 1 < len(block.limbs) else pair).astype(object)
        integers = (integers << 2 * LIMB_BITS) + pair if row else pair
    low = LIMB_BITS * (block.exponent + 1 - 2 * ((len(block.limbs) + 1) // 2))
    midpoints = [(integer, low) for integer in integers.tolist()]
    if block.radii is None:
        return np.fromiter(map(arb, midpoints), object, block.size)
    mantissas, shifts = np.frexp(block.radii)
    offset = LIMB_BITS * block.exponent - _RADIUS_BITS
    radii = zip(
        np.ceil(scale_floats(mantissas, _RADIUS_BITS)).astype(np.int64).tolist(),
        [shift + offset for shift in shifts.tolist()],
        strict=True,
    )
    return np.fromiter(map(arb, midpoints, radii, strict=True), object, block.size)
