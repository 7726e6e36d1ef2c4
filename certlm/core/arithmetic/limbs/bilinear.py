"""Convolutions and matrix-matrix products of two blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from flint import fmpz

from certlm.core.arithmetic.limbs.blocks import (
    CARRY_ROWS,
    LIMB_BITS,
    Block,
    Floats,
    Integers,
    create_accumulator,
    create_error_block,
    create_zero_block,
    get_limb_count,
    get_required_bits,
    normalize_block,
    plan_product,
    round_block,
    round_up,
)
from certlm.core.arithmetic.limbs.conversion import enclose_floats
from certlm.core.arithmetic.limbs.dense_matrices import EXACT_FLOAT_TERMS, FLOAT_PRODUCT_BITS
from certlm.core.arithmetic.limbs.matrices import add_digit_products, split_digits

MAX_CONVOLUTION_PRODUCTS = 1 << 27  # the radii take a direct convolution, so FLINT is faster beyond this
MAX_INNER_SIZE = EXACT_FLOAT_TERMS
_WORD_BITS, _WORD_BYTES = 2 * LIMB_BITS, LIMB_BITS // 4

# Receives both arrays of limbs and the limb count. Returns an accumulator and the error of each term, if any.
type ExactProduct = Callable[[Integers, Integers, int], tuple[Integers, float | None]]


def convolve_blocks(left: Block, right: Block) -> Block:
    size, term_count = left.size + right.size - 1, min(left.size, right.size)
    return _apply_bilinear_map(left, right, np.convolve, _convolve_limbs, size, term_count)


def multiply_block_matrices(left: Block, right: Block, inner_size: int) -> Block:
    """Both are stored row by row. `inner_size` is at most MAX_INNER_SIZE."""
    multiply_floats = partial(_multiply_float_matrices, inner_size=inner_size)
    size = left.size * right.size // inner_size**2
    multiply_limbs = partial(_multiply_limb_matrices, inner_size=inner_size)
    return _apply_bilinear_map(left, right, multiply_floats, multiply_limbs, size, inner_size)


def _apply_bilinear_map(
    left: Block,
    right: Block,
    multiply_floats: Callable[[Floats, Floats], Floats],
    multiply_limbs: ExactProduct,
    size: int,
    term_count: int,
) -> Block:
    """Each element of the result is a sum of at most `term_count` products of an element of each block."""
    if left.is_zero or right.is_zero:
        return create_zero_block(size)
    limb_count, exponent = get_limb_count(), left.exponent + right.exponent
    left, right = round_block(left, limb_count + 1), round_block(right, limb_count + 1)
    has_midpoints, uses_floats = len(left.limbs) and len(right.limbs), get_required_bits() <= FLOAT_PRODUCT_BITS
    left_errors = left.radii
    if has_midpoints and uses_floats:
        rounding = 1.01 * (left.approximation_error + right.approximation_error + term_count * 2.0**-52)
        left_errors = round_up(left.midpoint_bounds * rounding + (0 if left.radii is None else left.radii))
    terms = [] if left_errors is None else [multiply_floats(left_errors, right.upper_magnitudes)]
    if right.radii is not None and len(left.limbs):
        terms.append(multiply_floats(left.midpoint_bounds, right.radii))
    radii = round_up(sum(terms), term_count + 2) if terms else None
    if not has_midpoints:
        assert radii is not None
        return create_error_block(radii, exponent)
    if uses_floats:
        return enclose_floats(multiply_floats(left.approximation, right.approximation), radii, exponent)
    accumulator, truncation = multiply_limbs(left.limbs, right.limbs, limb_count)
    if truncation is not None:
        radii = truncation * term_count + (0 if radii is None else radii)
    return normalize_block(accumulator, exponent, radii, limb_count + 1)


def _multiply_float_matrices(left: Floats, right: Floats, inner_size: int) -> Floats:
    return (left.reshape(-1, inner_size) @ right.reshape(inner_size, -1)).ravel()


def _multiply_limb_matrices(
    left: Integers, right: Integers, limb_count: int, inner_size: int
) -> tuple[Integers, float | None]:
    row_count, truncation = plan_product(len(left), len(right), limb_count)
    accumulator = create_accumulator(row_count, left.shape[1] * right.shape[1] // inner_size**2)
    # The limbs of `left` lie side by side, so that one matrix product adds several limb products of a row.
    factors = np.hstack(list(left.astype(float).reshape(len(left), -1, inner_size)))
    reversed_digits = split_digits(right).reshape(len(right), 2, inner_size, -1)[::-1].swapaxes(0, 1)
    digits, group_size = reversed_digits.reshape(2, len(right) * inner_size, -1), EXACT_FLOAT_TERMS // inner_size
    for row in range(row_count):
        first, stop = max(0, row + 1 - len(right)), min(row + 1, len(left))
        for start in range(first, stop, group_size):
            width, offset = (min(start + group_size, stop) - start) * inner_size, len(right) - 1 - row + start
            products = factors[:, start * inner_size :][:, :width] @ digits[:, offset * inner_size :][:, :width]
            add_digit_products(accumulator, CARRY_ROWS + row, products.reshape(2, -1))
    return accumulator, truncation


def _convolve_limbs(left: Integers, right: Integers, limb_count: int) -> tuple[Integers, None]:
    """Kronecker substitution: one product of two long integers, in which each element has a slot of words."""
    word_counts = [(len(limbs) + 1) // 2 for limbs in (left, right)]
    slot_size, size = sum(word_counts) + 1, left.shape[1] + right.shape[1] - 1
    biases = np.zeros((size, slot_size), np.int64)
    biases[:, -1] = 1 << (_WORD_BITS - 1)  # makes every slot nonnegative
    product = _pack_limbs(left, slot_size) * _pack_limbs(right, slot_size) + _pack_words(biases)
    octets = np.zeros((size * slot_size, 8), np.uint8)
    data = int(product).to_bytes(size * slot_size * _WORD_BYTES, "little")
    octets[:, :_WORD_BYTES] = np.frombuffer(data, np.uint8).reshape(-1, _WORD_BYTES)
    words = (octets.view("<i8").reshape(size, slot_size) - biases).T[::-1]
    # The last word has the unit of row 2 (sum(word_counts) - 1), so word i has that of row 2 (i - 1).
    accumulator = create_accumulator(2 * slot_size - 3, size)
    accumulator[::2] = words
    return accumulator, None


def _pack_limbs(limbs: Integers, slot_size: int) -> fmpz:
    pairs = limbs[0::2] << LIMB_BITS
    pairs[: len(limbs) // 2] += limbs[1::2]
    words = np.zeros((limbs.shape[1], slot_size), np.int64)
    words[:, : len(pairs)] = pairs[::-1].T
    return _pack_words(np.maximum(words, 0)) - _pack_words(np.maximum(-words, 0))


def _pack_words(words: Integers) -> fmpz:
    """The integer with these digits in base 2**56, the lowest first."""
    octets = words.astype("<i8", copy=False).reshape(-1, 1).view(np.uint8)[:, :_WORD_BYTES]
    return fmpz(int.from_bytes(octets.tobytes(), "little"))
