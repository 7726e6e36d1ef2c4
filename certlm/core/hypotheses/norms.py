"""Bounds on the norms of matrices. No floats enter, so they are the same on every machine."""

import numpy as np
from flint import arb

from certlm.core.arithmetic.matrix import invert_verified, to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import (
    ZERO,
    Array,
    bound_max_abs,
    create_object_array,
    get_midpoints,
    is_all_finite,
    map_elements,
    sqrt_nonnegative,
    to_balls,
)
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.spaces.base import HilbertSpace

SMALL_DIMENSION = 24  # up to this size, cubic work is cheap
INFINITY = arb("inf")
_SQUARINGS = 16


def bound_abs(value: arb) -> arb:
    """An exact bound on the magnitude, perhaps infinite. Such bounds can be ordered, which balls cannot."""
    return value.abs_upper() if value.is_finite() else INFINITY


def bound_ratios(numerators: Array, denominators: Array) -> Array:
    """For each element, an exact k with numerator <= k denominator."""
    return create_object_array(
        ZERO if numerator.is_zero() else bound_abs(numerator / denominator) if denominator > 0 else INFINITY
        for numerator, denominator in zip(numerators.tolist(), denominators.tolist(), strict=True)
    )


def bound_spectral_norm(matrix: Array) -> arb:
    """A bound on the Euclidean operator norm of every matrix in the ball matrix `matrix`."""
    elements = matrix.ravel()
    if not is_all_finite(elements):
        return INFINITY
    midpoint_norm, radii = (
        _bound_by_traces(get_midpoints(elements).reshape(matrix.shape)),
        map_elements(arb.rad, elements),
    )
    if (frobenius := sqrt_nonnegative((radii * radii).sum())) <= midpoint_norm / 65536:
        return bound_abs(midpoint_norm + frobenius)
    magnitudes = map_elements(arb.abs_upper, elements).reshape(matrix.shape)
    return min(bound_abs(midpoint_norm + _bound_by_traces(radii.reshape(matrix.shape))), _bound_by_traces(magnitudes))


def _bound_by_traces(matrix: Array) -> arb:
    """|A|^(2k) <= trace (A^t A)^k, which overstates by a factor of at most the size."""
    tall = to_arb_mat(matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T)
    power = tall.transpose() * tall
    for _ in range(_SQUARINGS):
        power = power * power
    bound = bound_abs(power.trace())
    return bound if bound.is_zero() else bound_abs(bound.root(2 << _SQUARINGS))


def enclose_orthonormal_basis(gram: Array) -> Array:
    """Encloses a C with C^t gram C = I, by Gram-Schmidt. It is not finite unless gram is proved positive definite."""
    basis, schur_complement = to_object_array(to_arb_mat(np.eye(len(gram)))), gram.copy()
    for j in range(len(gram)):
        factors = schur_complement[j, j + 1 :] / schur_complement[j, j]
        basis[:, j + 1 :] -= np.outer(basis[:, j], factors)
        schur_complement[j + 1 :, j + 1 :] -= np.outer(schur_complement[j + 1 :, j], factors)
        basis[:, j] *= schur_complement[j, j].rsqrt()
    return basis


def build_gram_matrix(context: EvaluationContext, space: HilbertSpace) -> Array:
    return np.array([space.apply_gram(context, to_balls(unit)) for unit in np.eye(space.size)])


def bound_by_diagonals(gram: Array) -> tuple[Array, Array]:
    """Weights with diag(lower) <= gram <= diag(upper) as quadratic forms, for a small semidefinite matrix."""
    scale = map_elements(lambda element: sqrt_nonnegative(element).mid() if element > 0 else arb(1), gram.diagonal())
    scaled = gram / np.outer(scale, scale)
    inverted = invert_verified(scaled)
    min_eigenvalue = ZERO if inverted is None else 1 / bound_spectral_norm(to_object_array(inverted))
    return scale * scale * min_eigenvalue, scale * scale * bound_spectral_norm(scaled)


def bound_gram_by_diagonals(context: EvaluationContext, space: HilbertSpace) -> tuple[Array, Array]:
    """The same for the Gram matrix of a space. For a mass matrix they differ by a factor of 3 on every mesh."""
    if not space.is_diagonal and space.size <= SMALL_DIMENSION:
        return bound_by_diagonals(build_gram_matrix(context, space))
    lower, upper = space.bound_by_row_sums(context)
    if not (space.is_diagonal or (lower > ZERO).all()):
        lower = 1 / (map_elements(bound_abs, space.bound_inverse_diagonal(context)) * space.size)
    return lower, upper


def bound_norm_ratio(lower: Array, upper: Array) -> arb:
    """The largest ratio of the two norms with these weights."""
    return arb(1) if lower is upper else bound_abs(bound_max_abs(bound_ratios(upper, lower)).sqrt())
