import random

import numpy as np
import pytest
from flint import arb, fmpq, fmpq_mat

from certlm.core.arithmetic.limbs.vector import store_numbers, use_limbs
from certlm.core.arithmetic.linear_solvers import (
    DenseInverseSolver,
    HMatrixSolver,
    SingularValueSolver,
    SparsityPattern,
    TridiagonalFactors,
    TridiagonalSolver,
    _select_methods,
    bound_inverse_scales,
    create_verified_solver,
)
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array, to_balls
from certlm.errors import UndecidedError
from tests.soundness.containment import contains_value, get_midpoint, get_upper_bound, is_narrow

parametrize_solvers = pytest.mark.parametrize(
    "solver_type", [TridiagonalSolver, HMatrixSolver, SingularValueSolver, DenseInverseSolver]
)


def to_sparse(matrix):
    rows, columns = np.nonzero((matrix != 0) | np.eye(len(matrix), dtype=bool))
    return SparsityPattern(len(matrix), rows, columns), matrix[rows, columns]


def create_solver(solver_type, matrix, width=0):
    pattern, values = to_sparse(matrix)
    return solver_type(pattern, to_balls(values) + arb(0, width))


def generate_rationals(rng, *shape):
    return create_object_array(fmpq(rng.randint(-20, 20), rng.randint(1, 7)) for _ in range(np.prod(shape))).reshape(
        shape
    )


def generate_h_matrix(rng, solver_type, size, symmetric=False):
    """Return a row diagonally dominant matrix with scaled columns, which is an H-matrix."""
    matrix = generate_rationals(rng, size, size)
    if solver_type is TridiagonalSolver:
        matrix *= abs(np.subtract(*np.indices(matrix.shape))) <= 1
    if symmetric:
        matrix += matrix.T.copy()
    signs = [1 if symmetric else rng.choice([-1, 1]) for _ in matrix]
    np.fill_diagonal(matrix, (abs(matrix).sum(axis=1) + fmpq(1, 3)) * np.array(signs, object))
    scales = create_object_array(fmpq(rng.randint(1, 9), 3) for _ in matrix)
    return matrix * (np.outer(scales, scales) if symmetric else scales)


def solve_exactly(matrix, right_hand_side):
    return fmpq_mat(matrix.tolist()).solve(fmpq_mat(len(right_hand_side), 1, list(right_hand_side))).entries()


@parametrize_solvers
@pytest.mark.parametrize("transposed", [False, True])
def test_solution_is_enclosed_and_tight_at_high_precision(solver_type, transposed):
    for seed in range(25):
        rng = random.Random(seed)
        size, scale = rng.choice([1, 2, 3, 7, 15]), fmpq(10) ** rng.choice([0, 0, -400, 400])
        matrix, right_hand_side = generate_h_matrix(rng, solver_type, size) * scale, generate_rationals(rng, size)
        expected = solve_exactly(matrix.T if transposed else matrix, right_hand_side)
        for bits in (rng.randint(2, 10), rng.randint(10, 60), 200):
            with use_precision(bits):
                try:
                    actual = create_solver(solver_type, matrix).solve(to_balls(right_hand_side), transposed)
                except UndecidedError:
                    assert bits < 30
                    continue
            assert contains_value(actual, expected) and (bits < 200 or is_narrow(actual, 170))


@parametrize_solvers
def test_interval_system_encloses_vertex_solutions(solver_type):
    rng, width = random.Random(0), fmpq(1, 1024)
    for size in (1, 2, 5):
        matrix, right_hand_side = generate_h_matrix(rng, solver_type, size), generate_rationals(rng, size) + 30
        with use_precision(64):
            actual = create_solver(solver_type, matrix, width).solve(to_balls(right_hand_side) + arb(0, width))
        assert is_narrow(actual, 2)
        for _ in range(20):
            signs = np.array([[rng.choice([-width, width]) for _ in range(size + 1)] for _ in range(size)])
            assert contains_value(
                actual, solve_exactly(matrix + signs[:, 1:] * (matrix != 0), right_hand_side + signs[:, 0])
            )


@parametrize_solvers
def test_singular_matrix_is_rejected(solver_type):
    for seed in range(30):
        rng = random.Random(seed)
        matrix = generate_h_matrix(rng, solver_type, rng.choice([1, 2, 3, 6, 15]))
        if seed % 2:  # weakly dominant, the boundary case of an H-matrix
            matrix = -abs(matrix)
        np.fill_diagonal(matrix, matrix.diagonal() - matrix.sum(axis=1))
        for bits in (2, rng.randint(3, 60), 200):
            with use_precision(bits), pytest.raises(UndecidedError):
                create_solver(solver_type, matrix)


@parametrize_solvers
@pytest.mark.parametrize("entry", [arb(1, 2), arb("nan"), arb(0, "inf")])
def test_interval_matrix_containing_singular_matrix_is_rejected(solver_type, entry):
    with use_precision(64), pytest.raises(UndecidedError):
        solver_type(to_sparse(np.eye(2))[0], create_object_array([arb(1), entry]))


def test_nonsingular_non_h_matrix_uses_dense_inverse():
    matrix = np.array([[1, 2, 2], [2, 1, 2], [2, 2, 1]], object) * fmpq(1)
    with use_precision(64):
        with pytest.raises(UndecidedError):
            create_solver(HMatrixSolver, matrix)
        assert contains_value(
            create_solver(create_verified_solver, matrix).solve(to_balls(matrix.sum(axis=1))), [1, 1, 1]
        )
        assert not create_solver(create_verified_solver, matrix).is_positive_definite()
        permutation = np.array([[0, 1], [1, 0]], object)
        assert contains_value(
            create_solver(create_verified_solver, permutation).solve(to_balls(np.array([3, 5]))), [5, 3]
        )


@parametrize_solvers
def test_positive_definiteness_and_inverse_diagonal_bounds(solver_type):
    for seed in range(12):
        rng = random.Random(seed)
        matrix = generate_h_matrix(rng, solver_type, size := rng.choice([1, 2, 3, 8]), symmetric=True)
        inverse = fmpq_mat(matrix.tolist()).inv()
        with use_precision(64):
            solver = create_solver(solver_type, matrix)
            assert solver.is_positive_definite()
            for i, bound in enumerate(solver.bound_inverse_diagonal()):
                assert (
                    1
                    <= get_upper_bound(bound) / get_midpoint(inverse[i, i])
                    < (1e4 if solver_type in (HMatrixSolver, SingularValueSolver) else 1 + 1e-9)
                )
            matrix[(rng.randrange(size),) * 2] *= -1
            assert not create_solver(solver_type, matrix).is_positive_definite()


@pytest.mark.parametrize("solver_type", [TridiagonalSolver, SingularValueSolver, DenseInverseSolver])
def test_positive_diagonal_does_not_imply_definiteness(solver_type):
    with use_precision(64):
        assert not create_solver(solver_type, np.array([[1, 2], [2, 3]], object)).is_positive_definite()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("grid", [(2000,), (40, 40)])
def test_large_convection_diffusion_system_is_solved(grid, transposed):
    size, rng = int(np.prod(grid)), random.Random(0)
    rows, columns = np.divmod(np.arange(size * 5), 5)
    offsets = np.array([-grid[0], -1, 0, 1, grid[0]])[columns]
    in_bounds = (rows + offsets >= 0) & (rows + offsets < size)
    rows, offsets = rows[in_bounds], offsets[in_bounds]
    weights = {0: fmpq(2 * len(grid)), 1: fmpq(-2, 3), -1: fmpq(-4, 3)} if len(grid) > 1 else {0: fmpq(2)}
    values = create_object_array(weights.get(offset, fmpq(-1)) for offset in offsets.tolist())
    expected, right_hand_side = generate_rationals(rng, size), np.full(size, fmpq(0))
    target_indices, source_indices = (rows + offsets, rows) if transposed else (rows, rows + offsets)
    np.add.at(right_hand_side, target_indices, values * expected[source_indices])
    with use_precision(160):
        actual = create_verified_solver(SparsityPattern(size, rows, rows + offsets), to_balls(values)).solve(
            to_balls(right_hand_side), transposed
        )
    assert contains_value(actual, expected) and is_narrow(actual, 110)


@pytest.mark.parametrize("solver_type", [TridiagonalSolver, HMatrixSolver, DenseInverseSolver, create_verified_solver])
def test_off_diagonal_ball_uses_max_magnitude(solver_type):
    with use_precision(64), pytest.raises(UndecidedError):
        solver_type(to_sparse(np.ones((2, 2)))[0], create_object_array([arb(1), arb(0.5, 1), arb(1), arb(1)]))


def test_large_tridiagonal_matrix_needs_no_diagonal_dominance():
    matrix = np.eye(700, dtype=int) + 2 * (np.eye(700, k=1, dtype=int) - np.eye(700, k=-1, dtype=int))
    with use_precision(128):
        actual = create_solver(create_verified_solver, matrix).solve(to_balls(matrix.sum(axis=1)))
    assert contains_value(actual, [1] * 700) and is_narrow(actual, 90)


def test_bandwidth_is_the_largest_distance_from_the_diagonal():
    assert SparsityPattern(3, np.array([0, 1, 1, 2]), np.array([0, 1, 2, 2])).bandwidth == 1


def test_singular_tridiagonal_matrix_has_no_float_factors():
    with pytest.raises(UndecidedError, match="singular in binary64"):
        TridiagonalFactors(np.array([1.0, 1, 1, 1, 0, 0, 1]))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_singular_value_bound_covers_the_radii_of_the_longest_row_or_column(is_transposed):
    pattern = SparsityPattern(3, np.array([0, 0, 0, 1, 2]), np.array([0, 1, 2, 1, 2]))
    values = np.array([arb(value, 2.0**-6) for value in (0.75, 0.125, 0.125, 0.75, 0.75)])
    if is_transposed:
        pattern, values = pattern.transposed_pattern[0], values[pattern.transposed_pattern[1]]
    with use_precision(12):
        solver = SingularValueSolver(pattern, values)
    (bound,) = pattern.singular_value_bounds.values()
    decrease = bound.lower - solver.min_singular_value.fmpq()
    assert 1 <= decrease / (3 * solver.values[0].rad().fmpq()) < fmpq(11, 10)


def test_inverse_scales_are_the_absolute_row_and_column_sums_of_the_inverse():
    pattern = SparsityPattern(2, np.array([0, 0, 1]), np.array([0, 1, 1]))
    values = np.array([arb(1), arb(2), arb(1)])
    left, right = bound_inverse_scales(create_verified_solver(pattern, values), pattern, values)
    assert list(map(float, [*left, *right])) == pytest.approx([3, 1, 1, 3])


@pytest.mark.parametrize("bandwidth", [1, 2])
def test_large_limb_matrix_is_eliminated_only_if_it_is_tridiagonal(monkeypatch, bandwidth):
    monkeypatch.setattr("certlm.limits.DENSE_SOLVE", 2)
    pattern = SparsityPattern(3, np.array([0, 0, 1, 2]), np.array([0, bandwidth, 1, 2]))
    with use_limbs():
        methods = list(_select_methods(pattern, store_numbers(np.ones(4))))
    assert (TridiagonalSolver in methods) == (bandwidth == 1)
