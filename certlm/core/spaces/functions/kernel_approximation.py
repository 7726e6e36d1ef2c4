"""From a formula in t and s to a Kernel: tensor interpolation, then elimination to a low rank."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from flint import acb, arb, arb_mat, arb_poly, ctx

from certlm import limits
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.vector import ZERO, bound_max_abs, create_object_array
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.spaces.functions import analytic
from certlm.core.spaces.functions.kernel import Kernel, KernelTerm
from certlm.core.spaces.functions.model import FunctionModel, create_model
from certlm.core.spaces.functions.operations import S, T
from certlm.core.spaces.functions.polynomial import Partition
from certlm.deadline import check_deadline
from certlm.errors import LimitExceededError

_GUARD_BITS = 32


def _compile_formula(formula: Node, partition: Partition) -> Callable[[acb, acb], acb]:
    """The formula as a function of t and s, both mapped to [-1, 1]."""
    nodes = sort_topologically([formula], lambda node: () if node.level == CONSTANT else node.inputs)
    context, radius = EvaluationContext(Arithmetic.BALL), arb(partition.length / 2)
    constants = {node: acb(context.evaluate_scalar(node)) for node in nodes if node.level == CONSTANT}
    operations = [node for node in nodes if node not in (T, S, *constants)]
    midpoint = radius + partition.breakpoints[0]

    def evaluate_formula(t: acb, s: acb) -> acb:
        values: dict[Node, Any] = {T: t * radius + midpoint, S: s * radius + midpoint, **constants}
        for node in operations:
            if isinstance(node, ElementwiseFunction):
                values[node] = analytic.evaluate_analytic(node.name, values[node.inputs[0]])
            else:
                values[node] = node.evaluate(Arithmetic.BALL, *map(values.get, node.inputs))
            if not values[node].is_finite():
                return values[node]  # type: ignore[no-any-return]
        return values[formula]  # type: ignore[no-any-return]

    return evaluate_formula


@lru_cache(maxsize=16)
def _bound_on_ellipses(formula: Node, partition: Partition) -> list[analytic.EllipseBound]:
    with ctx.workprec(64):
        kernel = _compile_formula(formula, partition)
    return analytic.bound_on_ellipses(kernel, lambda z, section: kernel(section, z), has_sections=True)


def _interpolate_formula(formula: Node, partition: Partition, bits: int) -> tuple[arb_mat, arb]:
    """The matrix of the a_jk in sum a_jk T_j(t) T_k(s), and the error of that sum."""
    if not (ellipses := _bound_on_ellipses(formula, partition)):
        raise LimitExceededError("a kernel must be analytic on the whole closed square, after abs(t - s) is resolved")
    kernel = _compile_formula(formula, partition)

    def sample_grid(degree: int) -> list[list[arb]]:
        nodes = list(map(acb, analytic.list_nodes(degree)))
        return [[kernel(t, s).real for s in nodes] for t in nodes]

    scale = bound_max_abs(create_object_array(value for row in sample_grid(5) for value in row))
    degree, error = analytic.select_degree(ellipses, scale, bits)
    if degree > limits.KERNEL_DEGREE:
        raise LimitExceededError(f"a kernel needs a degree above {limits.KERNEL_DEGREE}, which is the limit")
    transform = arb_mat([analytic.interpolate_values(list(map(arb, unit))) for unit in np.eye(degree + 1).tolist()])
    lebesgue_constant = 1 + 2 * arb(degree + 1).log() / arb.pi()
    return transform.transpose() * arb_mat(sample_grid(degree)) * transform, error * (1 + lebesgue_constant)


def _factorize_matrix(matrix: arb_mat, bits: int) -> tuple[list[list[arb]], list[list[arb]], arb]:
    """Exact columns and rows by complete pivoting, and a bound on the sum of the magnitudes of the remainder."""
    size, columns, rows = matrix.nrows(), list[list[arb]](), list[list[arb]]()
    exponent = get_magnitude_exponent(bound_max_abs(create_object_array(matrix.entries())))
    min_exponent, residual = exponent - bits, matrix.mid()
    while len(columns) < size and exponent > -3 * limits.EXPONENT:
        check_deadline()
        magnitudes = abs(np.array((residual * arb((1, -exponent))).entries(), float))
        i, j = divmod(int(magnitudes.argmax()), size)
        if (exponent := get_magnitude_exponent(pivot := residual[i, j])) < min_exponent:
            break
        columns.append([residual[k, j] for k in range(size)])
        rows.append([(residual[i, k] / pivot).mid() for k in range(size)])
        residual = (residual - arb_mat(size, 1, columns[-1]) * arb_mat(1, size, rows[-1])).mid()
    remainder = matrix - arb_mat(columns).transpose() * arb_mat(rows) if columns else matrix
    return columns, rows, sum(map(arb.abs_upper, remainder.entries()), ZERO)


def _restrict_series(series: list[list[arb]], partition: Partition, bits: int) -> list[FunctionModel]:
    """Chebyshev series on the whole interval, as models on its pieces."""
    size, start, blocks = len(series[0]), partition.breakpoints[0], []
    with ctx.workprec(ctx.prec + 2 * size):  # the recurrence loses under 2 bits for each degree
        for left, right in pairwise(partition.breakpoints):
            check_deadline()
            slope, offset = (right - left) / partition.length, (left + right - 2 * start) / partition.length - 1
            doubled = arb_poly([slope, 2 * offset, slope])  # z times twice the position, as a Laurent polynomial
            basis = [arb_poly([1]), doubled * arb(0.5)]
            while len(basis) < size:
                basis.append(doubled * basis[-1] - basis[-2].left_shift(2))
            rows = [(polynomial.coeffs()[k:] + [0] * size)[:size] for k, polynomial in enumerate(basis)]
            blocks.append((arb_mat(series) * arb_mat(rows)).tolist())
    with ctx.workprec(bits):
        return [create_model(partition, pieces) for pieces in zip(*blocks, strict=True)]


def _approximate_terms(formula: Node, partition: Partition, bits: int) -> tuple[list[KernelTerm], arb]:
    with ctx.workprec(bits + _GUARD_BITS):
        matrix, interpolation_error = _interpolate_formula(formula, partition, bits)
        columns, rows, rank_error = _factorize_matrix(matrix, bits)
        factors = _restrict_series(columns + rows, partition, bits) if columns else []
        return list(
            map(KernelTerm, factors[: len(rows)], factors[len(rows) :], strict=True)
        ), interpolation_error + rank_error


@lru_cache(maxsize=8)
def approximate_kernel(lower: Node, upper: Node, partition: Partition, bits: int) -> Kernel:
    """`lower` is the formula for s < t, and `upper` that for s > t."""
    lower_terms, lower_error = _approximate_terms(lower, partition, bits)
    if upper is lower:
        return Kernel(partition, lower_terms, lower_terms, lower_error)
    upper_terms, upper_error = _approximate_terms(upper, partition, bits)
    return Kernel(partition, lower_terms, upper_terms, lower_error.max(upper_error))
