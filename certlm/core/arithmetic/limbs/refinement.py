"""Iterative refinement of a sparse solve, with an enclosure of its residual. No bound depends on when it stops."""

import math
from collections.abc import Callable

import numpy as np

from certlm.core.arithmetic.limbs.blocks import (
    LIMB_BITS,
    MAX_LIMB_COUNT,
    Block,
    Floats,
    create_error_block,
    get_limb_count,
    get_required_bits,
    round_up,
    scale_floats,
    sum_blocks,
)
from certlm.core.arithmetic.limbs.conversion import approximate_floats
from certlm.core.arithmetic.limbs.matrices import SparseBlockMatrix

_MIN_GAIN_BITS = 4


def refine_block_solution(
    matrix: SparseBlockMatrix, solve_floats: Callable[[Floats], Floats], right: Block
) -> tuple[Block, Block]:
    """An enclosure of an approximate solution, and one of its residual."""
    corrections: list[Block] = []
    residual, previous_bits, target_bits = right, math.inf, None
    matrix_exponent, max_entry = matrix.entries.exponent, matrix.entries.midpoint_bounds.max()
    while len(residual.limbs):
        magnitude = residual.midpoint_bounds.max()
        if not magnitude > (0 if residual.radii is None else residual.radii.max() / 4):
            break
        bits = math.log2(magnitude) + LIMB_BITS * residual.exponent
        target_bits = bits - get_required_bits() if target_bits is None else target_bits
        if not target_bits < bits < previous_bits - _MIN_GAIN_BITS:
            break
        floats = solve_floats(residual.approximation * 2.0 ** (LIMB_BITS * matrix_exponent))
        if not 0 < np.abs(floats).max() < math.inf:
            break
        corrections.append(correction := approximate_floats(floats, residual.exponent - matrix_exponent))
        unit_bits, previous_bits = LIMB_BITS * (matrix_exponent + correction.exponent), bits
        float_error = matrix.bound_float_error(correction) * max_entry * correction.midpoint_bounds.max()
        if float_error < 2.0 ** min(target_bits - unit_bits, 100):
            residual = _bound_residual_in_floats(matrix, correction, residual) or _subtract_product(
                matrix, correction, residual, get_limb_count()
            )
            break
        limb_count = min(max(math.ceil((unit_bits - target_bits) / LIMB_BITS) + 1, 1), MAX_LIMB_COUNT)
        residual = _subtract_product(matrix, correction, residual, limb_count)
    return sum_blocks(corrections, right.size, get_limb_count()), residual


def _subtract_product(matrix: SparseBlockMatrix, correction: Block, residual: Block, limb_count: int) -> Block:
    return matrix.multiply_block(correction.negate(), limb_count, residual)


def _bound_residual_in_floats(matrix: SparseBlockMatrix, correction: Block, residual: Block) -> Block | None:
    """Balls around 0 that contain residual - matrix correction, or None if the scales of the two are far apart."""
    exponent = matrix.entries.exponent + correction.exponent
    if abs(shift := LIMB_BITS * (residual.exponent - exponent)) > 400:
        return None
    product, radii = matrix.enclose_in_floats(correction)
    errors = residual.midpoint_bounds * residual.approximation_error
    errors = round_up(errors if residual.radii is None else errors + residual.radii)
    difference = np.abs(scale_floats(residual.approximation, shift) - product)
    return create_error_block(round_up(difference + radii + scale_floats(errors, shift)), exponent)
