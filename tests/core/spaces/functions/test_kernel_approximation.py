"""Each error term of the approximation of a kernel, isolated from the others."""

import math

import pytest
from flint import acb, arb, arb_mat, fmpq

from certlm.core.spaces.functions import analytic
from certlm.core.spaces.functions import kernel_approximation as approximation
from tests.core.spaces.functions.rational_reference import (
    THREE_PIECES,
    UNIT_INTERVAL,
    assert_tight_bound,
    expand_series,
    measure_distance,
)
from tests.soundness.function_models import CAUCHY, DIFFERENCE, ZERO_NODE

pytestmark = pytest.mark.usefixtures("low_precision")


def test_formula_is_mapped_to_the_interval():
    value = approximation._compile_formula(CAUCHY, THREE_PIECES)(acb(-1), acb(1))  # t = -1 and s = 2
    assert value == 0.25


@pytest.mark.parametrize("degree", [1, 6])
def test_tensor_interpolation_error_includes_the_lebesgue_constant(monkeypatch, degree):
    monkeypatch.setattr(approximation, "_bound_on_ellipses", lambda *_: [analytic.EllipseBound(2, arb(1))])
    monkeypatch.setattr(analytic, "select_degree", lambda *_: (degree, arb(3)))
    matrix, error = approximation._interpolate_formula(DIFFERENCE, UNIT_INTERVAL, 16)
    assert error.contains(3 * (2 + 2 / math.pi * math.log(degree + 1)))
    assert error.rad() < 0.01
    assert (matrix.nrows(), matrix.ncols()) == (degree + 1, degree + 1)
    assert matrix[1, 0].contains(0.5) and matrix[0, 1].contains(-0.5)


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_factorization_error_covers_the_omitted_rank_and_the_radii(scale):
    matrix = arb_mat([[4, 2, 0], [2, 2, 0], [0, 0, arb(2.0**-12, 2.0**-13)]]) * scale
    columns, rows, error = approximation._factorize_matrix(matrix, 8)
    assert len(columns) == len(rows) == 2
    assert_tight_bound(error / scale, fmpq(3, 2**13))


@pytest.mark.parametrize("interpolation_error", [0, 1])
def test_kernel_error_is_the_sum_of_both_errors(monkeypatch, interpolation_error):
    matrix = arb_mat([[1, 0], [0, 2.0**-20]])
    monkeypatch.setattr(approximation, "_interpolate_formula", lambda *_: (matrix, arb(interpolation_error)))
    terms, error = approximation._approximate_terms(CAUCHY, UNIT_INTERVAL, 8)
    assert len(terms) == 1
    assert_tight_bound(error, interpolation_error + fmpq(1, 2**20))


@pytest.mark.parametrize("formulas", [(CAUCHY, ZERO_NODE), (ZERO_NODE, CAUCHY)])
def test_kernel_error_is_that_of_the_worse_side(monkeypatch, formulas):
    monkeypatch.setattr(approximation, "_approximate_terms", lambda formula, *_: ([], arb(int(formula is CAUCHY))))
    assert approximation.approximate_kernel.__wrapped__(*formulas, UNIT_INTERVAL, 8).error == 1


@pytest.mark.parametrize("size", [3, 24])
def test_series_is_restricted_to_each_piece(size):
    coefficients = list(range(1, size + 1))
    (model,) = approximation._restrict_series([list(map(arb, coefficients))], THREE_PIECES, 16)
    expected = expand_series(coefficients, fmpq(-1), fmpq(2))
    assert measure_distance(model.polynomial, [expected] * 3) <= model.sup_radius.fmpq() < fmpq(size**2, 500)
