"""Each error bound of the polynomial arithmetic against exact rationals, at 16 bits."""

import random
from operator import add, mul

import pytest
from flint import arb, fmpq, fmpq_poly

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.spaces.functions import polynomial as polynomials
from certlm.core.spaces.functions.polynomial import Partition, Polynomial, Rounded
from certlm.errors import InputError, LimitExceededError, UndecidedError
from tests.core.spaces.functions.rational_reference import (
    THREE_PIECES,
    UNIT_INTERVAL,
    assert_contains,
    create_polynomial,
    draw_polynomial,
    expand_pieces,
    get_upper_endpoint,
    integrate_pieces,
    measure_distance,
)

pytestmark = pytest.mark.usefixtures("low_precision")
SHORT_INTERVAL = Partition([fmpq(0), fmpq(1, 3**30)])


@pytest.fixture(params=[True, False], ids=["rounded", "unrounded"])
def max_relative_error(request, monkeypatch):
    """Without the final rounding, whose error is the largest, each other error term must hold alone."""
    if request.param:
        return fmpq(1, 2**9)

    def keep_pieces(partition, pieces, exponent):
        return Rounded(Polynomial(partition, tuple(map(tuple, pieces)), exponent), arb(0))

    monkeypatch.setattr(polynomials, "round_pieces", keep_pieces)
    return fmpq(1, 2**18)


def generate_pairs(partitions=(UNIT_INTERVAL, THREE_PIECES), pair_count=30):
    rng = random.Random(0)
    for index in range(pair_count):
        yield [draw_polynomial(rng, partitions[index % len(partitions)]) for _ in range(2)]


def get_bound(polynomial):
    return polynomial.bound.fmpq()


def assert_within_error(result, expected_pieces, max_error):
    assert measure_distance(result.polynomial, expected_pieces) <= get_upper_endpoint(result.error) <= max_error


def test_bound_is_the_sum_of_the_coefficient_magnitudes():
    for polynomial, _ in generate_pairs(pair_count=8):
        assert get_bound(polynomial) == measure_distance(polynomial, [0] * len(polynomial.pieces))
        assert 1 <= fmpq(2) ** polynomial.magnitude_exponent / get_bound(polynomial) <= 2
    assert Polynomial(THREE_PIECES, ((1,), (1, 2, 3), (1, 2)), 0).degree == 2


@pytest.mark.parametrize("shift", [-3, 0, 1, 4])
@pytest.mark.parametrize("piece", [(8, 24, 1000), (7, 7, 7), (15, 15, 1007), (1000, 64, -64), (0,)])
def test_shift_covers_rounding_and_truncation(piece, shift):
    polynomial = Polynomial(THREE_PIECES, ((0,), piece, (0,)), 5)
    result = polynomials.set_exponent(polynomial, 5 + shift)
    assert result.polynomial.exponent == 5 + shift
    assert_within_error(result, expand_pieces(polynomial), 20 * 2 ** (5 + shift) if shift > 0 and any(piece) else 0)


def test_rounding_keeps_the_working_precision():
    for polynomial, _ in generate_pairs():
        result = polynomials.round_pieces(polynomial.partition, polynomial.pieces, polynomial.exponent)
        assert max(abs(c) for piece in result.polynomial.pieces for c in piece) <= 2**16
        assert_within_error(result, expand_pieces(polynomial), get_bound(polynomial) / 2**9)
        result = polynomials.reduce_precision(polynomial)
        assert result.polynomial.bit_length <= 48
        assert_within_error(result, expand_pieces(polynomial), get_bound(polynomial) / 2**24)


@pytest.mark.parametrize("radius", [0, 2.0**-10])
@pytest.mark.parametrize("scale", [-80, 0, 80])
def test_rounded_balls_cover_their_endpoints(max_relative_error, radius, scale):
    pieces = ((0, 0), (2**70 - 1, -(3**43)), (2**60, 1))
    unit = fmpq(2) ** scale
    balls = [[arb((c, scale - 70), radius * 2.0**scale * bool(c)) for c in piece] for piece in pieces]
    result = polynomials.round_balls(THREE_PIECES, balls)
    for sign in (-1, 1):
        endpoints = tuple(tuple(c + sign * int(radius * 2**70) * bool(c) for c in piece) for piece in pieces)
        expected = expand_pieces(Polynomial(THREE_PIECES, endpoints, scale - 70))
        assert_within_error(result, expected, unit * (max_relative_error + fmpq(4, 2**10) * bool(radius)))


def test_short_coefficients_stay_exact():
    result = polynomials.round_balls(UNIT_INTERVAL, [[arb(3), arb(0.25), arb(0)]])
    assert_within_error(result, [fmpq_poly([fmpq(5, 2), 1])], 0)


def test_sum_is_within_its_error(max_relative_error):
    for left, right in generate_pairs():
        expected = list(map(add, expand_pieces(left), expand_pieces(right), strict=True))
        max_error = (get_bound(left) + get_bound(right)) * max_relative_error
        assert_within_error(polynomials.add_polynomials(left, right), expected, max_error)


def test_product_is_within_its_error(max_relative_error):
    decaying = create_polynomial(*(2 ** (90 - 4 * k) - 1 for k in range(20)))
    # The tail of this product is a single coefficient, whose magnitude nearly attains its bound.
    single_tail = create_polynomial(2**30, 0, 0, 1), create_polynomial(2**30, 0, 0, 2**5 - 1)
    for left, right in [*generate_pairs(), (decaying, decaying), single_tail]:
        expected = list(map(mul, expand_pieces(left), expand_pieces(right), strict=True))
        max_error = get_bound(left) * get_bound(right) * max_relative_error * 4
        assert_within_error(polynomials.multiply_polynomials(left, right), expected, max_error)


@pytest.mark.parametrize("radius", [0, 1])
def test_linear_combination_is_within_its_error(max_relative_error, radius):
    factors = [arb((3**60, -95), radius), arb((-(5**40), -90))]
    first, second = (get_upper_endpoint(factor) for factor in factors)
    for terms in generate_pairs(pair_count=12):
        expected = [p * first + q * second for p, q in zip(*map(expand_pieces, terms), strict=True)]
        max_error = sum(map(get_bound, terms)) * (2 * radius + 8 * max_relative_error)
        assert_within_error(polynomials.combine_polynomials(terms, factors), expected, max_error)


def test_antiderivatives_are_within_their_errors(max_relative_error):
    for polynomial, _ in generate_pairs((UNIT_INTERVAL, THREE_PIECES, SHORT_INTERVAL)):
        partition = polynomial.partition
        expected = integrate_pieces(expand_pieces(polynomial), partition)
        max_error = get_bound(polynomial) * partition.length * max_relative_error
        assert_within_error(polynomials.integrate_polynomial(polynomial), expected, max_error)
        expected = [expected[-1](partition.breakpoints[-1]) - piece for piece in expected]
        assert_within_error(polynomials.integrate_polynomial(polynomial, from_right=True), expected, max_error)


def test_inner_products_contain_the_exact_integral():
    high_degree = create_polynomial(*range(1, 41))
    for left, right in [*generate_pairs(), (high_degree, high_degree)]:
        partition, products = left.partition, map(mul, expand_pieces(left), expand_pieces(right), strict=True)
        expected = integrate_pieces(products, partition)[-1](partition.breakpoints[-1])
        short_term = create_polynomial(1, partition=partition)
        for ball in (
            polynomials.enclose_inner_product(left, right),
            polynomials.enclose_inner_products([left, short_term], right)[0],
        ):
            assert_contains(ball, expected)
            assert ball.rad().fmpq() <= get_bound(left) * get_bound(right) / 2**10


def test_value_is_enclosed_at_endpoints_and_interior_points():
    for polynomial, _ in generate_pairs([THREE_PIECES], 12):
        for point in (fmpq(1, 3), fmpq(2, 5), fmpq(1, 2)):
            ball = polynomials.enclose_value(polynomial, 1, point)
            assert_contains(ball, expand_pieces(polynomial)[1](point))
            assert ball.rad().fmpq() <= get_bound(polynomial) / 2**13


def test_value_after_cancellation_covers_the_inexact_division():
    """T_1 is 1/3 at t = 2/3. The result is short, so no later rounding covers the error."""
    ball = polynomials.enclose_value(create_polynomial(-(2**41 // 3), 2**40), 0, fmpq(2, 3))
    assert_contains(ball, fmpq(2, 3))
    assert ball.rad() < 1e-4


@pytest.mark.parametrize("breakpoints", [[0], [0, 1, 1], [0, 2, 1], range(limits.PIECES + 2)])
def test_invalid_partition_is_rejected(breakpoints):
    with pytest.raises(InputError):
        Partition(map(fmpq, breakpoints))


def test_partition_has_value_equality_and_an_upper_bound_on_the_root_length():
    with use_precision(8):
        partition = Partition([fmpq(1), fmpq(3)])
    assert 2 <= partition.root_length.fmpq() ** 2 < fmpq(21, 10)
    assert partition == Partition([fmpq(1), fmpq(3)])
    assert partition != UNIT_INTERVAL


def test_non_finite_or_oversized_coefficient_is_rejected():
    with pytest.raises(UndecidedError, match="no finite enclosure"):
        polynomials.round_balls(UNIT_INTERVAL, [[arb(0, "inf")]])
    with pytest.raises(UndecidedError, match="no finite enclosure"):
        polynomials.combine_polynomials([create_polynomial(1)], [arb(0, "inf")])
    with pytest.raises(LimitExceededError):
        polynomials.round_pieces(UNIT_INTERVAL, [[2**10]], 4 * limits.EXPONENT - 5)
