"""Creates the jobs of a sweep from a problem and a grid."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from itertools import product
from typing import Any

from msgspec import structs

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.deadline import Deadline, DeadlineExceeded
from certlm.errors import InputError
from certlm.files.fingerprint import compute_fingerprint
from certlm.modeling.compilation.complex_data import pair_components
from certlm.modeling.compilation.field_values import parse_constant, parse_constant_vector
from certlm.modeling.problem import Problem
from certlm.modeling.tracing.traced_array import TracedArray
from certlm.sweeps.grid import check_point_count, expand_decades, expand_integers, parse_axis, parse_seeds
from certlm.sweeps.noise import generate_noise
from certlm.sweeps.serialization import serialize_arguments
from certlm.sweeps.sweep_file import SweepPoint

_SCALARS = ("delta", "sigma", "tau")
# Stored fingerprints depend on this order. None marks a position at which version 1 hashes no formula.
_HASHED_FIELDS = (
    *"forward x0 delta y_delta noise sigma tau max_steps domain constants x_weights y_weights x_gram y_gram".split(),
    *("x_true", "radius", "M", "c", "error_bound", "space", None, None),
)


@dataclass(frozen=True, eq=False)
class Job:
    """`problem` has the point's constants. If they could not be read, the point has its failure already."""

    point: SweepPoint
    problem: Problem
    scalars: dict[str, Node]

    def build_arguments(self) -> dict[str, Any]:
        changes: dict[str, Any] = {name: TracedArray(node, ()) for name, node in self.scalars.items()}
        if self.point.seed is not None:
            noise = generate_noise(self.problem.instance.y_space, self.scalars["delta"], self.point.seed)
            changes |= {"y_delta": None, "noise": pair_components(noise) if self.problem.has_complex_data else noise}
        return serialize_arguments(self.problem) | changes

    @property
    def estimated_cost(self) -> float:
        """An estimate, used only to order jobs: the size, times the steps in which sigma**n falls to tau delta."""
        point, instance = self.point, self.problem.instance
        log_reduction = -float((Decimal(point.tau) * Decimal(point.delta)).ln())
        return instance.x_space.size * max(log_reduction, 1) / max(-float(Decimal(point.sigma).ln()), 1e-15)


def hash_problem(problem: Problem) -> str:
    """Hashes the graphs, and the formulas by which they depend on the constants and sigma. Excludes the name."""
    values = [name and getattr(problem, name) for name in _HASHED_FIELDS]
    values += [] if problem.gamma is None else [problem.gamma]  # version 1 has no such field
    formulas = [_collect_formulas(value) for value in (*values, *(problem.constants or {}).values())]
    return compute_fingerprint(replace(problem.instance, name="", title=""), formulas, problem.tau is None)


def _collect_formulas(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for entry in value for text in _collect_formulas(entry)]
    return [value] if isinstance(value, str) else []


def plan_jobs(
    problem: Problem, scalars: Mapping[str, Any], seed: Any, constants: Mapping[str, Any], time_limit: float
) -> list[Job]:
    """`scalars` has the axes delta, sigma and tau. None leaves the problem's own value."""
    generates_data = seed is not None or scalars["delta"] is not None
    if generates_data and problem.x_true is None:
        raise InputError("a sweep over delta or seed makes its data from x_true, which the problem does not give")
    for name in constants:
        if name not in (declared := problem.constants or {}):
            raise InputError(f"the problem has no constant {name!r:.40}; it has {', '.join(declared) or 'none':.200}")
    values = {name: parse_axis(name, inputs, expand_decades) for name, inputs in scalars.items() if inputs is not None}
    constant_axes = {name: parse_axis(name, inputs, expand_integers) for name, inputs in constants.items()}
    seeds: list[Any] = parse_seeds(0 if seed is None else seed) if generates_data else [None]
    check_point_count(math.prod(map(len, (*values.values(), *constant_axes.values(), seeds))))
    nodes = {name: [_parse_scalar(name, value) for value in inputs] for name, inputs in values.items()}

    if hash_problem(problem.replace()) != hash_problem(problem):  # each point reads the fields again
        raise InputError("an array or function of the problem has changed since it was made; make the Problem again")

    jobs: dict[str, Job] = {}  # a value that is given twice runs once
    for choice in _iterate_grid(constant_axes):
        texts = {name: str(value) for name, value in choice.items()}
        try:
            with Deadline(time_limit).enforce_limit():
                variant = problem.replace(constants={**problem.constants, **choice}) if choice else problem
            failure = None
        except (InputError, DeadlineExceeded) as error:
            variant, failure = problem, str(error)
        fingerprint = hash_problem(variant) if failure is None else ""
        for overrides, noise_seed in product(_iterate_grid(nodes), seeds):
            exact = _resolve_scalars(variant, overrides)
            scalar_texts: dict[str, Any] = {name: _format_scalar(exact[name]) for name in _SCALARS}
            key = compute_fingerprint(
                fingerprint, sorted(texts.items()), [exact[name] for name in _SCALARS], noise_seed
            )
            point = SweepPoint(**scalar_texts, seed=noise_seed, constants=texts, failure=failure)
            jobs[key] = Job(structs.replace(point, problem=fingerprint, key=key), variant, exact)
    if all(job.point.failure is not None for job in jobs.values()):
        raise InputError(next(iter(jobs.values())).point.failure)
    return list(jobs.values())


def _iterate_grid(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _create_scalar_problem(delta: Any = 1, **others: Any) -> Problem:
    """The rules and defaults for delta, sigma and tau, without the cost of reading the real problem again."""
    return Problem("x", x0=0, y_delta=0, delta=delta, **others)


def _parse_scalar(name: str, value: Any) -> Node:
    _create_scalar_problem(**{name: parse_constant(name, value)})
    return parse_constant_vector(name, value)


def _resolve_scalars(problem: Problem, overrides: dict[str, Node]) -> dict[str, Node]:
    exact = {name: getattr(problem.instance, name) for name in _SCALARS} | overrides
    if problem.tau is None and "sigma" in overrides and "tau" not in overrides:
        exact["tau"] = _create_scalar_problem(sigma=TracedArray(overrides["sigma"], ())).instance.tau
    return exact


def _format_scalar(node: Node) -> str:
    with use_precision(INPUT_PRECISION):
        midpoint = EvaluationContext(Arithmetic.BALL).evaluate_scalar(node).mid()
        value = Decimal(format_enclosure(midpoint, 15)).normalize(Context(15))
    return f"{value:f}" if -1 <= value.adjusted() < 6 else f"{value:e}"
