"""Convolution against exact rationals, at 16 bits."""

import random
from itertools import product
from math import factorial

import pytest
from flint import arb, fmpq, fmpq_poly

from certlm.core.spaces.functions.convolution import convolve_models
from certlm.core.spaces.functions.model import FunctionModel
from tests.core.spaces.functions.rational_reference import (
    LONG_INTERVAL,
    assert_tight_bound,
    create_polynomial,
    draw_polynomial,
    expand_pieces,
    measure_distance,
)

pytestmark = pytest.mark.usefixtures("low_precision")


def convolve_monomials(m, n):
    return fmpq_poly([0] * (m + n + 1) + [fmpq(factorial(m) * factorial(n), factorial(m + n + 1))])


def test_convolution_of_polynomials_is_within_its_radius():
    rng = random.Random(0)
    for _ in range(20):
        left, right = (draw_polynomial(rng, LONG_INTERVAL) for _ in range(2))
        terms = product(*(enumerate(expand_pieces(factor)[0].coeffs()) for factor in (left, right)))
        expected = sum((convolve_monomials(m, n) * a * b for (m, a), (n, b) in terms), fmpq_poly())
        result = convolve_models(FunctionModel(left), FunctionModel(right))
        assert measure_distance(result.polynomial, [expected]) <= result.sup_radius.fmpq()
        assert result.sup_radius <= left.bound * right.bound / 2**7


def test_remainders_are_attained_by_constant_members():
    left, right = (create_polynomial(value, partition=LONG_INTERVAL) for value in (3, 5))
    left_model = FunctionModel(left, arb(1), arb(4))  # contains 6
    result = convolve_models(left_model, FunctionModel(right, arb(2), arb(2)))  # contains 8
    assert_tight_bound(result.enclose_value(fmpq(4)), 4 * 6 * 8)
    # A point mass of 7 at 0 is a limit of members, and maps the constant 6 to 42, whose L2 norm is 84.
    assert_tight_bound(convolve_models(left_model, FunctionModel(right, l1_radius=arb(7))).l2_radius, 84)
