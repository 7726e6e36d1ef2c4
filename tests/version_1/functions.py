"""Python functions whose graphs depend on interception, with the sweeps that certlm 0.1.0 wrote for them."""

import numpy as np
from scipy import sparse

import certlm

BIDIAGONAL = 2 * np.eye(33) - np.eye(33, k=1)
SPARSE_FACTOR = sparse.csr_array(np.array([[1.0, 0.5], [0.25, 1.0]]))


def combine_arrays(x):
    return 2 * np.array([x[0], x[0] ** 2]) + np.array([x[0], 1.0])


def solve_dense(x):
    return np.linalg.solve(x[0] * BIDIAGONAL + np.eye(33), np.ones(33))[:2]


def multiply_sparse_chain(x):
    matrix = x[0] * SPARSE_FACTOR
    for _ in range(4):
        matrix = matrix @ SPARSE_FACTOR
    return matrix @ np.ones(2)


FUNCTIONS = (combine_arrays, solve_dense, multiply_sparse_chain)


def run_sweep(forward, output, delta=("1e-3",)):
    problem = certlm.Problem(forward, x0=[1], x_true=["1.1"], noise=[0, 0], delta="0.001")
    return certlm.sweep(problem, delta=list(delta), output=output, workers=1)
