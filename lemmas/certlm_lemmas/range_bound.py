"""Range bound. If the cone condition holds at x and x_true, the noise is at most delta, E <= e0 and R > tau delta,

|T e + r| <= (1 + c e0 (1 + tau)) R / tau.
"""

from dataclasses import replace

from certlm_lemmas.constants import Constants
from certlm_lemmas.numbers import reciprocal
from certlm_lemmas.premises import (
    check_above_discrepancy,
    check_error_bound,
    check_reported_hypothesis,
    create_identity_link,
    mark_definition,
)
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Check, Verdict, check_equal, check_less, check_less_equal


def check(step: Step, constants: Constants) -> Check:
    if constants.is_gamma_independent or "gamma" in constants.from_run:
        constants = replace(constants, gamma=None)
    k, is_c_from_run = constants.get_symbols(), "c" in constants.from_run
    R, w, noise = step.R, step.w_norm, step.noise_norm
    factor = (1 + k.c * k.e0 * (1 + k.tau)) * reciprocal(k.tau)

    noise_level = check_less_equal("R3", "|noise| <= delta", noise, k.delta)
    cone_at_state = check_less_equal(
        "R4", "|rem(x, x_true)| <= c E |F(x) - y|", step.remainder, k.c * step.E * step.misfit
    )
    cone_at_state = mark_definition(cone_at_state, "c", constants)
    noise_bound = Verdict.PROVED if noise_level.verdict is Verdict.PROVED else constants.noise_bound
    ball_links = [check_error_bound("error", step, constants)]
    # With a radius the cone is known only on a ball, which must contain x and x_true.
    if constants.radius is not None and not is_c_from_run:
        ball_links.append(check_less("radius", "e0 < radius", k.e0, k.radius))
    in_ball = constants.radius is None or all(link.verdict is Verdict.PROVED for link in ball_links)
    cone_on_ball = check_reported_hypothesis(
        "cone", "the cone condition holds on the ball", constants.cone, k.c, cone_at_state if in_ball else None
    )
    premises = [
        cone_at_state if is_c_from_run else cone_on_ball,
        check_reported_hypothesis("noise", "|y_delta - y| <= delta", noise_bound, k.delta, noise_level),
        check_less("tau", "0 < tau", 0, k.tau),
        *ball_links,
        check_above_discrepancy(step, k),
    ]

    target = k.sigma * reciprocal(k.gamma)
    links = (
        create_identity_link("R1", "w = noise - rem(x, x_true)", step.remainder),
        check_less_equal("R2", "|w| <= |rem(x, x_true)| + |noise|", w, step.remainder + noise, "G", scale=R),
        noise_level,
        cone_at_state,
        check_less_equal("R5", "|F(x) - y| <= R + |noise|", step.misfit, R + noise, "G"),
        check_less_equal("R6", "|w| <= c e0 R + (1 + c e0) delta", w, k.c * k.e0 * R + (1 + k.c * k.e0) * k.delta),
        check_less("R7", "|w| < (1 + c e0 (1 + tau)) R / tau", w, factor * R),
        check_equal("R8", "(1 + c e0 (1 + tau)) / tau = sigma / gamma", factor, target)
        if constants.gamma is None
        else check_less_equal("R8", "(1 + c e0 (1 + tau)) / tau <= sigma / gamma", factor, target),
    )

    conclusion = check_less_equal("R7", "|w| <= (1 + c e0 (1 + tau)) R / tau", w, factor * R, "S")
    return Check("range_bound", tuple(premises), links, (conclusion,), constants.from_run & {"c"})
