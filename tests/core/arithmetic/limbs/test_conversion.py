"""Conversions to and from blocks contain their arguments."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.limbs import conversion, functions
from tests.core.arithmetic.limbs.sampling import (
    assert_contains,
    create_block,
    get_midpoints,
    get_radii,
)


def test_magnitude_bounds_and_conversion_to_balls(rng):
    for _ in range(60):
        block = create_block(rng, 5)
        unit, midpoints, radii = arb((1, 28 * block.exponent)), get_midpoints(block), get_radii(block)
        upper, balls = get_midpoints(functions.bound_magnitudes(block, 3)), conversion.convert_to_balls(block)
        for j, (midpoint, radius) in enumerate(zip(midpoints, radii, strict=True)):
            assert abs(midpoint) + radius <= block.upper_magnitudes[j] * unit <= upper[j]
            assert block.lower_magnitudes[j] * unit <= (abs(midpoint) - radius).max(0)
            assert balls[j].mid() == midpoint
            assert radius <= balls[j].rad() <= radius * 1.001


def test_conversions_contain_numbers_of_any_range(rng):
    for _ in range(40):
        count, spread = int(rng.choice([1, 2, 5, 30])), int(rng.choice([1, 60, 1074]))
        floats = np.ldexp(rng.uniform(-1, 1, 6), np.minimum(rng.integers(-spread, spread, 6), 1023))
        assert_contains(conversion.convert_floats(floats, count), map(arb, floats.tolist()))
        rationals = np.array([fmpq(*value.as_integer_ratio()) / int(rng.integers(1, 5)) for value in floats.tolist()])
        assert_contains(conversion.convert_rationals(rationals, count), map(arb, rationals))
        balls = [arb(value, abs(value) * 2.0 ** -int(rng.integers(0, 900))) for value in floats.tolist()]
        for sign in (-1, 1):
            assert_contains(conversion.convert_balls(balls, count), [ball.mid() + sign * ball.rad() for ball in balls])
    assert conversion.convert_balls([arb(1), arb.nan()], 3) is None
    assert conversion.convert_balls([arb((1, 1 << 40))], 3) is None


def test_scalar_conversion_contains_the_ball(rng):
    for _ in range(300):
        count, exponent = int(rng.choice([1, 2, 5, 30])), int(rng.integers(-60, 60))
        midpoint = arb((int(rng.choice([0, 1, -1, 2**27, 2**56 - 1, 1 - 2**83, 3**200])), exponent))
        ball = arb(midpoint, 0 if rng.random() < 0.5 else 2.0 ** int(rng.integers(-1000, 100)))
        block = conversion.convert_scalar(ball, count)
        for sign in (-1, 1):
            assert_contains(block, [ball.mid() + sign * ball.rad()])
        assert get_radii(block)[0] <= 1.001 * ball.rad() + 1.001 * ball.abs_upper() * arb((1, 28 * (1 - count)))
    assert conversion.convert_scalar(0.375, 3).radii is None
    assert conversion.convert_scalar(arb.nan(), 3) is None
    assert conversion.convert_scalar(arb((1, 1 << 40)), 3) is None


def test_enclosure_of_floats_contains_both_endpoints(rng):
    for _ in range(100):
        spread, exponent = int(rng.choice([1, 60, 1074])), int(rng.integers(-3, 3))
        values = rng.choice([0.5, -0.5, 0.5 - 2.0**-54, 1 - 2.0**-53, *rng.uniform(-1, 1, 4)], 6)
        values = np.ldexp(values, np.minimum(rng.integers(-spread, spread, 6), 1000))
        radii = np.ldexp(rng.random(6), int(rng.integers(-200, 100))) * rng.integers(2)
        block = conversion.enclose_floats(values, radii, exponent)
        for sign in (-1, 1):
            pairs = zip(values.tolist(), radii.tolist(), strict=True)
            assert_contains(block, [(arb(m) + sign * arb(r)) * arb((1, 28 * exponent)) for m, r in pairs])
        assert max(get_radii(block)) <= arb((1, 28 * exponent)) * (1.001 * radii.max() + abs(values).max() / 2**55)


def test_enclosure_of_floats_is_scaled_by_its_largest_radius():
    block = conversion.enclose_floats(np.array([2.0**-1000, 0]), np.array([0, 2.0**500]), 0)
    assert_contains(block, [arb((1, -1000)), arb((1, 500))])


@pytest.mark.parametrize("rounding", [np.floor, np.ceil])
def test_approximation_has_bounded_limbs_if_rint_follows_a_directed_rounding_mode(monkeypatch, rounding):
    monkeypatch.setattr(np, "rint", rounding)
    assert np.abs(conversion.approximate_floats(np.array([0.125, 0.875]), 0).limbs).max() <= 2**27
