"""Interpolation and sample grids."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import interpolate

from certlm.core.graph.node import CONSTANT
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import to_integer
from certlm.modeling.tracing.function_operations import is_function
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import get_exact_values, resolve_values, to_array, to_traced_array
from certlm.modeling.tracing.values import Function, Traced, contains_traced


def _get_constant_values(value: Any) -> Any:
    """The elements of `value` as numbers that compare exactly, or None if they are not rational constants."""
    if not contains_traced(value):
        return np.asarray(value, float)
    array = to_traced_array(value)
    return None if (values := get_exact_values(array)) is None else values.reshape(array.shape)


@register_function(np.interp)
def interpolate_linearly(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if np.ndim(xp) != 1 or np.shape(fp) != np.shape(xp) or len(xp) < 2:
        raise InputError("interp needs vectors xp and fp of the same length, at least 2")
    points, knots, values = to_traced_array(x), to_traced_array(xp), to_array(fp)
    known_points, known_knots = _get_constant_values(x), _get_constant_values(xp)
    if known_knots is not None and not (known_knots[:-1] < known_knots[1:]).all():
        raise InputError("interp needs a strictly increasing xp")
    widths = np.diff(knots) if knots.node.level == CONSTANT else np.sqrt(np.diff(knots)) ** 2  # positive on the domain
    slopes = np.diff(values) / widths
    if known_points is None or known_knots is None:
        if is_function(points):  # the kinks of a formula in t are located only in scalar nodes
            ramps = (np.clip(points, knots[i], knots[i + 1]) - knots[i] for i in range(len(slopes)))
            result = sum((slope * ramp for slope, ramp in zip(slopes, ramps, strict=True)), values[0])
        else:
            result = values[0] + (slopes * (np.clip(points[..., None], knots[:-1], knots[1:]) - knots[:-1])).sum(-1)
        is_left = None if left is None else points < knots[0]
        is_right = None if right is None else points > knots[-1]
    else:
        if object in (known_points.dtype, known_knots.dtype):
            known_points, known_knots = _get_constant_values(points), _get_constant_values(knots)
        cells = np.clip(np.searchsorted(known_knots, known_points, "right") - 1, 0, len(knots) - 2)
        result = values[cells] + slopes[cells] * (points - knots[cells])
        is_left, is_right = known_points < known_knots[0], known_points > known_knots[-1]
        left, right = values[0] if left is None else left, values[-1] if right is None else right
    for is_outside, fill_value in ((is_left, left), (is_right, right)):
        if is_outside is not None and fill_value is not None:
            result = np.where(is_outside, fill_value, result)
    return result


@register_function(np.linspace)
def create_grid(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, *, axis: int = 0
) -> Any:
    start, stop, count = to_array(start), to_array(stop), to_integer(num)
    width, interval_count = stop - start, max(count - endpoint, 1)
    fractions = to_array(np.arange(count, dtype=float)) / interval_count
    grid = start + width * (fractions.reshape(-1, *[1] * width.ndim) if width.ndim else fractions)
    grid = np.moveaxis(grid, 0, axis) if axis else grid
    return (grid, width / interval_count) if retstep else grid


class LinearInterpolant(Traced):
    """An interpolant that is linear in its data: SciPy interpolates the unit vectors, in floats."""

    def __init__(self, cardinal_functions: Callable[..., Any], data: Any) -> None:
        self.cardinal_functions, self.data = cardinal_functions, data

    def __call__(self, points: Any, *arguments: Any, **options: Any) -> Any:
        if contains_traced(points := resolve_values(points)):
            raise InputError("the points of a spline cannot depend on x; use np.interp")
        return np.tensordot(self.cardinal_functions(points, *arguments, **options), self.data, 1)


def _create_interpolant(name: str, x: Any, y: Any, *arguments: Any, **options: Any) -> LinearInterpolant:
    is_homogeneous = all(isinstance(options.get(key, ""), str) for key in ("bc_type", "fill_value"))
    if contains_traced(x) or np.ndim(y) != 1 or not is_homogeneous:
        raise InputError(f"{name} needs constant knots, a vector of values and named end conditions; use np.interp")
    constructor: Function = getattr(interpolate, name)
    return LinearInterpolant(constructor(x, np.eye(len(y)), *arguments, **options | {"axis": 0}), to_array(y))


for _name in ("CubicSpline", "make_interp_spline", "interp1d"):
    register_function(f"scipy.interpolate.{_name}")(partial(_create_interpolant, _name))


@register_function("scipy.interpolate.BSpline")
def create_b_spline(t: Any, c: Any, k: int, extrapolate: Any = True) -> LinearInterpolant:
    if contains_traced(t) or np.ndim(c) != 1:
        raise InputError("BSpline needs constant knots t and a vector of coefficients c")
    return LinearInterpolant(interpolate.BSpline(t, np.eye(len(c)), k, extrapolate), to_array(c))
