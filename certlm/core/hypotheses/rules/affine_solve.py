"""The rule for u = solve(S(x), f(x)), with S and f affine in x."""

from weakref import WeakKeyDictionary

import numpy as np
from flint import arb

from certlm import limits
from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import ZERO, Array, bound_max_abs, map_elements, sqrt_nonnegative, to_balls
from certlm.core.graph.autodiff import find_affine_nodes
from certlm.core.graph.constants import create_zeros
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.dependence import depends_only_through
from certlm.core.graph.linear import Factorization, Solve
from certlm.core.graph.node import CONSTANT, Node, sort_topologically, substitute_nodes
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.eigenvalues import bound_max_eigenvalue
from certlm.core.hypotheses.norms import INFINITY, bound_abs
from certlm.core.hypotheses.row_norms import CooMatrix, build_sparse_derivative, is_sparse_operation
from certlm.core.hypotheses.rules.composition import DeriveBounds
from certlm.core.hypotheses.rules.linear_solve import has_diagonal_coefficient
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import UndecidedError

_MAX_PAIRS = 2 * limits.DENSE_SOLVE  # of a column of S and a coefficient that occurs in it

# beta and the norm of the derivative at x0 do not depend on the radius.
_CACHE: WeakKeyDictionary[CompiledProblem, dict[tuple[Node, tuple[arb, ...]], tuple[arb, arb]]] = WeakKeyDictionary()


def bound_affine_solve(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds | None:
    if not isinstance(node, Solve) or not _has_affine_inputs(ball, node) or has_diagonal_coefficient(ball, node):
        return None
    if max(node.size, ball.instance.x.size) > limits.DENSE_SOLVE:
        raise UndecidedError(f"the rule for a solve takes up to {limits.DENSE_SOLVE} rows and unknowns")
    is_observed = bool((weights > ZERO).all())
    # Larger weights still prove that the matrix is invertible, and bound M.
    upper = map_elements(bound_abs, weights if is_observed else np.full(node.size, bound_max_abs(weights)))
    cache, key = _CACHE.setdefault(ball.instance, {}), (node, tuple(upper))
    if key not in cache:
        cache[key] = _bound_at_centre(ball, node, upper)
    beta, slope = cache[key]
    if not (margin := 1 - beta * ball.extent) > 0:
        raise UndecidedError("the ball is too large for the matrix of a solve to be proved invertible on it")
    c = bound_abs(beta / margin * bound_max_abs(upper / weights).sqrt()) if is_observed else INFINITY
    return ConeBounds(bound_abs(slope / (margin * margin)), c, "solve with an affine matrix")


def _has_affine_inputs(ball: HypothesisBall, node: Solve) -> bool:
    """The right side may contain the condition that the same matrix is positive definite.

    A symmetric matrix that is positive definite at x0 and invertible on the ball is positive definite on the ball.
    """
    right, *coefficients = node.inputs
    if not all(map(ball.is_affine, coefficients)):
        return False
    if ball.is_affine(right):
        return True
    matrix = Factorization(node.size, node.terms)
    for condition in sort_topologically([right]):
        if isinstance(condition, RequirePositiveDefinite) and condition.factorization is matrix:
            ball.centre[condition]  # raises unless the matrix is proved positive definite at x0
            right = substitute_nodes(right, {condition: create_zeros(1)})
    return right.level == CONSTANT or right in find_affine_nodes(right, ball.instance.x)


def _bound_at_centre(ball: HypothesisBall, node: Solve, weights: Array) -> tuple[arb, arb]:
    """Return beta, with |S(x0)^-1 S'(d) u| <= beta |d| |u|, and a bound on |F'(x0)|."""
    matrix, scale = Factorization(node.size, node.terms), map_elements(arb.sqrt, weights)
    coefficient = _select_coefficient(ball.instance.x, matrix.entries)
    derivative = build_sparse_derivative(ball.context, matrix.entries, coefficient)
    beta = sqrt_nonnegative(
        bound_max_eigenvalue(
            _build_multiplier_form(ball, node, coefficient, derivative, scale) / np.outer(scale, scale)
        )
    )
    if node.inputs[0].level == CONSTANT:
        return beta, beta * sqrt_nonnegative(weights @ (ball.centre[node] * ball.centre[node]))
    return beta, sqrt_nonnegative(bound_max_eigenvalue(ball.compute_covariance(node) * np.outer(scale, scale)))


def _select_coefficient(x: Node, entries: Node) -> Node:
    """The node in which `entries` is sparse, such as a = B x for G^t diag(a) G, or else x."""
    nodes = sort_topologically([entries])
    dense_nodes = [node for node in nodes if node.level != CONSTANT and not is_sparse_operation(node)]
    if dense_nodes and (last := dense_nodes[-1]).size <= limits.DENSE_SOLVE and depends_only_through(entries, last, x):
        return last
    return x


def _build_multiplier_form(
    ball: HypothesisBall, node: Solve, coefficient: Node, derivative: CooMatrix, scale: Array
) -> Array:
    """The sum of A^t A over an orthonormal basis of directions d, where A = diag(scale) S(x0)^-1 S'(d)."""
    matrix, form = Factorization(node.size, node.terms), np.full((node.size, node.size), ZERO)
    rows, columns = matrix.pattern.rows[derivative.rows], matrix.pattern.columns[derivative.rows]
    if node.transposed:
        rows, columns = columns, rows
    pairs, pair_indices = np.unique(columns * coefficient.size + derivative.columns, return_inverse=True)
    if len(pairs) > _MAX_PAIRS:
        raise UndecidedError(f"the matrix of a solve has more than {_MAX_PAIRS} pairs of a column and a coefficient")
    if not len(pairs):
        return form
    right_sides = np.full((node.size, len(pairs)), ZERO)
    right_sides[rows, pair_indices] = derivative.values
    solver = ball.centre[matrix]
    inverse = np.array([solver.solve(to_balls(unit), node.transposed) * scale for unit in np.eye(node.size)]).T  # type: ignore[attr-defined]
    images = to_arb_mat(inverse) * to_arb_mat(right_sides)
    pair_columns, pair_coefficients = np.divmod(pairs, coefficient.size)
    covariance = ball.compute_covariance(coefficient)[np.ix_(pair_coefficients, pair_coefficients)]
    products = to_object_array(images.transpose() * images) * covariance
    targets, starts = np.unique(pair_columns, return_index=True)
    form[np.ix_(targets, targets)] = np.add.reduceat(np.add.reduceat(products, starts, axis=0), starts, axis=1)
    return form
