"""Each term of the step check on a wide ball, against its definition at the edge of the ball.

F(x) = x**2 / 2 has T = x and F'' = 1, so that every term attains its bound at an endpoint.
"""

from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.iteration import step_check
from certlm.core.iteration.centred_form import EllipsoidVariation, Variation
from certlm.core.iteration.dense_form import CentredDenseLinearization
from certlm.core.iteration.norm_propagation import Ellipsoid, NormPropagator
from certlm.core.iteration.state import ALLOWS_CENTRED_FORM, CentredLinearization, NormBall
from certlm.core.iteration.step_check import Candidate, StepBounds, StepTerms, bound_step, check_step
from certlm.core.spaces.diagonal import DiagonalSpace
from tests.support.limbs import treat_problems_as_large
from tests.support.stepping import COMMON_ARGUMENTS, create_state_enclosure

CENTRE, DATA, SIGMA = 2, 11, fmpq(1, 2)
ARGUMENTS = COMMON_ARGUMENTS | {"forward": "x * x / 2", "x0": [CENTRE], "y_delta": [DATA], "sigma": "0.5"}


class TermsRecordedError(Exception):
    """Ends the step check once its terms are known, since a wide ball gives no step."""


def record_terms(monkeypatch, form, rho, g, a):
    def raise_terms(centre, terms, *_):
        raise TermsRecordedError(terms)

    monkeypatch.setattr(step_check, "bound_step", raise_terms)
    large = treat_problems_as_large() if form == "centred" else nullcontext()
    with large, use_limbs(False), ALLOWS_CENTRED_FORM.set(form != "direct"):
        state = create_state_enclosure(ARGUMENTS, float(rho))
        assert isinstance(state.on_ball, CentredLinearization) == (form == "centred" and rho > 0)
        assert isinstance(state.on_ball, CentredDenseLinearization) == (form == "dense" and rho > 0)
        with pytest.raises(TermsRecordedError) as raised:
            check_step(state, Candidate(np.array([arb(float(CENTRE + g))]), arb(float(a))), 0)
    return raised.value.args[0], state


def evaluate_definitions(d, g, a):
    """For s = r0 - T(z) g, at x = z + d."""
    x, r0 = CENTRE + d, DATA - fmpq(CENTRE**2, 2)
    s, r = r0 - CENTRE * g, DATA - x * x / 2
    terms = s, r0 - s, r0 - x * g - s, x * s - a * g, r - r0 + x * d, r - r0, a * g - SIGMA * x * r0
    return StepTerms(*map(abs, terms))


@pytest.mark.parametrize("form", ["direct", "dense", "centred"])
@pytest.mark.parametrize("rho", [fmpq(0), fmpq(1, 4)])
@pytest.mark.parametrize(("g", "a"), [(fmpq(3, 2), fmpq(5)), (fmpq(3, 2), fmpq(20))])
def test_terms_are_tight_bounds_on_their_definitions(monkeypatch, form, rho, g, a):
    with use_precision(24):
        terms, state = record_terms(monkeypatch, form, rho, g, a)
        residual_norm = state.on_ball.residual_norm
    expected_terms = StepTerms(*map(max, *(evaluate_definitions(d, g, a) for d in (-rho, rho)), strict=True))
    for name, actual, expected in zip(StepTerms._fields, terms, expected_terms, strict=True):
        if rho or name != "drift":  # the drift is multiplied by rho
            assert expected <= actual.mid().fmpq() + actual.rad().fmpq() <= expected * fmpq(11, 10), name
    assert all(residual_norm.contains(arb(DATA - (CENTRE + d) ** 2 / 2)) for d in (-rho, rho))


@pytest.mark.parametrize("has_schur_test", [True, False])
@pytest.mark.parametrize("bits", [12, 53])
def test_variation_adds_to_the_value_at_the_centre(has_schur_test, bits):
    rho, vector, at_centre = arb(0.25), to_balls(np.array([2.0**-40])), np.array([arb(3)])
    with treat_problems_as_large(), use_limbs(False), use_precision(bits):
        variation = create_state_enclosure(ARGUMENTS, 0.25).on_ball.variation
        variation.has_schur_test = has_schur_test
        for bound in (variation.bound_image(at_centre, vector, rho), variation.bound_defect(at_centre, vector, rho)):
            assert 3 + fmpq(1, 2**42) <= bound.fmpq() < fmpq(301, 100)


@pytest.mark.parametrize("bits", [12, 16, 20])
def test_gap_covers_a_wide_residual_norm(bits):
    """For F(x) = x and r0 = 4, phi(alpha) = 4 alpha / (1 + alpha), and the root solves phi(alpha) = R / 2."""
    with use_precision(bits):
        centre = create_state_enclosure(ARGUMENTS | {"forward": "x", "x0": [0], "y_delta": [4]}, 0).at_centre
        centre.residual_norm = arb(4, 1 / 64)
        terms = StepTerms(arb(2), arb(2), arb(0), arb(0))
        alpha = bound_step(centre, terms, arb(0), to_balls(np.array([2])), arb(1)).alpha
    assert all(alpha.contains((2 + change / 2) / (2 - change / 2)) for change in (-1 / 64, 1 / 64))
    assert alpha.rad() < 0.03


@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("next_radius", [2.0**-60, 0.5])
def test_step_error_is_at_most_the_sum_of_both_radii(monkeypatch, is_dense, next_radius):
    monkeypatch.setattr(step_check, "bound_step", lambda *_: StepBounds(arb(1), arb(8), arb(0)))
    monkeypatch.setattr(step_check, "propagate_ellipsoid", lambda _, ball, *__: NormBall(ball.centre, arb(next_radius)))
    with use_precision(24), ALLOWS_CENTRED_FORM.set(is_dense):
        step = check_step(create_state_enclosure(ARGUMENTS, 0.25), Candidate(np.array([arb(3)]), arb(1)), 0)
    assert 1 <= step.error.fmpq() / (fmpq(1, 4) + arb(next_radius).fmpq()) < fmpq(101, 100)


def test_dense_terms_are_rounded_up(monkeypatch):
    monkeypatch.setattr(CentredDenseLinearization, "bound_curvature", lambda _: arb(2**24 - 5))
    with use_precision(24):
        terms, _ = record_terms(monkeypatch, "dense", fmpq(3, 4), fmpq(7), fmpq(1))
        change = ((2**24 - 5) * arb(0.75)).abs_upper().fmpq()
    assert terms.rest.fmpq() >= 7 * change
    assert terms.remainder.fmpq() >= change * fmpq(3, 8)


def test_centred_terms_at_a_point_cover_the_radii_of_the_products():
    with use_precision(24):
        state = create_state_enclosure(ARGUMENTS, 0)
        state.apply_at_centre = state.apply_weighted_adjoint_at_centre = lambda _: np.array([arb(3, 1)])
        terms = step_check._bound_centred_terms(state, np.array([arb(1)]), arb(1))
    assert 1 <= terms.rest < 1.01 and 3 <= terms.defect < 3.01


def test_centred_residual_moves_by_the_upper_endpoint_of_the_slope(monkeypatch):
    monkeypatch.setattr(Variation, "bound_derivative", lambda _: arb(2, 1))
    with treat_problems_as_large(), use_limbs(False), use_precision(24):
        assert 0.75 <= create_state_enclosure(ARGUMENTS, 0.25).on_ball.moved < 0.76


@pytest.mark.parametrize("method", [EllipsoidVariation.bound_image, EllipsoidVariation.bound_defect])
def test_ellipsoid_variation_adds_to_the_value_at_the_centre(method):
    variation = Mock(X=DiagonalSpace(1), Y=DiagonalSpace(1), context=EvaluationContext(Arithmetic.BALL))
    variation._propagator.enclose_root().bound_norm.return_value = arb(2)
    assert 7 <= method(variation, np.array([arb(3)]), None, arb(1, 1)) < 7.01


def test_ellipsoid_variation_uses_every_weight_of_a_weighted_space(monkeypatch):
    space, weights = DiagonalSpace(2, Constant(np.array([1.0, 4]))), to_balls(np.array([1.0, 4]))
    monkeypatch.setattr(Variation, "__init__", lambda self, *_: vars(self).update(X=space, Y=space))
    monkeypatch.setattr(NormPropagator, "enclose_root", lambda *_: Ellipsoid(to_balls(np.ones(2))))
    assert EllipsoidVariation(Mock(), None, {}, 1 / weights, weights).bound_derivative() == 2
