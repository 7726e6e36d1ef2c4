"""The step check for few unknowns, in which only the centre is evaluated at the working precision."""

import random

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration import step_check
from certlm.core.iteration.dense_form import CentredDenseLinearization
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate, bound_direct_terms, check_step
from certlm.errors import OutsideDomainError, UndecidedError
from tests import reference
from tests.core.iteration.test_step_check import assert_step_encloses
from tests.soundness.containment import contains_value, get_midpoints, mp, to_exact_balls
from tests.support.stepping import (
    COMMON_ARGUMENTS,
    PROBLEMS,
    create_candidate,
    create_state_enclosure,
    sample_points,
)

parametrize_problems = pytest.mark.parametrize("arguments", PROBLEMS.values(), ids=PROBLEMS)


@parametrize_problems
def test_steps_enclose_sampled_points_at_reduced_bound_precision(arguments):
    rng = random.Random(0)
    with use_precision(400):
        state = create_state_enclosure(arguments, 1e-80)
        points = list(sample_points(state.enclosure, reference.Model(arguments, 512), rng, 1))
        for index in range(2):
            assert state.on_ball.bound_precision == 128
            step = check_step(state, create_candidate(arguments, state, rng, 1e-90), index)
            points, state = assert_step_encloses(arguments, step, points), linearize_state(state.model, step.next_state)
        assert step.meets_tolerance(arb(1e-75))


@parametrize_problems
def test_terms_bound_their_definitions_on_ball(monkeypatch, arguments):
    """The terms are compared one by one, since the final bounds overestimate."""
    rng, calls, bound_step = random.Random(1), [], step_check.bound_step
    monkeypatch.setattr(step_check, "bound_step", lambda *values: calls.append(values) or bound_step(*values))
    with use_precision(200):
        state = create_state_enclosure(arguments, 1e-4)
        check_step(state, create_candidate(arguments, state, rng, 1e-9), 0)
        centre, terms, _, g, a = calls[0]
        model, context = state.model, centre.context
        s = centre.residual - centre.apply(g)
        direct_terms = bound_direct_terms(centre, centre, arb(0), g, a)
        assert abs(terms.s_norm - direct_terms.s_norm) + abs(terms.predicted_norm - direct_terms.predicted_norm) < 1e-50
        for x in map(to_exact_balls, sample_points(state.enclosure, reference.Model(arguments, 512), rng, 3)):
            point = create_state_enclosure(arguments, 0, x).on_ball
            remainder = point.residual - centre.residual + point.apply(x - state.enclosure.centre)
            assert not model.Y.norm(context, centre.residual - point.apply(g) - s) > terms.rest
            assert not model.X.norm(context, point.adjoint(s) - g * a) > terms.defect
            assert not model.Y.norm(context, remainder) > terms.remainder
            assert not model.Y.norm(context, point.residual - centre.residual) > terms.moved
            assert not model.X.norm(context, g * a - point.adjoint(centre.residual) * model.sigma) > terms.drift
            assert contains_value(state.on_ball.residual_norm, get_midpoints(point.residual_norm))


def test_wrong_candidate_is_rejected():
    arguments = PROBLEMS["tall"]
    with use_precision(400):
        state = create_state_enclosure(arguments, 1e-80)
        centre, alpha = create_candidate(arguments, state, random.Random(0))
        with pytest.raises(UndecidedError):
            check_step(state, Candidate(centre, alpha * 4), 0)


def test_direct_form_decides_domain_where_bound_precision_fails():
    arguments = COMMON_ARGUMENTS | {"forward": "log(x - 1)", "x0": [2], "y_delta": [1]}
    with use_precision(1000):
        offset = np.array([arb((1, -600))])
        state = create_state_enclosure(arguments, mp.ldexp(1, -900), 1 + offset)
        assert not isinstance(state.on_ball, CentredDenseLinearization) and state.on_ball.residual_norm < 500
        with pytest.raises(OutsideDomainError):
            create_state_enclosure(arguments, mp.ldexp(1, -900), 1 - offset)
        with pytest.raises(UndecidedError):  # the centre is outside, but other points are not
            create_state_enclosure(arguments, mp.ldexp(1, -500), 1 - offset)
