"""Records the user's formulas, constant names and coordinates for reports."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import to_floats
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.source import Coordinates, NamedConstant, ProblemSource, find_grid_shape
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import InputError
from certlm.modeling.compilation.field_values import flatten_vector, parse_exact, prefix_field_errors
from certlm.modeling.compilation.formula_parser import normalize_formula
from certlm.modeling.tracing.traced_array import ComplexArray, TracedArray, TracedSparseMatrix, list_components
from certlm.modeling.tracing.values import Shape
lazy from certlm.modeling.compilation.compiler import ProblemCompiler  # for annotations

_MAX_LABEL_LENGTH = 200


def build_source(compiler: ProblemCompiler, instance: CompiledProblem) -> ProblemSource:
    """Comments, unused constants and the text of a Python function are omitted, since certificates are published."""
    problem, names = compiler.problem, compiler.names
    formula = normalize_formula(problem.forward) if isinstance(problem.forward, str) else None
    function_name = str(getattr(problem.forward, "__name__", type(problem.forward).__name__))
    domain = [problem.domain] if isinstance(problem.domain, str) else problem.domain or ()
    domain = () if formula is None else tuple(map(normalize_formula, domain))
    used_names = set(re.findall(r"\w+", " ".join([formula or "", *domain])))
    constants = (_create_constant(name, value) for name, value in names.items() if name in used_names)
    x0_shape = compiler.shapes.get("x0", (instance.x_space.size,))
    y_shape = compiler.shapes.get("forward", (instance.y_space.size,))
    return ProblemSource(
        formula,
        function_name[:_MAX_LABEL_LENGTH] if formula is None else None,
        domain,
        tuple(filter(None, constants)),
        x0_shape,
        y_shape,
        compiler.has_complex_data,
        _parse_coordinates("x_coordinates", problem.x_coordinates, names, instance.x_space, x0_shape),
        _parse_coordinates("y_coordinates", problem.y_coordinates, names, instance.y_space, y_shape),
    )


def _create_constant(name: str, value: Any) -> NamedConstant | None:
    if isinstance(value, TracedSparseMatrix):
        return NamedConstant(name, value.shape, terms=value.terms)
    if isinstance(value, TracedArray | ComplexArray):
        return NamedConstant(name, value.shape, tuple(part.node for part in list_components(value)))
    return None


def _parse_coordinates(
    field_name: str, axes: Any, names: Mapping[str, TracedArray], space: HilbertSpace, shape: Shape
) -> Coordinates:
    if axes is None:
        return {}
    with prefix_field_errors(field_name):
        if space.dimension != "finite":
            raise InputError("a sequence is plotted against k and a function against t, so they take no coordinates")
        if not isinstance(axes, Mapping) or len(axes) not in (1, 2):
            raise InputError('it must map one or two axis labels to their values, as in {"time": t}')
        if not all(
            isinstance(label, str) and label.isprintable() and len(label) <= _MAX_LABEL_LENGTH for label in axes
        ):
            raise InputError(f"an axis label must be printable text of at most {_MAX_LABEL_LENGTH} characters")
        context = EvaluationContext(Arithmetic.BALL)
        coordinates = {
            label: to_floats(context[flatten_vector(parse_exact(values, names))]) for label, values in axes.items()
        }
        if not all(np.isfinite(values).all() for values in coordinates.values()):
            raise InputError("a coordinate is outside the range of binary64")
        if find_grid_shape(coordinates, shape) is None:
            lengths = " and ".join(str(len(values)) for values in coordinates.values())
            raise InputError(
                f"it has {lengths} values for an array of the shape {shape}; give a value for each entry, or for each"
                " row and each column"
            )
        return coordinates
