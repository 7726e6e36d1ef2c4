"""Each traced function has the values of NumPy and SciPy, at a point other than the traced one."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg as sl
import scipy.signal
import scipy.sparse as sp
import scipy.sparse.linalg as spl

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls, to_floats, to_rationals
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, sort_topologically
from certlm.core.problem.compiled import create_state_variable
from certlm.errors import InputError, OutsideDomainError
from certlm.modeling.compilation.function_tracing import trace_function
from certlm.modeling.tracing.trace_context import start_trace
from certlm.modeling.tracing.traced_array import TracedArray, split_complex

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning", "ignore::DeprecationWarning")

rng = np.random.default_rng(0)
POINT = rng.uniform(1, 2, 4)
A, B, b = rng.normal(size=(4, 4)), rng.normal(size=(4, 3)), rng.normal(size=4)
TALL = rng.normal(size=(12, 4))
S = sp.csr_array(A * (abs(A) > 0.5) + 5 * np.eye(4))
M, LU, SOLVE = sp.csr_matrix(S), spl.splu(sp.csc_array(A)), spl.factorized(sp.csc_array(A))
ROWS, COLUMNS = np.array([0, 1, 1, 3]), np.array([2, 1, 1, 0])


def build_dense(x):
    return A * x + 9 * np.eye(4)


def build_complex(x):
    return build_dense(x) + 1j * A.T / x


def build_sparse(x):
    return S @ sp.diags_array(x) + S.T


def assemble_by_assignment(x, constructor):
    matrix = constructor((4, 4))
    matrix[3, 0] = 2
    matrix[2:, 2:] += np.outer(x[:2], x[2:])
    for i in range(3):
        matrix[i, i] += x[i]
        matrix[i, i + 1] -= x[i] ** 2
        matrix[np.ix_([i, i + 1], [i, i + 1])] += x[i] * A[:2, :2]
    matrix[1, :] = 0
    matrix[:, 2] = x
    matrix.setdiag(x[:3] + 1, -1)
    matrix[-1, -1] = matrix[0, 0] * 2
    alias = matrix
    matrix *= x[0]
    return (alias.tocsr() @ x) + matrix.toarray()[1]


def assemble_large_dense(x):
    matrix = np.zeros((40, 40))
    for i in range(39):
        matrix[i : i + 2, i : i + 2] += x[i % 4] * np.array([[1, -1], [-1, 1]])
    return np.linalg.solve((np.eye(40) * 3 - matrix * x[0])[1:, 1:], np.ones(39))


def iterate_sparse_product(x):
    state = np.outer(x, x)
    for _ in range(20):
        state = build_sparse(x) @ state / 10
    return state


SPARSE = [
    lambda x: sp.diags([x[1:], x, 2], [-1, 0, 1], shape=(4, 4)) * x,
    lambda x: sp.diags_array([x[0], -2, x[1]], offsets=[-1, 0, 2], shape=(4, 5)).toarray(),
    lambda x: sp.diags_array(np.stack([x, x * x])[:, :3], offsets=[-1, 1]) * x @ b,
    lambda x: sp.spdiags([x, 2 * x, b], [-1, 0, 2], 4, 4).toarray(),
    lambda x: sp.dia_array((np.stack([x, b]), [1, -1]), shape=(4, 4)).toarray(),
    lambda x: sp.coo_array((x, (ROWS, COLUMNS))).toarray(),
    lambda x: sp.csr_matrix((x * 1j + 1, (ROWS, COLUMNS)), shape=(5, 4)) * x,
    lambda x: sp.csc_array((x, [0, 2, 2, 1], [0, 1, 3, 4])).toarray(),
    lambda x: sp.csr_array(build_dense(x))[1:, ::2].toarray(),
    lambda x: build_sparse(x)[[2, 0, 2]][:, [True, False, True, True]].toarray(),
    lambda x: build_sparse(x)[ROWS, COLUMNS] + build_sparse(x)[1, 1] + build_sparse(x)[2].toarray(),
    lambda x: sp.kron(build_sparse(x), M).toarray() - sp.kronsum(S, sp.diags(x)).toarray(),
    lambda x: sp.bmat([[build_sparse(x), None], [M * x[0], np.outer(x, x)]]).toarray(),
    lambda x: sp.block_diag([build_sparse(x), S]).toarray(),
    lambda x: sp.vstack([build_sparse(x), S]) @ x + x @ sp.hstack([S, sp.triu(build_sparse(x), 1)]),
    lambda x: (M * sp.diags(x) * M - x[0] * M / x[1]) * x + x * M + M * x,
    lambda x: (S * sp.diags_array(x) + S * x - x[:, None] * S).toarray(),
    lambda x: (sp.csr_matrix(build_sparse(x)) ** 3 + sp.csr_matrix(build_sparse(x) ** 2)).toarray(),
    lambda x: sum(x[i] * S.T ** (i + 1) for i in range(3)).dot(B),
    lambda x: build_sparse(x).multiply(build_sparse(1j * x)).conj().T.toarray(),
    lambda x: build_sparse(x).diagonal(1).sum() + build_sparse(x).sum(axis=0) * build_sparse(x).sum(1),
    lambda x: np.asarray((M * x[0]).sum(axis=0)) + np.asarray((M * x[1]).todense()) + (M * x[2]).sum(1).A1,
    lambda x: (A - build_sparse(x)) * (build_sparse(x) + np.outer(x, x)) + A @ build_sparse(x),
    lambda x: ((1j * S + S.T) @ build_sparse(x) @ build_complex(x)) + 1j * S @ x,
    lambda x: (sp.csr_array((4, 4)) + build_sparse(x)) @ x,
    lambda x: assemble_by_assignment(x, sp.lil_matrix),
    lambda x: assemble_by_assignment(x, sp.lil_array),
    lambda x: assemble_by_assignment(x, sp.dok_array),
    lambda x: M * sp.diags(x) * M * x + (M * x[0]) * x + (sp.identity(4) - 0.1 * sp.diags(x)).tolil()[::-1] @ x,
    lambda x: build_sparse(x).reshape(2, 8, order="F").toarray(),
    iterate_sparse_product,
]
SOLVES = [
    lambda x: spl.spsolve(build_sparse(x), B) + spl.spsolve(S, x[:, None])[:, None],
    lambda x: spl.spsolve(build_sparse(x).tocsc(), sp.csc_array(B)).toarray(),
    lambda x: spl.splu(build_sparse(x).tocsc()).solve(B, "T") + spl.factorized(S.tocsc())(x)[:, None],
    lambda x: sum(spl.splu(sp.csc_array(build_complex(x))).solve(b + 1j * x, mode) * ord(mode) for mode in "NTH"),
    lambda x: LU.solve(x) + 2 * LU.solve(x, trans="T") + 3 * SOLVE(x) + LU.solve(b),
    lambda x: spl.spsolve_triangular(sp.tril(build_sparse(x)).tocsr(), x, unit_diagonal=True),
    lambda x: np.linalg.solve(np.stack([build_dense(x), A]), B) + np.linalg.solve([A, A.T], x * 1j)[..., None],
    lambda x: sl.solve(build_dense(x), B, transposed=True),
    *(
        lambda x, kind=kind, lower=lower: sl.solve(build_complex(x), b, assume_a=kind, lower=lower)
        for kind in ("sym", "her", "pos", "diagonal", "tridiagonal", "upper triangular", "lower triangular")
        for lower in (False, True)
    ),
    lambda x: sl.solve_triangular(build_complex(x), B, "C", True, True) + sl.solve_triangular(A, x, 1)[:, None],
    lambda x: sl.solve_banded((1, 2), build_dense(x), B),
    lambda x: sl.solveh_banded(np.stack([b, x + 5]), b) + sl.solveh_banded(np.stack([x + 5, 1j * b]), b, lower=True),
    lambda x: sl.cho_solve_banded((sl.cholesky_banded(np.stack([b, x + 5])), False), b),
    lambda x: sl.cho_solve(sl.cho_factor(build_dense(x)), b) + sl.cho_solve(sl.cho_factor(S.toarray(), lower=True), x),
    lambda x: sl.lu_solve(sl.lu_factor(build_dense(x)), b, 1) + sum(sl.lu_solve(sl.lu_factor(A), x, t) for t in (0, 1)),
    lambda x: np.linalg.cholesky(build_complex(x)) + sl.cholesky(build_complex(x)) + sl.cholesky(build_dense(x), True),
    assemble_large_dense,
    lambda x: (np.eye(40, k=2) * np.resize(x, 40)) @ (np.eye(40) - np.eye(40, k=1)),
]
MATRIX_FUNCTIONS = [
    lambda x: np.linalg.inv(build_complex(x)) + sl.inv(build_dense(x)) + spl.inv(build_sparse(x).tocsc()).toarray(),
    lambda x: sl.expm(-build_complex(x) / 9) + sl.expm(np.stack([A * x, A])),
    lambda x: spl.expm_multiply(-build_sparse(x) / 9, b) + spl.expm_multiply(S / 9, x, start=0.5, stop=1, num=3),
    lambda x: np.stack([np.linalg.matrix_power(build_complex(x) / 9, n) for n in (-3, 0, 1, 2, 5, 10)]),
    lambda x: np.stack([sl.det(build_complex(x)[:n, :n]) for n in (1, 2, 3, 4)]) + np.linalg.det(A * x),
    lambda x: (TALL * x) @ build_complex(x) + (TALL @ np.diag(x) @ A),
    lambda x: (
        np.stack([A * x, A]) @ np.stack([B, B * x[:3]]) + np.stack([A, A * x]) @ B + (x @ np.stack([B, B]))[:, None]
    ),
    lambda x: np.dot(A * x, np.stack([B, 2 * B])),
]
TRANSFORMS = [
    *(
        lambda x, n=n: np.fft.fft(np.resize(x, n) * np.exp(1j * np.arange(n) ** 2))
        for n in (1, 2, 3, 4, 17, 60, 131, 262)
    ),
    *(
        lambda x, name=name, n=n, norm=norm: getattr(np.fft, name)(build_dense(x), n, 0, norm)
        for name in ("fft", "ifft", "rfft", "irfft")
        for n, norm in ((None, None), (3, "ortho"), (9, "forward"))
    ),
    lambda x: np.fft.irfft(build_complex(x)) + np.fft.irfft(build_complex(x), 7)[:, 1:],
    lambda x: np.fft.ifft2(np.fft.fftshift(np.fft.fft2(TALL * x))),
    lambda x: scipy.fft.irfftn(scipy.fft.rfft2(TALL * x, workers=1) * 1j, s=(5, 7)),
    lambda x: scipy.fft.fftn(TALL * x, axes=[0]) + scipy.fft.ifft(TALL * x, overwrite_x=True),
    *(lambda x, mode=mode: scipy.signal.fftconvolve(TALL * x, B[:, :2], mode) for mode in ("full", "same", "valid")),
]


def trace_components(function, size=4):
    with start_trace():
        return split_complex(trace_function(function, TracedArray(create_state_variable(size), (size,))))


def evaluate_array(array, point=POINT, arithmetic=Arithmetic.BALL):
    values = to_balls(point) if arithmetic is Arithmetic.BALL else to_rationals(point)
    with use_precision(100):
        return EvaluationContext(arithmetic).bind_variables({create_state_variable(len(point)): values})[array.node]


@pytest.mark.parametrize("function", [*SPARSE, *SOLVES, *MATRIX_FUNCTIONS, *TRANSFORMS])
def test_graph_matches_library(function):
    expected = function(POINT.copy())
    real, imag = (to_floats(evaluate_array(part)).reshape(part.shape) for part in trace_components(function))
    np.testing.assert_allclose(real + 1j * imag, expected + 0j, rtol=1e-10, atol=1e-11, strict=True)


@pytest.mark.parametrize("arithmetic", [Arithmetic.BALL, Arithmetic.EXACT])
def test_cholesky_solve_requires_positive_definiteness(arithmetic):
    solution = trace_components(lambda x: sl.solve(x.reshape(2, 2), b[:2], assume_a="pos"))[0]
    assert len(evaluate_array(solution, np.array([2.0, 1, 100, 2]), arithmetic)) == 2
    with pytest.raises(OutsideDomainError, match="not positive definite"):
        evaluate_array(solution, np.array([2.0, 3, 0, 2]), arithmetic)


def test_sparse_assembly_creates_no_dense_node():
    size = 500
    differences = np.eye(size, size - 1) - np.eye(size, size - 1, -1)

    def solve_diffusion(a):
        matrix = np.zeros((size, size))
        matrix[range(size), range(size)] = a
        stiffness = differences.T @ np.diag(a) @ differences + (differences.T * a) @ differences
        return np.linalg.solve(stiffness, np.linalg.solve(2 * matrix, a)[1:])

    assert max(node.size for node in sort_topologically([trace_components(solve_diffusion, size)[0].node])) < 5 * size


def test_fft_graph_has_quasilinear_size():
    nodes = sort_topologically([trace_components(np.fft.fft, 4096)[0].node])
    assert sum(node.size for node in nodes) < 100 * 4096


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: build_sparse(x).data, "compute the values first"),
        (lambda x: (M * x[0]).todense() * x, "unsupported operand|does not support"),
        (lambda x: np.triu(sl.cho_factor(build_dense(x))[0]), "only be passed to their solver"),
        (lambda x: sp.lil_array((4, 4), dtype=int).setdiag(x), "would round"),
        (lambda x: spl.cg(S, x), "spsolve"),
        (lambda x: sl.expm(B * x[0]), "square matrix"),
        (lambda x: spl.spsolve(build_sparse(x), b[:3]), "right side"),
    ],
)
def test_unsupported_use_is_rejected(function, message):
    with pytest.raises(InputError, match=message):
        trace_components(function)


@pytest.mark.parametrize(
    "formula",
    [
        "expm(A * x / 4) @ b",
        "matrix_power(inv(A + diag(x) + 5 * eye(4)), 2) @ b * 30",
        "x * det(eye(4) + A * x / 9)",
        "ravel(solve(A + diag(x + 5), A))[::5] * 9",
        "irfft(rfft(exp(x)) * [1, 2, 3])",
    ],
)
def test_formula_is_certified_and_audited(formula, tmp_path):
    problem = certlm.Problem(
        formula, x0=np.ones(4), x_true=np.full(4, 1.125), noise=np.zeros(4), delta=1e-3, constants={"A": A, "b": b}
    )
    run = certlm.solve(problem)
    assert run.status == "discrepancy" and run.index > 1
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"
    assert certlm.cross_check(run.steps[1]).agrees


def test_large_sparse_solve_allocates_no_dense_matrix():
    def solve_diagonal(x):
        return np.linalg.solve(np.diag(x) + sp.eye_array(200_000), x)

    assert trace_components(solve_diagonal, 200_000)[0].shape == (200_000,)


def test_dense_summand_of_a_sparse_matrix_loses_its_zeros():
    def forward(x):
        return np.linalg.solve(np.diag(x) - 3 * np.eye(40), np.ones(40))

    solve = certlm.Problem(forward, x0=np.ones(40), y_delta=np.ones(40), delta=1).instance.forward
    assert [values.size for values, _, _ in solve.terms] == [40, 40]
