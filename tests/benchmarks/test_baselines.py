import numpy as np
import pytest

from benchmarks import ball_matrices, binary64, calibrate, mpmath_nist, nist
from benchmarks.mpmath_models import MODELS
from benchmarks.problems import Coefficient, Convolution, Dense

requires_nist = pytest.mark.skipif(
    not nist.get_data_directory().is_dir(), reason="NIST's files are absent; set CERTLM_NIST"
)


def run_reference(problem):
    """The iteration by brute force: a Jacobian from columns, the normal equations, and bisection for alpha."""
    data, x = problem.data, problem.data.x0
    x_gram, y_gram = np.eye(x.size) * data.x_weights, np.eye(data.y_delta.size) * data.y_weights
    for index in range(problem.max_steps):
        linearization = problem.linearize(x)
        residual = data.y_delta - linearization.value
        square = residual @ y_gram @ residual
        if square <= (problem.tau * data.delta) ** 2:
            return x, index
        jacobian = np.column_stack([linearization.apply(column) for column in np.eye(x.size)])
        low, high = -40.0, 10.0
        for _ in range(55):
            middle = (low + high) / 2
            normal = jacobian.T @ y_gram @ jacobian + np.exp(middle) * x_gram
            step = np.linalg.solve(normal, jacobian.T @ y_gram @ residual)
            linearized_residual = residual - jacobian @ step
            low, high = (
                (middle, high)
                if linearized_residual @ y_gram @ linearized_residual < problem.sigma**2 * square
                else (low, middle)
            )
        x = x + step
    raise AssertionError("the reference did not stop")


DENSE = [
    Dense(24),
    Dense(24, "gaussian"),
    Dense(24, "volterra"),
    Dense(24, data_per_unknown=2),
    Dense(24, weighted=True),
    Dense(24, noise=1e-8),
    Convolution(24),
]
SPARSE = [Coefficient(32, 1), Coefficient(8, 2)]


@pytest.mark.parametrize(
    ("run", "problem"),
    [(binary64.run_svd, problem) for problem in DENSE] + [(binary64.run_krylov, problem) for problem in DENSE + SPARSE],
)
def test_binary64_baseline_matches_reference(run, problem):
    x, index = run_reference(problem)
    actual_x, *index_and_status = run(problem)
    assert index > 10
    assert index_and_status == [index, "discrepancy"]
    assert actual_x == pytest.approx(x, abs=1e-7)


@pytest.mark.parametrize("problem", DENSE + SPARSE)
def test_derivative_matches_finite_difference_and_transpose_is_adjoint(problem):
    x, random = problem.data.x_true, np.random.default_rng(1)
    linearization = problem.linearize(x)
    v, w = random.standard_normal(x.size), random.standard_normal(linearization.value.size)
    difference = (problem.linearize(x + 1e-4 * v).value - problem.linearize(x - 1e-4 * v).value) / 2e-4
    assert linearization.apply(v) == pytest.approx(difference, abs=1e-7)
    assert linearization.apply(v) @ w == pytest.approx(v @ linearization.transpose(w))


def test_step_is_none_without_forcing_root():
    jacobian, residual = np.array([[1.0], [0.0]]), np.array([1.0, 2.0])
    assert binary64.compute_svd_step(jacobian, residual, 0.5) is None
    assert binary64.compute_krylov_step(jacobian.dot, jacobian.T.dot, residual, 0.5) is None


def test_ball_matrices_require_calibrated_precision():
    problem = Dense(10)
    precision = calibrate.find_minimum_precision(problem.n)
    balls, *index_and_status = ball_matrices.run_baseline(problem, precision)
    x, index = run_reference(problem)
    assert index_and_status == [index, "discrepancy"]
    assert [float(ball) for ball in balls.entries()] == pytest.approx(x, abs=1e-9)
    assert 53 < ball_matrices.compute_accuracy_bits(balls) < precision
    assert balls.contains(ball_matrices.run_baseline(problem, 2 * precision)[0])
    with pytest.raises(ball_matrices.InsufficientPrecisionError):
        ball_matrices.run_baseline(problem, precision - 64)


def test_regpy_reaches_the_noise_level():
    pytest.importorskip("regpy")
    from benchmarks import regpy_dense

    problem = Dense(24)
    x, _, status = regpy_dense.run_baseline(problem)
    assert status == "discrepancy"
    assert np.linalg.norm(problem.linearize(x).value - problem.data.y_delta) <= problem.tau * problem.data.delta


@requires_nist
@pytest.mark.parametrize("dataset", MODELS)
def test_mpmath_baseline_returns_expected_index_and_status(dataset):
    row = next(row for row in nist.read_expected_runs() if row.dataset == dataset and row.index > 0)
    _, *index_and_status = mpmath_nist.run_baseline(
        row, nist.read_dataset(dataset, row.start), mpmath_nist.get_required_digits(row)
    )
    assert index_and_status == [row.index, row.status]


@requires_nist
def test_stored_digit_count_matches_calibration():
    row = next(row for row in nist.read_expected_runs() if (row.dataset, row.sigma) == ("Lanczos2", "0.7"))
    assert calibrate.find_minimum_digits(row) == mpmath_nist.get_required_digits(row) > mpmath_nist.DIGIT_COUNTS[0]
