"""Remainder terms that random trials hide behind larger ones, and the cases that must not be proved."""

import numpy as np
import pytest
from flint import acb, arb, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.spaces.functions import analytic, polynomial
from certlm.core.spaces.functions.kernel import Kernel, KernelTerm
from certlm.core.spaces.functions.kernel_approximation import approximate_kernel
from certlm.core.spaces.functions.model import FunctionModel, create_unit_ball
from certlm.core.spaces.functions.two_point import solve_two_point
from certlm.errors import UndecidedError
from tests.core.spaces.functions.rational_reference import UNIT_INTERVAL, create_polynomial
from tests.soundness.function_models import CAUCHY

pytestmark = pytest.mark.usefixtures("low_precision")


def test_exact_zero_is_enclosed_after_inexact_divisions():
    # The means of T_2 and T_4 are -1/3 and -1/15, and T_2(1/3) = -7/9.
    one, zero_mean = create_polynomial(1), create_polynomial(2, 0, 2, 0, 5)
    balls = [
        polynomial.enclose_inner_product(one, zero_mean),
        *polynomial.enclose_inner_products([one], zero_mean),
        polynomial.enclose_value(create_polynomial(4, 1, 3), 0, fmpq(2, 3)),
    ]
    assert all(ball.contains(0) and ball.rad() < 1e-3 for ball in balls)


@pytest.mark.parametrize("factor", [arb(1, 0.25), arb(0x7FFF)])
def test_linear_combination_covers_its_factor_and_its_rounding(factor):
    result, error = polynomial.combine_polynomials([create_polynomial(12345)], [factor])
    with use_precision(64):
        assert abs(arb((result.pieces[0][0], result.exponent)) - 12345 * factor.upper()) <= error * 1.001 < 2e4


@pytest.mark.parametrize("method", [FunctionModel.round_to_precision, FunctionModel.reduce_precision])
@pytest.mark.parametrize("radius", [0, 1])
def test_rounding_adds_its_error_to_the_radius(method, radius):
    model = method(FunctionModel(create_polynomial(2**80 + 1, exponent=-80), arb(radius)))
    assert model.polynomial.bit_length <= 33
    assert model.sup_radius > radius


def test_widening_adds_to_both_radii():
    model = FunctionModel(create_polynomial(0), arb(1), arb(2)).widen(arb(4), arb(8))
    assert (model.sup_radius, model.l2_radius) == (5, 10)


def test_product_of_two_balls_of_l2_is_a_ball_of_l1():
    ball = create_unit_ball(UNIT_INTERVAL)
    square = ball * ball
    assert square.enclose_integral().contains(1)
    assert square.abs_upper() >= 1
    for operation in (square.enclose_norm, ball.bound_supremum, lambda: square * ball):
        with pytest.raises(UndecidedError):
            operation()


@pytest.mark.parametrize("degree", [2, 6, 12])
def test_ellipse_bound_covers_the_interpolation_error(degree):
    ellipses = analytic.bound_on_ellipses(lambda z, _: analytic.evaluate_analytic("reciprocal", z + acb(2)))
    assert 2.5 <= ellipses[-1].parameter < 2 + 3**0.5  # the pole lies on that ellipse
    points = np.linspace(-1, 1, 501)
    with use_precision(64):
        coefficients = analytic.interpolate_values([1 / (node + 2) for node in analytic.list_nodes(degree)])
    error = abs(np.polynomial.chebyshev.chebval(points, np.array(coefficients, float)) - 1 / (points + 2)).max()
    assert error <= min(float(ellipse.bound_interpolation_error(degree)) for ellipse in ellipses) < 1e4 * error


def test_kernel_of_low_rank_is_within_its_error():
    kernel = approximate_kernel(CAUCHY, CAUCHY, UNIT_INTERVAL, 12)
    assert len(kernel.lower) < 4
    with use_precision(64):
        for t, s in ((0, 0), (0, 1), (1, 1), (fmpq(1, 2), fmpq(1, 3))):
            value = sum(a.enclose_value(fmpq(t)) * b.enclose_value(fmpq(s)) for a, b in kernel.lower)
            assert (value + arb(0, kernel.error)).contains(arb(1 / fmpq(3 + t + s)))


@pytest.mark.parametrize(("error", "factor_radius"), [(1, 0), (0, 1)])
@pytest.mark.parametrize("radii", [(), (0, 1), (0, 0, 1)])
def test_kernel_that_is_only_a_remainder_maps_one_to_one(error, factor_radius, radii):
    """The kernel 1 and the source 1 are members."""
    terms = [KernelTerm(FunctionModel(create_polynomial(1)), FunctionModel(create_polynomial(0), arb(factor_radius)))]
    source = FunctionModel(create_polynomial(0 if radii else 1), *map(arb, radii))
    assert 1 <= Kernel(UNIT_INTERVAL, terms, terms, arb(error)).apply_operator(source).sup_radius < 2


def test_row_norm_covers_the_terms_that_it_does_not_square():
    one = FunctionModel(create_polynomial(1))
    terms = [KernelTerm(one, one), KernelTerm(one, one * 2.0**-13)]
    assert Kernel(UNIT_INTERVAL, terms, terms).row_norm >= 1 + 2.0**-13


def test_truncated_neumann_series_is_covered_by_its_defect(monkeypatch):
    monkeypatch.setattr(limits, "SERIES_DEGREE", 2)
    one = FunctionModel(create_polynomial(1))
    value = solve_two_point(one, one * 2, one, 0, 0).enclose_value(fmpq(1, 2))
    assert value.contains((1 - 1 / np.cosh(0.5**0.5)) / 2)
    assert 1e-3 < value.rad() < 0.5


def test_ball_that_contains_an_eigenvalue_is_not_proved_invertible():
    one = FunctionModel(create_polynomial(1))
    for potential in (one * -(arb.pi() ** 2), (one * -9).widen(arb(1))):
        with pytest.raises(UndecidedError, match="not proved invertible"):
            solve_two_point(one, potential, one, 0, 0)
