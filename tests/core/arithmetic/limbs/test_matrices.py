"""Matrix products contain the exact results at the endpoints of their operands."""

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.limbs import blocks
from certlm.core.arithmetic.limbs.blocks import Block
from certlm.core.arithmetic.limbs.dense_matrices import MAX_DENSE_TERMS, DenseBlockMatrix, FloatEntries
from certlm.core.arithmetic.limbs.matrices import MAX_SPARSE_TERMS, SparseBlockMatrix, split_digits
from certlm.core.arithmetic.limbs.vector import LimbVector, use_limbs
from certlm.core.arithmetic.matrix import LazyMatrix, LimbMatrix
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


def test_matrix_products_contain_endpoints(rng):
    for _ in range(30):
        entries, vector, count = create_block(rng, 16), create_block(rng, 4), int(rng.choice([1, 3, 30]))
        if rng.random() < 0.3:
            entries = Block(entries.limbs * np.eye(4, dtype=int).ravel(), entries.exponent, entries.radii)
        values, operand = np.reshape(sample_endpoints(rng, entries), (4, 4)), sample_endpoints(rng, vector)
        dense = DenseBlockMatrix(entries, 4)
        sparse = SparseBlockMatrix(entries, np.tile(np.arange(4), 4), np.arange(0, 17, 4), 4)
        addend = create_block(rng, 4, entries.exponent + vector.exponent + int(rng.integers(-3, 4)))
        for matrix, expected in (
            (dense, values @ operand),
            (dense.transposed, operand @ values),
            (sparse, values @ operand),
        ):
            assert_contains(matrix.multiply_block(vector, count), expected)
            for required_bits in () if matrix is sparse else (20, *rng.integers(50, 300, 2).tolist()):
                assert_contains(matrix.multiply_adaptively(vector, count, required_bits), expected)
            assert_contains(matrix.multiply_block(vector, count, addend), expected + sample_endpoints(rng, addend))


@pytest.mark.parametrize("size", [166, 499, 600, 20_000])
@pytest.mark.parametrize("limb", [HALF, -HALF, HALF - (1 << 13) - 1])
def test_long_sums_of_extreme_limbs_are_exact(size, limb):
    block = Block(np.full((3, size), limb), 0)
    with use_precision(REFERENCE_BITS):
        expected = get_midpoints(block.select(slice(1)))[0] ** 2 * size
        assert blocks.compute_dot_product(block, block.negate(), 9) == -expected
        for matrix in (
            DenseBlockMatrix(block, 1),
            SparseBlockMatrix(block, np.arange(size), np.array([0, size]), size),
        ):
            product = matrix.multiply_block(block, 9)
            assert product.radii is None
            assert get_midpoints(product) == [expected]


def test_float_error_covers_both_approximations_and_the_summation():
    entries, vector = Block(np.ones((20, 100), np.int64), 0), Block(np.ones((10, 100), np.int64), 0)
    expected = entries.approximation_error + vector.approximation_error + 100 * 2.0**-52
    assert expected <= DenseBlockMatrix(entries, 1).bound_float_error(vector) < 1.1 * expected


@pytest.mark.parametrize("size", [1, 5000])
def test_propagated_radius_covers_its_worst_rounding_error(size):
    entries = Block(np.vstack([np.ones(size, np.int64), np.zeros((29, size), np.int64)]), 0)
    radii = DenseBlockMatrix(entries, 1)._bound_radii(Block(np.empty((0, size), np.int64), 0, np.ones(size)))
    assert size * (1 + entries.approximation_error + size * 2.0**-52) <= radii[0] < 1.001 * size


@pytest.mark.parametrize("radius", [None, 2.0**-200, 2.0**-70])
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("required_bits", [70, 100])
def test_adaptive_product_covers_the_rounding_and_the_radii_of_the_tail(radius, sign, required_bits):
    """The entries range from 0 to the largest magnitude, with one sign."""
    generator = np.random.default_rng(0)
    limbs = sign * generator.integers(1, HALF, (8, 6)) * [0, 1, 1, 1, 1, 1]
    entries = Block(limbs, 2, None if radius is None else np.full(6, radius))
    vector = Block(generator.integers(1, HALF, (4, 3)), -5)
    with use_precision(REFERENCE_BITS):
        values = [m + r for m, r in zip(get_midpoints(entries), get_radii(entries), strict=True)]
        result = DenseBlockMatrix(entries, 2).multiply_adaptively(vector, 12, required_bits)
        assert_contains(result, np.reshape(values, (2, 3)) @ get_midpoints(vector))
    assert_relative_radius(result, required_bits - 16)


@pytest.mark.parametrize("radius", [None, 2.0**-200])
def test_truncation_of_extreme_limbs_is_covered(radius):
    entries = Block(np.full((4, 2), HALF - 1), 0, None if radius is None else np.full(2, radius))
    vector = Block(np.full((3, 2), HALF - 1), 0)
    with use_precision(REFERENCE_BITS):
        expected = 2 * get_midpoints(entries)[0] * get_midpoints(vector)[0]
        assert_contains(DenseBlockMatrix(entries, 1).multiply_block(vector, 2), [expected])


@pytest.mark.parametrize("matrix_type", [DenseBlockMatrix, SparseBlockMatrix])
def test_product_of_extreme_limbs_is_exact_at_the_term_limit(matrix_type):
    is_dense = matrix_type is DenseBlockMatrix
    size, limb_count = (MAX_DENSE_TERMS, 9) if is_dense else (MAX_SPARSE_TERMS, 1)
    block = Block(np.full((limb_count, size), HALF - (1 << 13)), 0)  # both digits have the maximum magnitude
    matrix = matrix_type(block, 1) if is_dense else matrix_type(block, np.arange(size), np.array([0, size]), size)
    product = matrix.multiply_block(block, 20)
    assert product.radii is None
    with use_precision(REFERENCE_BITS):
        assert get_midpoints(product) == [get_midpoints(block.select(slice(1)))[0] ** 2 * size]


@pytest.mark.parametrize("spread", [1, 40, 1000])
def test_product_with_float_entries_is_enclosed_tightly(rng, spread):
    values = np.ldexp(rng.uniform(-1, 1, 120), int(rng.integers(-60, 27)) - rng.integers(0, spread, 120))
    values[0] = 2.0**-70
    assert FloatEntries.is_suitable(values)
    matrix, balls = DenseBlockMatrix(FloatEntries(values), 3), np.reshape(list(map(arb, values.tolist())), (3, 40))
    for required_bits in (100, 40, 300, 70, 100, 200):
        for operator, reference in ((matrix, balls), (matrix.transposed, balls.T)):
            size = operator.shape[1]
            radii = np.ldexp(rng.random(size), 24 - required_bits) if rng.random() < 0.5 else None
            vector = Block(rng.integers(-HALF, HALF, (12, size)), -2, radii)
            result = operator.multiply_adaptively(vector, 13, required_bits)
            assert_contains(result, reference @ sample_endpoints(rng, vector))
            assert_relative_radius(result, required_bits - 20)


def test_rounding_radii_are_covered_by_row_sums():
    vector = Block(np.full((1, 3), HALF), 0, np.full(3, 2.0**-80))
    result = DenseBlockMatrix(FloatEntries(np.array([1.0, -2, 4])), 1).multiply_adaptively(vector, 8, 100)
    assert 7 * 2**-80 <= get_radii(result)[0] < 7.001 * 2**-80


@pytest.mark.parametrize(("offset", "product_count"), [(0, 2), (2.0**-40, 3)])
def test_state_product_reuses_the_images_of_its_parts(monkeypatch, offset, product_count):
    values, calls = np.random.default_rng(0).uniform(-1, 1, 12), []
    limbs = DenseBlockMatrix(FloatEntries(values), 3)
    multiply = limbs.multiply_adaptively
    monkeypatch.setattr(limbs, "multiply_adaptively", lambda *arguments: calls.append(1) or multiply(*arguments))
    matrix = LimbMatrix(limbs, LazyMatrix(None, None))
    with use_precision(200), use_limbs():
        centre, step = (LimbVector(Block(np.array([[1, -5, 7, 2], [3, 1, 4, 1]]), exponent)) for exponent in (0, -1))
        matrix.multiply_state(centre)
        matrix.multiply_vector(step)
        image = matrix.multiply_state(next_centre := centre + step + offset)
    with use_precision(REFERENCE_BITS):
        expected = np.reshape(list(map(arb, values.tolist())), (3, 4)) @ get_midpoints(next_centre.block)
        assert all(ball.contains(value) and ball.rad() < 1e-50 for ball, value in zip(image, expected, strict=True))
    assert len(calls) == product_count


def test_digits_are_balanced():
    limbs = np.array([[2**14 - 1, 2**13, -(2**13) - 1, HALF, -HALF]])
    high, low = digits = split_digits(limbs)
    assert np.abs(digits).max() <= 2**13 and np.array_equal(high * 2**14 + low, limbs[0])


@pytest.mark.parametrize(("columns", "column_count", "expected"), [([1, 0], 2, [14, 15]), ([0, 1], 3, [10, 21])])
def test_only_a_square_diagonal_matrix_is_stored_as_a_vector(columns, column_count, expected):
    matrix = SparseBlockMatrix(Block(np.array([[2, 3]]), 0), np.array(columns), np.arange(3), column_count)
    assert get_midpoints(matrix.multiply_block(Block(np.array([[5, 7, 9][:column_count]]), 0), 2)) == expected


def test_float_product_covers_the_radius_and_the_rounding():
    matrix, block = DenseBlockMatrix(Block(np.array([[1]]), 0), 1), Block(np.array([[1]]), 0, np.array([2.0**-49]))
    assert 1 <= matrix.enclose_in_floats(block)[1][0] / (2.0**-49 + matrix.bound_float_error(block)) < 1.01


@pytest.mark.parametrize(("limb_count", "size"), [(30, 1), (1, 2000)])
def test_row_sum_covers_the_errors_of_the_entries_and_of_the_sum(limb_count, size):
    entries = Block(np.eye(limb_count, 1, dtype=np.int64).repeat(size, axis=1), 0)
    assert DenseBlockMatrix(entries, 1)._row_sums[0] >= size * (1 + entries.approximation_error + size * 2.0**-52)


@pytest.mark.parametrize("head_count", [1, 3])
def test_split_of_float_entries_keeps_their_exponent(head_count):
    head, tail = FloatEntries(np.array([1 + 2.0**-40]), 3).split_limbs(head_count)
    with use_precision(REFERENCE_BITS):
        remainder = arb(tail.approximation[0]) * arb((1, 28 * tail.exponent))
        assert get_midpoints(Block(head.limbs.astype(np.int64), head.exponent))[0] + remainder == 2**84 + 2**44


def test_float_entries_must_fit_one_limb():
    assert [FloatEntries.is_suitable(np.array([value])) for value in (2.0**27 - 1, 2.0**27)] == [True, False]
