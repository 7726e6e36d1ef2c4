"""One map gets the same cone constant however it is written, also where there are too many unknowns to form F'."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import certlm
from certlm.core.hypotheses import Witnesses, check_hypotheses

N = 32
RNG = np.random.default_rng(0)
A, WEIGHTS = RNG.standard_normal((N, N)) / N, RNG.uniform(0.5, 2, N) / N


def derive_cone_constant(inner):
    size = len(inner(np.zeros(N)))
    problem = certlm.Problem(
        lambda x: np.exp(inner(x)), x0=[0] * N, y_delta=[0] * size, delta=1, radius="0.01", x_weights=WEIGHTS
    )
    return float(check_hypotheses(problem.instance, Witnesses()).derived_c)


@pytest.mark.parametrize(
    ("inner", "max_ratio"),
    [
        (lambda x: A.dot(x), 1.01),
        (lambda x: csr_array(A) @ x, 1.01),
        (lambda x: (A * x).sum(1), 1.01),
        (lambda x: (x[::-1] + x + x - x[3] * WEIGHTS) / 8, 1.01),
        (lambda x: (csr_array(A) @ np.concatenate([[1], -x[:15], x[:16]]))[[5, 5, 2]] - x[:4].mean(), 1.01),
        (lambda x: np.cumsum(x[::-1]) / N, 1.01),
        (lambda x: np.cumsum(x[1:] + x[:-1]) / N, 1.05),
    ],
    ids=["dot", "sparse", "summed", "repeated", "nested", "reversed", "trapezoid"],
)
def test_cone_constant_is_close_to_dense_matrix_value(inner, max_ratio):
    matrix = np.array([inner(unit) - inner(0 * unit) for unit in np.eye(N)]).T
    assert 0.999 <= derive_cone_constant(inner) / derive_cone_constant(lambda x: matrix @ x) <= max_ratio
