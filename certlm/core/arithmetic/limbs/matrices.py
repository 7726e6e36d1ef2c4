"""Products of matrices of limbs with blocks, and their sparse form."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from certlm.core.arithmetic.limbs.blocks import (
    CARRY_ROWS,
    LIMB_BITS,
    MAX_LIMB_COUNT,
    Block,
    Floats,
    Integers,
    create_product_accumulator,
    create_zero_block,
    finish_product,
    plan_product,
    round_block,
    round_up,
)

DIGIT_BITS = 14
MAX_SPARSE_TERMS = 1 << 21
APPROXIMATION_ROUNDINGS = 128  # exceeds the error of Block.approximation, in units of one rounding
_EXACT_INTEGER_TERMS = 500  # products of two limbs whose sum fits in an int64


def split_digits(limbs: Integers) -> Floats:
    """Rows 2i and 2i + 1 are at most 2**13 in magnitude, and limb i is 2**14 times the first plus the second."""
    digits = np.empty((2 * len(limbs), limbs.shape[1]))
    high = (limbs + (1 << (DIGIT_BITS - 1))) >> DIGIT_BITS
    digits[0::2], digits[1::2] = high, limbs - (high << DIGIT_BITS)
    return digits


def add_digit_products(accumulator: Integers, row: int, products: Floats) -> None:
    """Add integers of at most 2**53, arranged as by `split_digits`, to the rows from `row` on."""
    integers, stop = products.astype(np.int64), row + len(products) // 2
    high, low = integers[0::2], integers[1::2]
    accumulator[row - 1 : stop - 1] += high >> DIGIT_BITS
    accumulator[row:stop] += ((high & ((1 << DIGIT_BITS) - 1)) << DIGIT_BITS) + low


class BlockMatrix:
    """The entries are a block, and a subclass arranges arrays of entries as matrices."""

    entries: Block
    shape: tuple[int, int]
    term_count: int  # the largest number of entries in a row

    def arrange_entries(self, values: NDArray[Any]) -> Any:
        raise NotImplementedError

    def accumulate_products(self, limbs: Integers, accumulator: Integers) -> None:
        """Add the product of each limb of the matrix with each of `limbs`, if its row is in `accumulator`."""
        raise NotImplementedError

    @cached_property
    def approximation(self) -> Any:
        return self.arrange_entries(self.entries.approximation)

    @cached_property
    def magnitudes(self) -> Any:
        """Up to the rounding error of `approximation`, whose memory a nonnegative matrix reuses."""
        values = self.entries.approximation
        return self.approximation if values.min() >= 0 else self.arrange_entries(np.abs(values))

    def bound_float_error(self, block: Block) -> float:
        """The error of a binary64 product of the approximations, relative to the product of the magnitudes."""
        return 1.01 * (self.entries.approximation_error + block.approximation_error + self.term_count * 2.0**-52)

    @cached_property
    def radii(self) -> Any:
        return None if self.entries.radii is None else self.arrange_entries(self.entries.radii)

    def _bound_radii(self, block: Block, extra_radii: Floats | None = None) -> Floats | None:
        radii = (
            block.radii if extra_radii is None else extra_radii if block.radii is None else block.radii + extra_radii
        )
        terms = [] if radii is None else [self.magnitudes @ radii]
        if self.radii is not None:
            terms.append(self.radii @ block.upper_magnitudes)
        return round_up(sum(terms), self.term_count + APPROXIMATION_ROUNDINGS) if terms else None

    def multiply_block(self, block: Block, limb_count: int, addend: Block | None = None) -> Block:
        """The product, plus `addend`."""
        if block.is_zero or self.entries.is_zero:
            return addend or create_zero_block(self.shape[0])
        block = round_block(block, limb_count + 1)
        row_count, truncation = plan_product(len(self.entries.limbs), len(block.limbs), limb_count)
        exponent, radii = self.entries.exponent + block.exponent, self._bound_radii(block)
        accumulator = create_product_accumulator(row_count, self.shape[0], exponent, addend)
        if row_count:
            self.accumulate_products(block.limbs, accumulator[: CARRY_ROWS + row_count])
        if truncation is not None:
            radii = truncation * self.term_count + (0 if radii is None else radii)  # type: ignore[assignment]
        return finish_product(accumulator, exponent, radii, min(limb_count + CARRY_ROWS, MAX_LIMB_COUNT), addend)

    def enclose_in_floats(self, block: Block) -> tuple[Floats, Floats]:
        """The midpoints and the radii of the product, in units of 2**28 to the sum of the exponents."""
        radii = self._bound_radii(block, round_up(block.midpoint_bounds * self.bound_float_error(block)))
        assert radii is not None
        return self.approximation @ block.approximation, radii


class SparseBlockMatrix(BlockMatrix):
    """A matrix in compressed rows, whose row i has the entries from row_starts[i] to row_starts[i + 1]."""

    def __init__(self, entries: Block, columns: NDArray[Any], row_starts: NDArray[Any], column_count: int) -> None:
        self.entries, self.columns, self.row_starts = entries, columns.astype(np.int32), row_starts.astype(np.int32)
        self.shape, self.term_count = (len(row_starts) - 1, column_count), int(np.diff(row_starts).max())

    def arrange_entries(self, values: NDArray[Any]) -> Any:
        return csr_array((values, self.columns, self.row_starts), self.shape)

    @cached_property
    def _limb_matrices(self) -> list[Any]:
        """A limb that vanishes off the diagonal, as in an integer stencil plus a coefficient, is a vector."""
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self.row_starts))
        diagonal = np.flatnonzero(rows == self.columns)
        is_full = self.shape[0] == self.shape[1] and np.array_equal(rows[diagonal], np.arange(self.shape[0]))
        return [
            limb[diagonal]
            if is_full and np.count_nonzero(limb) == np.count_nonzero(limb[diagonal])
            else self.arrange_entries(limb)
            for limb in self.entries.limbs
        ]

    def accumulate_products(self, limbs: Integers, accumulator: Integers) -> None:
        needs_carry = self.term_count * min(len(limbs), len(self._limb_matrices)) > _EXACT_INTEGER_TERMS
        for row, matrix in enumerate(self._limb_matrices[: len(accumulator) - CARRY_ROWS], CARRY_ROWS):
            count = min(len(limbs), len(accumulator) - row)
            if not needs_carry:
                accumulator[row : row + count] += _multiply_rows(matrix, limbs[:count])
                continue
            for factors, shift in _split_factors(limbs[:count], self.term_count):
                products = _multiply_rows(matrix, factors)
                accumulator[row - 1 : row - 1 + count] += products >> (LIMB_BITS - shift)
                accumulator[row : row + count] += (products & ((1 << (LIMB_BITS - shift)) - 1)) << shift


def _multiply_rows(matrix: Any, rows: Integers) -> Any:
    """The product of a sparse matrix, or of the vector of a diagonal, with each row."""
    if isinstance(matrix, np.ndarray):
        return matrix * rows
    return (matrix @ rows.T).T if len(rows) > 3 else np.array([matrix @ row for row in rows])


def _split_factors(limbs: Integers, term_count: int) -> list[tuple[Integers, int]]:
    """Parts of limbs with their left shifts, so short that a sum of `term_count` products with limbs fits in int64."""
    if term_count <= _EXACT_INTEGER_TERMS:
        return [(limbs, 0)]
    digits = split_digits(limbs).astype(np.int64)
    return [(digits[0::2], DIGIT_BITS), (digits[1::2], 0)]
