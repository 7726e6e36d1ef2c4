"""The step check: from any candidate, enclosures of the exact forcing root and the exact next state.

docs/theory/step-check.md proves each bound, in this notation. The state is x = z + d with |d| <= rho, the candidate
is the next centre z + g with a trial value a of alpha, and h_a is the exact minimizer at x for that value.
"""

from dataclasses import dataclass
from typing import NamedTuple

from flint import arb

from certlm.core.arithmetic.matrix import BallMatrix
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import UNIT, ZERO, BallVector, is_all_exact, sqrt_nonnegative
from certlm.core.iteration.dense_form import CentredDenseLinearization, DenseLinearization
from certlm.core.iteration.ellipsoid import propagate_ellipsoid
from certlm.core.iteration.state import CentredLinearization, Linearization, NormBall, StateEnclosure
from certlm.errors import UndecidedError


class Candidate(NamedTuple):
    """Untrusted exact numbers, from a search or a certificate."""

    centre: BallVector
    alpha: arb


class StepBounds(NamedTuple):
    alpha: arb  # contains the forcing root
    error: arb  # at least |x + h - (z + g)|, and at least |h - g|
    defect: arb  # at least |T* s - a g|


class StepTerms(NamedTuple):
    """The bounds in the table of docs/theory/step-check.md, for some vector s."""

    s_norm: arb
    predicted_norm: arb  # |r0 - s|
    rest: arb  # at least |r0 - T g - s|
    defect: arb
    remainder: arb = ZERO
    moved: arb = ZERO
    drift: arb = ZERO


@dataclass(frozen=True, eq=False)
class ProvedStep:
    """For every x in `state` the forcing root exists and lies in `alpha`, and x + h lies in `next_state`."""

    state: NormBall
    next_state: NormBall
    trial_alpha: arb
    alpha: arb
    residual: arb
    defect: arb
    length: arb  # |g|
    error: arb  # at least |h - g|

    def meets_tolerance(self, tightness: arb) -> bool:
        return bool(self.error <= tightness * self.length and self.alpha.rad() <= tightness * self.alpha)


def check_step(state: StateEnclosure, candidate: Candidate, index: int) -> ProvedStep:
    """Raises UndecidedError unless the candidate is close enough to prove that a forcing root exists near its alpha."""
    model, enclosure, (centre, a) = state.model, state.enclosure, candidate
    if not (a.is_exact() and a.is_finite() and a > 0 and is_all_exact(centre)):
        raise UndecidedError("the candidate is not exact, or its alpha is not positive")
    if len(centre) != len(enclosure.centre):
        raise UndecidedError("the candidate has the wrong number of entries")
    g = centre - enclosure.centre
    if isinstance(state.on_ball, CentredDenseLinearization):
        return _check_dense_step(state.on_ball, enclosure, candidate, g, index)
    if model.uses_centred_form:
        terms = _bound_centred_terms(state, g, a)
    else:
        terms = bound_direct_terms(state.at_centre, state.on_ball, enclosure.radius, g, a)
    alpha, error, defect = bound_step(state.at_centre, terms, enclosure.radius, g, a)
    next_state = NormBall(centre, error)
    is_point = enclosure.radius.is_zero() and model.allows_centred_form  # its image needs no ellipsoid
    if isinstance(state.on_ball, DenseLinearization) and not is_point:
        centre_terms = bound_direct_terms(state.at_centre, state.at_centre, ZERO, g, a)
        centre_error = bound_step(state.at_centre, centre_terms, ZERO, g, a).error
        h = model.enclose_elements(g, error)
        next_state = propagate_ellipsoid(enclosure, next_state, state.on_ball, h, alpha, centre_error, index)
        error = error.min(enclosure.radius + next_state.radius).abs_upper()
    length = model.X.norm(model.context, g)
    return ProvedStep(enclosure, next_state, a, alpha, state.on_ball.residual_norm, defect, length, error)


def _check_dense_step(
    on_ball: CentredDenseLinearization, enclosure: NormBall, candidate: Candidate, g: BallVector, index: int
) -> ProvedStep:
    """Only the terms at the centre need the working precision."""
    model, centre, rho, a = on_ball.model, on_ball.centre, enclosure.radius, candidate.alpha
    centre_terms, length = bound_dense_terms(centre, g, a), model.X.norm(model.context, g)
    change = (on_ball.bound_curvature() * rho).abs_upper()  # at least |T - T(z)|
    drift = model.X.dual_norm(model.context, model.X.apply_gram(model.context, g) * a - centre.gradient * model.sigma)
    terms = centre_terms._replace(
        rest=(change * length).abs_upper(),
        defect=(centre_terms.defect + change * centre_terms.s_norm).abs_upper(),
        remainder=(change * rho / 2).abs_upper(),
        moved=on_ball.moved,
        drift=(drift + model.sigma * change * centre.residual_norm).abs_upper(),
    )
    alpha, error, defect = bound_step(centre, terms, rho, g, a)
    centre_error = bound_step(centre, centre_terms, ZERO, g, a).error
    with use_precision(on_ball.bound_precision):
        h, next_state = model.enclose_elements(g, error), NormBall(candidate.centre, error)
        next_state = propagate_ellipsoid(enclosure, next_state, on_ball.bounds, h, alpha, centre_error, index)
    error = error.min(rho + next_state.radius).abs_upper()
    return ProvedStep(enclosure, next_state, a, alpha, on_ball.residual_norm, defect, length, error)


def bound_dense_terms(centre: DenseLinearization, g: BallVector, a: arb) -> StepTerms:
    """At the centre alone, for s = r0 - T g. They follow from T* T and T* r0, so s is never formed."""
    X, context, gradient = centre.model.X, centre.context, centre.gradient
    normal_product = BallMatrix(centre.normal).multiply_vector(g)
    predicted_square = g @ normal_product
    s_square = centre.residual_norm * centre.residual_norm - 2 * (g @ gradient) + predicted_square
    defect = X.dual_norm(context, gradient - normal_product - X.apply_gram(context, g) * a).abs_upper()
    return StepTerms(sqrt_nonnegative(s_square), sqrt_nonnegative(predicted_square), ZERO, defect)


def _compute_norms(centre: Linearization, s: BallVector) -> tuple[arb, arb]:
    """|s| and |r0 - s|"""
    return centre.model.Y.norm(centre.context, s), centre.model.Y.norm(centre.context, centre.residual - s)


def bound_direct_terms(centre: Linearization, on_ball: Linearization, rho: arb, g: BallVector, a: arb) -> StepTerms:
    """From products over the whole ball. `on_ball` covers the points within rho of `centre`."""
    X, Y, context, r0 = centre.model.X, centre.model.Y, centre.context, centre.residual
    (s, rest), ag = Y.split_midpoint(r0 - on_ball.apply(g)), X.apply_gram(context, g) * a
    defect = X.dual_norm(context, on_ball.apply_weighted_adjoint(s) - ag).abs_upper()
    terms = StepTerms(*_compute_norms(centre, s), Y.norm(context, rest).abs_upper(), defect)
    if rho.is_zero():
        return terms
    return terms._replace(
        remainder=_bound_remainder(on_ball, rho),
        moved=Y.norm(context, on_ball.residual - r0).abs_upper(),
        drift=_bound_drift(on_ball, r0, ag),
    )


def _bound_centred_terms(state: StateEnclosure, g: BallVector, a: arb) -> StepTerms:
    """From products at the centre, and bounds on their variation over the ball."""
    model, context, r0, rho = state.model, state.at_centre.context, state.at_centre.residual, state.enclosure.radius
    (s, rest), ag = model.Y.split_midpoint(r0 - state.apply_at_centre(g)), model.X.apply_gram(context, g) * a
    defect = state.apply_weighted_adjoint_at_centre(s) - ag
    norms = _compute_norms(state.at_centre, s)
    if not isinstance(on_ball := state.on_ball, CentredLinearization):
        assert on_ball is state.at_centre
        return StepTerms(
            *norms, model.Y.norm(context, rest).abs_upper(), model.X.dual_norm(context, defect).abs_upper()
        )
    with model.use_bound_precision():
        return StepTerms(
            *norms,
            on_ball.variation.bound_image(rest, g, rho),
            on_ball.variation.bound_defect(defect, model.Y.apply_gram(on_ball.context, s), rho),
            on_ball.variation.bound_curvature() * rho * rho / 2,
            on_ball.moved,
            _bound_drift(on_ball, r0, ag),
        )


def _bound_remainder(on_ball: Linearization, rho: arb) -> arb:
    return on_ball.model.Y.norm(on_ball.context, on_ball.enclose_curvature()).abs_upper() * rho * rho / 2


def _bound_drift(on_ball: Linearization, r0: BallVector, ag: BallVector) -> arb:
    model = on_ball.model
    return model.X.dual_norm(on_ball.context, ag - on_ball.apply_weighted_adjoint(r0) * model.sigma).abs_upper()


def bound_step(centre: Linearization, terms: StepTerms, rho: arb, g: BallVector, a: arb) -> StepBounds:
    """`terms` hold for the points within rho of `centre`."""
    sigma, R0, root_a = centre.model.sigma, centre.residual_norm, a.sqrt()
    s_norm, predicted_norm, rest, defect, remainder, moved, drift = terms
    g_norm = centre.model.X.norm(centre.context, g)

    # 1. The minimizer at a: |x + h_a - (z + g)| <= P and |r - T h_a - s| <= W.
    eta = rest + remainder
    added = defect / a + eta / (2 * root_a)
    P = rho + added
    W = eta + (a * rho + defect) / (2 * root_a)

    # 2. G bounds how far phi(a)^2 is from sigma^2 |r|^2.
    G = (
        (s_norm * s_norm - sigma * sigma * R0 * R0).abs_upper()
        + 2 * (s_norm * eta + defect * P + a * g_norm * added)
        + 2 * ((1 + sigma) * drift + sigma * a * added) * rho
        + W * W
        + sigma * sigma * (2 * R0 * remainder + moved * moved)
    )

    # 3. S bounds the slope of phi^2 in log(alpha) from below, so phi - sigma |r| changes sign within t of log(a).
    h_low, h_high, image = g_norm - P, g_norm + P, predicted_norm + moved + W
    if not h_low > 0:
        raise UndecidedError("the minimizer is not enclosed tightly enough")
    S = 2 * (a * h_low * h_low) * (a * h_low * h_low) / (image * image + a * h_high * h_high)
    t = (G / S).abs_upper()
    t = (t * (1.001 + 4 * t)).abs_upper()
    if not t * S * (-2 * t).exp() >= G:
        raise UndecidedError("the forcing root is not bracketed")

    # 4. From a to the root.
    stretch = t.expm1()
    return StepBounds(a + a * stretch * UNIT, (P + stretch * h_high).abs_upper(), defect)
