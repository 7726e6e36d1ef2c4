"""Candidates for many unknowns: a Krylov solution, refined against residuals at the working precision."""

from operator import mul
from typing import Any

from flint import arb, ctx

from certlm.core.arithmetic.limbs.blocks import REQUIRED_BITS
from certlm.core.arithmetic.rationals import create_power_of_two, get_magnitude_exponent
from certlm.core.arithmetic.vector import BallVector, get_midpoints
from certlm.core.iteration.state import StateEnclosure
from certlm.errors import UndecidedError
from certlm.search.krylov import GolubKahanSolver, JacobianOperator
from certlm.search.root_finding import find_root

_NORM_BITS = 24  # of the norms that only decide when to stop


def solve_refined_step(
    state: StateEnclosure, operator: JacobianOperator, initial_alpha: arb | None
) -> tuple[BallVector, arb] | None:
    """Raises UndecidedError where binary64 cannot reach the accuracy that the state has."""
    point, convert, sigma = state.at_centre, operator.convert_scalar, state.model.sigma
    R = create_power_of_two(get_magnitude_exponent(point.residual_norm))  # scaling by R is exact
    target_decrease = (1 - sigma * sigma) * (point.residual_norm / R) ** 2
    krylov = GolubKahanSolver(operator, operator.adjoint(operator.convert_scaled(point.residual, 1 / R)))
    if not krylov.norm > 0:
        return None

    def solve_twice(alpha: arb, bits: int) -> tuple[list[Any], list[Any]]:
        h = krylov.solve(convert(alpha), [krylov.norm], bits)
        return h, krylov.solve(convert(alpha), h, bits)

    def evaluate_profile(alpha: arb) -> tuple[Any, Any, Any]:
        h, w = solve_twice(alpha, operator.bits)
        return target_decrease - krylov.norm * h[0] - alpha * _compute_dot(h, h), _compute_dot(h, w), _compute_dot(w, w)

    size = arb(krylov.norm) * krylov.norm
    initial_alpha = size * sigma / (1 - sigma) if initial_alpha is None else initial_alpha
    alpha = find_root(evaluate_profile, initial_alpha, size * arb((1, -2 * operator.bits)), operator.bits)
    if alpha is None:
        return None
    h, w = map(krylov.combine_basis, solve_twice(alpha, operator.bits))
    del krylov.basis  # the refinement builds its own
    return _refine_step(state, operator, alpha, h, w, R)


def _compute_dot(left: list[Any], right: list[Any]) -> Any:
    return sum(map(mul, left, right, strict=False))  # missing coordinates are zero


def _refine_step(
    state: StateEnclosure, operator: JacobianOperator, alpha: arb, h: BallVector, w: BallVector, R: arb
) -> tuple[BallVector, arb]:
    """Newton's method on the normal equation and the forcing rule, from the step R h with R w = -dh/dalpha."""
    point, convert = state.at_centre, operator.convert_scalar
    X, Y, context = point.model.X, point.model.Y, point.context
    weighted = X.apply_gram(operator.context, h)
    length, slope = R * arb(h @ weighted).sqrt(), (2 * alpha * R * R * (w @ weighted)).mid()
    target = (point.model.sigma * point.residual_norm) ** 2
    tolerance = (state.enclosure.radius / 4).max(length * arb((1, 8 - ctx.prec)))
    g, previous_error, stall_count = operator.to_scaled_balls(h, R), length, 0
    while True:
        g = get_midpoints(g)
        s, rest = Y.split_midpoint(point.residual - state.apply_at_centre(g))
        defect = X.solve_gram(context, state.apply_weighted_adjoint_at_centre(s)) - g * alpha
        excess = Y.dot(context, s, s) - target
        with REQUIRED_BITS.set(_NORM_BITS):
            size, rest_norm = X.norm(context, defect), Y.norm(context, rest).abs_upper()
        error = (size + abs(excess) * length / slope) / alpha
        noise = error.rad() + rest_norm / (2 * alpha.sqrt())
        del s, rest  # the peak memory of a run is in this loop
        if not error.mid() > tolerance.max(4 * noise):
            return g, alpha
        error, size = error.mid(), size.abs_upper()
        if (stall_count := stall_count + (not error < previous_error / 4)) > 2:
            if operator.uses_floats:
                raise UndecidedError("refinement from binary64 has stalled")
            return g, alpha
        # In units of `error`, so that no number overflows or underflows binary64.
        correction = w * 0
        if size > 0:
            krylov = GolubKahanSolver(operator, operator.convert_scaled(defect, (1 / size).mid()))
            bits = int(min(operator.bits, max(8.0, float((error / tolerance).log()) * 1.5 + 4)))
            correction = krylov.combine_basis(krylov.solve(convert(alpha), [krylov.norm * convert(size / error)], bits))
            del krylov  # its basis is released before the products at the working precision
        change = ((2 * alpha * R * error * (correction @ weighted) - excess) / slope).mid()
        update = operator.to_scaled_balls(correction - w * convert(change * R / error), error)
        g, alpha = g + update, (alpha + change).mid()
        del defect, update, correction
        if not alpha > 0:
            raise UndecidedError("refinement has diverged")
        if error * error < tolerance * previous_error:  # the next round would only confirm it
            return g, alpha
        previous_error = error
