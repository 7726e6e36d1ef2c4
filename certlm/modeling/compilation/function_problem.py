"""Compiles the fields of a Problem with space = "functions", and chooses its breakpoints."""

import inspect
from itertools import pairwise
from typing import Any

from flint import fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.spaces.functions import formulas
from certlm.core.spaces.functions.discretization import VALIDATION_PRECISION, FunctionProblem
from certlm.core.spaces.functions.lowering import GraphLowering
from certlm.core.spaces.functions.operations import FunctionOperation, S, T, X
from certlm.core.spaces.functions.polynomial import Partition
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.modeling.compilation import formula_parser
from certlm.modeling.compilation.field_values import (
    list_inequalities,
    parse_constant_vector,
    parse_exact,
    prefix_field_errors,
)
from certlm.modeling.compilation.function_tracing import trace_function
from certlm.modeling.tracing.piecewise_affine import build_point_constraints, normalize_piecewise_affine
from certlm.modeling.tracing.trace_context import get_trace_context
from certlm.modeling.tracing.traced_array import TracedArray
lazy from certlm.modeling.compilation.compiler import ProblemCompiler  # for annotations

_MAX_BISECTION_DEPTH, _TARGET_DEGREE = 16, 80


def compile_function_problem(compiler: ProblemCompiler) -> dict[str, Any]:
    """The fields of a CompiledProblem that depend on the spaces."""
    problem, get_trace_context().on_functions = compiler.problem, True
    if problem.x_weights is not None or problem.x_gram is not None:
        raise InputError('space = "functions" takes no weights or Gram matrix in X; x_norm selects its norm')
    if reserved := sorted({"t", "s"} & set(compiler.names)):
        raise InputError(f"{reserved[0]!r} cannot be the name of a constant on functions, where it is a variable")
    names = {"x": TracedArray(X, ()), "t": TracedArray(T, ()), "s": TracedArray(S, ()), **compiler.names}
    graphs = {
        name: _compile_field(name, value, names)
        for name in ("forward", "x0", "y_delta", "noise", "x_true")
        if (value := getattr(problem, name)) is not None or name in ("forward", "x0")
    }
    interval = parse_constant_vector(
        "interval", [0, 1] if problem.interval is None else problem.interval, compiler.names
    )
    endpoints = formulas.evaluate_rationals(interval, "the endpoints of interval")
    if len(endpoints) != 2 or endpoints[0] >= endpoints[1]:
        raise InputError("interval must list two endpoints, the smaller one first")
    with prefix_field_errors("domain"):
        texts = list_inequalities(problem.domain, "x > 0")
        margins = [margin.node for text in texts for margin in formula_parser.parse_constraints(text, names)]
        margins += [value for margin in margins for value in build_point_constraints(margin, *endpoints)]
        constraints = tuple(map(normalize_piecewise_affine, margins))
    breakpoints = _select_breakpoints([*graphs.values(), *constraints], *endpoints)
    x_norm = "L2" if problem.x_norm is None else str(problem.x_norm)
    fields = FunctionProblem(x_norm, breakpoints, constraints, **graphs).build_fields()
    if "y_space" not in fields:
        return fields | {"y_space": compiler.compile_space("y", fields["forward"].size)}
    if problem.y_weights is not None or problem.y_gram is not None:
        raise InputError("forward gives a function, so Y is L2 and takes no weights or Gram matrix")
    return fields


def _compile_field(name: str, value: Any, names: dict[str, TracedArray]) -> Node:
    """A Python function takes t, except `forward`, which takes x and optionally t."""
    with prefix_field_errors(name):
        if callable(value):
            variables = ("x", "t")[: _count_required_parameters(value)] if name == "forward" else ("t",)
            value = trace_function(value, *(names[variable] for variable in variables))
        node = parse_exact(value, {key: array for key, array in names.items() if key != "x" or name == "forward"}).node
        return normalize_piecewise_affine(node)


def _count_required_parameters(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values()
    return max(1, sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters))


def _select_breakpoints(roots: list[Node], start: fmpq, stop: fmpq) -> tuple[fmpq, ...]:
    """The observation points and the jumps, and midpoints of pieces on which a formula in t needs a high degree."""
    points = [start, *sorted(point for point in formulas.list_required_points(roots) if start < point < stop), stop]
    nodes = sort_topologically(roots)
    compositions = [
        node
        for node in nodes
        if isinstance(node, ElementwiseFunction) and node.level != CONSTANT and formulas.is_formula(node, T)
    ]
    has_convolution = any(isinstance(node, FunctionOperation) and node.name == "convolve" for node in nodes)
    if not compositions or (has_convolution and len(points) == 2) or len(points) > limits.PIECES:
        return tuple(points)

    def estimate_degree(left: fmpq, right: fmpq) -> int:
        lowering, context = GraphLowering(Partition((left, right)), False), EvaluationContext(Arithmetic.BALL)
        try:
            return max(int(context[lowering.lower_function(node).node][0].polynomial.degree) for node in compositions)
        except UndecidedError:
            return limits.DEGREE
        except OutsideDomainError, InputError:  # the validation reports it, with the name of the field
            return 0

    def bisect_piece(left: fmpq, right: fmpq, depth: int) -> list[fmpq]:
        """Bisects only toward a singularity, where one half needs a low degree."""
        if depth == _MAX_BISECTION_DEPTH or (degree := estimate_degree(left, right)) <= _TARGET_DEGREE:
            return [right]
        halves = (left, (left + right) / 2), ((left + right) / 2, right)
        is_oscillatory = degree < limits.DEGREE // 4 and all(3 * estimate_degree(*half) > degree for half in halves)
        if is_oscillatory or (depth > 3 and all(estimate_degree(*half) == limits.DEGREE for half in halves)):
            return [right]
        return [point for half in halves for point in bisect_piece(*half, depth + 1)]

    with use_precision(VALIDATION_PRECISION):
        return start, *(point for left, right in pairwise(points) for point in bisect_piece(left, right, 0))
