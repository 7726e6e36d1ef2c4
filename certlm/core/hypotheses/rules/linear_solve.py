"""The rule for u = solve(S + diag(a(x)), f), with a affine in x."""

from functools import reduce
from itertools import accumulate

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.linear_solvers import SparsityPattern, TridiagonalSolver, create_verified_solver
from certlm.core.arithmetic.vector import (
    ZERO,
    Array,
    bound_max_abs,
    create_object_array,
    map_elements,
    sqrt_nonnegative,
    to_balls,
)
from certlm.core.graph.indexing import scatter_add
from certlm.core.graph.linear import Factorization, Solve
from certlm.core.graph.node import CONSTANT, Node
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.norms import SMALL_DIMENSION, bound_abs
from certlm.core.hypotheses.rules.composition import DeriveBounds
from certlm.errors import UndecidedError

_MAX_COLUMN_SOLVES = 256


def has_diagonal_coefficient(ball: HypothesisBall, node: Solve) -> bool:
    if node.transposed or node.inputs[0].level != CONSTANT:
        return False
    return all(
        values.level == CONSTANT or (ball.is_affine(values) and np.array_equal(rows, columns))
        for values, rows, columns in node.terms
    )


def bound_coefficient_solve(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds | None:
    if not isinstance(node, Solve) or not has_diagonal_coefficient(ball, node):
        return None
    varying_terms = [term for term in node.terms if term[0].level != CONSTANT]
    if not (weights > ZERO).all():
        raise UndecidedError("the rule for a solve needs every entry of the solution among the data")
    matrix = Factorization(node.size, node.terms)
    column_weights = _bound_inverse_columns(matrix.pattern, ball.centre[matrix.entries], weights) / weights
    beta = sum(
        (_bound_diagonal_derivative(ball, values, rows, column_weights) for values, rows, _ in varying_terms), ZERO
    )
    if not (margin := 1 - beta * ball.extent) > 0:
        raise UndecidedError("the ball is too large for the matrix of a solve to be proved invertible on it")
    u = ball.centre[node]
    M = beta * sqrt_nonnegative(weights @ (u * u)) / (margin * margin)
    return ConeBounds(bound_abs(M), bound_abs(beta / margin), "coefficient of a linear solve")


def _bound_diagonal_derivative(ball: HypothesisBall, values: Node, rows: Array, weights: Array) -> arb:
    if len(np.unique(rows)) == len(rows):
        return ball.bound_derivative_norm(values, weights[rows])
    return ball.bound_derivative_norm(scatter_add(values, rows, len(weights)), weights)


def _bound_inverse_columns(pattern: SparsityPattern, values: Array, weights: Array) -> Array:
    """Balls whose upper ends bound the squared weighted norms of the columns of the inverse."""
    if pattern.size > SMALL_DIMENSION:
        if pattern.bandwidth <= 1:
            return _bound_by_recurrence(pattern, values, weights)
        if (bound := _bound_by_laplacian(pattern, values)) is not None:
            return np.full(pattern.size, bound * bound_max_abs(weights))
    if pattern.size > _MAX_COLUMN_SOLVES:
        raise UndecidedError(
            f"past {_MAX_COLUMN_SOLVES} rows, the matrix of a solve must be tridiagonal or like a Laplacian"
        )
    columns = map(create_verified_solver(pattern, values).solve, map(to_balls, np.eye(pattern.size)))
    return create_object_array((column * column) @ weights for column in columns)


def _bound_by_recurrence(pattern: SparsityPattern, values: Array, weights: Array) -> Array:
    """Away from the diagonal, a column's neighbouring elements have the ratios that elimination finds."""
    last = pattern.size - 1
    downward = TridiagonalSolver(pattern, values)
    reversed_pattern = SparsityPattern(pattern.size, last - pattern.rows[::-1], last - pattern.columns[::-1])
    upward = TridiagonalSolver(reversed_pattern, values[::-1])

    def sum_squares(ratios: Array, terms: Array) -> Array:
        pairs = zip((ratios * ratios).tolist(), terms[1:].tolist(), strict=True)
        return create_object_array(accumulate(pairs, lambda total, pair: total * pair[0] + pair[1], initial=terms[0]))

    square_sums = (
        sum_squares(downward.factors[1], weights) + sum_squares(upward.factors[1], weights[::-1])[::-1] - weights
    )
    diagonal = downward.bound_inverse_diagonal()
    return square_sums * diagonal * diagonal  # type: ignore[no-any-return]


def _bound_by_laplacian(pattern: SparsityPattern, values: Array) -> arb | None:
    """One Euclidean bound for all columns, by comparison with a shifted Laplacian on the grid of the pattern."""
    offsets = np.abs(pattern.columns - pattern.rows)
    strides = np.unique(np.append(offsets[offsets > 0], 1))
    sides, remainders = np.divmod(np.append(strides[1:], pattern.size), strides)
    if remainders.any():
        return None
    shift, spectra, max_square = min(map_elements(arb.abs_lower, values[offsets == 0])), [], arb(1)
    for stride, side in zip(strides.tolist(), sides.tolist(), strict=True):
        on_axis = offsets == stride
        if (pattern.rows[on_axis] // (stride * side) != pattern.columns[on_axis] // (stride * side)).any():
            return None
        coupling = bound_max_abs(values[on_axis]) if on_axis.any() else ZERO
        spectra.append(create_object_array(-2 * coupling * arb.cos_pi_fmpq(fmpq(j + 1, side + 1)) for j in range(side)))
        max_square *= arb(2) / (side + 1)
    eigenvalues = reduce(np.add.outer, spectra).ravel() + shift
    return max_square * (1 / (eigenvalues * eigenvalues)).sum() if (eigenvalues > ZERO).all() else None
