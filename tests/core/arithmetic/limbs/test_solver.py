"""Sparse solves in limbs contain the solutions at the endpoints of the matrix and the right-hand side."""

import numpy as np
import pytest
import scipy.sparse
from flint import arb, arb_mat

from certlm.core.arithmetic import vector as vectors
from certlm.core.arithmetic.limbs import conversion
from certlm.core.arithmetic.limbs.blocks import REQUIRED_BITS, Block
from certlm.core.arithmetic.limbs.solver import HMatrixSystem, LimbSolver
from certlm.core.arithmetic.limbs.vector import LimbVector, use_limbs
from certlm.core.arithmetic.linear_solvers import SparsityPattern, create_verified_solver
from certlm.core.arithmetic.precision import use_precision
from certlm.errors import UndecidedError
from tests.core.arithmetic.limbs.sampling import (
    assert_contains,
    assert_relative_radius,
    sample_endpoints,
)


def create_system(size, offsets, diagonal):
    matrix = scipy.sparse.diags_array([-1.0, diagonal, -0.9], offsets=offsets, shape=(size, size)).tocsr().tocoo()
    return SparsityPattern(size, matrix.row.astype(np.intp), matrix.col.astype(np.intp)), matrix.data


@pytest.mark.parametrize("offsets", [(-1, 0, 1), (-3, 0, 2)])
def test_solve_contains_the_solutions_at_endpoints(rng, offsets):
    pattern, floats = create_system(10, offsets, 1.9)
    for bits, required_bits, radius in ((10, 10, 0), (56, 12, 0), (56, 12, 1e-6), (120, 120, 0), (300, 300, 0)):
        entries = conversion.convert_balls([arb(value, radius) / 3 for value in floats.tolist()], 14)
        right = conversion.convert_balls([arb(value, radius) * 2**90 for value in rng.normal(size=10).tolist()], 14)
        matrix = np.full((10, 10), arb(0))
        matrix[pattern.rows, pattern.columns] = sample_endpoints(rng, entries)
        operand = arb_mat(10, 1, sample_endpoints(rng, right))
        for transposed in (False, True):
            with use_precision(bits), use_limbs(), REQUIRED_BITS.set(required_bits):
                solution = LimbSolver(pattern, entries, None).solve(LimbVector(right), transposed).block
            assert_contains(solution, arb_mat((matrix.T if transposed else matrix).tolist()).solve(operand).entries())
            assert_relative_radius(solution, 8 if radius else required_bits - 8)


def test_limb_solver_rejects_a_matrix_that_may_be_singular():
    pattern = SparsityPattern(2, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))
    for entries in ([arb(1, 0.2), arb(-1), arb(-0.9), arb(1)], [arb(1), arb(-1, 0.2), arb(-0.9), arb(1)]):
        with pytest.raises(UndecidedError, match="H-matrix"):
            LimbSolver(pattern, conversion.convert_balls(entries, 3), None)


def test_limb_solver_rejects_a_row_above_the_term_limit(monkeypatch):
    pattern, floats = create_system(10, (-1, 0, 1), 3.0)
    entries = conversion.convert_floats(floats, 3)
    monkeypatch.setattr("certlm.core.arithmetic.limbs.solver.MAX_SPARSE_TERMS", 2)
    with pytest.raises(UndecidedError, match="has 3 entries; limbs allow 2"):
        LimbSolver(pattern, entries, None)


def test_solve_of_another_matrix_uses_another_solver():
    pattern, floats = create_system(100, (-1, 0, 1), 0.3)
    with use_precision(300), use_limbs():
        values, expected = vectors.to_balls(floats), vectors.to_balls(np.arange(100.0))
        solution = create_verified_solver(pattern, values).solve(pattern.multiply_vector(values, expected))
        assert all(ball.contains(index) and ball.rad() < 1e-20 for index, ball in enumerate(solution))


def create_scalar_system(exponent):
    return HMatrixSystem(SparsityPattern(1, np.array([0]), np.array([0])), Block(np.array([[4]]), exponent))


def test_image_of_the_comparison_matrix_is_rounded_down_twice():
    system = create_scalar_system(0)
    assert 1 - 2.0**-47 < system.image[0] / (system.matrix.entries.lower_magnitudes[0] * system.v[0]) < 1 - 3 * 2.0**-50


def test_error_of_a_solve_is_scaled_by_the_exponent_of_the_matrix():
    solution = create_scalar_system(-2).solve(Block(np.array([[8]]), 0, np.array([4.0])))
    assert_contains(solution, [arb((3, 56))])
    with pytest.raises(UndecidedError, match="out of range"):
        create_scalar_system(9)
