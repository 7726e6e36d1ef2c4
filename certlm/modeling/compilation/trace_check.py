"""Compares a traced graph with the user's function on floats. It can only reject a result, and proves nothing."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import Array, map_elements
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.modeling.compilation.function_tracing import describe_call
from certlm.modeling.compilation.random_calls import find_random_call
from certlm.modeling.tracing.rewrites import RANDOM_REWRITE
from certlm.modeling.tracing.trace_context import start_trace
from certlm.modeling.tracing.values import Shape, Traced

_PERTURBATION_SCALES = (0, 0.01, 0.1)
_RELATIVE_TOLERANCE = 1e-9
_DIRECTION_COUNT, _NEIGHBOR_SCALE = 3, 2.0**-40
# Far coarser than binary64, so that the enclosure covers the function's rounding errors as the model amplifies them.
_COARSE_PRECISION, _INPUT_RADIUS = 30, 2.0**-26


def check_trace(
    function: Callable[[Any], Any],
    graph: Node,
    x: Node,
    x0: Node,
    shapes: Sequence[Shape],
    is_complex: bool = False,
    point_name: str = "x0",
) -> None:
    """Raise InputError if `function` and `graph` differ at x0 or near it. The first of `shapes` that works is used."""
    generator, constants = np.random.default_rng(0), EvaluationContext(Arithmetic.FLOAT)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        center = EvaluationContext(Arithmetic.BALL)[x0].astype(float)
        for scale in _PERTURBATION_SCALES:
            point = center + scale * np.where(center == 0, 1, center) * generator.uniform(0, 1, x.size)
            outputs = [output for shape in shapes if (output := call_on_floats(function, point, shape)) is not None]
            if is_complex:
                outputs = [output.astype(complex).view(float) for output in outputs]
            if not outputs or not np.isfinite(point).all():
                continue
            expected = next((output for output in outputs if output.size == graph.size), outputs[0])
            if discrepancy := _find_discrepancy(expected, graph, x, point, constants):
                for shape in shapes:
                    _reject_random_call(partial(call_on_floats, function, point, shape))
                raise InputError(
                    f"the traced graph differs from the function on floats {'near' if scale else 'at'} {point_name}: "
                    f"{discrepancy}. The function must be deterministic, and must not depend on the type of x "
                    "or on pandas indexes"
                )


def _reject_random_call(run_function: Callable[[], Array | None]) -> None:
    """A function that seeds its own generator is deterministic, so its random calls are not the cause."""
    first, second = run_function(), run_function()
    is_varying = first is not None and second is not None and not np.array_equal(first, second, equal_nan=True)
    if is_varying and (entry := find_random_call(run_function)):
        raise InputError(f"{describe_call(entry)}: {RANDOM_REWRITE}")


def is_finite_near(function: Callable[[Any], Any], point: Array, shape: Shape, is_complex: bool) -> bool:
    """Whether `function` returns finite values at `point` and at pairs of opposite points very near it."""
    directions = np.random.default_rng(0).uniform(-1, 1, (_DIRECTION_COUNT, point.size))
    offsets = _NEIGHBOR_SCALE * np.where(point == 0, 1, point) * directions
    outputs = (call_on_floats(function, sample, shape) for sample in (point, *(point + offsets), *(point - offsets)))
    return all(
        output is not None and np.isfinite(output).all() and (is_complex or np.isrealobj(output)) for output in outputs
    )


def call_on_floats(function: Callable[[Any], Any], point: Array, shape: Shape) -> Array | None:
    """None if the function does not run on floats, which is allowed: it may use certlm's own matrices."""
    with suppress(Exception), start_trace(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        output = function(point.reshape(shape).copy()[()])
        if not isinstance(output, Traced):
            return np.asarray(output, dtype=complex if np.iscomplexobj(output) else float).ravel()
    return None


def _find_discrepancy(expected: Array, graph: Node, x: Node, point: Array, constants: EvaluationContext) -> str | None:
    if np.iscomplexobj(expected):
        return "the function returns complex values, the graph real ones"
    if expected.size != graph.size:
        return f"the function returns {expected.size} values, the graph {graph.size}"
    try:
        actual = constants.bind_variables({x: point})[graph]
        is_suspect = np.isfinite(expected) & ~np.isclose(actual, expected, rtol=_RELATIVE_TOLERANCE, atol=0)
        if not is_suspect.any():
            return None
        with use_precision(_COARSE_PRECISION):
            box = map_elements(lambda entry: arb(entry, abs(entry) * _INPUT_RADIUS), point)
            enclosure = EvaluationContext(Arithmetic.BALL).bind_variables({x: box})[graph]
    except OutsideDomainError, UndecidedError:  # outside U, or too ill-conditioned to compare
        return None
    # The rounding error of a linear solve is bounded in norm, not per entry.
    tolerance = _RELATIVE_TOLERANCE * np.abs(expected[np.isfinite(expected)]).max() + np.finfo(float).tiny
    for index in np.flatnonzero(is_suspect):
        if abs(enclosure[index] - float(expected[index])) > float(tolerance):
            return f"entry {index} is {expected[index]:.12g} in the function, {actual[index]:.12g} in the graph"
    return None
