import itertools
import random

import numpy as np
import pytest
from flint import arb, arb_mat

from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.ellipsoid import _bound_symmetric_matrix, enclose_step_jacobian, propagate_ellipsoid
from certlm.core.iteration.state import NormBall
from tests import reference
from tests.soundness.containment import (
    get_midpoint,
    get_midpoints,
    get_upper_bound,
    is_positive_semidefinite,
    mp,
    to_exact_ball,
    to_exact_balls,
)
from tests.support.stepping import PROBLEMS, compute_reference_step, create_state_enclosure

parametrize_problems = pytest.mark.parametrize("arguments", PROBLEMS.values(), ids=PROBLEMS)


def to_midpoint_array(matrix):
    return get_midpoints(np.array(matrix.tolist(), object))


def is_close(actual, expected):
    return np.max(abs(actual - expected)) <= 1e-25 * np.max(abs(expected))


def compute_difference_quotient(arguments, point):
    shifts = np.eye(len(point), dtype=object) * mp.ldexp(1, -120)
    perturbed_points = [
        [compute_reference_step(arguments, point + sign * shift).next_point for shift in shifts] for sign in (1, -1)
    ]
    return np.subtract(*perturbed_points).T * mp.ldexp(1, 119)


@parametrize_problems
def test_step_jacobian_matches_difference_quotient(arguments):
    with use_precision(200):
        state = create_state_enclosure(arguments, 0)
        alpha, h, _ = compute_reference_step(arguments, point := get_midpoints(state.enclosure.centre))
        actual = enclose_step_jacobian(state.on_ball, to_exact_balls(h), to_exact_ball(alpha))
        assert enclose_step_jacobian(state.on_ball, to_exact_balls(0 * h), to_exact_ball(alpha)) is None
    assert is_close(to_midpoint_array(actual), compute_difference_quotient(arguments, point))


@parametrize_problems
@pytest.mark.parametrize("has_shape", [False, True])
def test_propagated_ellipsoid_contains_image_and_centre_error(arguments, has_shape):
    factor = reference.Model(arguments, 512).x_factor
    gram, n = factor @ factor.T, len(factor)
    inverse_gram = np.array((mp.matrix(gram.tolist()) ** -1).tolist())
    old_shape = get_midpoints(np.eye(n) + 0.5) if has_shape else inverse_gram * 9
    with use_precision(200):
        state = create_state_enclosure(arguments, 0)
        alpha, h, next_point = compute_reference_step(arguments, point := get_midpoints(state.enclosure.centre))
        old_enclosure = NormBall(
            state.enclosure.centre, arb(3), arb_mat(to_exact_balls(old_shape).tolist()) if has_shape else None
        )
        new_enclosure = NormBall(to_exact_balls(next_point), arb(1000))
        actual = propagate_ellipsoid(
            old_enclosure, new_enclosure, state.on_ball, to_exact_balls(h), to_exact_ball(alpha), arb(0.5), 2
        )
    jacobian = compute_difference_quotient(arguments, point)
    expected = jacobian @ old_shape @ jacobian.T * 4 / 3 + inverse_gram * (4 * 0.5**2)
    assert is_close(to_midpoint_array(actual.shape), expected)
    assert is_close(get_upper_bound(actual.radius) ** 2, np.trace(gram @ expected))


def test_symmetric_bound_dominates_interval_matrix_vertices():
    rng, index_pairs = random.Random(0), list(itertools.combinations_with_replacement(range(3), 2))
    centre, width = (np.array([[rng.randint(1, 9) for _ in range(3)] for _ in range(3)]) for _ in range(2))
    centre, width = centre + centre.T, width + width.T
    with use_precision(64):
        actual = to_midpoint_array(_bound_symmetric_matrix(arb_mat(np.frompyfunc(arb, 2, 1)(centre, width).tolist())))
    for signs in itertools.product([-1, 1], repeat=len(index_pairs)):
        corner = centre.copy()
        for (i, j), sign in zip(index_pairs, signs, strict=True):
            corner[i, j] = corner[j, i] = centre[i, j] + sign * width[i, j]
        assert is_positive_semidefinite(actual - corner + np.eye(3) * get_midpoint(1e-12))
    assert abs(actual - centre).max() <= 1.001 * width.sum(axis=1).max()


@pytest.mark.parametrize("bits", [12, 16, 20])
def test_radius_is_rounded_up(bits):
    arguments = PROBLEMS["scalar line"]
    with use_precision(bits):
        state = create_state_enclosure(arguments, 0.1)
        alpha, h, next_point = compute_reference_step(arguments, get_midpoints(state.enclosure.centre))
        new_enclosure = NormBall(to_exact_balls(next_point), arb(1000))
        actual = propagate_ellipsoid(
            state.enclosure, new_enclosure, state.on_ball.bounds, to_exact_balls(h), to_exact_ball(alpha), arb(0.5), 2
        )
    assert 1 <= get_upper_bound(actual.radius) ** 2 / get_upper_bound(actual.shape[0, 0]) < 1.01
