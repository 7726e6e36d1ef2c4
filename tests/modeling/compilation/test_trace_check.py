"""F receives x in the shape of x0, and a graph that differs from the function on floats is rejected."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg, sparse

import certlm

MATRIX = np.array([[1.0, 2.0], [3.0, 5.0]])
X0 = np.array([1.0, 2.0, 3.0, 4.0])


@pytest.mark.parametrize(
    ("forward", "x0", "y_delta"),
    [
        (lambda x: np.sum(MATRIX * x, axis=0), [[1], [2]], [7, 12]),
        (lambda x: np.sum(np.array([x, x**2]) * [1, 2]), 1.0, 3),
        (lambda x: MATRIX @ x, [[1], [2]], [[5], [13]]),
        (lambda x: MATRIX @ x, [[1, 0], [2, 1]], [[5, 2], [13, 5]]),
        (lambda x: x * MATRIX[0], [[1], [2]], [1, 4]),
        (lambda x: x[0] ** 2, 5, 25),
        ("x[0]**2", 5, 25),
    ],
)
def test_exact_data_stop_at_index_zero(forward, x0, y_delta):
    result = certlm.solve(certlm.Problem(forward, x0=x0, y_delta=y_delta, delta="1e-6"))
    assert (result.status, result.index) == (certlm.Status.DISCREPANCY, 0)


def test_column_is_not_broadcast_against_flat_bounds():
    problem = certlm.Problem("x", x0=[[1], [3]], y_delta=[1, 3], delta=1, domain="x > [0, 2]")
    assert certlm.solve(problem).status is certlm.Status.DISCREPANCY


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda x: X0 if (type(x) is np.ndarray) else x, "near x0"),
        (lambda x: sparse.coo_array(([True, True], ([0, 0], [1, 1])), shape=(4, 4)) @ x, "duplicate"),
        (lambda x: np.vstack([x, X0.view(np.matrix)])[0], "np.matrix"),
    ],
)
def test_different_graph_is_rejected(forward, cause):
    with pytest.raises(certlm.InputError, match=cause):
        certlm.Problem(forward, x0=X0, y_delta=X0, delta=1)


def test_different_term_is_rejected_on_l2():
    with pytest.raises(certlm.InputError, match="differs from the function"):
        certlm.Problem(lambda x, k: x / k * (1 + (type(x) is np.ndarray)), x0=0, y_delta="1/k", delta=1, space="l2")


def test_pandas_indexes_must_agree():
    pandas = pytest.importorskip("pandas")
    series = pandas.Series(X0)
    assert certlm.solve(certlm.Problem(lambda x: x * series + series, x0=X0, y_delta=X0**2 + X0, delta=1)).index == 0
    with pytest.raises(certlm.InputError, match="different indexes"):
        certlm.Problem(lambda x: x * series + series[::-1], x0=X0, y_delta=X0, delta=1)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: (x + 1e15) / 3 - 1e15 / 3,
        lambda x: np.expm1(x * 1e-14) * 1e14,
        lambda x: np.linalg.solve(linalg.hilbert(12), linalg.hilbert(12)[:, :4] @ x)[:4],
        lambda x: np.linalg.solve(linalg.hilbert(11) * x[0], linalg.hilbert(11)[0])[:4],
        lambda x: np.linalg.solve(certlm.laplacian(5) + np.diag(x), x),
        lambda x: np.linalg.solve(sparse.eye_array(4) + np.diag(x), x),
        lambda x: np.exp(x * Fraction(1, 3)),
        lambda x: 1 / (1 + np.exp(400 * x)),
    ],
)
def test_rounding_errors_and_float_failures_are_accepted(forward):
    assert certlm.Problem(forward, x0=X0, y_delta=X0, delta=1).instance.forward.size == 4


def scale_by_type_below_zero(x):
    return x if x[0] > 0 else x * (1 + (type(x) is np.ndarray))


def test_path_traced_during_the_run_is_checked():
    run = certlm.solve(certlm.Problem(scale_by_type_below_zero, x0=[1], y_delta=[-20], delta=1))
    assert (run.status, run.index) == ("solve-unverified", 1)
    assert "differs from the function on floats at a point on another branch" in run.reason


def test_path_at_x_true_is_checked():
    with pytest.raises(certlm.InputError, match="differs from the function on floats at x_true"):
        certlm.Problem(scale_by_type_below_zero, x0=[1], x_true=[-2], noise=[0], delta=1)


@pytest.mark.parametrize("sparse_class", [sparse.csr_array, sparse.csr_matrix, sparse.dia_array])
def test_constant_sparse_multiply_names_the_remedy(sparse_class):
    matrix = sparse_class(np.eye(4))
    with pytest.raises(certlm.InputError, match=r"write csr_array\(S\) \* x"):
        certlm.Problem(lambda x: matrix.multiply(x) @ X0, x0=X0, y_delta=X0, delta=1)
    assert (
        certlm.solve(certlm.Problem(lambda x: (sparse.csr_array(matrix) * x) @ X0, x0=X0, y_delta=X0**2, delta=1)).index
        == 0
    )
