"""Each error term of g(f), isolated from the others, at 16 bits."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.spaces.functions import analytic, composition
from certlm.core.spaces.functions.composition import Range, Series, approximate_function, compose_model
from certlm.core.spaces.functions.model import FunctionModel, create_constant, create_identity
from certlm.core.spaces.functions.polynomial import Partition, Polynomial
from certlm.errors import OutsideDomainError, UndecidedError
from tests.core.spaces.functions.rational_reference import UNIT_INTERVAL, assert_tight_bound, create_polynomial

pytestmark = pytest.mark.usefixtures("low_precision")
TWO_PIECES, UNIT_RANGE = Partition([fmpq(0), fmpq(1), fmpq(2)]), Range(fmpq(0), fmpq(1))


@pytest.mark.parametrize(("low", "high"), [(1000.25, 1001.3), (-1001.3, -1000.25), (0.0003, 0.0007), (-0.3, 9.7)])
def test_rounded_range_contains_the_range_with_little_slack(low, high):
    midpoint, radius = map(float, composition._round_range("exp", arb(low), arb(high)))
    assert midpoint - radius <= low and high <= midpoint + radius
    assert 2 * radius < 1.15 * (high - low)


def test_rounded_range_excludes_the_singularity():
    span = composition._round_range("log", arb(0.001), arb(10))
    assert span.midpoint > span.radius
    with pytest.raises(UndecidedError, match="no finite enclosure"):
        composition._round_range("exp", arb(0), arb("inf"))


@pytest.mark.parametrize(("name", "expected"), [("log", 1), ("exp", np.exp(5))])
def test_slope_bound_covers_both_endpoints(name, expected):
    assert expected <= composition._bound_slope(name, Range(fmpq(3), fmpq(2))) < 1.01 * expected


def test_series_error_covers_the_truncated_coefficients(monkeypatch):
    coefficients = [arb(1), arb(0, 0.5), arb(0, 2.0**-12), arb(2.0**-13, 2.0**-14)]
    monkeypatch.setattr(analytic, "select_degree", lambda *_: (3, arb(2.0**-14)))
    monkeypatch.setattr(analytic, "interpolate_values", lambda _: coefficients)
    series = approximate_function.__wrapped__("exp", UNIT_RANGE, 8)
    assert len(series.coefficients) == 2
    assert_tight_bound(series.error, fmpq(8, 2**14))


def test_series_coefficients_have_the_requested_precision():
    assert all(ball.rad() < 2.0**-80 for ball in approximate_function("exp", UNIT_RANGE, 80).coefficients)


def test_series_value_covers_the_series_error_and_the_coefficient_radii(monkeypatch):
    monkeypatch.setattr(composition, "approximate_function", lambda *_: Series([arb(0, 1), arb(0, 2)], arb(4)))
    result = composition._evaluate_series.__wrapped__("exp", UNIT_RANGE, create_polynomial(1), 16)
    assert_tight_bound(result.sup_radius, 7)


def test_newton_step_covers_the_defect_of_a_poor_candidate(monkeypatch):
    invert_polynomial, candidates = composition._invert_polynomial.__wrapped__, iter((0.75, 0.25))
    monkeypatch.setattr(composition, "_invert_polynomial", lambda *_: create_constant(UNIT_INTERVAL, next(candidates)))
    value = invert_polynomial(UNIT_RANGE, create_polynomial(1), 64).enclose_value(fmpq(0))
    assert value.contains(1) and value.rad() < 0.1
    with pytest.raises(UndecidedError, match="not proved different from zero"):
        invert_polynomial(UNIT_RANGE, create_polynomial(1), 64)


def test_domain_is_checked_on_the_hull_of_both_extrema():
    with pytest.raises(UndecidedError) as error:
        composition._compose_on_hull("log", create_identity(UNIT_INTERVAL) - fmpq(1, 4))
    assert error.type is UndecidedError


def test_step_function_keeps_its_distinct_values():
    result = compose_model("exp", FunctionModel(Polynomial(TWO_PIECES, ((0,), (1,)), 0)))
    assert result.enclose_value(fmpq(2)).contains(np.e)
    assert result.sup_radius < 0.01


@pytest.mark.parametrize("small_index", [0, 1])
@pytest.mark.parametrize("radius", [0, 2**50])
def test_joined_pieces_cover_the_radius_and_the_rounding_of_each(monkeypatch, small_index, radius):
    """The piece of height 1 is rounded to 0 at the exponent of the piece of height 2**60, which stays exact."""
    values = [arb(2**60), arb(2**60)]
    values[small_index] = arb(1, radius)
    parts = iter(values)
    monkeypatch.setattr(composition, "_is_near_singularity", lambda *_: True)
    monkeypatch.setattr(composition, "_compose_on_hull", lambda _, model: create_constant(model.partition, next(parts)))
    result = compose_model("exp", create_constant(TWO_PIECES, 0))
    assert result.polynomial.pieces[small_index] == (0,)
    assert radius + 1 <= result.sup_radius < 1.01 * radius + 2**38


@pytest.mark.parametrize("bits", [4, 12, 20])
def test_series_is_within_its_error(bits):
    coefficients, error = approximate_function("log", Range(fmpq(3), fmpq(2)), bits)
    points = np.linspace(-1, 1, 501)
    values = np.polynomial.chebyshev.chebval(points, np.array(coefficients, float))
    assert abs(values - np.log(3 + 2 * points)).max() <= float(error) < 2.0 ** (3 - bits)


@pytest.mark.parametrize("bits", [30, 64, 200])
def test_reciprocal_from_newton_steps(bits):
    with use_precision(bits):
        value = compose_model("reciprocal", create_identity(UNIT_INTERVAL) + fmpq(1, 8)).enclose_value(fmpq(0))
    assert value.contains(8)
    assert value.rad() < 2.0 ** (16 - bits)


@pytest.mark.parametrize("heights", [(-1, 8), (8, -1)])
def test_composition_by_pieces_keeps_the_radius_of_each(heights):
    steps = Polynomial(Partition([fmpq(0), fmpq(1), fmpq(2)]), tuple((height,) for height in heights), 0)
    result = compose_model("reciprocal", FunctionModel(steps, arb(0.25)))
    for index, height in enumerate(heights):
        assert result.enclose_value(fmpq(2 * index + 1, 2)).contains(1 / (height + 0.25))
    assert result.sup_radius < 1


def test_domain_violation_is_proved_only_for_every_member():
    identity = create_identity(UNIT_INTERVAL)
    for name in ("log", "reciprocal"):
        with pytest.raises(OutsideDomainError):
            compose_model(name, identity - fmpq(1, 4))
        with pytest.raises(UndecidedError):
            compose_model(name, (identity - fmpq(1, 4)).widen(arb(0.5)))
