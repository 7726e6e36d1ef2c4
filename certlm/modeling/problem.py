"""The user's statement of a problem."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import BallVector, to_floats
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.core.problem.validation import validate_problem
from certlm.modeling.compilation.branch_tracer import BranchTracer
from certlm.modeling.compilation.compiler import ProblemCompiler
from certlm.modeling.compilation.source import build_source
from certlm.modeling.compilation.trace_check import is_finite_near
from certlm.modeling.tracing.trace_context import start_trace
from certlm.modeling.tracing.traced_array import TracedArray


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Solve forward(x) = y from data y_delta with |y_delta - y| <= delta. docs/reference/problems.md lists the fields.

    A string is read as typed and may hold a formula; a float means its binary value.
    """

    forward: str | Callable[..., Any]
    _: KW_ONLY
    x0: Any
    delta: Any
    y_delta: Any = None
    noise: Any = None
    sigma: Any = "0.7"
    tau: Any = None
    max_steps: int = 1000
    domain: str | Sequence[str] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)
    x_weights: Any = None
    y_weights: Any = None
    x_gram: Any = None
    y_gram: Any = None
    x_true: Any = None
    radius: Any = None
    M: Any = None
    c: Any = None
    error_bound: Any = None
    gamma: Any = None
    space: str = "finite"
    x_norm: str | None = None
    interval: Any = None
    x_coordinates: Mapping[str, Any] | None = None
    y_coordinates: Mapping[str, Any] | None = None
    name: str = "problem"
    title: str = ""
    instance: CompiledProblem = field(init=False)
    _compiler: ProblemCompiler = field(init=False)

    def __post_init__(self) -> None:
        with use_precision(INPUT_PRECISION), start_trace(on_sequences=self.space == "l2"):
            compiler = ProblemCompiler(self)
            instance = compiler.compile_problem()
            validate_problem(instance)
            instance = dataclasses.replace(instance, source=build_source(compiler, instance))
        object.__setattr__(self, "_compiler", compiler)
        object.__setattr__(self, "instance", instance)

    @property
    def has_complex_data(self) -> bool:
        """Whether Y is C^m. `instance` then has 2m real data."""
        return self._compiler.has_complex_data

    def replace(self, **changes: Any) -> Problem:
        """This problem with other values for some fields. Every field is read again, and a function called again."""
        return dataclasses.replace(self, **changes)

    def rename(self, name: str) -> Problem:
        """Like `replace(name=name)`, but nothing is traced again."""
        problem = copy.copy(self)
        object.__setattr__(problem, "name", name)
        object.__setattr__(problem, "instance", dataclasses.replace(self.instance, name=name))
        return problem

    def compile_with(self, **parameters: Any) -> CompiledProblem:
        """The instance with another sigma, tau or max_steps, and all else as it was first read."""
        if not parameters:
            return self.instance
        sigma, tau = (TracedArray(node, ()) for node in (self.instance.sigma, self.instance.tau))
        values = {"sigma": sigma, "tau": None if self.tau is None else tau, "max_steps": self.max_steps} | parameters
        instance = dataclasses.replace(self.instance, **self._compiler.compile_parameters(**values))
        validate_problem(instance)
        return instance

    def create_branch_tracer(self, instance: CompiledProblem) -> BranchTracer | None:
        """For `instance`, a result of `compile_with`. None unless `forward` branches on x."""
        paths = self._compiler.paths
        if not (paths and paths[0].conditions):
            return None
        return BranchTracer(instance, paths, self._compiler.trace_path, self._compiler.check_path)

    def is_finite_near(self, point: BallVector) -> bool:
        """Whether `forward` is a Python function in finite dimensions with finite float values at and near `point`."""
        if not (callable(self.forward) and self.space == "finite"):
            return False
        center, shape = to_floats(point), self._compiler.shapes["x"]
        return bool(np.isfinite(center).all()) and is_finite_near(self.forward, center, shape, self.has_complex_data)

    def __repr__(self) -> str:
        if not self.instance.discretization.is_exact:
            return f"<Problem {self.name!r} on {self.instance.x_space}>"
        return f"<Problem {self.name!r}: {self.instance.x_space.size} unknowns, {self.instance.y_space.size} data>"
