"""The two-point problem on [0, 1] with constant coefficients, against its closed form."""

import mpmath
import numpy as np
import pytest
from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.spaces.functions import two_point
from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.two_point import FLUX, VALUE, get_green_kernels, solve_two_point
from certlm.errors import UndecidedError
from tests.core.spaces.functions.rational_reference import create_polynomial


@pytest.fixture(autouse=True)
def use_low_precision():
    with use_precision(24):
        yield


def create_constant_model(value, radius=0):
    return FunctionModel(create_polynomial(value), arb(radius))


def compute_solution(b, q, t):
    """u and p for f = 1 and g = 0."""
    rate = mpmath.sqrt(b * q)
    scale = q * mpmath.cosh(rate / 2)
    return 1 / q - mpmath.cosh(rate * (t - 0.5)) / scale, -rate * mpmath.sinh(rate * (t - 0.5)) / (b * scale)


@pytest.mark.parametrize("row", [VALUE, FLUX])
@pytest.mark.parametrize(("b_radius", "q_radius"), [(0, 0), (0.25, 0), (0, 1), (0.25, 1)])
def test_solution_contains_those_for_the_extreme_coefficients(row, b_radius, q_radius):
    b, q = create_constant_model(1, b_radius), create_constant_model(2, q_radius)
    solution = solve_two_point(b, q, create_constant_model(1), row, VALUE)
    for t in (0, 0.5):
        value = solution.enclose_value(fmpq(*t.as_integer_ratio()))
        for b_sign, q_sign in ((1, -1), (-1, 1), (1, 1), (-1, -1)):
            assert value.contains(float(compute_solution(1 + b_sign * b_radius, 2 + q_sign * q_radius, t)[row]))
    assert solution.sup_radius < 4 * b_radius + q_radius + 0.001


@pytest.mark.parametrize("row", [VALUE, FLUX])
def test_radius_solves_the_coupled_inequalities(row):
    """The suprema satisfy S <= S0 + C S. Samples cannot detect an omitted term, since the row norms overestimate."""
    b, q, source = create_constant_model(1, 0.25), create_constant_model(2, 1), create_constant_model(1)
    kernels = get_green_kernels(b, q)
    coupling = np.array([[float(kernel.row_norm) for kernel in pair] for pair in kernels]) * [1, 0.25]
    suprema = [
        float(kernel.apply_operator(source).bound_supremum())
        if index == row
        else float(kernel.bound_image(source, kernel.integrate_terms(source)))
        for index, (kernel, _) in enumerate(kernels)
    ]
    expected = (coupling @ np.linalg.solve(np.eye(2) - coupling, suprema))[row]
    assert 1 <= float(solve_two_point(b, q, source, row, VALUE).sup_radius) / expected < 1.01


@pytest.mark.parametrize("row", [VALUE, FLUX])
@pytest.mark.parametrize(("b_radius", "q_radius"), [(0, 12), (8, 0)])
def test_ball_with_a_singular_member_is_undecided(row, b_radius, q_radius):
    """Both balls contain coefficients with b q = -pi**2."""
    b, q = create_constant_model(1, b_radius), create_constant_model(2, q_radius)
    with pytest.raises(UndecidedError, match="not proved invertible on the ball"):
        solve_two_point(b, q, create_constant_model(1), row, VALUE)


@pytest.mark.parametrize("term_count", [0, 1, 2])
def test_truncated_flux_is_covered_by_its_defect(monkeypatch, term_count):
    monkeypatch.setattr(limits, "SERIES_DEGREE", term_count)
    flux = two_point._enclose_flux(create_constant_model(1), create_constant_model(2), FunctionModel.integrate_left)
    assert flux.enclose_value(fmpq(1)).contains(float(mpmath.cosh(mpmath.sqrt(2))))
    assert flux.sup_radius < 5 / 5**term_count


def test_norm_product_is_rounded_up():
    value = 2**50 + 1
    bound = two_point._bound_norm_product(create_polynomial(value, exponent=-50), create_polynomial(1))
    assert fmpq(value, 2**50) <= bound.fmpq() < fmpq(101, 100)


def test_coupling_uses_the_upper_endpoint_of_the_deviation():
    b, q = create_constant_model(1), create_constant_model(2, 1)
    expected = solve_two_point(b, q, b, VALUE, VALUE).sup_radius
    q.get_l2_deviation = lambda: arb(0.5, 0.5)
    assert 0.999 < solve_two_point(b, q, b, VALUE, VALUE).sup_radius / expected < 1.001
