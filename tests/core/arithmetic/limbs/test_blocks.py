"""Block arithmetic contains the exact results at the endpoints of its operands."""

import math
from operator import add, mul, sub

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.limbs import blocks
from certlm.core.arithmetic.limbs.blocks import Block
from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import (
    HALF,
    REFERENCE_BITS,
    assert_contains,
    create_block,
    get_midpoints,
    get_radii,
    sample_endpoints,
)


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        (blocks.add_blocks, add),
        (lambda left, right, count: blocks.add_blocks(left, right, count, subtract=True), sub),
        (lambda left, right, count: blocks.sum_blocks([left, right], 6, count), add),
        (blocks.multiply_blocks, mul),
    ],
)
def test_binary_operation_contains_endpoints(rng, operation, reference):
    for _ in range(120):
        left, right = create_block(rng, 6), create_block(rng, int(rng.choice([1, 6, 6])))
        operands = sample_endpoints(rng, left), sample_endpoints(rng, right) * (6 // right.size)
        assert_contains(operation(left, right, int(rng.choice([1, 2, 4, 30]))), map(reference, *operands, strict=True))


def test_product_with_addend_contains_endpoints(rng):
    for _ in range(60):
        left, right = create_block(rng, 4), create_block(rng, 4)
        addend = create_block(rng, 4, left.exponent + right.exponent + int(rng.integers(-3, 4)))
        a, b, c = (np.array(sample_endpoints(rng, block)) for block in (left, right, addend))
        assert_contains(blocks.multiply_blocks(left, right, int(rng.choice([1, 3, 30])), addend), a * b + c)


def test_cancellation_keeps_the_low_limbs_and_the_radii(rng):
    for _ in range(50):
        left = create_block(rng, 4)
        right = Block(left.limbs[:-1], left.exponent, create_block(rng, 4).radii)
        expected = map(sub, sample_endpoints(rng, left), sample_endpoints(rng, right), strict=True)
        assert_contains(blocks.add_blocks(left, right, 30, subtract=True), expected)


def test_sums_and_concatenation_contain_endpoints(rng):
    for _ in range(40):
        block, other, count = create_block(rng, 9), create_block(rng, 2), int(rng.choice([1, 3, 30]))
        values = sample_endpoints(rng, block)
        assert_contains(blocks.accumulate_block(block, None, count), np.cumsum(values))
        for starts in (np.array([0, 1, 5]), np.array([2, 8])):
            assert_contains(blocks.accumulate_block(block, starts, count), np.add.reduceat(values, starts))
        assert_contains(blocks.concatenate_blocks([block, other], count), values + sample_endpoints(rng, other))


def test_dot_product_contains_endpoints(rng):
    for size in [3] * 60 + [256, 700]:
        left, right, count = create_block(rng, size), create_block(rng, size), int(rng.choice([1, 3, 30]))
        values = sample_endpoints(rng, left)
        assert blocks.compute_dot_product(left, right, count).contains(np.dot(values, sample_endpoints(rng, right)))
        assert blocks.compute_dot_product(left, left, count).contains(np.dot(values, values))


@pytest.mark.parametrize("operation_count", [0, 1, 1000])
def test_round_up_covers_directed_roundings_and_underflow(rng, operation_count):
    assert arb(blocks.round_up(3.0, operation_count)) >= 3 / (1 - arb((1, -52))) ** (operation_count + 1)
    assert 2.0**-1000 < blocks.round_up(0.0, operation_count) < 2.0**-900


@pytest.mark.parametrize("exponent", [-5000, -1060, -1000, 0, 1000, 1060])
def test_scaling_is_exact_up_to_underflow(exponent):
    value = 3 * 2.0 ** (-100 if exponent > 0 else 100)
    assert blocks.scale_floats(np.array([value]), exponent)[0] == math.ldexp(value, exponent)


def test_radius_of_a_long_sum_covers_its_worst_rounding_error(monkeypatch):
    """A FLINT radius has 30 bits, so the bound of the dot product is read before its conversion."""
    size, bounds = 2000, []
    min_radius = size * (1 + size * 2.0**-52)
    ball, vector = (Block(np.empty((0, count), np.int64), 0, np.ones(count)) for count in (1, size))
    assert get_radii(blocks.sum_blocks([ball] * size, 1, 2))[0] >= min_radius
    assert get_radii(blocks.accumulate_block(vector, None, 2))[-1] >= min_radius
    monkeypatch.setattr(blocks, "convert_bound", lambda value, _: bounds.append(value) or arb(value))
    blocks.compute_dot_product(vector, vector, 2)
    assert min_radius <= bounds[0] < 1.001 * size


@pytest.mark.parametrize("limb_count", [1, 2, 3])
def test_truncation_of_extreme_limbs_is_covered(limb_count):
    """With a leading limb of 1 no carry adds a limb, and the omitted terms all have one sign."""
    block = Block(np.array([[1] * 5, *[[HALF - 1] * 5] * (limb_count - 1)]), 0)
    long_block = Block(np.full((limb_count + 4, 5), HALF - 1), 0)
    with use_precision(REFERENCE_BITS):
        for left, right in ((block, block), (block, long_block), (long_block, long_block)):
            product = get_midpoints(left)[0] * get_midpoints(right)[0]
            assert_contains(blocks.multiply_blocks(left, right, limb_count), [product] * 5)
            assert blocks.compute_dot_product(left, right, limb_count).contains(5 * product)


def test_exact_sum_at_different_exponents_stays_exact():
    left, right = Block(np.array([[3], [5]]), 1), Block(np.array([[7], [9]]), -1)
    with use_precision(REFERENCE_BITS):
        expected = get_midpoints(left)[0] + get_midpoints(right)[0]
        for result in (blocks.add_blocks(left, right, 4), blocks.add_blocks(right, left, 4)):
            assert result.radii is None
            assert get_midpoints(result) == [expected]


def test_dot_product_in_floats_contains_endpoints(rng):
    for _ in range(100):
        left, right = create_block(rng, 7), create_block(rng, 7)
        with blocks.REQUIRED_BITS.set(12):
            result = blocks.compute_dot_product(left, right, 3)
        assert result.contains(np.dot(sample_endpoints(rng, left), sample_endpoints(rng, right)))
    block = Block(rng.integers(-HALF, HALF, (3, 1000)), 1)
    with blocks.REQUIRED_BITS.set(12):
        assert 38 < blocks.compute_dot_product(block, block, 3).rel_accuracy_bits() < 53


@pytest.mark.parametrize(("bits", "expected"), [(28, 2), (29, 3), (5000, blocks.MAX_LIMB_COUNT)])
def test_limb_count_follows_the_precision_up_to_its_limit(bits, expected):
    with use_precision(bits):
        assert blocks.get_limb_count() == expected


def test_midpoint_bound_covers_the_limbs_below_binary64():
    limbs = np.zeros((blocks.MAX_LIMB_COUNT + 3, 1), np.int64)
    limbs[[0, -1]] = 1
    assert 1 < Block(limbs, 0).midpoint_bounds[0] < 1 + 2.0**-40


def test_error_block_is_scaled_by_its_largest_radius():
    assert_contains(blocks.create_error_block(np.array([2.0**-900, 2.0**900]), 0), [arb((1, -900)), arb((1, 900))])


def test_normalization_rounds_to_the_limb_count():
    assert len(blocks.normalize_block(np.ones((8, 1), np.int64), 0, None, 3).limbs) == 3


@pytest.mark.parametrize(("row", "radius"), [(0, 2.0**200), (8, 1.0)])
def test_radius_far_above_the_limbs_absorbs_the_midpoints(row, radius):
    accumulator = blocks.create_accumulator(9, 2)
    accumulator[blocks.CARRY_ROWS + row] = 5
    block = blocks.normalize_block(accumulator, 0, np.array([0, radius]), 3)
    assert not len(block.limbs)
    assert_contains(block, [arb((5, -28 * row)), arb(radius)])


def test_column_ranges_partition_a_long_block():
    indices = np.arange(30_000)
    assert np.array_equal(np.concatenate([indices[columns] for columns in blocks.split_columns(30_000)]), indices)


def test_scalar_is_widened_by_a_vector_of_radii():
    error = Block(np.empty((0, 2), np.int64), 0, np.array([1.0, 2]))
    assert_contains(blocks.add_blocks(Block(np.array([[5]]), 0), error, 2), [arb(6), arb(7)])


def test_dot_product_of_whole_chunks_does_not_overflow():
    block = Block(np.full((1, 1024), HALF), 0)
    assert blocks.compute_dot_product(block, block, 2) == 2**64


@pytest.mark.parametrize(("left_count", "right_count", "size"), [(9, 1, 1), (1, 9, 1), (1, 1, 30)])
def test_float_dot_product_has_the_errors_of_both_operands_and_of_the_sum(left_count, right_count, size):
    left, right = (Block(np.ones((count, size), np.int64), 0) for count in (left_count, right_count))
    with blocks.REQUIRED_BITS.set(12):
        radius = blocks.compute_dot_product(left, right, 3).rad()
    assert 1 <= radius / (size * (3 * (left_count + right_count) + size) * 2.0**-52) < 1.1


def test_lower_magnitude_covers_the_limbs_below_binary64():
    assert 1 - 2.0**-40 < Block(np.array([[1], [0], [0], [-1]]), 0).lower_magnitudes[0] < 1
