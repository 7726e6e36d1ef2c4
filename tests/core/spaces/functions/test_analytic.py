"""The Bernstein ellipse is covered completely, and the interpolation error follows its formula."""

import cmath

import pytest
from flint import acb, arb, fmpq

from certlm.core.spaces.functions import analytic
from tests.core.spaces.functions.rational_reference import assert_contains, assert_tight_bound

pytestmark = pytest.mark.usefixtures("low_precision")


@pytest.mark.parametrize("parameter", [fmpq(5, 4), fmpq(5)])
def test_interpolation_error_is_the_bernstein_bound(parameter):
    error = analytic.EllipseBound(float(parameter), arb(3)).bound_interpolation_error(7)
    assert_tight_bound(error, 4 * 3 / (parameter - 1) / parameter**7)


@pytest.mark.parametrize("parameter", [1.5, 4])
@pytest.mark.parametrize("scale", [0.9999, 1.1])
def test_bound_is_finite_only_if_the_pole_is_outside_the_ellipse(parameter, scale):
    for index in range(13):
        point = cmath.rect(parameter, cmath.pi * index / 12)
        pole = acb((point + 1 / point) / 2 * scale)
        bound = analytic._bound_on_ellipse(lambda z, _, pole=pole: 1 / (z - pole), parameter, 0)
        assert (bound is None) == (scale < 1)


@pytest.mark.parametrize("pole", [-1, -0.3, 0.3, 1])
def test_every_section_is_covered(pole):
    assert analytic.bound_on_ellipses(lambda _, section: 1 / (section - pole), has_sections=True) == []


def test_bound_covers_the_largest_function_at_the_vertex():
    ellipses = analytic.bound_on_ellipses(lambda z, _: z, lambda z, _: 3 * z, lambda z, _: z)
    assert len(ellipses) > 10
    assert all(1 <= bound / (1.5 * (parameter + 1 / parameter)) < 1.5 for parameter, bound in ellipses)


@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        ("asinh", 2j, False),
        ("asinh", acb(0, arb(0.75, 0.5)), False),
        ("asinh", 0.5j, True),
        ("asinh", 1 + 2j, True),
        ("sqrt", -1, False),
        ("sqrt", 1, True),
        ("sin", 2.0**300, False),
        ("sin", arb(0, 2.0**300), False),
        ("reciprocal", 2.0**300, True),
    ],
)
def test_value_is_not_finite_on_a_branch_cut_or_for_a_huge_argument(name, argument, expected):
    assert analytic.evaluate_analytic(name, acb(argument)).is_finite() == expected


@pytest.mark.parametrize("scale", [0, 1])
def test_selected_degree_has_the_returned_error(scale):
    ellipses = [analytic.EllipseBound(2, arb(1024)), analytic.EllipseBound(4, arb(2048))]
    degree, error = analytic.select_degree(ellipses, arb(scale), 20)
    assert degree == (16 if scale else 11)
    assert_tight_bound(error, fmpq(4 * 2048, 3 * 4**degree))


def test_interpolation_recovers_every_coefficient():
    values = [1 + 2 * x + 3 * (2 * x * x - 1) + 4 * (4 * x * x - 3) * x for x in analytic.list_nodes(3)]
    for ball, expected in zip(analytic.interpolate_values(values), [1, 2, 3, 4], strict=True):
        assert_contains(ball, expected)
        assert ball.rad() < 0.01
