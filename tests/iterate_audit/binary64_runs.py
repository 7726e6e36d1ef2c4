"""External iterates for the audit: the same method in binary64."""

import numpy as np

import certlm
from benchmarks.binary64 import compute_svd_step
from tests.support.paths import CASES_DIRECTORY


def load_case(name):
    return certlm.load(CASES_DIRECTORY / f"{name}.toml")


def run_binary64(forward, jacobian, x0, y, sigma, threshold):
    """Return the iterates and alphas of a run in Euclidean norms."""
    iterates, alphas = [np.array(x0, float)], []
    while np.linalg.norm(r := y - forward(iterates[-1])) > threshold:
        h, alpha = compute_svd_step(jacobian(iterates[-1]), r, sigma)
        iterates.append(iterates[-1] + h)
        alphas.append(alpha)
    return np.array(iterates), np.array(alphas)


def run_exp_case():
    """Run the case theorem-exp."""
    return run_binary64(np.exp, lambda x: np.diag(np.exp(x)), [0], 1.45499231462, 0.5, 5e-6)


def run_transpose_case():
    """Run the case weighted-adjoint with the transpose in place of the weighted adjoint."""
    return run_binary64(lambda x: x[:1] + x[1:], lambda x: np.ones((1, 2)), [0, 0], 1, 0.5, 0.2)
