import random
from dataclasses import replace

import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.iteration.loop import run_iteration
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate, bound_direct_terms, bound_step, check_step
from certlm.errors import OutsideDomainError, UndecidedError
from tests import reference
from tests.reference.random_problems import random_problem
from tests.soundness.containment import (
    contains_point,
    contains_value,
    get_midpoint,
    get_midpoints,
    get_radius,
    get_upper_bound,
    mp,
)
from tests.support.stepping import (
    PROBLEMS,
    compute_reference_step,
    create_candidate,
    create_state_enclosure,
    sample_points,
)

parametrize_problems = pytest.mark.parametrize("arguments", PROBLEMS.values(), ids=PROBLEMS)


def assert_step_encloses(arguments, step, points):
    """Assert that `step` encloses the reference step from each of `points`, and return the next points."""
    model, g = reference.Model(arguments, 512), get_midpoints(step.next_state.centre) - get_midpoints(step.state.centre)
    reference_steps = [compute_reference_step(arguments, point) for point in points]
    for alpha, h, next_point in reference_steps:
        assert contains_value(step.alpha, alpha)
        assert contains_point(step.next_state, model, next_point)
        assert model.compute_x_norm(h - g) <= get_upper_bound(step.error)
    return [next_point for _, _, next_point in reference_steps]


@parametrize_problems
@pytest.mark.parametrize(
    ("rho", "step_error", "alpha_error"), [(1e-4, 0, 0), (0, 1e-3, 0), (0, 0, 1e-3), (1e-5, 1e-4, 1e-4)]
)
def test_step_encloses_all_points_of_wide_enclosure(jacobian_mode, arguments, rho, step_error, alpha_error):
    rng = random.Random(1)
    with use_precision(128):
        state = create_state_enclosure(arguments, max(rho, 1e-30))
        step = check_step(state, create_candidate(arguments, state, rng, step_error, alpha_error), 0)
        assert step.meets_tolerance(arb(0.25))
        assert (step.next_state.shape is not None) == state.model.instance.uses_dense_jacobian
        assert_step_encloses(arguments, step, sample_points(state.enclosure, reference.Model(arguments, 512), rng, 2))


@parametrize_problems
def test_consecutive_steps_enclose_sampled_points(jacobian_mode, arguments):
    rng = random.Random(2)
    with use_precision(128):
        state = create_state_enclosure(arguments, 1e-12)
        points = list(sample_points(state.enclosure, reference.Model(arguments, 512), rng, 2))
        for index in range(3):
            step = check_step(state, create_candidate(arguments, state, rng, 1e-14), index)
            points, state = assert_step_encloses(arguments, step, points), linearize_state(state.model, step.next_state)
        assert step.meets_tolerance(arb(1e-3))


def test_random_candidates_are_rejected_or_enclosed(jacobian_mode):
    accepted_count = rejected_count = 0
    for seed in range(60):
        arguments, rng = random_problem(seed), random.Random(seed)
        model = reference.Model(arguments, 512)
        if len(model.x0) > 6 or (first_step := compute_reference_step(arguments, model.x0)) is None:
            continue
        rho, step_error, alpha_error = (rng.choice([0, 10 ** rng.uniform(-6, -0.5)]) for _ in range(3))
        with use_precision(rng.choice([12, 20, 30, 64])):
            try:
                state = create_state_enclosure(arguments, rho * model.compute_x_norm(first_step.h))
                step = check_step(state, create_candidate(arguments, state, rng, step_error, alpha_error), 0)
            except UndecidedError:
                rejected_count += 1
                continue
        accepted_count += 1
        assert_step_encloses(arguments, step, sample_points(state.enclosure, model, rng, 1))
    assert accepted_count >= 15 and rejected_count >= 5


def compute_reference_bounds(state, g, a):
    """The relative radius of alpha and the error, from the derivation, given the ranges of F, T and F''."""
    X, Y, context, linearization = state.model.X, state.model.Y, state.model.context, state.on_ball
    r0, sigma, rho = state.at_centre.residual, get_midpoint(state.model.sigma), get_midpoint(state.enclosure.radius)
    s, rounding_error = Y.split_midpoint(r0 - linearization.apply(g))
    regularization_term = X.apply_gram(context, g) * a
    D = get_upper_bound(X.dual_norm(context, linearization.apply_weighted_adjoint(s) - regularization_term))
    drift = get_upper_bound(
        X.dual_norm(context, linearization.apply_weighted_adjoint(r0) * state.model.sigma - regularization_term)
    )
    q = get_upper_bound(Y.norm(context, linearization.enclose_curvature())) * rho**2 / 2
    e, residual_change = (
        get_upper_bound(Y.norm(context, rounding_error)) + q,
        get_upper_bound(Y.norm(context, linearization.residual - r0)),
    )
    R, s_norm, predicted_norm = (get_midpoint(Y.norm(context, vector)) for vector in (r0, s, r0 - s))
    g_norm, a = get_midpoint(X.norm(context, g)), get_midpoint(a)

    # u = x + h_a - (z + g) solves (T* T + a) u = (T* s - a g) + T* e + a d, and w = e - T u.
    local_error = D / a + e / mp.sqrt(4 * a)
    u, w = local_error + rho, e + D / mp.sqrt(4 * a) + rho * mp.sqrt(a) / 2
    phi_terms = [2 * s_norm * e, 2 * D * u, 2 * a * g_norm * local_error, w**2]
    residual_terms = [2 * sigma**2 * R * q, (sigma * residual_change) ** 2]
    linear_in_d = [2 * rho * drift, 2 * rho * sigma * drift, 2 * rho * sigma * a * local_error]
    gap = abs(s_norm**2 - (sigma * R) ** 2) + sum(phi_terms + residual_terms + linear_in_d)
    slope = 2 * a**2 * (g_norm - u) ** 4 / ((predicted_norm + residual_change + w) ** 2 + a * (g_norm + u) ** 2)
    relative_radius = mp.expm1(gap / slope * (1.001 + 4 * gap / slope))
    return relative_radius, u + relative_radius * (g_norm + u)


@parametrize_problems
def test_bounds_match_derivation(jacobian_mode, arguments):
    """Sampling cannot detect every omitted term, because the other terms overestimate."""
    with use_precision(128):
        state = create_state_enclosure(arguments, 3e-4)
        centre, a = create_candidate(arguments, state, random.Random(3), 1e-3, 1e-3)
        g = centre - state.enclosure.centre
        arguments = state.enclosure.radius, g, a
        bounds = bound_step(state.at_centre, bound_direct_terms(state.at_centre, state.on_ball, *arguments), *arguments)
        relative_radius, error = compute_reference_bounds(state, g, a)
    assert abs(get_midpoint(bounds.alpha) / get_midpoint(a) - 1) < 1e-30
    assert abs(get_radius(bounds.alpha) / get_midpoint(a) / relative_radius - 1) < 3e-7
    assert abs(get_upper_bound(bounds.error) / error - 1) < 3e-7


LINEAR_PROBLEM = PROBLEMS["scalar line"] | {
    "forward": "x",
    "x0": [0, 0],
    "y_delta": [4, 4],
    "sigma": "0.5",
}  # h = 2, alpha = 1


@pytest.mark.parametrize(
    ("centre", "alpha"),
    [
        *(([2, 2], alpha) for alpha in (0, -1, 100, "inf", "nan", arb(1, 1e-30))),
        *(([2, entry], 1) for entry in (-2, 50, "inf", "nan", arb(2, 1e-30))),
        ([0, 0], 1),
        ([3, 3], 1 / 3),  # a minimizer, but for another alpha than the root
        ([2], 1),
        ([2, 2, 2], 1),
    ],
)
def test_invalid_candidate_is_rejected(jacobian_mode, centre, alpha):
    with use_precision(64):
        state = create_state_enclosure(LINEAR_PROBLEM, 0)
        assert check_step(state, Candidate(to_balls(np.array([2, 2])), arb(1)), 0).error < 2**-55
        with pytest.raises(UndecidedError):
            check_step(state, Candidate(to_balls(np.array(centre, object)), arb(alpha)), 0)


@parametrize_problems
@pytest.mark.parametrize(("step_error", "alpha_error"), [(0, 0), (1e-9, 0), (0, 1e-9), (0.5, 0), (0, 0.5)])
def test_perturbed_proposal_is_rejected(jacobian_mode, arguments, step_error, alpha_error):
    rng, instance = random.Random(4), certlm.Problem(**arguments | {"max_steps": 3}).instance

    def propose(steps, state):
        return create_candidate(arguments, state, rng, *((step_error, alpha_error) if len(steps) == 1 else ()))

    outcome = run_iteration(instance, 160, arb(2) ** -53, propose)
    expected = ("solve-unverified", 1) if step_error or alpha_error else ("budget-exhausted", 3)
    assert (outcome.status, len(outcome.steps)) == expected


@parametrize_problems
def test_missing_proposal_is_unverified(jacobian_mode, arguments):
    outcome = run_iteration(certlm.Problem(**arguments).instance, 128, arb(0.5), lambda steps, state: None)
    assert (outcome.status, outcome.steps) == ("solve-unverified", [])


def test_domain_error_requires_entire_enclosure_outside():
    arguments = LINEAR_PROBLEM | {"forward": "log(x)", "x0": [-1, 1]}
    with use_precision(64):
        with pytest.raises(OutsideDomainError):
            create_state_enclosure(arguments, 0.5)
        with pytest.raises(UndecidedError):
            create_state_enclosure(arguments, 1.5)
        with pytest.raises(UndecidedError):
            create_state_enclosure(arguments | {"x0": [1, 1]}, 1.5)


@parametrize_problems
def test_curvature_bounds_remainder_tightly(jacobian_mode, arguments):
    model, rng, max_remainder = reference.Model(arguments, 512), random.Random(5), 0
    with use_precision(128):
        state = create_state_enclosure(arguments, 1e-3)
        bounds = (
            np.array([get_upper_bound(abs(entry)) for entry in state.on_ball.enclose_curvature()])
            * get_midpoint(1e-3) ** 2
            / 2
        )
    at_centre = model.evaluate(get_midpoints(state.enclosure.centre))[0]
    for point in sample_points(state.enclosure, model, rng, 10):
        image, jacobian = model.evaluate(point)
        remainder = abs(at_centre - image + jacobian @ (point - get_midpoints(state.enclosure.centre)))
        assert (remainder <= bounds + 1e-100).all()
        max_remainder = max(max_remainder, *remainder)
    assert max(bounds) <= 10 * max_remainder


def test_alpha_encloses_roots_for_interval_sigma(jacobian_mode):
    with use_precision(64):
        state = create_state_enclosure(LINEAR_PROBLEM, 0)
        state.model.sigma = arb(0.5, 1e-3)
        alpha = check_step(state, Candidate(to_balls(np.array([2, 2])), arb(1)), 0).alpha
    assert (
        contains_value([alpha, alpha], [get_midpoint(sigma) / (1 - get_midpoint(sigma)) for sigma in (0.499, 0.501)])
        and alpha.rad() < 0.01
    )


@pytest.mark.parametrize("bits", [12, 16, 20])
def test_error_is_rounded_up(bits):
    """Here P = |s - g| and |g| + P are exact, so no other rounding error enlarges the bound."""
    g, P = 2 + 2**-8, 2**-7
    with use_precision(bits):
        point = create_state_enclosure(LINEAR_PROBLEM | {"x0": [0], "y_delta": [4]}, 0).on_ball
        arguments = arb(0), to_balls(np.array([g])), arb(1)
        bounds = bound_step(point, bound_direct_terms(point, point, *arguments), *arguments)
    assert get_upper_bound(bounds.error) >= P + get_radius(bounds.alpha) * (1 - 2**-26) * (g + P)


def test_box_and_norm_ball_conversions_enclose_input():
    with use_precision(64):
        model = create_state_enclosure(LINEAR_PROBLEM | {"x_weights": [1, 4]}, 0).model
        enclosure = model.enclose(to_balls(np.array([1, 2])) + arb(0, 0.25))
        box = model.enclose_elements(enclosure.centre, arb(0.5))
    assert 1 <= get_upper_bound(enclosure.radius) / mp.sqrt(0.3125) < 1.001
    assert contains_value(box, [1.5, 2.25]) and contains_value(box, [0.5, 1.75]) and not contains_value(box, [1, 2.26])


@pytest.mark.parametrize("bits", [20, 24])
def test_ellipsoid_error_bound_is_rounded_up(monkeypatch, bits):
    reduced_radius = arb(1e-9)
    monkeypatch.setattr(
        "certlm.core.iteration.step_check.propagate_ellipsoid",
        lambda state, next_point, *_: replace(next_point, radius=reduced_radius),
    )
    with use_precision(bits):
        step = check_step(
            create_state_enclosure(LINEAR_PROBLEM, 1e-3), Candidate(to_balls(np.array([2, 2])), arb(1)), 0
        )
    assert 1 <= get_upper_bound(step.error) / (get_midpoint(1e-3) + get_midpoint(reduced_radius)) < 1.001
