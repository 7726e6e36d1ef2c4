"""The mean-value form of the step map, for few unknowns. docs/theory/step-check.md derives it.

A norm bound grows by the worst case of every step. An ellipsoid carried through the derivative of x -> x + h(x) grows
only as the iteration itself amplifies errors.
"""

from flint import arb, arb_mat

from certlm.core.arithmetic.matrix import solve_verified, to_column_matrix
from certlm.core.arithmetic.vector import ZERO, BallVector, sqrt_nonnegative, to_list
from certlm.core.iteration.dense_form import DenseLinearization, RegionBounds
from certlm.core.iteration.state import NormBall


def propagate_ellipsoid(
    state: NormBall,
    next_state: NormBall,
    point: DenseLinearization | RegionBounds,
    h: BallVector,
    alpha: arb,
    centre_error: arb,
    index: int,
) -> NormBall:
    """Tighten `next_state`. h and alpha enclose the step on `state`; `centre_error` bounds its error at the centre."""
    model = point.model
    jacobian = enclose_step_jacobian(point, h, alpha)
    if jacobian is None:
        return next_state
    shape = model.inverse_gram * (state.radius * state.radius) if state.shape is None else state.shape
    # Any k > 0 gives an ellipsoid that contains the sum of the two. This one loses only a factor N over N steps.
    k = arb(index + 1)
    image = jacobian * shape * jacobian.transpose() * (1 + 1 / k)
    shape = _bound_symmetric_matrix(image + model.inverse_gram * ((1 + k) * centre_error * centre_error))
    radius = sqrt_nonnegative((model.gram * shape).trace()).min(next_state.radius).abs_upper()
    return NormBall(next_state.centre, radius, shape)


def enclose_step_jacobian(point: DenseLinearization | RegionBounds, h: BallVector, alpha: arb) -> arb_mat | None:
    """The derivative of x -> x + h(x), from differentiating the normal equation and the forcing rule."""
    model, n, terms, h_elements = point.model, len(h), point.enclose_second_order_terms(h), to_list(h)
    C, with_h = arb_mat(n + 1, n), arb_mat(len(terms.pairs), n)  # <s, F''[., .]> in n rows, and F''[h, .] by pairs
    for row, (i, j) in enumerate(terms.pairs):
        C[i, j] = C[j, i] = terms.along_s[row]
        with_h[row, i], with_h[row, j] = h_elements[j], h_elements[i]
    projection, h_column, sigma_squared = arb_mat(n, n + 1, 1), to_column_matrix(h), model.sigma * model.sigma
    shift = projection.transpose() * model.gram * alpha
    system, right = terms.products + shift * projection, C + (shift - terms.second_products * with_h)
    border, C_h = model.gram * h_column * alpha, C * h_column
    for i in range(n):  # the last row is the derivative of the forcing rule
        system[i, n] = system[n, i] = border[i, 0]
        right[n, i] = terms.products[n, i] * sigma_squared - C_h[i, 0]
    system[n, n] = ZERO
    solution = solve_verified(system, right)
    return None if solution is None else projection * solution


def _bound_symmetric_matrix(matrix: arb_mat) -> arb_mat:
    """A matrix with narrow entries that exceeds, as a quadratic form, every symmetric matrix in a ball matrix."""
    symmetric, n = (matrix + matrix.transpose()) * 0.5, matrix.nrows()
    result = symmetric.mid()
    for i, row_sum in enumerate(((symmetric - result) * arb_mat(n, 1, [1] * n)).entries()):
        result[i, i] += row_sum.rad()
    return result
