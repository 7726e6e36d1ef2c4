"""Elementwise functions of blocks contain the values that FLINT computes at the endpoints."""

import numpy as np
import pytest
from flint import arb, ctx, fmpq

from certlm.core.arithmetic import vector as vectors
from certlm.core.arithmetic.limbs import blocks, conversion, functions
from certlm.core.arithmetic.limbs.blocks import Block
from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import (
    HALF,
    REFERENCE_BITS,
    assert_contains,
    assert_relative_radius,
    get_midpoints,
    get_radii,
    sample_endpoints,
)


@pytest.mark.parametrize(
    ("function", "reference", "low", "high"),
    [
        (functions.enclose_exp, arb.exp, -9, 1),
        (functions.enclose_exp, arb.exp, 1000, 1001),
        (functions.enclose_sinh, arb.sinh, -2, 3),
        (functions.enclose_cosh, arb.cosh, -2, 3),
        (functions.enclose_tanh, arb.tanh, -2, 3),
        (functions.enclose_sin, arb.sin, -5, 9),
        (functions.enclose_cos, arb.cos, -1e-9, 1e-9),
        (functions.enclose_reciprocal, vectors.compute_reciprocal, -3e40, -1e40),
        (functions.enclose_sqrt, arb.sqrt, 1e-9, 5e-9),
        (functions.enclose_sqrt, arb.sqrt, 1, 9),
        (functions.enclose_log, arb.log, 0.1, 30),
    ],
)
def test_function_is_enclosed_tightly(rng, function, reference, low, high):
    for count, relative_radius in ((2, 0), (3, 2.0**-30), (5, 0), (12, 0)):
        values = [arb(value) * 3 / arb.pi() for value in rng.uniform(low, high, 8).tolist()]
        balls = [arb(value.mid(), abs(value.mid()) * relative_radius) for value in values]
        block = conversion.convert_balls(balls, count + 1)
        with ctx.workprec(28 * (count - 1)):
            result = function(block, count)
        for _ in range(2):
            assert_contains(result, map(reference, sample_endpoints(rng, block)))
        assert_relative_radius(result, 18 if relative_radius else 28 * (count - 1) - 8)


@pytest.mark.parametrize("magnitude", [2.0**-30, 0.5])
def test_polynomial_in_floats_contains_exact_value(rng, magnitude):
    coefficients = [fmpq(1, 3), fmpq(1, 3), fmpq(-1, 7)]
    for radii in (None, np.full(20, 1e-3)):
        argument = conversion.convert_floats(rng.uniform(-0.9, 0.9, 20) * magnitude, 3).midpoints
        argument = Block(argument.limbs, argument.exponent, radii)
        expected = [np.polyval(coefficients[::-1], value) for value in sample_endpoints(rng, argument)]
        assert_contains(functions._evaluate_in_floats(coefficients, argument), expected)


def test_exp_encloses_the_tails_of_a_peak(rng):
    block = conversion.convert_balls([arb(value, 1e-25) for value in (-1e6, 0.3, -85, -77, -75, -30, -1)], 6)
    with ctx.workprec(56):
        result = functions.enclose_exp(block, 3)
    assert_contains(result, map(arb.exp, sample_endpoints(rng, block)))
    assert_relative_radius(result, 48)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (functions.enclose_exp, [arb(0), arb(100)]),
        (functions.enclose_exp, [arb(0, 1)]),
        (functions.enclose_sin, [arb(10) ** 400]),
        (functions.enclose_reciprocal, [arb(1), arb(1e-9, 1e-8)]),
        (functions.enclose_reciprocal, [arb(1, 0.4)]),
        (functions.enclose_sqrt, [arb(1), arb(-1)]),
        (functions.enclose_log, [arb(1), arb(0)]),
    ],
)
def test_function_declines_what_it_cannot_enclose_tightly(function, values):
    assert function(conversion.convert_balls(values, 4), 4) is None


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (functions.enclose_exp, arb.exp),
        (functions.enclose_sin, arb.sin),
        (functions.enclose_cos, arb.cos),
        (functions.enclose_log, arb.log),
        (functions.enclose_sqrt, arb.sqrt),
        (functions.enclose_reciprocal, vectors.compute_reciprocal),
    ],
)
@pytest.mark.parametrize(("required_bits", "radius"), [(24, 0), (150, 0), (24, 2.0**-26)])
def test_remainder_is_covered_where_it_exceeds_the_rounding_error(function, reference, required_bits, radius):
    with use_precision(REFERENCE_BITS):
        block = conversion.convert_balls([arb(value, radius) for value in np.linspace(0.51, 3.1, 7).tolist()], 4)
        with use_precision(250), blocks.REQUIRED_BITS.set(required_bits):
            result = function(block, 10)
        for sign in (-1, 1):
            endpoints = [m + sign * r for m, r in zip(get_midpoints(block), get_radii(block), strict=True)]
            assert_contains(result, map(reference, endpoints))
    assert_relative_radius(result, required_bits - 4)


def test_polynomial_in_floats_covers_the_approximation_of_the_argument_and_underflow():
    argument = Block(np.vstack([[[HALF - 1]], np.ones((29, 1), np.int64)]), -1)  # about 1/2
    with use_precision(REFERENCE_BITS):
        result = functions._evaluate_in_floats([fmpq(1), fmpq(1)], argument)
        assert get_radii(result)[0] >= 2 * argument.approximation_error
        assert_contains(functions._evaluate_in_floats([fmpq(1, 2**1100)], argument), [arb((1, -1100))])


@pytest.mark.parametrize("exponent", [-100, -28, 0, 27])
def test_widening_adds_at_least_the_upper_endpoint(exponent):
    bound = arb((2**40 - 1, exponent - 40), (1, exponent - 1))
    assert 1.49 < get_radii(functions._widen_block(blocks.create_zero_block(1), bound, 3))[0] / 2.0**exponent < 3.1


def test_max_magnitude_is_that_of_the_largest_endpoint():
    assert 7 <= functions.bound_max_magnitude(conversion.convert_balls([arb(1), arb(-5, 2)], 3)) < 7.001


@pytest.mark.parametrize("magnitude", [0.01, 15])
@pytest.mark.parametrize("radius", [0, 1e-9])
def test_sin_and_cos_in_floats_are_enclosed_tightly(rng, magnitude, radius):
    balls = [arb(value * 3 / arb.pi(), radius) for value in rng.uniform(-magnitude, magnitude, 200).tolist()]
    block = conversion.convert_balls(balls, 5)
    for result, reference in zip(functions._enclose_sin_and_cos_in_floats(block), (arb.sin, arb.cos), strict=True):
        assert_contains(result, map(reference, sample_endpoints(rng, block)))
        assert max(get_radii(result)) < 1.01 * radius + 2.0**-43


@pytest.mark.parametrize("values", [[2.0**900, 2.0**-1000], [3 * 2.0**99, 1.1], [3 * 2.0**-300, 0]])
def test_upper_bound_of_floats_is_exact_and_tight(values):
    block = functions._bound_floats(np.array(values), 0)
    assert block.radii is None
    assert all(bound >= value for bound, value in zip(get_midpoints(block), values, strict=True))
    assert get_midpoints(block)[0] == values[0]


def test_grid_points_are_within_a_sixteenth_and_limited_in_magnitude():
    values = np.array([0.3, 100.4])
    assert np.abs(functions._look_up_grid(values, [], np.inf, 2)[0] - values).max() <= 1 / 16
    assert functions._look_up_grid(np.array([2.0**21]), [], np.inf, 2) is None


def test_float_sine_covers_the_largest_offsets_and_the_error_of_its_argument(rng, monkeypatch):
    """If rint follows a directed rounding mode, the offsets from the grid reach 1/16."""
    monkeypatch.setattr(np, "rint", np.floor)
    limbs = np.array([[0, 0, 15, -15], [2**24 - 1, 1 - 2**24, 0, 0]])
    block = Block(limbs, 0)
    assert_contains(functions._enclose_sin_and_cos_in_floats(block)[0], map(arb.sin, get_midpoints(block)))
    long_block = Block(np.tile(limbs, (15, 1)), 0)
    radius = get_radii(functions._enclose_sin_and_cos_in_floats(long_block)[0])[0]
    assert radius >= 15 * long_block.approximation_error + 2.0**-45


@pytest.mark.parametrize(
    ("function", "values"), [(functions.enclose_reciprocal, [1, 2.0**-30]), (functions.enclose_log, [-1.0, 1])]
)
def test_wide_range_or_negative_argument_is_left_to_flint(function, values):
    assert function(conversion.convert_floats(np.array(values), 3), 3) is None


def test_logarithm_includes_the_exponent_of_the_block():
    with use_precision(64):
        result = functions.enclose_log(Block(np.array([[3]]), 2), 4)
    with use_precision(REFERENCE_BITS):
        assert_contains(result, [arb((3, 56)).log()])
