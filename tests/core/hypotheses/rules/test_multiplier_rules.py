"""The rules for affine solves and Hammerstein operators, against NumPy and the independent reference."""

import numpy as np
import pytest
from flint import arb
from scipy import sparse
from scipy.sparse.linalg import spsolve

import certlm
from benchmarks.theory_problems import MODELS, build_groundwater, build_hammerstein
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses.eigenvalues import bound_generalized_eigenvalue, bound_max_eigenvalue
from certlm.core.hypotheses.rules.registry import derive_constants
from certlm.errors import UndecidedError
from tests.support.problems import check_problem_hypotheses

SIZE = 14  # too many unknowns for box subdivision
GRADIENT = SIZE * (np.eye(SIZE, SIZE - 1) - np.eye(SIZE, SIZE - 1, -1))
NODES, LOAD = np.linspace(0, 1, SIZE), np.ones(SIZE - 1)
VOLTERRA = np.tril(np.exp(NODES - NODES[:, None])) / SIZE
BASIS = np.cos(np.outer(NODES, np.arange(SIZE))) / (1 + np.arange(SIZE))
DIFFERENCES = np.diff(np.eye(SIZE), axis=0)
GRAM_MATRICES = {
    "H1": SIZE * DIFFERENCES.T @ DIFFERENCES + np.eye(SIZE) / SIZE,
    "positive couplings": np.eye(SIZE) + 0.3 * (np.eye(SIZE, k=1) + np.eye(SIZE, k=-1)),
    "negative row sum": SIZE * DIFFERENCES.T @ DIFFERENCES + np.diag(np.r_[-0.25, np.ones(SIZE - 1)]),
}


def build_stiffness(coefficient):
    return GRADIENT.T @ np.diag(coefficient) @ GRADIENT


FORWARD_MAPS = {
    "diffusion": lambda x: np.linalg.solve(build_stiffness(x), LOAD),
    "boundary value": lambda x: np.linalg.solve(build_stiffness(x), LOAD + 100 * x[0] * np.eye(SIZE - 1)[0]),
    "advection": lambda x: np.linalg.solve(build_stiffness(1 + NODES) + np.diag(x[1:]) @ GRADIENT[1:] * 9, LOAD),
    "basis": lambda x: np.linalg.solve(build_stiffness(3 + BASIS @ x), LOAD),
    "running sum": lambda x: np.cumsum(x**3) / SIZE,
    "left rectangles": lambda x: np.cumsum(np.exp(2 * x[:-1])),
    "varying function": lambda x: VOLTERRA @ (np.exp((1 + NODES) * x) + x),
    "oscillating function": lambda x: VOLTERRA @ np.exp((1 + (-1.0) ** np.arange(SIZE) / 16) * x),
    "tall": lambda x: np.vstack([VOLTERRA, VOLTERRA[::3] ** 2]) @ np.log(x),
}


def derive_cone_bound(forward, x0, gram, radius):
    y_delta = np.zeros(len(forward(x0)))
    instance = certlm.Problem(forward, x0=x0, y_delta=y_delta, delta=1, x_gram=gram, radius=radius).instance
    derivation = derive_constants(instance, instance.radius)
    return derivation.get_best_bound("M")[0], *derivation.get_best_bound("c")


@pytest.mark.parametrize("gram_name", GRAM_MATRICES)
@pytest.mark.parametrize("name", FORWARD_MAPS)
def test_derived_constants_bound_optimized_samples(name, gram_name):
    """Random ascent on the cone ratio, with complex-step derivatives."""
    forward, gram, x0, radius = FORWARD_MAPS[name], GRAM_MATRICES[gram_name], 1 + NODES / 2, 2.0**-7
    M, c, rule = derive_cone_bound(forward, x0, gram, radius)
    assert "Hammerstein" in rule or "affine matrix" in rule or gram_name != "H1"
    rng, basis = np.random.default_rng(0), np.linalg.inv(np.linalg.cholesky(gram)).T

    def compute_ratios(pair):
        pair = 2 * radius * pair / np.maximum(1, np.linalg.norm(pair, axis=1))[:, None]
        (x, z), distance = x0 + pair @ basis.T, np.linalg.norm(pair[0] - pair[1])
        derivative, difference = forward(x + 1e-30j * (x - z)).imag * 1e30, forward(x) - forward(z)
        cone_ratio = np.linalg.norm(difference - derivative) / np.linalg.norm(difference) / distance
        return cone_ratio, np.linalg.norm(derivative) / distance

    for position, bound in enumerate((float(c), float(M))):
        pair, maximum = rng.standard_normal((2, SIZE)) / 8, 0
        for _ in range(250):
            trial = pair + rng.standard_normal((2, SIZE)) * (rng.random(SIZE) < 0.3) / 4
            if (ratio := compute_ratios(trial)[position]) > maximum:
                pair, maximum = trial, ratio
        assert maximum <= bound < (12 if gram_name == "H1" and "oscillating" not in name else 1000) * maximum


@pytest.mark.parametrize("build_arguments", [build_groundwater, build_hammerstein])
def test_constants_do_not_grow_with_the_mesh(build_arguments):
    results = [certlm.verify(certlm.Problem(**build_arguments(size, 0.01, 1e-4))) for size in (20, 80)]
    assert [result.verdict for result in results] == ["proved", "proved"]
    assert float(results[1].hypotheses.c) < 1.1 * float(results[0].hypotheses.c) < 2.5


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: np.linalg.solve((GRADIENT.T * x) @ GRADIENT, LOAD),
        lambda x: np.linalg.solve(np.diag(x[1:] + x[:-1]) - np.diag(x[1:-1], 1) - np.diag(x[1:-1], -1), LOAD),
        lambda x: spsolve((sparse.csr_array(GRADIENT.T) @ sparse.diags_array(x) @ sparse.csr_array(GRADIENT)), LOAD),
        "solve(G.T @ diag(x) @ G, ones(13))",
    ],
)
def test_cone_constant_does_not_depend_on_spelling(forward):
    arguments = build_groundwater(SIZE, 0.03, 1e-5) | {"radius": "0.1"}
    expected = check_problem_hypotheses(certlm.Problem(**arguments)).derived_c
    changes = {"forward": forward} | ({"constants": {"G": GRADIENT}} if isinstance(forward, str) else {})
    actual = check_problem_hypotheses(certlm.Problem(**arguments | changes)).derived_c
    assert float(actual) == pytest.approx(float(expected), rel=2e-3)


def test_partial_observation_proves_domain_but_no_cone_constant():
    hypotheses = check_problem_hypotheses(certlm.Problem(**build_groundwater(20, 0.03, 1e-5, stride=5)))
    assert (hypotheses.findings["domain"].verdict, hypotheses.derived_c) == ("proved", None)


def test_ball_with_singular_matrix_is_not_in_domain():
    arguments = build_groundwater(SIZE, 0.03, 1e-5) | {"radius": "0.51"}  # contains x = 0
    assert check_problem_hypotheses(certlm.Problem(**arguments)).findings["domain"].verdict != "proved"


def test_trapezoid_rule_has_no_cone_constant():
    assert check_problem_hypotheses(certlm.Problem(**MODELS["hammerstein_trapezoid"]())).derived_c is None


def to_ball_matrix(matrix):
    return to_balls(matrix.ravel()).reshape(matrix.shape)


@pytest.mark.parametrize("bits", [20, 128])
@pytest.mark.parametrize("exponent", [-5000, 0, 5000])
def test_eigenvalue_bounds_are_tight(bits, exponent):
    left, right = np.random.default_rng(0).integers(-9, 9, (2, 30, 12)).astype(float)
    matrix, gram = left.T @ left, right.T @ right
    expected = np.linalg.eigvalsh(matrix)[-1], np.linalg.eigvals(np.linalg.solve(gram, matrix)).real.max()
    with use_precision(bits):
        scale = arb((1, exponent))
        balls = to_ball_matrix(matrix) * scale
        bounds = bound_max_eigenvalue(balls), bound_generalized_eigenvalue(balls, to_ball_matrix(gram))
        assert all(value < bound / scale < 1.01 * value for value, bound in zip(expected, bounds, strict=True))


def test_singular_gram_matrix_has_no_generalized_eigenvalue():
    with use_precision(128), pytest.raises(UndecidedError):
        bound_generalized_eigenvalue(to_ball_matrix(np.eye(2)), to_ball_matrix(np.array([[9.0, 3], [3, 1]])))
