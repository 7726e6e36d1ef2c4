"""The iteration on NIST's datasets in plain mpmath, with nothing proved."""

from itertools import count
from typing import Any

from mpmath import mp

from benchmarks import nist
from benchmarks.mpmath_models import MODELS, Numbers

DIGIT_COUNTS = (15, 20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1100)
NEWTON_STEPS_BEFORE_ROOT_CHECK = 8

# The fewest digits of DIGIT_COUNTS that give the expected index, by dataset and sigma, where 15 are too few.
# `python -m benchmarks.calibrate digits` finds them.
DIGITS: dict[tuple[str, str], int] = {
    ("Bennett5", "0.99"): 45,
    ("Hahn1", "0.99"): 100,
    ("Lanczos1", "0.7"): 30,
    ("Lanczos1", "0.9"): 30,
    ("Lanczos2", "0.7"): 20,
    ("Lanczos2", "0.9"): 45,
    ("Lanczos3", "0.9"): 20,
    ("Lanczos3", "0.99"): 30,
    ("MGH10", "0.9"): 70,
    ("Thurber", "0.99"): 30,
}


def get_required_digits(row: nist.ExpectedRun) -> int:
    return DIGITS.get((row.dataset, row.sigma), DIGIT_COUNTS[0])


def run_baseline(
    row: nist.ExpectedRun, data: nist.Dataset, digits: int, max_steps: int = nist.MAX_STEPS
) -> tuple[Numbers, int, str]:
    """Raises ArithmeticError if the digits are too few to factor the normal equations."""
    with mp.workdps(digits):
        x, y_delta, *predictors = ([mp.mpf(v) for v in texts] for texts in (data.x0, data.response, *data.predictors))
        if data.response_is_log:
            y_delta = [mp.ln(y) for y in y_delta]
        bound = mp.mpf(row.tau) ** 2 * mp.mpf(data.residual_sum_of_squares)
        sigma_squared = mp.mpf(row.sigma) ** 2
        alpha = alpha_ratio = mp.one
        for index in range(max_steps + 1):
            values, *columns = zip(*MODELS[row.dataset](x, *predictors), strict=True)
            residual = [y - value for y, value in zip(y_delta, values, strict=True)]
            squared_residual = mp.fdot(residual, residual)
            if not isinstance(squared_residual, mp.mpf):
                return x, index, "domain-failure"
            if squared_residual <= bound:
                return x, index, "discrepancy"
            if index == max_steps:
                break
            normal = [[mp.fdot(column, other) for other in columns[: i + 1]] for i, column in enumerate(columns)]
            gradient = [mp.fdot(column, residual) for column in columns]
            guess = alpha * alpha_ratio if index else mp.fsum(matrix_row[-1] for matrix_row in normal)
            if not (
                step_and_alpha := _compute_step(
                    normal, gradient, squared_residual, sigma_squared * squared_residual, guess
                )
            ):
                return x, index, "forcing-unavailable"
            alpha_ratio, alpha = step_and_alpha[1] / alpha if index else mp.one, step_and_alpha[1]
            x = [entry + change for entry, change in zip(x, step_and_alpha[0], strict=True)]
        return x, max_steps, "budget-exhausted"


def _compute_step(
    normal: list[Numbers], gradient: Numbers, squared_residual: Any, target: Any, alpha: Any
) -> tuple[Numbers, Any] | None:
    """The step and alpha with phi^2 = target, by Newton's method on 1/phi in 1/alpha; None if there is no root."""
    tolerance, is_increasing = mp.sqrt(mp.eps), False
    for attempt in count():
        if attempt == NEWTON_STEPS_BEFORE_ROOT_CHECK:
            least_squares = _solve_cholesky(_factor_cholesky(normal, mp.zero), gradient)
            if squared_residual - mp.fdot(gradient, least_squares) >= target:
                return None
        factor = _factor_cholesky(normal, alpha)
        step = _solve_cholesky(factor, gradient)
        step_derivative = _solve_cholesky(factor, step)
        phi_squared = squared_residual - mp.fdot(gradient, step) - alpha * mp.fdot(step, step)
        if phi_squared <= 0:
            raise ArithmeticError("the linearized residual is lost in rounding")
        change = (mp.sqrt(phi_squared / target) - 1) * phi_squared / (alpha * alpha * mp.fdot(step, step_derivative))
        next_alpha = alpha / max(1 + change, 0.1)
        # The function is concave, so once the iterates increase only rounding error can decrease them.
        if abs(change) <= tolerance or (is_increasing and change < 0):
            return [h - (next_alpha - alpha) * d for h, d in zip(step, step_derivative, strict=True)], next_alpha
        alpha, is_increasing = next_alpha, change > 0
    return None


# On lists with fdot, these two are several times faster than mpmath's own matrix routines.
def _factor_cholesky(lower: list[Numbers], shift: Any) -> list[Numbers]:
    factor: list[Numbers] = []
    for matrix_row in lower:
        factor_row = _substitute_forward(factor, matrix_row)
        pivot = matrix_row[-1] + shift - mp.fdot(factor_row, factor_row)
        if pivot <= 0:
            raise ArithmeticError("the normal equations are singular at these digits")
        factor.append([*factor_row, mp.sqrt(pivot)])
    return factor


def _substitute_forward(factor: list[Numbers], right_hand_side: Numbers) -> Numbers:
    solution: Numbers = []
    for matrix_row, entry in zip(factor, right_hand_side, strict=False):
        solution.append((entry - mp.fdot(zip(matrix_row, solution, strict=False))) / matrix_row[-1])
    return solution


def _solve_cholesky(factor: list[Numbers], right_hand_side: Numbers) -> Numbers:
    solution = _substitute_forward(factor, right_hand_side)
    for i in reversed(range(len(factor))):
        partial_sum = mp.fdot((factor[k][i], solution[k]) for k in range(i + 1, len(factor)))
        solution[i] = (solution[i] - partial_sum) / factor[i][i]
    return solution
