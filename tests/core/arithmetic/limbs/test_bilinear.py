"""Convolutions and matrix-matrix products contain the exact results at the endpoints of their operands."""

import numpy as np
import pytest

from certlm.core.arithmetic.limbs.bilinear import MAX_INNER_SIZE, convolve_blocks, multiply_block_matrices
from certlm.core.arithmetic.limbs.blocks import Block
from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import (
    HALF,
    REFERENCE_BITS,
    assert_contains,
    assert_relative_radius,
    create_block,
    get_midpoints,
    get_radii,
    sample_endpoints,
)

OPERATIONS = {
    "convolution": (convolve_blocks, np.convolve),
    "matrices": (
        lambda left, right: multiply_block_matrices(left, right, 3),
        lambda left, right: (np.reshape(left, (-1, 3)) @ np.reshape(right, (3, -1))).ravel(),
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_product_contains_endpoints(rng, name):
    operation, reference = OPERATIONS[name]
    for _ in range(60):
        left, right = create_block(rng, 6), create_block(rng, int(rng.choice([3, 12])))
        with use_precision(int(rng.choice([40, 57, 140, 812]))):
            result = operation(left, right)
        assert_contains(result, reference(sample_endpoints(rng, left), sample_endpoints(rng, right)))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("precision", [50, 100, 300])
def test_product_is_tight(name, precision):
    generator = np.random.default_rng(0)
    left, right = (Block(generator.integers(-HALF, HALF, (12, size)), 1) for size in (30, 15))
    with use_precision(precision):
        assert_relative_radius(OPERATIONS[name][0](left, right), precision - 10)


@pytest.mark.parametrize("size", [3000, MAX_INNER_SIZE])
@pytest.mark.parametrize("limb", [HALF, -HALF, HALF - (1 << 13) - 1])
def test_long_sums_of_extreme_limbs_are_exact(size, limb):
    block = Block(np.full((4, size), limb), 0)
    with use_precision(300):
        results = multiply_block_matrices(block, block.negate(), size), convolve_blocks(block, block.negate())
    with use_precision(REFERENCE_BITS):
        expected = -(get_midpoints(block.select(slice(1)))[0] ** 2) * size
        for result in results:
            assert result.radii is None
            assert get_midpoints(result.select(slice(result.size // 2, result.size // 2 + 1))) == [expected]


@pytest.mark.parametrize(("left_count", "right_count", "size"), [(3, 1, 1), (1, 3, 1), (1, 1, 30)])
def test_float_product_has_the_errors_of_both_operands_and_of_the_sum(left_count, right_count, size):
    left, right = (Block(np.ones((count, size), np.int64), 0) for count in (left_count, right_count))
    with use_precision(50):
        (radius,) = get_radii(multiply_block_matrices(left, right, size))
    assert 1 <= radius / (size * (3 * (left_count + right_count) + size) * 2.0**-52) < 1.1


def test_radius_of_a_long_product_covers_its_worst_rounding_error():
    size = MAX_INNER_SIZE
    left, right = (Block(np.empty((0, size), np.int64), 0, np.ones(size)) for _ in range(2))
    assert get_radii(multiply_block_matrices(left, right, size))[0] >= size * (1 + size * 2.0**-52)
