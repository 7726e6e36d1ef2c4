"""Chebyshev interpolation of analytic functions, with the error bound from a Bernstein ellipse."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from flint import acb, arb, ctx, fmpq

from certlm.core.arithmetic.vector import ZERO
from certlm.deadline import check_deadline

type Box = tuple[tuple[float, float], ...]  # the midpoint and the radius on each axis, all short dyadic numbers

_ELLIPSE_PARAMETERS = (1.03125, 1.0625, 1.125, 1.25, 1.375, 1.5, 1.75, 2, 2.5, 3, 4, 5, 8, 16, 32, 128, 2**10, 2**20)
_MAX_BOX_COUNT, _MAX_DEPTH = 1500, 12
_NAN = acb(arb("nan"))


def _restrict_to_right_half_plane(function: Callable[[acb], acb]) -> Callable[[acb], acb]:
    return lambda z: function(z) if z.real > 0 else _NAN


def _exclude_imaginary_cuts(function: Callable[[acb], acb]) -> Callable[[acb], acb]:
    return lambda z: function(z) if z.real != 0 or abs(z.imag) < 1 else _NAN


# On a finite box, a finite value proves that the function is analytic there.
ANALYTIC_FUNCTIONS: dict[str, Callable[[acb], acb]] = {
    **{name: getattr(acb, name) for name in ("exp", "sin", "cos", "sinh", "cosh", "tanh", "erf", "erfc")},
    **{name: _restrict_to_right_half_plane(getattr(acb, name)) for name in ("log", "sqrt", "gamma")},
    **{name: _exclude_imaginary_cuts(getattr(acb, name)) for name in ("atan", "asinh")},
    "reciprocal": acb(1).__truediv__,
}


def evaluate_analytic(name: str, argument: acb) -> acb:
    is_moderate = argument.is_finite() and (name == "reciprocal" or argument.abs_upper() < 2**200)
    return ANALYTIC_FUNCTIONS[name](argument) if is_moderate else _NAN


class EllipseBound(NamedTuple):
    """A function is analytic in the filled Bernstein ellipse of this parameter, and at most `bound` in magnitude."""

    parameter: float
    bound: arb

    def bound_interpolation_error(self, degree: int) -> arb:
        return (4 * self.bound / (self.parameter - 1) / arb(self.parameter) ** degree).abs_upper()

    def estimate_degree(self, tolerance: arb) -> int:
        ratio = (self.bound_interpolation_error(0) / tolerance).max(2)
        return math.ceil(min(float(ratio.log()) / math.log(self.parameter), 1e9))


def _bisect_box(box: Box) -> list[Box]:
    halves = [[(m - r / 2, r / 2), (m + r / 2, r / 2)] if r else [(m, r)] for m, r in box]
    return list(product(*halves))


def _bound_on_ellipse(function: Callable[[acb, acb], acb], parameter: float, section_radius: float) -> arb | None:
    """The box (xi, eta, s) is scaled by the semi-axes. By conjugate symmetry, the upper half suffices."""
    major, minor = ((arb(parameter) + sign / arb(parameter)) / 2 for sign in (1, -1))
    boxes = [part for box in _bisect_box(((0, 1), (0.5, 0.5), (0, section_radius))) for part in _bisect_box(box)]
    bound = ZERO
    for _ in range(_MAX_DEPTH):
        check_deadline()
        failed_boxes = []
        for box in boxes:
            if sum(max(abs(m) - r, 0) ** 2 for m, r in box[:2]) <= 1:
                xi, eta, section = (arb(m, r) for m, r in box)
                if (value := function(acb(major * xi, minor * eta), acb(section))).is_finite():
                    bound = bound.max(value.abs_upper())
                else:
                    failed_boxes.append(box)
        if not failed_boxes:
            return bound.abs_upper()
        if len(boxes := [part for box in failed_boxes for part in _bisect_box(box)]) > _MAX_BOX_COUNT:
            break
    return None


def bound_on_ellipses(*functions: Callable[[acb, acb], acb], has_sections: bool = False) -> list[EllipseBound]:
    """Bounds for all `functions` of z. With `has_sections`, they hold for each second argument in [-1, 1]."""
    results: list[EllipseBound] = []
    with ctx.workprec(64):
        for parameter in _ELLIPSE_PARAMETERS:
            bound = ZERO
            for function in functions:
                if (function_bound := _bound_on_ellipse(function, parameter, float(has_sections))) is None:
                    return results
                bound = bound.max(function_bound).abs_upper()
            results.append(EllipseBound(parameter, bound))
    return results


def select_degree(ellipses: list[EllipseBound], scale: arb, bits: int) -> tuple[int, arb]:
    """A degree at which the interpolation error is about 2**-bits `scale`, and a bound on that error."""
    if ellipses[0].bound.is_zero():
        return 1, ZERO
    with ctx.workprec(64):
        tolerance = (scale if scale > 0 else ellipses[0].bound).mid() * arb((1, -bits))
        best = min(ellipses, key=lambda ellipse: ellipse.estimate_degree(tolerance))
        return (degree := best.estimate_degree(tolerance)), best.bound_interpolation_error(degree)


def list_nodes(degree: int) -> list[arb]:
    return [arb.cos_pi_fmpq(fmpq(index, degree)) for index in range(degree + 1)]


def interpolate_values(values: list[arb]) -> list[arb]:
    """The a_k of the polynomial sum a_k T_k that has these values at `list_nodes`."""
    degree = len(values) - 1
    transform = acb.dft([*values, *values[-2:0:-1]])
    return [transform[k].real / (degree if 0 < k < degree else 2 * degree) for k in range(degree + 1)]
