"""A Galerkin solve in binary64, refined by Newton's method with defects in multiprecision."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from flint import arb, ctx
from scipy import linalg, optimize

from certlm import limits
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import Array, BallVector, create_object_array, get_midpoints, to_balls, to_floats
from certlm.core.iteration.root_exclusion import prove_no_forcing_root
from certlm.core.iteration.state import Linearization, StateEnclosure
from certlm.core.iteration.step_check import Candidate
from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.polynomial import Polynomial
from certlm.core.spaces.functions.sobolev import SobolevModel
from certlm.core.spaces.functions.space import FunctionSpace, SobolevSpace
from certlm.errors import LimitExceededError
from certlm.search.functions.grid import Grid, convert_coefficients, get_grid
from certlm.search.functions.jacobian import JacobianBuilder

_MIN_BASIS_SIZE, _MAX_STAGNATION_COUNT, _MIN_GAIN_BITS = 12, 4, 16
_MIN_ALPHA_NORMAL, _MIN_ALPHA_SVD = 1e-9, 1e-28  # relative to |T|**2, for each decomposition


def truncate_element(element: Any, tolerance: arb) -> Any:
    """The midpoint without its trailing coefficients below `tolerance`."""
    if isinstance(element, SobolevModel):
        return SobolevModel(element.initial.mid(), truncate_element(element.slope, tolerance))
    polynomial, pieces = element.polynomial, []
    shift = get_magnitude_exponent(tolerance / element.partition.root_length) - polynomial.exponent
    threshold = 1 << min(max(shift - 1, 0), polynomial.bit_length)
    for piece in polynomial.pieces:
        length = len(piece)
        while length > 1 and abs(piece[length - 1]) < threshold:
            length -= 1
        pieces.append(piece[:length])
    return FunctionModel(Polynomial(polynomial.partition, tuple(pieces), polynomial.exponent))


def _create_element(grid: Grid, coordinates: Array) -> Any:
    """Trailing coefficients at the level of binary64 noise would raise the degree of every later defect."""
    return truncate_element(grid.create_element(coordinates), arb(abs(coordinates).max()) * 2.0**-42)


def _estimate_norm(element: Any) -> arb:
    """The Euclidean norm of the Chebyshev coefficients, which is near the norm in X."""
    if isinstance(element, SobolevModel):
        return abs(element.initial.mid()) + _estimate_norm(element.slope)
    polynomial = element.polynomial
    coefficients = convert_coefficients(replace(polynomial, exponent=-polynomial.bit_length))
    square = np.array(polynomial.partition.widths, float) @ (coefficients**2).sum(axis=1)
    return arb(math.sqrt(square / 2)) * arb((1, polynomial.magnitude_exponent))


def get_degree(element: Any) -> int:
    return int((element.slope if isinstance(element, SobolevModel) else element).polynomial.degree)


class GalerkinSystem:
    """The spectral decomposition of T* T on the basis of a grid."""

    def __init__(self, point: Linearization, grid: Grid, uses_svd: bool) -> None:
        self.grid, builder, Y = grid, JacobianBuilder(point, grid), point.model.Y
        matrix, residual = builder.build_matrix(), builder.flatten_values(builder.convert_vector(point.residual))[:, 0]
        if not Y.is_euclidean:
            factor = linalg.cholesky([to_floats(Y.apply_gram(point.context, to_balls(u))) for u in np.eye(Y.size)])
            matrix, residual = factor @ matrix, factor @ residual
        self.residual_norm = float(point.residual_norm)
        if not (np.isfinite((matrix * matrix).sum()) and 0 < self.residual_norm < math.inf):
            raise LimitExceededError("the derivative or the residual is outside the binary64 range of the search")
        if uses_svd := uses_svd or len(matrix) < grid.dimension:
            left, singular_values, self.vectors = linalg.svd(matrix, full_matrices=False)
            self.eigenvalues, self.load = singular_values**2, singular_values * (residual @ left)
        else:
            eigenvalues, vectors = np.linalg.eigh(matrix.T @ matrix)
            self.eigenvalues, self.vectors, self.load = eigenvalues.clip(0), vectors.T, residual @ matrix @ vectors
        self.min_alpha = self.eigenvalues.max() * (_MIN_ALPHA_SVD if uses_svd else _MIN_ALPHA_NORMAL)

    def find_alpha(self, sigma: float) -> float | None:
        def compute_excess(log_alpha: float) -> float:
            shifted = self.eigenvalues + (alpha := math.exp(log_alpha))
            return float(1 - sigma * sigma - (self.load / self.residual_norm / shifted) ** 2 @ (shifted + alpha))

        if not (self.min_alpha > 0 and compute_excess(lower := math.log(self.min_alpha)) < 0):
            return None
        upper = math.log(4 * self.eigenvalues.max() / max(1 - sigma, 1e-16))
        return (
            math.exp(optimize.brentq(compute_excess, lower, upper, xtol=1e-15)) if compute_excess(upper) > 0 else None
        )

    def solve_shifted(self, load: Array, alpha: float) -> Array:
        components = self.vectors @ load
        solution = components / (self.eigenvalues + alpha) @ self.vectors
        if len(components) < len(load):  # T is zero on the complement; the second pass removes rounding errors
            complement = load - components @ self.vectors
            solution += (complement - self.vectors @ complement @ self.vectors) / alpha
        return solution  # type: ignore[no-any-return]


class FunctionStepSearch:
    """The search of one run. The basis grows whenever a defect needs it."""

    def __init__(self) -> None:
        self.basis_size, self.uses_svd = _MIN_BASIS_SIZE, False

    def __call__(self, state: StateEnclosure) -> Candidate | None:
        with np.errstate(all="ignore"):
            if (initial := self._solve_in_floats(state)) is None:
                return None
            step, alpha = self._refine_step(state, *initial)
        with ctx.workprec(ctx.prec + 16):
            return Candidate(get_midpoints(state.enclosure.centre + step), alpha)

    def _build_system(self, point: Linearization, min_size: int = 0) -> GalerkinSystem:
        X = point.model.X
        assert isinstance(X, FunctionSpace)
        max_size = min(limits.BASIS_SIZE, 4 * limits.BASIS_SIZE // len(X.partition.widths))
        if min_size > self.basis_size:
            if self.basis_size == max_size:
                raise LimitExceededError(f"the step needs a degree above {max_size}, which is the limit")
            self.basis_size = min(max(min_size + min_size // 16, self.basis_size * 9 // 8), max_size)
        return GalerkinSystem(point, get_grid(X.partition, self.basis_size, isinstance(X, SobolevSpace)), self.uses_svd)

    def _solve_in_floats(self, state: StateEnclosure) -> tuple[GalerkinSystem, float] | None:
        point, min_size = state.at_centre, 0
        if isinstance(point.model.Y, FunctionSpace):
            min_size = get_degree(truncate_element(point.residual[0], point.residual_norm * 2.0**-30))
        for attempt in range(4):
            system = self._build_system(point, min_size)
            if (alpha := system.find_alpha(float(point.model.sigma))) is not None:
                return system, alpha
            if attempt == 0 and prove_no_forcing_root(state.on_ball):
                return None
            min_size, self.uses_svd = min(2 * self.basis_size, 256) * self.uses_svd, True
        raise LimitExceededError("the search in binary64 finds no forcing root, and none is proved not to exist")

    def _refine_step(self, state: StateEnclosure, system: GalerkinSystem, a: float) -> tuple[BallVector, arb]:
        point, X, Y, context = state.at_centre, state.model.X, state.model.Y, state.at_centre.context
        coordinates = system.load / (system.eigenvalues + a) @ system.vectors
        length, target = float(linalg.norm(coordinates)), point.model.sigma * point.residual_norm.mid()
        step = create_object_array([_create_element(system.grid, coordinates)])
        alpha, min_error, stagnation_count = arb(a), arb("inf"), 0
        s, rest = Y.split_midpoint(point.residual - point.apply(step))
        defect, defect_rest = X.split_midpoint(point.adjoint(s) - step * alpha)
        rounding_error = X.norm(context, defect_rest).abs_upper() / a + Y.norm(context, rest).abs_upper() / a**0.5
        tolerance = (state.enclosure.radius / 8).max(rounding_error).max(length * arb((1, -ctx.prec))).mid()
        excess = Y.dot(context, s, s) - target * target
        while True:
            defect_error = _estimate_norm(defect[0]) / a
            if defect_error > tolerance and (defect_error * 2**_MIN_GAIN_BITS > min_error or stagnation_count):
                degree = get_degree(truncate_element(defect[0], (tolerance / 8).max(defect_error * 2.0**-24) * a))
                if degree >= self.basis_size or stagnation_count:
                    system = self._build_system(point, max(degree, self.basis_size) + 1)

            # Newton's method on the normal equation and the forcing rule.
            coordinates = system.grid.project_element(step[0])
            correction = system.solve_shifted(system.grid.project_element(defect[0]), a)
            direction = system.solve_shifted(coordinates, a)
            increment = (coordinates @ correction - float(excess) / (2 * a)) / (coordinates @ direction)
            error = defect_error.max(abs(increment) * length / a).mid()
            stagnation_count = 0 if error < min_error / 2 else stagnation_count + 1
            if error <= tolerance * (4096 if stagnation_count else 1):
                return step, alpha
            correction -= increment * direction
            if stagnation_count > _MAX_STAGNATION_COUNT or not (np.isfinite(correction).all() and increment > -a):
                raise LimitExceededError("the refinement of the step does not converge in binary64")
            # A correction below the tolerance still matters where T is large, as the defect is divided by alpha.
            threshold = (tolerance / 16).min(abs(correction).max() * 2.0**-20)
            change = create_object_array([truncate_element(_create_element(system.grid, correction), threshold)])
            next_alpha, min_error = (alpha + increment).mid(), min_error.min(error)

            # The changes of s and of the defect are small, so they need only a part of the precision.
            conditioning = arb(float(system.eigenvalues.max()) / a + 1)
            with ctx.workprec(min(ctx.prec, max(32, get_magnitude_exponent(error * conditioning / tolerance) + 16))):
                s_change = get_midpoints(-point.apply(change))
                defect_change = point.adjoint(s_change) - change * next_alpha - step * (next_alpha - alpha)
                excess_change = Y.dot(context, s_change, s + s + s_change)
            with ctx.workprec(ctx.prec + 16):
                step, s = get_midpoints(step + change), get_midpoints(s + s_change)
                defect = get_midpoints(defect + defect_change)
            alpha, a, excess = next_alpha, float(next_alpha), excess + excess_change
