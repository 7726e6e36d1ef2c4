"""Each remainder term of an element of H1, at 16 bits. On [0, 4], the constant c has the norm 2 |c|."""

import math

import pytest
from flint import arb, fmpq

from certlm.core.spaces.functions.model import create_constant
from certlm.core.spaces.functions.sobolev import SobolevModel, apply_riesz_map, bound_embedding
from tests.core.spaces.functions.rational_reference import (
    LONG_INTERVAL,
    THREE_PIECES,
    assert_contains,
    assert_tight_bound,
    create_constant_model,
)

pytestmark = pytest.mark.usefixtures("low_precision")
EMBEDDING_NORM = math.tanh(4) ** -0.5


def create_affine_model(initial, slope=0, radius=0):
    return SobolevModel(arb(initial), create_constant_model(slope), arb(radius))


def test_embedding_norm_is_rounded_up():
    assert EMBEDDING_NORM <= bound_embedding(LONG_INTERVAL) < 1.001 * EMBEDDING_NORM


@pytest.mark.parametrize("arguments", [("inf", 0, 0), (0, 0, "inf")])
def test_model_with_an_infinite_part_is_not_finite(arguments):
    assert not create_affine_model(*arguments).is_finite()


@pytest.mark.parametrize("slope", [4, 2**40])
def test_magnitude_is_the_sum_of_the_upper_bounds(slope):
    assert_tight_bound(create_affine_model(arb(-1, 1), slope, arb(4, 4)).abs_upper(), 2 + slope + 8)


def test_norm_and_inner_product_are_attained_by_constant_members():
    left, right = create_affine_model(3, radius=1), create_affine_model(5, radius=2)  # contain 3.5 and 6
    assert_tight_bound(left.enclose_norm(), 7)
    assert_tight_bound((left + right).enclose_norm(), 19)
    assert 4 * 3.5 * 6 <= left.enclose_inner_product(right).upper() < 87


def test_inner_product_includes_the_slopes():
    product = create_affine_model(0, 1).enclose_inner_product(create_affine_model(0, 3))
    assert_contains(product, 64 + 12)
    assert product.rad() < 0.1


def test_riesz_map_keeps_a_constant_on_an_interval_that_does_not_start_at_zero():
    value = apply_riesz_map(create_constant(THREE_PIECES, 1)).enclose_values().enclose_value(fmpq(0))
    assert_contains(value, 1)
    assert value.rad() < 0.1


def test_riesz_map_covers_both_remainders():
    """A constant attains the norm 1 from L2, and a point mass at an endpoint attains the embedding norm from L1."""
    expected = 4 + 32 * EMBEDDING_NORM
    assert expected <= apply_riesz_map(create_constant_model(0, 0, 4, 32)).radius < 1.01 * expected
