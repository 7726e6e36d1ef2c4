"""The residual of a refinement is enclosed, however inaccurate the corrections are."""

import numpy as np
import pytest

from certlm.core.arithmetic.limbs import refinement
from certlm.core.arithmetic.limbs.blocks import Block
from certlm.core.arithmetic.limbs.matrices import SparseBlockMatrix
from certlm.core.arithmetic.precision import use_precision
from tests.core.arithmetic.limbs.sampling import (
    REFERENCE_BITS,
    get_midpoints,
    get_radii,
)


def create_scalar_block(limbs, exponent, radius=0):
    return Block(np.array(limbs)[:, None], exponent, np.full(1, float(radius)) if radius else None)


def create_scalar_matrix(entry):
    return SparseBlockMatrix(entry, np.array([0]), np.array([0, 1]), 1)


@pytest.mark.parametrize(("matrix_radius", "residual_radius"), [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize(("limbs", "exponent"), [([15], 1), ([20], 1), ([0, 10], 2)])
def test_residual_in_floats_is_attained_at_the_endpoints(matrix_radius, residual_radius, limbs, exponent):
    entry, correction = create_scalar_block([3], 2, matrix_radius), create_scalar_block([5], -1)
    residual = create_scalar_block(limbs, exponent, residual_radius)
    result = refinement._bound_residual_in_floats(create_scalar_matrix(entry), correction, residual)
    with use_precision(REFERENCE_BITS):
        expected = (abs(limbs[-1] - 15) + 5 * matrix_radius) * 2**28 + get_radii(residual)[0]
        assert expected <= get_radii(result)[0] <= 1.001 * expected + 1


@pytest.mark.parametrize("radius", [0, 2.0**-200])
def test_residual_in_floats_covers_the_approximation_of_the_residual(radius):
    residual = create_scalar_block([1, *[0] * 29], 0, radius)
    one = create_scalar_block([1], 0)
    result = refinement._bound_residual_in_floats(create_scalar_matrix(one), one, residual)
    assert residual.approximation_error <= get_radii(result)[0] < 2 * residual.approximation_error


@pytest.mark.parametrize("solver_error", [0, 2.0**-20, 0.4])
@pytest.mark.parametrize(("matrix_exponent", "right_exponent"), [(0, 0), (2, -3), (-2, 40)])
def test_solution_and_residual_satisfy_the_equation(solver_error, matrix_exponent, right_exponent):
    entry, right = create_scalar_block([3, 1], matrix_exponent), create_scalar_block([7, 5, 1], right_exponent)
    factor = (1 + solver_error) / float(get_midpoints(entry)[0])
    with use_precision(140):
        solution, residual = refinement.refine_block_solution(
            create_scalar_matrix(entry), lambda values: factor * values, right
        )
    with use_precision(REFERENCE_BITS):
        (a,), (b,), (x,), (r,) = map(get_midpoints, (entry, right, solution, residual))
        radius = get_radii(residual)[0] + a * get_radii(solution)[0]
        assert abs(b - a * x - r) <= radius
        assert abs(r) + radius < b * (0.5 if solver_error > 0.1 else 2.0**-100)
