"""Block floating-point ball vectors: their representation, rounding and arithmetic."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

type Integers = NDArray[np.int64]
type Floats = NDArray[np.float64]

LIMB_BITS = 28
MAX_LIMB_COUNT = 30
MAX_PRECISION = LIMB_BITS * (MAX_LIMB_COUNT - 1)
REQUIRED_BITS = ContextVar("REQUIRED_BITS", default=MAX_PRECISION)  # affects radii, never containment
CARRY_ROWS = 2  # leading rows of an accumulator, which receive the carries
# As arrays, which NumPy need not convert in each operation.
_SHIFT, _HALF, _MASK = (np.array(value, np.int64) for value in (LIMB_BITS, 1 << (LIMB_BITS - 1), (1 << LIMB_BITS) - 1))
_WEIGHTS = np.ldexp(1.0, -LIMB_BITS * np.arange(MAX_LIMB_COUNT + 6))
_UNDERFLOW_BOUND = 2.0**-960
_APPROXIMATION_ERROR = 2.0**-44  # at least Block.approximation_error
_MAX_RADIUS_EXPONENT = 100
_CACHE_COLUMNS = 12_288
_MAX_UNUSED_ENTRIES = 1 << 18
_FLOAT_DOT_BITS = 28  # the accuracy of a binary64 dot product of 2**24 terms
_DOT_CHUNK_SIZE = 256  # products of two limbs whose sum fits in an int64


def get_limb_count() -> int:
    """The limb count for the working precision. The leading limb may hold a single bit."""
    return min(-(-ctx.prec // LIMB_BITS) + 1, MAX_LIMB_COUNT)


def get_required_bits() -> int:
    """The accuracy at which a solve stops refining, and up to which a dense product uses binary64."""
    return min(ctx.prec, REQUIRED_BITS.get())


def round_up(bounds: Any, operation_count: int = 8) -> Any:
    """An upper bound on sums of nonnegative products whose terms were rounded at most `operation_count` times."""
    result = bounds * (1 + (operation_count + 2) * 2.0**-51)
    result += _UNDERFLOW_BOUND
    return result


def scale_floats(values: Any, exponent: int) -> Any:
    """values * 2**exponent, exact unless it underflows or overflows. `pow` is not, under directed rounding."""
    if abs(exponent) <= 1000:
        return values * math.ldexp(1, exponent) if exponent else values
    return np.ldexp(values, max(-4000, min(exponent, 4000)))


@dataclass(frozen=True, eq=False)
class Block:
    """Element j is 2**(28 exponent) (sum_i limbs[i, j] 2**(-28 i) +- radii[j]), with |limbs| <= 2**27.

    A block without `radii` is exact. The arrays are never modified.
    """

    limbs: Integers
    exponent: int
    radii: Floats | None = None

    @property
    def size(self) -> int:
        return int(self.limbs.shape[1])

    @property
    def is_zero(self) -> bool:
        return self.radii is None and not len(self.limbs)

    @cached_property
    def approximation(self) -> Floats:
        """The midpoints in units of 2**(28 exponent), with the exact signs."""
        return _approximate_limbs(self.limbs)

    @property
    def approximation_error(self) -> float:
        """A bound on the relative error of `approximation`."""
        return 3.01 * len(self.limbs) * 2.0**-52

    @property
    def midpoint_bounds(self) -> Floats:
        bounds = np.abs(self.approximation)
        bounds *= 1 + 4 * _APPROXIMATION_ERROR
        return bounds

    @property
    def upper_magnitudes(self) -> Floats:
        return self.midpoint_bounds if self.radii is None else round_up(self.midpoint_bounds + self.radii)

    @property
    def lower_magnitudes(self) -> Floats:
        bounds = np.abs(self.approximation) * (1 - 4 * _APPROXIMATION_ERROR)
        return bounds if self.radii is None else np.maximum(bounds - round_up(self.radii), 0)

    @property
    def midpoints(self) -> Block:
        return self if self.radii is None else Block(self.limbs, self.exponent)

    def negate(self) -> Block:
        return Block(-self.limbs, self.exponent, self.radii)

    def select(self, index: Any) -> Block:
        is_integer_array = isinstance(index, np.ndarray) and index.dtype != bool
        limbs = self.limbs.take(index, axis=1) if is_integer_array else self.limbs[:, index]
        return Block(limbs, self.exponent, None if self.radii is None else self.radii[index])


def _approximate_limbs(limbs: Integers) -> Floats:
    return np.einsum("i,ij->j", _WEIGHTS[: len(limbs)], limbs)  # type: ignore[no-any-return]


def create_zero_block(size: int) -> Block:
    return Block(np.empty((0, size), np.int64), 0)


def create_error_block(radii: Floats, exponent: int) -> Block:
    """The balls 0 +- radii 2**(28 exponent), where `radii` are finite upper bounds."""
    shift = math.frexp(radii.max())[1] // LIMB_BITS
    scaled = round_up(scale_floats(radii, -LIMB_BITS * shift))
    return Block(np.empty((0, len(radii)), np.int64), exponent + shift, scaled)


def create_accumulator(row_count: int, size: int) -> Integers:
    return np.zeros((CARRY_ROWS + row_count, size), np.int64)


def normalize_block(accumulator: Integers, exponent: int, radii: Any, limb_count: int) -> Block:
    """Propagate the carries in place, and round to `limb_count` limbs.

    Row CARRY_ROWS of `accumulator` has the unit 2**(28 exponent), as have `radii`, which may be one float or None.
    Every entry must be below 2**63 - 2**37 in magnitude, and those of the leading rows below 2**26 and 2**53.
    """
    start, stop = 0, len(accumulator)
    if stop == CARRY_ROWS and not accumulator.any():  # a product or a sum of boxes around 0
        start = stop
    else:
        for columns in split_columns(accumulator.shape[1]):
            _propagate_carries(accumulator[:, columns])
    while start < stop and not _has_nonzero(accumulator[start]):
        start += 1
    while start < stop and not _has_nonzero(accumulator[stop - 1]):
        stop -= 1
    shift = start - CARRY_ROWS
    if stop - start > limb_count:
        stop = start + limb_count
        radii = _add_radii(radii, _bound_truncation(shift + limb_count))
    limbs = accumulator[start:stop]
    # A view keeps the whole accumulator alive.
    if limbs.base is not None and limbs.base.size - limbs.size > min(limbs.size, _MAX_UNUSED_ENTRIES):
        limbs = limbs.copy()
    if radii is None:
        return Block(limbs, exponent - shift)
    if not isinstance(radii, np.ndarray) or len(radii) != limbs.shape[1]:
        radii = np.full(limbs.shape[1], radii)
    radii = round_up(radii)
    if not len(limbs):
        return create_error_block(radii, exponent)
    if math.frexp(radii.max())[1] + LIMB_BITS * shift > _MAX_RADIUS_EXPONENT:
        midpoint_bounds = scale_floats(Block(limbs, 0).midpoint_bounds, -LIMB_BITS * shift)
        return create_error_block(round_up(radii + midpoint_bounds), exponent)
    scaled = scale_floats(radii, LIMB_BITS * shift)
    return Block(limbs, exponent - shift, scaled if shift >= 0 else round_up(scaled))


def split_columns(size: int) -> list[slice]:
    """Ranges of columns whose limbs fit in the processor's cache."""
    return [slice(start, start + _CACHE_COLUMNS) for start in range(0, size, _CACHE_COLUMNS)]


def _propagate_carries(accumulator: Integers) -> None:
    accumulator += _HALF
    for lower, upper in pairwise(accumulator[::-1]):
        upper += lower >> _SHIFT
    accumulator &= _MASK
    accumulator -= _HALF


def _has_nonzero(row: Integers) -> bool:
    return bool(row[0] or row[len(row) // 2] or np.count_nonzero(row))


def _add_radii(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left + right


def _bound_truncation(first_row: int) -> float:
    """A bound on the sum of all limbs from `first_row` on, in the unit of row 0, up to underflow."""
    return math.ldexp(0.5001, max(LIMB_BITS * (1 - first_row), -1000))


def round_block(block: Block, limb_count: int) -> Block:
    if len(block.limbs) <= limb_count:
        return block
    radii = _add_radii(block.radii, np.full(block.size, _bound_truncation(limb_count)))
    return Block(block.limbs[:limb_count], block.exponent, round_up(radii))


def _align_blocks(blocks: Sequence[Block], limb_count: int) -> tuple[int, int, list[tuple[slice, Integers, Any]]]:
    """A common exponent and row count, and for each block its accumulator rows, its limbs and its radii."""
    exponent = max((block.exponent for block in blocks if not block.is_zero), default=0)
    depths = [exponent - block.exponent + len(block.limbs) for block in blocks if len(block.limbs)]
    row_count, parts = min(max(depths, default=0), limb_count + 1), []
    for block in blocks:
        offset = 0 if block.is_zero else exponent - block.exponent
        limbs = block.limbs[: max(row_count - offset, 0)]
        radii = None if block.radii is None else scale_floats(block.radii, -LIMB_BITS * offset)
        if len(limbs) < len(block.limbs):
            radii = _add_radii(radii, _bound_truncation(offset + len(limbs)))
        start = CARRY_ROWS + min(offset, row_count)
        parts.append((slice(start, start + len(limbs)), limbs, radii))
    return exponent, row_count, parts


def add_blocks(left: Block, right: Block, limb_count: int, subtract: bool = False) -> Block:
    """A block of size 1 broadcasts."""
    exponent, row_count, (first, second) = _align_blocks((left, right), limb_count)
    only_widens = right.radii is not None and not len(right.limbs) and len(left.limbs) > 0
    if only_widens and left.exponent == exponent and left.size >= right.size:
        radii = round_up(_add_radii(first[2], second[2]))
        return Block(first[1], exponent, radii if len(radii) == left.size else np.broadcast_to(radii, left.size))
    accumulator = create_accumulator(row_count, max(left.size, right.size))
    accumulator[first[0]] = first[1]
    (np.subtract if subtract else np.add)(accumulator[second[0]], second[1], out=accumulator[second[0]])
    return normalize_block(accumulator, exponent, _add_radii(first[2], second[2]), limb_count)


def sum_blocks(blocks: Sequence[Block], size: int, limb_count: int) -> Block:
    exponent, row_count, parts = _align_blocks(blocks, limb_count)
    accumulator, total_radii = create_accumulator(row_count, size), None
    for rows, limbs, radii in parts:
        accumulator[rows] += limbs
        total_radii = _add_radii(total_radii, radii)
    total_radii = None if total_radii is None else round_up(total_radii, len(blocks) + 2)
    return normalize_block(accumulator, exponent, total_radii, limb_count)


def concatenate_blocks(blocks: Sequence[Block], limb_count: int) -> Block:
    exponent, row_count, parts = _align_blocks(blocks, limb_count)
    size, start = sum(block.size for block in blocks), 0
    all_limbs, all_radii = np.zeros((row_count, size), np.int64), np.zeros(size)
    for rows, limbs, radii in parts:
        columns = slice(start, start := start + limbs.shape[1])
        all_limbs[rows.start - CARRY_ROWS : rows.stop - CARRY_ROWS, columns] = limbs
        all_radii[columns] = 0 if radii is None else radii
    is_exact = all(radii is None for _, _, radii in parts)
    return Block(all_limbs, exponent, None if is_exact else round_up(all_radii))


def plan_product(left_count: int, right_count: int, limb_count: int) -> tuple[int, float | None]:
    """The accumulator rows of a product of limbs, and a bound on the omitted terms of one scalar product."""
    full_count = left_count + right_count - 1 if left_count and right_count else 0
    if full_count <= limb_count + 1:
        return full_count, None
    return limb_count + 1, min(left_count, right_count) * _bound_truncation(limb_count) / 2


def create_product_accumulator(row_count: int, size: int, exponent: int, addend: Block | None) -> Integers:
    """An accumulator for a product with this exponent, with further rows for `addend` if that fits."""
    rows = _find_addend_rows(addend, exponent)
    return create_accumulator(row_count if rows is None else max(row_count, rows.stop - CARRY_ROWS), size)


def _find_addend_rows(addend: Block | None, exponent: int) -> slice | None:
    if addend is None:
        return None
    start = CARRY_ROWS + exponent - addend.exponent
    return slice(start, start + len(addend.limbs)) if 1 <= start <= MAX_LIMB_COUNT - len(addend.limbs) else None


def finish_product(accumulator: Integers, exponent: int, radii: Any, limb_count: int, addend: Block | None) -> Block:
    """Normalize an accumulator of `create_product_accumulator`, and add `addend`."""
    if addend is None:
        return normalize_block(accumulator, exponent, radii, limb_count)
    if (rows := _find_addend_rows(addend, exponent)) is None:
        return add_blocks(normalize_block(accumulator, exponent, radii, limb_count), addend, limb_count)
    accumulator[rows] += addend.limbs
    if addend.radii is not None:
        radii = _add_radii(radii, scale_floats(addend.radii, LIMB_BITS * (addend.exponent - exponent)))
    return normalize_block(accumulator, exponent, radii, limb_count)


def _multiply_limbs(short: Integers, long: Integers, rows: Integers) -> None:
    """Set row k of the zero array `rows` to the sum of the products of limbs i and j with i + j = k."""
    if len(short) <= 2 and rows.shape[1] <= _CACHE_COLUMNS:  # fewer calls, but more passes over memory
        for index, limb in enumerate(short[: len(rows)]):
            rows[index : index + len(long)] += limb * long[: len(rows) - index]
        return
    for index, row in enumerate(rows):
        first, stop = max(0, index + 1 - len(long)), min(index + 1, len(short))
        np.einsum("ij,ij->j", short[first:stop], long[index + 1 - stop : index + 1 - first][::-1], out=row)


def multiply_blocks(left: Block, right: Block, limb_count: int, addend: Block | None = None) -> Block:
    """The product, plus `addend`. A block of size 1 broadcasts."""
    size, exponent = max(left.size, right.size), left.exponent + right.exponent
    if left.is_zero or right.is_zero:
        return create_zero_block(size) if addend is None else add_blocks(create_zero_block(size), addend, limb_count)
    short, long = (left, right) if len(left.limbs) <= len(right.limbs) else (right, left)
    row_count, radii = plan_product(len(short.limbs), len(long.limbs), limb_count)
    accumulator = create_product_accumulator(row_count, size, exponent, addend)
    _multiply_limbs(short.limbs, long.limbs, accumulator[CARRY_ROWS : CARRY_ROWS + row_count])
    for factor, other in ((left, right), (right, left)):
        if factor.radii is not None and len(other.limbs):
            radii = _add_radii(radii, factor.radii * other.midpoint_bounds)
    if left.radii is not None and right.radii is not None:
        radii = _add_radii(radii, left.radii * right.radii)
    return finish_product(accumulator, exponent, radii, limb_count, addend)


def accumulate_block(block: Block, starts: NDArray[np.intp] | None, limb_count: int) -> Block:
    """The sums of the segments that begin at `starts`, or the cumulative sums if `starts` is None."""
    block = round_block(block, limb_count + 1)
    accumulator = create_accumulator(len(block.limbs), block.size if starts is None else len(starts))
    totals, boundaries = np.zeros(block.size + 1, np.int64), None if starts is None else np.append(starts, block.size)
    for row, limb in enumerate(block.limbs, CARRY_ROWS):
        np.cumsum(limb, out=totals[1:])
        accumulator[row] = totals[1:] if boundaries is None else np.diff(totals[boundaries])
    radii = block.radii
    if radii is not None:
        radii = round_up(np.cumsum(radii) if starts is None else np.add.reduceat(radii, starts), block.size)
    return normalize_block(accumulator, block.exponent, radii, limb_count)


def _sum_limb_products(left: Integers, right: Integers, row_count: int) -> int:
    """The sum over all elements of the products of limbs i and j with i + j < row_count, in units of the last row."""
    split, total = left.shape[1] - left.shape[1] % _DOT_CHUNK_SIZE, 0
    for row, limb in enumerate(left[:row_count]):
        first = row if right is left else 0  # the other products of a square are equal to these
        if not len(factors := right[first : row_count - row]):
            break
        chunks = factors[:, :split].reshape(len(factors), -1, _DOT_CHUNK_SIZE)
        sums = np.column_stack(
            [np.vecdot(chunks, limb[:split].reshape(-1, _DOT_CHUNK_SIZE)), np.vecdot(factors[:, split:], limb[split:])]
        )
        highs, lows = (sums >> LIMB_BITS).sum(axis=1).tolist(), (sums & _MASK).sum(axis=1).tolist()
        for column, (high, low) in enumerate(zip(highs, lows, strict=True), first):
            is_doubled = right is left and column > row
            total += ((high << LIMB_BITS) + low) << (LIMB_BITS * (row_count - 1 - row - column) + is_doubled)
    return total


def compute_dot_product(left: Block, right: Block, limb_count: int) -> arb:
    exponent = LIMB_BITS * (left.exponent + right.exponent)
    if get_required_bits() <= _FLOAT_DOT_BITS and len(left.limbs) and len(right.limbs):
        relative_error = 1.01 * (left.approximation_error + right.approximation_error + left.size * 2.0**-52)
        midpoint = convert_bound(left.approximation @ right.approximation, exponent)
        error = relative_error * (left.midpoint_bounds @ right.midpoint_bounds)
    else:
        is_square, left = left is right, round_block(left, limb_count)
        right = left if is_square else round_block(right, limb_count)
        row_count, truncation = plan_product(len(left.limbs), len(right.limbs), limb_count)
        total = _sum_limb_products(left.limbs, right.limbs, row_count)
        midpoint = +arb((total, exponent + LIMB_BITS * (1 - row_count)))
        error = None if truncation is None else truncation * left.size
    terms = [
        first.radii @ second.midpoint_bounds
        for first, second in ((left, right), (right, left))
        if first.radii is not None and len(second.limbs)
    ]
    if left.radii is not None and right.radii is not None:
        terms.append(left.radii @ right.radii)
    if error is not None:
        terms.append(error)
    if not terms:
        return midpoint
    return midpoint + arb(0, convert_bound(round_up(sum(terms), left.size + 4), exponent))


def convert_bound(value: float, exponent: int) -> arb:
    """The exact number value * 2**exponent."""
    mantissa, shift = math.frexp(value)
    return arb((int(math.ldexp(mantissa, 53)), shift - 53 + exponent))
