"""Each remainder term of a model, on constant members that attain it. The interval is [0, 4], the precision 16 bits."""

from itertools import product

import pytest
from flint import arb, fmpq

from certlm.core.spaces.functions.model import FunctionModel, Measure, create_identity
from certlm.core.spaces.functions.polynomial import Polynomial
from certlm.errors import UndecidedError
from tests.core.spaces.functions.rational_reference import (
    THREE_PIECES,
    assert_contains,
    assert_tight_bound,
    create_constant_model,
    create_polynomial,
    get_upper_endpoint,
)

pytestmark = pytest.mark.usefixtures("low_precision")
LONG_INTEGER = 2**40 + 1  # inexact at the working precision


def get_radii(model):
    return model.sup_radius, model.l2_radius, model.l1_radius


def test_radii_are_the_upper_endpoints_of_balls():
    model = FunctionModel(create_polynomial(0), *[arb(1, 0.5)] * 3)
    assert all(1.5 <= radius < 1.51 for radius in get_radii(model))


@pytest.mark.parametrize("radii", [("inf", 0, 0), (0, "inf", 0), (0, 0, "inf")])
def test_model_with_an_infinite_radius_is_not_finite(radii):
    assert not create_constant_model(1, *radii).is_finite()


@pytest.mark.parametrize("value", [3, -3, LONG_INTEGER])
def test_bounds_are_attained_by_a_constant_member(value):
    model, size = create_constant_model(value, 1, 4, 32), abs(value)
    assert_tight_bound(model.abs_upper(), size + 37)
    assert_tight_bound(model.bound_l1_norm(), 4 * (size + 1 + 2 + 8))
    assert_tight_bound(Measure(model, [arb(-1, 1), arb(4)]).bound_l1_norm(), 4 * (size + 11) + 6)
    assert_tight_bound(create_constant_model(value, 1).bound_supremum(), size + 1)
    assert_tight_bound(create_constant_model(value, 1).bound_supremum_tightly(), size + 1)
    assert_tight_bound(create_constant_model(value, 1, 4).enclose_norm(), 2 * (size + 3))


def test_measure_norm_is_rounded_up():
    assert_tight_bound(Measure(create_constant_model(2**40), [arb(1), arb(0)]).bound_l1_norm(), 2**42 + 1)


@pytest.mark.parametrize("sign", [-1, 1])
def test_tight_supremum_covers_the_larger_extremum(sign):
    steps = Polynomial(THREE_PIECES, ((0,), (5 * sign,), (-sign,)), 0)
    assert_tight_bound(FunctionModel(steps, arb(1)).bound_supremum_tightly(), 6)


def test_integrals_and_means_are_attained_by_a_constant_member():
    model = create_constant_model(3, 1, 4, 32)  # contains 3 + 1 + 2 + 8
    assert_tight_bound(model.enclose_integral(), 56)
    assert_tight_bound(model.integrate_left().enclose_value(fmpq(4)), 56)
    assert_tight_bound(model.integrate_right().enclose_value(fmpq(0)), 56)
    for mean in model.enclose_cell_means(16):  # each remainder may be concentrated on one cell of width 1/4
        assert_tight_bound(mean, 3 + 1 + 8 + 128)


def test_inner_product_is_attained_by_constant_members():
    assert_tight_bound(create_constant_model(3, 1, 4).enclose_inner_product(create_constant_model(5, 2, 2)), 4 * 6 * 8)


def test_sum_adds_the_radii():
    total = create_constant_model(1, 1, 2, 4) - create_constant_model(5, 8, 16, 32)
    assert (total.polynomial.pieces, get_radii(total)) == (((-4,),), (9, 18, 36))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ((3, 1), (5, 2), (13, 0, 0)),
        ((3, 1, 2), (5, 2, 8), (13, 46, 16)),
        ((3, 1, 0, 2), (5, 2), (13, 0, 14)),
        ((3, 1), (5, 2, 0, 2), (13, 0, 8)),
    ],
)
def test_product_has_every_cross_term(left, right, expected):
    assert get_radii(create_constant_model(*left) * create_constant_model(*right)) == expected


@pytest.mark.parametrize(("left", "right"), [((0, 1), (1, 0)), ((0, 1), (0, 1)), ((1, 0), (0, 1))])
def test_product_of_an_l1_remainder_and_an_unbounded_one_is_undecided(left, right):
    with pytest.raises(UndecidedError, match="not proved integrable"):
        create_constant_model(0, 0, *left) * create_constant_model(0, 0, *right)


def test_rounding_errors_enter_the_radius():
    model = create_constant_model(LONG_INTEGER)
    for result, expected in (
        (model + create_constant_model(2), LONG_INTEGER + 2),
        (model * 3, LONG_INTEGER * 3),
        (model.integrate_left(), LONG_INTEGER * 2),
        (model.integrate_right(), LONG_INTEGER * 2),
    ):
        remainder = result.polynomial.pieces[0][0] * fmpq(2) ** result.polynomial.exponent - expected  # T_1(2) = 0
        assert 0 < abs(remainder) <= get_upper_endpoint(result.sup_radius) < expected // 2**10


def test_identity_is_enclosed_on_every_piece():
    for point in (*THREE_PIECES.breakpoints, fmpq(0), fmpq(2, 5), fmpq(1)):
        value = create_identity(THREE_PIECES).enclose_value(point)
        assert_contains(value, point)
        assert value.rad() < 1e-3


def test_cell_means_of_the_identity_are_the_cell_midpoints():
    for mean, expected in zip(create_identity(THREE_PIECES).enclose_cell_means(3), (-0.5, 0.5, 1.5), strict=True):
        assert mean.contains(expected)
        assert mean.rad() < 0.01


def test_measure_integrals_include_the_point_masses():
    density = FunctionModel(create_polynomial(1, partition=THREE_PIECES))
    masses = [1, 2, 4, 8]
    measure = Measure(density, list(map(arb, masses)))
    total = measure + measure * (density * 2) + density  # density 4, and 3 times the masses
    for point, (method, side) in product((fmpq(0), fmpq(1)), (("integrate_left", -1), ("integrate_right", 1))):
        mass = sum(m for m, t in zip(masses, THREE_PIECES.breakpoints, strict=True) if side * (t - point) > 0)
        expected = 3 * mass + 4 * (2 - point if side > 0 else point + 1)
        assert_tight_bound(getattr(total, method)().enclose_value(point), expected)
