"""The textbook certified run on g(Ax): a ball Jacobian, arb_mat.solve, and interval Newton for alpha."""

from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from benchmarks.binary64 import compute_svd_step
from benchmarks.problems import Array, Dense

TIGHTNESS = 2.0**-53
GUESS_BITS = 40  # trusted of the binary64 alpha, and the width of the interval that Newton's method contracts
SLOPE_PRECISION = 128  # interval Newton needs few correct bits of the slope

# For Dense(n), the least multiple of 64 bits that suffices. `python -m benchmarks.calibrate balls N` finds it.
PRECISION = {100: 320, 200: 320}


class InsufficientPrecisionError(ArithmeticError):
    """The enclosures are too wide at the working precision."""


def run_baseline(problem: Dense, precision: int) -> tuple[Any, int, str]:
    """Enclose the exact orbit of a problem with Euclidean norms."""
    data = problem.data
    with ctx.workprec(precision):
        rows = [[arb(entry) for entry in row] for row in problem.matrix.tolist()]
        matrix, x, y_delta = arb_mat(rows), _create_column(data.x0.tolist()), _create_column(data.y_delta.tolist())
        bound = (arb(problem.tau) * data.delta) ** 2
        for index in range(problem.max_steps + 1):
            inner = (matrix * x).entries()
            residual = y_delta - _create_column([u + u.sin() / 4 for u in inner])
            if _compute_dot(residual, residual) <= bound:
                return x, index, "discrepancy"
            if not _compute_dot(residual, residual) > bound:
                raise InsufficientPrecisionError(f"the discrepancy test is undecided at step {index}")
            if index == problem.max_steps:
                break
            slopes = [1 + u.cos() / 4 for u in inner]
            jacobian = arb_mat([[slope * entry for entry in row] for slope, row in zip(slopes, rows, strict=True)])
            guess = compute_svd_step(
                problem.compute_jacobian(_convert_to_floats(x)), _convert_to_floats(residual), problem.sigma
            )
            if guess is None:
                raise InsufficientPrecisionError(f"binary64 finds no forcing root at step {index}")
            x += _Step(jacobian, residual, problem.sigma).enclose_step(guess[1])
        return x, problem.max_steps, "budget-exhausted"


def compute_accuracy_bits(x: Any) -> float:
    """Return log2 of the largest midpoint magnitude in `x` divided by the largest radius."""
    return float((max(abs(entry.mid()) for entry in x.entries()) / max(e.rad() for e in x.entries())).log_base(2))


class _Step:
    def __init__(self, jacobian: Any, residual: Any, sigma: float) -> None:
        transpose = jacobian.transpose()
        self.jacobian, self.residual = jacobian, residual
        self.normal, self.gradient = transpose * jacobian, transpose * residual
        self.target = arb(sigma) * sigma * _compute_dot(residual, residual)

    def enclose_step(self, guess: float) -> Any:
        center = self.refine_alpha(arb(guess))
        interval = center * arb(1, 2.0**-GUESS_BITS)
        with ctx.workprec(SLOPE_PRECISION):
            slope = self.compute_slope(interval, self.solve_shifted(interval, self.gradient))
        alpha = center - self.compute_forcing_gap(self.solve_shifted(center, self.gradient)) / slope
        if not (alpha.is_finite() and interval.contains_interior(alpha) and alpha.rad() <= TIGHTNESS * alpha):
            raise InsufficientPrecisionError("alpha is not tight")
        step = self.solve_shifted(alpha, self.gradient)
        radii = _create_column([entry.rad() for entry in step.entries()])
        if not _compute_dot(radii, radii) <= TIGHTNESS**2 * _compute_dot(step, step):
            raise InsufficientPrecisionError("the step is not tight")
        return step

    def refine_alpha(self, alpha: Any) -> Any:
        """Newton's method on midpoints, doubling its precision up to the accuracy that the data still have."""
        target_precision = min(ctx.prec, self.target.rel_accuracy_bits())
        precisions = [
            target_precision >> k for k in range(target_precision.bit_length()) if target_precision >> k > GUESS_BITS
        ]
        for bits in reversed(precisions):
            with ctx.workprec(bits + 32):
                step = self.solve_shifted(alpha, self.gradient, "approx")
                with ctx.workprec(bits // 2 + 32):
                    slope = self.compute_slope(alpha, step, "approx")
                alpha = (alpha - self.compute_forcing_gap(step).mid() / slope.mid()).mid()
        return alpha

    def solve_shifted(self, alpha: Any, right_operand: Any, algorithm: str = "precond") -> Any:
        return (self.normal + alpha).solve(right_operand, nonstop=True, algorithm=algorithm)  # + adds to the diagonal

    def compute_forcing_gap(self, step: Any) -> Any:
        linearized_residual = self.residual - self.jacobian * step
        return _compute_dot(linearized_residual, linearized_residual) - self.target

    def compute_slope(self, alpha: Any, step: Any, algorithm: str = "precond") -> Any:
        return 2 * alpha * _compute_dot(step, self.solve_shifted(alpha, step, algorithm))


def _create_column(entries: list[Any]) -> Any:
    return arb_mat(len(entries), 1, entries)


def _compute_dot(left: Any, right_operand: Any) -> Any:
    return (left.transpose() * right_operand)[0, 0]


def _convert_to_floats(column: Any) -> Array:
    return np.array([float(entry) for entry in column.entries()])
