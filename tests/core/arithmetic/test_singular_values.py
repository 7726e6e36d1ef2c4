import random

import numpy as np
import pytest
from flint import arb, fmpq, fmpq_mat
from scipy import sparse

from certlm.core.arithmetic import singular_values
from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.linear_solvers import (
    PREFERS_DENSE_INVERSE,
    DenseInverseSolver,
    SingularValueSolver,
    SparsityPattern,
    create_verified_solver,
)
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.singular_values import bound_eigenvalue, bound_min_singular_value, bound_residual_norm
from certlm.core.arithmetic.vector import to_balls
from certlm.errors import UndecidedError
from tests.soundness.containment import contains_value, is_narrow


def build_laplacian(side):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(line, line)


def create_solver(matrix, radius=0, solver_type=create_verified_solver):
    size = matrix.shape[0]
    rows, columns = (
        index.astype(np.intp) for index in sparse.csr_array(abs(matrix) + sparse.eye_array(size)).nonzero()
    )
    order = np.lexsort((columns, rows))
    pattern = SparsityPattern(size, rows[order], columns[order])
    return solver_type(pattern, to_balls(sparse.csr_array(matrix)[pattern.rows, pattern.columns]) + arb(0, radius))


def is_exactly_positive_definite(matrix):
    return all(fmpq_mat(matrix[:size, :size].tolist()).det() > 0 for size in range(1, len(matrix) + 1))


LAPLACIAN, IDENTITY = build_laplacian(26), sparse.eye_array(26**2)
CONVECTION = sparse.diags_array([3.0, -3.0], offsets=[1, -1], shape=LAPLACIAN.shape)
CONSTRAINTS = sparse.eye_array(100, 26**2) - sparse.eye_array(100, 26**2, k=1)
MATRICES = {
    "biharmonic": LAPLACIAN @ LAPLACIAN,
    "helmholtz": LAPLACIAN - IDENTITY / 4,
    "nonsymmetric": LAPLACIAN - IDENTITY / 4 + CONVECTION,
    "saddle_point": sparse.block_array([[LAPLACIAN, CONSTRAINTS.T], [CONSTRAINTS, None]]),
    "permuted": sparse.csr_array(LAPLACIAN - IDENTITY / 4)[np.random.default_rng(0).permutation(26**2)],
    "scaled_rows": sparse.diags_array(2.0 ** (np.arange(26**2) % 7 * 5)) @ (LAPLACIAN - IDENTITY / 4),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("uses_limbs", [False, True])
def test_large_non_h_matrix_is_solved(name, uses_limbs):
    matrix = MATRICES[name]
    expected = np.random.default_rng(0).integers(1, 100, matrix.shape[0]).astype(float)
    with use_precision(160), use_limbs(uses_limbs):
        solver = create_solver(matrix)
        actual = solver.solve(to_balls(matrix @ expected))
        if name != "scaled_rows":  # its transposed product is inexact in binary64
            assert contains_value(solver.solve(to_balls(matrix.T @ expected), True), expected.astype(int).tolist())
    assert isinstance(solver, SingularValueSolver) and solver.is_positive_definite() == (name == "biharmonic")
    assert contains_value(actual, expected.astype(int).tolist()) and is_narrow(actual, 100)


@pytest.mark.parametrize("uses_limbs", [False, True])
@pytest.mark.parametrize("bits", [40, 64, 200])
def test_interval_matrix_encloses_solution_of_vertex_matrix(bits, uses_limbs):
    matrix, expected = sparse.csr_array(MATRICES["nonsymmetric"]), np.arange(26**2) % 7
    vertex = matrix + (matrix != 0) * 2.0**-30
    with use_precision(bits), use_limbs(uses_limbs):
        solver = create_solver(matrix, 2.0**-30)
        for is_transposed, right in ((False, vertex @ expected), (True, vertex.T @ expected)):
            actual = solver.solve(to_balls(right), is_transposed)
            assert contains_value(actual, expected.tolist()) and is_narrow(actual, 6)


@pytest.mark.parametrize("estimate_factor", [1, 1.3, 1.34, 2, 19.9, 20.1, 1000])
def test_bound_holds_for_any_estimate(estimate_factor):
    rng = np.random.default_rng(0)
    for index in range(18):
        matrix = rng.integers(-(2**48), 2**48, (size := rng.integers(1, 7), size))
        matrix = [matrix, matrix + matrix.T, matrix + 2**50 * np.eye(size, dtype=int)][index % 3]
        singular_value = np.linalg.svd(matrix, compute_uv=False)[-1]
        try:
            lower, is_definite = bound_min_singular_value(sparse.csr_array(matrix), singular_value * estimate_factor)
        except UndecidedError:
            assert estimate_factor > 20
            continue
        exact, identity = matrix.astype(object), np.eye(size, dtype=object)
        assert float(lower) > singular_value / 21 and is_exactly_positive_definite(
            exact.T @ exact - identity * lower**2
        )
        assert not is_definite or is_exactly_positive_definite(exact + exact.T - identity * (2 * lower))


def test_residual_bound_contains_exact_residual_of_fixed_point_factor():
    rng = np.random.default_rng(1)
    for size in (1, 2, 5, 9):
        numerators, is_negative = rng.integers(-(2**44), 2**44, (size, size)), rng.random(size) < 0.5
        exact = numerators.astype(object) * fmpq(1, 2**20)
        product = exact * np.where(is_negative, -1, 1).astype(object) @ exact.T
        matrix = np.array([[int(entry.floor()) for entry in row] for row in product]) + 1000 * np.eye(size, dtype=int)
        bound = bound_residual_norm(sparse.csr_array(matrix), sparse.csr_array(numerators / 2**20), is_negative)
        assert abs(matrix.astype(object) - product).sum(axis=1).max() <= bound <= 1000 + 6 * size


def test_incorrect_factorization_proves_nothing(monkeypatch):
    factor = sparse.eye_array(2, format="csr") * 2.0**20
    monkeypatch.setattr(singular_values, "_factorize_symmetric", lambda _: (factor, np.zeros(2, bool)))
    assert bound_eigenvalue(sparse.csr_array(np.array([[1, 1], [1, 1]]) << 40), 2**30, 0) <= 0


def test_singular_matrix_is_rejected():
    rng = random.Random(0)
    for size in (2, 5, 30):
        matrix = np.array([[rng.randint(-9, 9) for _ in range(size)] for _ in range(size)], float)
        matrix[:, 0] = matrix[:, 1:] @ np.arange(1, size)
        with use_precision(100), pytest.raises(UndecidedError):
            create_solver(sparse.csr_array(matrix), solver_type=SingularValueSolver)


def test_large_singular_or_wide_matrix_is_rejected():
    with use_precision(100):
        for matrix, radius in ((LAPLACIAN - 4 * IDENTITY, 0), (MATRICES["helmholtz"], 0.05)):
            with pytest.raises(UndecidedError, match="not proved invertible"):
                create_solver(matrix, radius)


def test_method_selection_below_dense_limit():
    matrix = build_laplacian(11) - sparse.eye_array(121) / 2
    with use_precision(53):
        assert isinstance(create_solver(matrix), SingularValueSolver)
        assert isinstance(create_solver(matrix, 1e-5), DenseInverseSolver)
        with PREFERS_DENSE_INVERSE.set(True):
            assert isinstance(create_solver(matrix), DenseInverseSolver)


@pytest.mark.parametrize(("entry", "is_subtracted"), [(fmpq(511, 1024), False), (2**29 + fmpq(511, 1024), True)])
def test_residual_bound_covers_the_low_limbs_of_a_dense_factor(entry, is_subtracted):
    product, factor = 20 * entry * entry, sparse.csr_array(np.full((20, 20), float(entry)))
    integer = int(product.floor()) * is_subtracted
    bound = bound_residual_norm(sparse.csr_array(np.full((20, 20), integer)), factor, np.zeros(20, bool))
    assert 20 * (product - integer) <= bound < 2**14


def test_residual_bound_uses_the_largest_row_and_detects_overflow():
    factor, is_negative = sparse.eye_array(2, format="csr"), np.zeros(2, bool)
    assert 1000 <= bound_residual_norm(sparse.csr_array([[1001, 0], [0, 2]]), factor, is_negative) < 1010
    with pytest.raises(UndecidedError, match="overflows"):
        bound_residual_norm(sparse.csr_array([[2**62 + 1, 2**62], [0, 2]]), factor, is_negative)


def test_structurally_singular_matrix_is_undecided():
    with pytest.raises(UndecidedError, match="structurally singular"):
        singular_values._move_large_entries_to_diagonal(sparse.csr_array([[1, 1], [0, 0]]))
