"""The iteration in binary64, with nothing proved: by one SVD a step, or in a Krylov space."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import norm

from benchmarks.large_models import LargeModel
from benchmarks.problems import Array, Coefficient, Dense, Linearization, Map

KRYLOV_TOLERANCE = 1e-10  # on the relative error of a step


def find_forcing_root(singular_values: Array, coefficients: Array, floor_squared: float, target: float) -> float:
    """Return the alpha at which the linearized residual phi equals `target`. Requires floor_squared < target**2."""
    # 1/phi is concave and nearly linear in beta = 1/alpha, so Newton's method from 0 converges monotonically.
    squares, beta = singular_values**2, 0.0
    while True:
        damping = 1 / (1 + beta * squares)
        terms = (coefficients * damping) ** 2
        phi_squared = floor_squared + terms.sum()
        increment = (np.sqrt(phi_squared) / target - 1) * phi_squared / (terms @ (squares * damping))
        beta += increment
        if not increment > 1e-8 * beta:  # the next change would be its square
            return float(1 / beta)


def compute_svd_step(jacobian: Array, residual: Array, sigma: float) -> tuple[Array, float] | None:
    """The step and its alpha, or None if the forcing equation has no root."""
    left, singular_values, right = np.linalg.svd(jacobian, full_matrices=False)
    coefficients = residual @ left
    floor, target = float(norm(residual - left @ coefficients)), sigma * float(norm(residual))
    if floor >= target:
        return None
    alpha = find_forcing_root(singular_values, coefficients, floor**2, target)
    return (singular_values * coefficients / (singular_values**2 + alpha)) @ right, alpha


def compute_krylov_step(apply: Map, transpose: Map, residual: Array, sigma: float) -> tuple[Array, float] | None:
    """Like compute_svd_step, by Golub-Kahan bidiagonalization: the space grows until the normal equations hold."""
    residual_norm = float(norm(residual))
    u = residual / residual_norm
    v = transpose(u)
    diagonal, subdiagonal, basis = [float(norm(v))], [], np.empty((0, v.size))
    for k in range(1, min(u.size, v.size) + 1):
        basis = np.vstack([basis, v / diagonal[-1]])
        u = apply(basis[-1]) - diagonal[-1] * u
        subdiagonal.append(float(norm(u)))
        u /= subdiagonal[-1]
        v = transpose(u) - subdiagonal[-1] * basis[-1]
        v -= (basis @ v) @ basis  # keeping one side orthogonal is enough
        projected = np.eye(k + 1, k) * diagonal + np.eye(k + 1, k, -1) * subdiagonal
        diagonal.append(float(norm(v)))
        if step_and_alpha := compute_svd_step(projected, residual_norm * np.eye(1, k + 1)[0], sigma):
            step, alpha = step_and_alpha
            if diagonal[-1] * subdiagonal[-1] * abs(step[-1]) <= KRYLOV_TOLERANCE * alpha * norm(step):
                return step @ basis, alpha
    return None


def run_svd(problem: Dense) -> tuple[Array, int, str]:
    def compute_step(x: Array, _: Linearization, residual: Array) -> tuple[Array, float] | None:
        return compute_svd_step(scale * problem.compute_jacobian(x), residual, problem.sigma)

    scale = np.sqrt(np.outer(problem.data.y_weights, 1 / problem.data.x_weights))
    return _run_iteration(problem, compute_step)


def run_krylov(problem: Dense | Coefficient | LargeModel) -> tuple[Array, int, str]:
    def compute_step(_: Array, linearization: Linearization, residual: Array) -> tuple[Array, float] | None:
        return compute_krylov_step(
            lambda v: y_scale * linearization.apply(v / x_scale),
            lambda w: linearization.transpose(y_scale * w) / x_scale,
            residual,
            problem.sigma,
        )

    x_scale, y_scale = np.sqrt(problem.data.x_weights), np.sqrt(problem.data.y_weights)
    return _run_iteration(problem, compute_step)


def _run_iteration(
    problem: Dense | Coefficient | LargeModel,
    compute_step: Callable[[Array, Linearization, Array], tuple[Array, float] | None],
) -> tuple[Array, int, str]:
    """The loop. Residuals and steps pass to and from `compute_step` in orthonormal coordinates."""
    data, x = problem.data, problem.data.x0
    for index in range(problem.max_steps + 1):
        linearization = problem.linearize(x)
        residual = np.sqrt(data.y_weights) * (data.y_delta - linearization.value)
        if norm(residual) <= problem.tau * data.delta:
            return x, index, "discrepancy"
        if index == problem.max_steps:
            break
        if not (step_and_alpha := compute_step(x, linearization, residual)):
            return x, index, "forcing-unavailable"
        x = x + step_and_alpha[0] / np.sqrt(data.x_weights)
    return x, problem.max_steps, "budget-exhausted"
