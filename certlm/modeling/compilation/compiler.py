"""Compiles the fields of a Problem to graphs and exact numbers."""

import keyword
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq

from certlm.core.arithmetic.vector import BallVector, create_object_array
from certlm.core.graph.constants import Constant, create_scalar, create_zeros
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import invert_elements
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, substitute_nodes
from certlm.core.problem.compiled import CompiledProblem, create_state_variable
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.gram import GramSpace
from certlm.core.spaces.l2.discretization import SequenceProblem, prune_head
from certlm.errors import InputError
from certlm.modeling.compilation import formula_parser, l2_terms
from certlm.modeling.compilation.complex_data import build_real_gram_terms, interleave_components, repeat_weights
from certlm.modeling.compilation.field_values import (
    check_defined,
    check_same_layout,
    flatten_vector,
    is_vector,
    list_inequalities,
    parse_complex,
    parse_constant,
    parse_constant_vector,
    parse_exact,
    prefix_field_errors,
    require_vector,
)
from certlm.modeling.compilation.function_problem import compile_function_problem
from certlm.modeling.compilation.function_tracing import trace_function
from certlm.modeling.compilation.paths import Path, append_path, create_path, merge_paths
from certlm.modeling.compilation.trace_check import call_on_floats, check_trace
from certlm.modeling.operations.array_operations import to_sparse
from certlm.modeling.tracing.branches import BranchRecorder, record_branches
from certlm.modeling.tracing.trace_context import get_trace_context, start_trace
from certlm.modeling.tracing.traced_array import BaseArray, TracedArray, to_array, to_traced_array
from certlm.modeling.tracing.values import Shape, is_complex
lazy from certlm.modeling.problem import Problem  # for annotations

_CHECKED_TERM_COUNT = 8
_SHAPE_REFERENCES = {"x_true": "x0", "x_weights": "x0", "y_weights": "forward"}


class ProblemCompiler:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.names: dict[str, TracedArray] = {}
        self.shapes: dict[str, Shape] = {}
        self.paths: list[Path] = []
        self.has_complex_data = False
        if not isinstance(problem.constants or {}, Mapping):
            raise InputError("constants must map names to values")
        for name, value in (problem.constants or {}).items():
            if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name) or name == "x":
                raise InputError(f"{name!r:.40} cannot be the name of a constant")
            if isinstance(value, np.ndarray) and value.dtype == bool:  # as 0 and 1, a mask would index wrongly
                raise InputError(f"constants.{name:.40} holds True and False; use astype(int) or np.flatnonzero")
            with prefix_field_errors(f"constants.{name}"):
                self.names[name] = parse_complex(value, self.names)

    def compile_vector(self, name: str) -> Node:
        array = parse_constant(name, getattr(self.problem, name), self.names)
        self.shapes[name] = array.shape
        with prefix_field_errors(name):
            if (reference_name := _SHAPE_REFERENCES.get(name)) in self.shapes:
                check_same_layout(array.shape, reference_name, self.shapes[reference_name])
            return flatten_vector(array)

    def compile_optional(self, name: str) -> Node | None:
        return None if getattr(self.problem, name) is None else self.compile_vector(name)

    def compile_problem(self) -> CompiledProblem:
        problem = self.problem
        compilers: dict[str, Callable[[], dict[str, Any]]] = {
            "finite": self.compile_finite,
            "l2": self.compile_l2,
            "functions": partial(compile_function_problem, self),
        }
        if not (isinstance(problem.space, str) and problem.space in compilers):
            raise InputError('space must be "finite" or "l2" or, for L2 and H1, "functions"')
        if problem.space != "functions" and not (problem.x_norm is None and problem.interval is None):
            raise InputError('x_norm and interval need space = "functions"')
        return CompiledProblem(
            **self.compile_parameters(problem.sigma, problem.tau, problem.max_steps),
            **compilers[problem.space](),
            **{name: self.compile_optional(name) for name in ("radius", "M", "c", "error_bound", "gamma")},  # type: ignore[arg-type]
            delta=self.compile_vector("delta"),
            name=str(problem.name),
            title=str(problem.title),
        )

    def compile_parameters(self, sigma: Any, tau: Any, max_steps: Any) -> dict[str, Any]:
        if isinstance(max_steps, bool) or not isinstance(max_steps, numbers.Integral):
            raise InputError("max_steps must be an integer")
        sigma = parse_constant_vector("sigma", sigma, self.names)
        # By default tau sigma = 1.4, as the theorem needs it above 1.
        tau = (
            Multiply(create_scalar(fmpq(7, 5)), invert_elements(sigma))
            if tau is None
            else parse_constant_vector("tau", tau, self.names)
        )
        return {"sigma": sigma, "tau": tau, "max_steps": int(max_steps)}

    def compile_finite(self) -> dict[str, Any]:
        x0, x_true = self.compile_vector("x0"), self.compile_optional("x_true")
        if (self.problem.y_delta is None) == (self.problem.noise is None):
            raise InputError("give either y_delta, or x_true and noise")
        data_name = "y_delta" if self.problem.noise is None else "noise"
        with prefix_field_errors(data_name):
            data_array = parse_complex(getattr(self.problem, data_name), self.names)
        self.has_complex_data = is_complex(data_array)
        forward, constraints = self.compile_forward(x0, x_true, data_array.size), self.compile_constraints()
        with prefix_field_errors(data_name):
            check_same_layout(data_array.shape, "forward", self.shapes["forward"])
            data = flatten_vector(self.to_data_coordinates(data_array))
        if self.has_complex_data and data.size != forward.size:
            raise InputError(f"forward gives {forward.size // 2} values, but {data_name} has {data_array.size}")
        y_delta = data if self.problem.noise is None else _add_noise(forward, x0.size, x_true, data)
        return {
            "forward": forward,
            "constraints": constraints,
            "x_space": self.compile_space("x", x0.size),
            "y_space": self.compile_space("y", y_delta.size),
            "x0": x0,
            "y_delta": y_delta,
            "x_true": x_true,
            "x_shape": self.shapes["x0"] if len(self.shapes["x0"]) > 1 else None,
        }

    def to_data_coordinates(self, array: Any) -> TracedArray:
        return interleave_components(array) if self.has_complex_data else to_traced_array(array)

    def compile_l2(self) -> dict[str, Any]:
        problem = self.problem
        weighted = any(getattr(problem, f"{side}_{kind}") is not None for side in "xy" for kind in ("weights", "gram"))
        if weighted or problem.domain:
            raise InputError('space = "l2" takes no domain, weights or Gram matrix; U is where forward is smooth')
        if "k" in self.names:
            raise InputError("'k' cannot be the name of a constant on l2, where it is the index")
        names = [name for name in ("y_delta", "noise", "x_true") if getattr(problem, name) is not None]
        sequence = SequenceProblem(
            self.compile_term("forward", "x", "k"),
            self.compile_term("x0", "k"),
            **{name: self.compile_term(name, "k") for name in names},
        )
        return sequence.build_fields(sequence.find_initial_head_size())

    def compile_term(self, name: str, *arguments: str) -> Node:
        value, variables = getattr(self.problem, name), l2_terms.create_term_variables(*arguments)
        with prefix_field_errors(name):
            if callable(value):
                value = trace_function(value, *variables.values())
            elif isinstance(value, str):
                value = formula_parser.evaluate_formula(value, {**variables, **self.names})
            flatten_vector(array := require_vector(parse_exact(value, self.names)))
            term = l2_terms.to_term_graph(array)
        if callable(function := getattr(self.problem, name)) and term.level != CONSTANT:
            x, indices = create_state_variable(_CHECKED_TERM_COUNT), np.arange(1.0, _CHECKED_TERM_COUNT + 1)
            graph = prune_head(name, term, x.size, x)

            def evaluate_terms(point: Any) -> Any:
                return function(*(point if argument == "x" else indices.copy() for argument in arguments))

            with prefix_field_errors(name):
                check_trace(evaluate_terms, graph, x, create_zeros(x.size), [(x.size,)])
        return term

    def list_state_shapes(self) -> list[Shape]:
        """The shape of x0 and, if that is a scalar, a row or a column, the flat shape that `x[0]` or `A @ x` needs."""
        shape = self.shapes["x0"]
        return [shape, (math.prod(shape),)] if is_vector(shape) and len(shape) != 1 else [shape]

    def evaluate_on_states[Result](self, evaluate: Callable[[dict[str, TracedArray]], Result]) -> Iterator[Result]:
        """The result for each state shape on which `evaluate` succeeds. If there is none, raises the last error."""
        errors, shapes, context = [], self.list_state_shapes(), get_trace_context()
        for shape in shapes:
            element_count, context.has_column_state = context.element_count, shape[1:] == (1,)
            try:
                result = evaluate({"x": TracedArray(create_state_variable(math.prod(shape)), shape), **self.names})
            except InputError as error:
                errors.append(error)
                context.element_count = element_count
                context.errors.clear()
                continue
            finally:
                context.has_column_state = False
            yield result
        if len(errors) == len(shapes):
            raise errors[-1]

    def trace_output(self, point: BallVector, state: TracedArray) -> tuple[BranchRecorder, BaseArray]:
        """The value of forward on the branches that it takes at `point`."""
        forward = self.problem.forward
        with record_branches(create_state_variable(state.size), point) as recorder:
            return recorder, to_array(
                formula_parser.evaluate_formula(forward, {"x": state, **self.names})
                if isinstance(forward, str)
                else trace_function(forward, state)
            )

    def trace_path(self, point: BallVector) -> Path:
        get_trace_context().has_column_state = self.shapes["x"][1:] == (1,)
        with prefix_field_errors("forward"):
            state = TracedArray(create_state_variable(len(point)), self.shapes["x"])
            recorder, output = self.trace_output(point, state)
            return create_path(recorder, self.to_data_coordinates(output))

    def check_path(self, path: Path, point: BallVector) -> None:
        """The trace check for a `path` that was traced at `point`."""
        if callable(forward := self.problem.forward):
            center = Constant(create_object_array(entry.mid().fmpq() for entry in point))
            graph, x, shapes = merge_paths([path]), create_state_variable(len(point)), [self.shapes["x"]]
            check_trace(forward, graph, x, center, shapes, self.has_complex_data, "a point on another branch")

    def compile_forward(self, x0: Node, x_true: Node | None, data_size: int) -> Node:
        forward, constants = self.problem.forward, EvaluationContext(Arithmetic.BALL)

        def evaluate_forward(names: dict[str, TracedArray]) -> tuple[Shape, BranchRecorder, BaseArray]:
            return names["x"].shape, *self.trace_output(constants[x0], names["x"])

        with prefix_field_errors("forward"):
            if callable(forward):  # so that what it caches on its first call is made of plain arrays
                call_on_floats(forward, constants[x0].astype(float), self.shapes["x0"])
            for result in self.evaluate_on_states(evaluate_forward):
                self.shapes["x"], recorder, output = result
                if output.size == data_size:
                    break
            self.has_complex_data |= is_complex(output)
            self.shapes["forward"], self.paths = output.shape, [create_path(recorder, self.to_data_coordinates(output))]
            if recorder.conditions and x_true is not None and x_true.size == x0.size:
                try:
                    with start_trace():
                        self.paths = append_path(self.paths, self.trace_path(constants[x_true]))
                except InputError as error:
                    if self.problem.noise is not None:  # with y_delta, only the noise bound is undecided
                        raise InputError(f"at x_true, {str(error).removeprefix('forward: ')}") from error
            graph = merge_paths(self.paths)
            if callable(forward):
                x, shapes = create_state_variable(x0.size), self.list_state_shapes()
                check_trace(forward, graph, x, x0, shapes, self.has_complex_data)
                if x_true is not None and len(self.paths) > 1:
                    check_trace(forward, graph, x, x_true, shapes, self.has_complex_data, "x_true")
            return graph

    def compile_constraints(self) -> tuple[Node, ...]:
        with prefix_field_errors("domain"):
            domain = list_inequalities(self.problem.domain, "x[0] > 0")
            return tuple(check_defined(margin.node) for text in domain for margin in self.parse_margins(text))

    def parse_margins(self, text: str) -> list[TracedArray]:
        """The smallest result, so that a column x and a flat list of bounds are not broadcast to a matrix."""
        candidates = self.evaluate_on_states(partial(formula_parser.parse_constraints, text))
        return min(candidates, key=lambda margins: sum(margin.size for margin in margins))

    def compile_space(self, side: str, size: int) -> HilbertSpace:
        weights, gram = self.compile_optional(f"{side}_weights"), getattr(self.problem, f"{side}_gram")
        is_complex_space = side == "y" and self.has_complex_data
        if gram is None:
            with prefix_field_errors(f"{side}_weights"):
                if weights is not None and is_complex_space:
                    if weights.size not in (1, size // 2):
                        raise InputError(f"there are {weights.size} weights for {size // 2} complex values")
                    weights = repeat_weights(weights)
                return DiagonalSpace(size) if weights is None else DiagonalSpace(size, weights)
        with prefix_field_errors(f"{side}_gram"):
            if weights is not None:
                raise InputError(f"it cannot be given together with {side}_weights")
            matrix = parse_complex(gram, self.names) if is_complex_space else to_sparse(parse_exact(gram, self.names))
            if matrix.shape != (row_count := size // 2 if is_complex_space else size, row_count):
                raise InputError(f"it must be {row_count} by {row_count}, not {matrix.shape}")
            return GramSpace(size, build_real_gram_terms(matrix) if is_complex_space else matrix.terms)


def _add_noise(forward: Node, size: int, x_true: Node | None, noise: Node) -> Node:
    if x_true is None or x_true.size != size:
        raise InputError(f"noise needs an x_true with {size} entries")
    if noise.size != forward.size:
        raise InputError(f"forward gives {forward.size} values, but noise has {noise.size}")
    return Add(substitute_nodes(forward, {create_state_variable(size): x_true}), noise)
