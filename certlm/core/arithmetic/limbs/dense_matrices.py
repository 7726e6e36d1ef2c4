"""Products of dense matrices with blocks, on BLAS. They are memory-bound, so each pass over a matrix counts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from certlm.core.arithmetic.limbs.blocks import (
    CARRY_ROWS,
    LIMB_BITS,
    Block,
    Floats,
    Integers,
    add_blocks,
    create_error_block,
    create_zero_block,
    round_block,
    round_up,
    scale_floats,
    split_columns,
)
from certlm.core.arithmetic.limbs.conversion import enclose_floats, round_to_nearest
from certlm.core.arithmetic.limbs.matrices import APPROXIMATION_ROUNDINGS, BlockMatrix, add_digit_products, split_digits

MAX_DENSE_TERMS = 1 << 17
FLOAT_PRODUCT_BITS = 56  # binary64 delivers about 42; the difference is within the guard bits of a run
EXACT_FLOAT_TERMS = 1 << 13  # products of a limb and a digit whose sum is exact in binary64
_MIN_FLOAT_ENTRY, _MAX_FLOAT_ENTRY = 2.0**-100, 2.0 ** (LIMB_BITS - 1)
_TAIL_LOSS_BITS = 14
_ROUNDING_LOSS_BITS = 16  # radii within this many bits of the required accuracy count as rounding errors


@dataclass(frozen=True, eq=False)
class FloatEntries:
    """The exact numbers approximation * 2**(28 exponent), with |approximation| <= 2**27. It replaces a Block."""

    approximation: Floats
    exponent: int = 0
    radii = None
    approximation_error = 0.0
    is_zero = False

    @staticmethod
    def is_suitable(values: NDArray[Any]) -> bool:
        return values.dtype == float and _MIN_FLOAT_ENTRY < _find_max_magnitude(values) < _MAX_FLOAT_ENTRY

    @property
    def size(self) -> int:
        return len(self.approximation)

    def split_limbs(self, head_count: int) -> tuple[Block, FloatEntries | Block]:
        """The leading limbs, stored as floats, and the exact remainder."""
        shift = math.frexp(_find_max_magnitude(self.approximation))[1] // LIMB_BITS  # at most 0, so scaling is exact
        remainders = self.approximation * math.ldexp(1, -LIMB_BITS * shift)
        limbs: Any = np.empty((head_count, self.size))
        for row, limb in enumerate(limbs):
            for columns in split_columns(self.size):
                remainder = remainders[columns]
                limb[columns] = round_to_nearest(remainder)
                remainder -= limb[columns]
                remainder *= 1 << LIMB_BITS
            if not (remainders[0] or remainders.any()):
                return Block(limbs[: row + 1], self.exponent + shift), create_zero_block(self.size)
        return Block(limbs, self.exponent + shift), FloatEntries(remainders, self.exponent + shift - head_count)


def _find_max_magnitude(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


class DenseBlockMatrix(BlockMatrix):
    """A matrix stored row by row, or the transpose of one. A row has at most MAX_DENSE_TERMS entries.

    With FloatEntries, only `multiply_adaptively` is available.
    """

    def __init__(self, entries: Block | FloatEntries, row_count: int, original: DenseBlockMatrix | None = None) -> None:
        self.entries, self._original = entries, original  # type: ignore[assignment]
        self.shape = row_count, entries.size // row_count
        self.term_count = self.shape[1]
        self._splits: dict[int, tuple[DenseBlockMatrix, DenseBlockMatrix]] = {}

    @cached_property
    def transposed(self) -> DenseBlockMatrix:
        return self._original or DenseBlockMatrix(self.entries, self.shape[1], self)

    def arrange_entries(self, values: NDArray[Any]) -> Any:
        return values.reshape(self.shape) if self._original is None else values.reshape(self.shape[::-1]).T

    @cached_property
    def magnitudes(self) -> Any:
        return super().magnitudes if self._original is None else self._original.magnitudes.T

    @cached_property
    def _float_limbs(self) -> Floats:
        return self.entries.limbs.astype(float, copy=False) if self._original is None else self._original._float_limbs

    @cached_property
    def _max_entry(self) -> float:
        """At least every |entries.approximation|."""
        return _find_max_magnitude(self.entries.approximation) if self._original is None else self._original._max_entry

    @cached_property
    def _row_sums(self) -> Floats:
        """Upper bounds on the sums of the magnitudes of the midpoints."""
        sums = self.magnitudes @ np.ones(self.term_count)
        return round_up(sums, self.term_count + APPROXIMATION_ROUNDINGS)  # type: ignore[no-any-return]

    def accumulate_products(self, limbs: Integers, accumulator: Integers) -> None:
        digits, row_count = split_digits(limbs), len(accumulator) - CARRY_ROWS
        digits = np.concatenate([digits, np.zeros((2, self.term_count))])  # BLAS is faster on a multiple of 4 rows
        for row, limb in enumerate(self._float_limbs[:row_count], CARRY_ROWS):
            count = min(len(limbs), len(accumulator) - row)
            for start in range(0, self.term_count, EXACT_FLOAT_TERMS):
                columns = slice(start, start + EXACT_FLOAT_TERMS)
                products = digits[: 2 * (count + count % 2), columns] @ self.arrange_entries(limb)[:, columns].T
                add_digit_products(accumulator, row, products[: 2 * count])

    def multiply_adaptively(self, block: Block, limb_count: int, required_bits: int) -> Block:
        """Multiply only as many limbs of the matrix exactly as `required_bits` needs, and the others in binary64."""
        if block.is_zero or self.entries.is_zero:
            return create_zero_block(self.shape[0])
        if required_bits > FLOAT_PRODUCT_BITS and self._has_tail(required_bits):  # the tail limits the accuracy
            missing_bits = required_bits - _TAIL_LOSS_BITS - math.frexp(block.midpoint_bounds.max())[1]
            block = round_block(block, math.ceil(missing_bits / LIMB_BITS) + 1)
        exponent, radii = self.entries.exponent + block.exponent, self._propagate_radii(block, required_bits)
        if not len(block.limbs):
            assert radii is not None
            return create_error_block(radii, exponent)
        if block.radii is not None:  # bits far below the narrowest radius are wasted
            accurate_bits = math.frexp(block.midpoint_bounds.max())[1] - math.frexp(block.radii.min() or 2.0**-999)[1]
            required_bits = min(required_bits, accurate_bits + _ROUNDING_LOSS_BITS)
        if required_bits <= FLOAT_PRODUCT_BITS:
            rounding = self._row_sums * round_up(self.bound_float_error(block) * block.midpoint_bounds.max())
            product = self.approximation @ block.approximation
            return enclose_floats(product, round_up(rounding if radii is None else rounding + radii), exponent)
        head, tail = self._split_limbs(self._count_head_limbs(required_bits))
        addend = None if tail.entries.is_zero else tail._multiply_midpoints_in_floats(block)
        product = head.multiply_block(block.midpoints, limb_count, addend)
        return product if radii is None else add_blocks(product, create_error_block(radii, exponent), limb_count + 1)

    def _count_head_limbs(self, required_bits: int) -> int:
        bit_count = math.frexp(self._max_entry)[1]
        leading_bits = bit_count % LIMB_BITS if isinstance(self.entries, FloatEntries) else bit_count
        return max(math.ceil((required_bits - FLOAT_PRODUCT_BITS - leading_bits) / LIMB_BITS), 0) + 1

    def _has_tail(self, required_bits: int) -> bool:
        return not self._split_limbs(self._count_head_limbs(required_bits))[1].entries.is_zero

    def _propagate_radii(self, block: Block, required_bits: int) -> Floats | None:
        """Radii that are mere rounding errors are replaced by their maximum, which saves a pass over the matrix."""
        if block.radii is not None and self.radii is None and len(block.limbs):
            max_radius = block.radii.max()
            if max_radius <= scale_floats(block.midpoint_bounds.max(), _ROUNDING_LOSS_BITS - max(required_bits, 48)):
                return round_up(self._row_sums * max_radius)  # type: ignore[no-any-return]
        return self._bound_radii(block)

    def _multiply_midpoints_in_floats(self, block: Block) -> Block:
        rounding = self.bound_float_error(block) * self._max_entry * 1.01 * block.midpoint_bounds.sum()
        radius, exponent = round_up(rounding, self.term_count + 8), self.entries.exponent + block.exponent
        return enclose_floats(self.approximation @ block.approximation, radius, exponent)

    def _split_limbs(self, head_count: int) -> tuple[DenseBlockMatrix, DenseBlockMatrix]:
        """Two exact matrices whose sum has the midpoints of this one: the leading limbs, and the others."""
        if self._original is not None:
            head, tail = self._original._split_limbs(head_count)
            return head.transposed, tail.transposed
        longest = self._splits[max(self._splits)] if self._splits else None
        if longest and longest[1].entries.is_zero and len(longest[0].entries.limbs) <= head_count:
            return longest
        if head_count not in self._splits:
            leading, remainder = _split_entries(self.entries, head_count)
            if longest and head_count < max(self._splits):  # shares the memory of the equal limbs
                leading = Block(longest[0].entries.limbs[:head_count], leading.exponent)
            else:
                self._splits.clear()
            row_count = self.shape[0]
            self._splits[head_count] = DenseBlockMatrix(leading, row_count), DenseBlockMatrix(remainder, row_count)
        return self._splits[head_count]


def _split_entries(entries: Block | FloatEntries, head_count: int) -> tuple[Block, Block | FloatEntries]:
    if isinstance(entries, FloatEntries):
        return entries.split_limbs(head_count)
    head: Any = entries.limbs[:head_count].astype(float)
    return Block(head, entries.exponent), Block(entries.limbs[head_count:], entries.exponent - head_count)
