"""Another program's iterates and alphas, as exact numbers."""

from collections.abc import Mapping, Set
from itertools import islice
from os import PathLike, fspath
from typing import Any

import numpy as np
from flint import fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import Array, bound_max_abs, to_balls, to_rationals
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.errors import InputError
from certlm.files.binary_arrays import densify_array
from certlm.files.tables import read_array
from certlm.modeling.compilation.field_values import parse_constant_vector
from certlm.modeling.tracing.traced_array import TracedArray, get_exact_values

_X0_RELATIVE_TOLERANCE = 1e-5  # accepts x0 printed with six digits; the distance is still measured


def parse_exact_vector(name: str, value: Any) -> Array:
    """Binary64 values or rationals."""
    node = parse_constant_vector(name, value)
    values = node.values if isinstance(node, Constant) else get_exact_values(TracedArray(node, (node.size,)))
    if values is None:
        raise InputError(f"{name} must be rational")
    return values


def parse_ratio_range(value: Any) -> tuple[fmpq, fmpq] | None:
    if value is None:
        return None
    bounds = to_rationals(parse_exact_vector("ratio_range", value))
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1] < 1:
        raise InputError("ratio_range must be two numbers LOW and HIGH with 0 < LOW <= HIGH < 1")
    return bounds[0], bounds[1]


def read_iterates(instance: CompiledProblem, source: Any) -> list[Array]:
    if not instance.discretization.is_exact:
        remedy = "state the finite problem that the other program solved"
        raise InputError(f"iterates on {instance.x_space} cannot be audited; {remedy}")
    rows, size = _read_rows(source), instance.x.size
    if {len(row) for row in rows} == {len(rows[0])} != {size}:
        hint = "; one row is one state, so transpose the array" if len(rows) == size else ""
        raise InputError(f"the iterates have {len(rows)} rows of {len(rows[0])}, but x0 has {size} entries{hint}")
    for index, row in enumerate(rows):
        if len(row) != size:
            raise InputError(f"row {index} of the iterates has {len(row)} entries, but x0 has {size}")
    if not _is_start(instance, rows[0]):
        if len(rows) == size and _is_start(instance, np.array([row[0] for row in rows])):
            raise InputError("x0 is the first column of the iterates; one row is one state, so transpose the array")
        raise InputError(
            "the first iterate is not x0: put x0 in the first row, or give the problem the x0 that the program used"
        )
    return rows


def _read_dense_array(path: str | PathLike[str], *, matrix: bool) -> Array:
    """With skip=0, a numeric header fails the comparison with x0, or the check of the number of alphas."""
    return densify_array(read_array(fspath(path), matrix=matrix, skip=0))


def _read_rows(source: Any) -> list[Array]:
    if isinstance(source, str | PathLike):
        source = _read_dense_array(source, matrix=True)
    elif hasattr(source, "__array__"):  # a data frame would iterate over its column names
        source = np.asanyarray(source)
    is_sequence = np.iterable(source) and not isinstance(source, Mapping | Set | bytes)
    rows = list(islice(source, limits.STEPS + 2)) if is_sequence else []
    if not 0 < len(rows) <= limits.STEPS + 1:
        raise InputError(f"iterates must hold from 1 to {limits.STEPS + 1} states, one a row")
    return [parse_exact_vector(f"iterates, row {index}", row) for index, row in enumerate(rows)]


def _is_start(instance: CompiledProblem, row: Array) -> bool:
    with use_precision(INPUT_PRECISION):
        x0 = EvaluationContext(Arithmetic.BALL)[instance.x0]
        tolerance = abs(x0) * _X0_RELATIVE_TOLERANCE + bound_max_abs(x0) * np.finfo(float).eps
        return not (abs(to_balls(row) - x0) > tolerance).any()


def read_alphas(source: Any, steps: int) -> Array | None:
    if source is None:
        return None
    if isinstance(source, str | PathLike):
        source = _read_dense_array(source, matrix=False)
    is_empty = isinstance(source, list | tuple | np.ndarray) and np.iterable(source) and len(source) == 0
    alphas = np.empty(0) if is_empty else parse_exact_vector("alphas", source)
    if len(alphas) != steps:
        raise InputError(f"there are {len(alphas)} alphas for {steps} steps; alpha n leads from row n to row n + 1")
    if not (alphas > 0).all():
        raise InputError(f"alpha {np.argmin(alphas > 0)} is not positive")
    return alphas
