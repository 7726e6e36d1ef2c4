"""Fejer decrease. If h is the exact forcing step, gamma > 1 and |T e + r| <= sigma R / gamma,

D = |e|^2 - |e + h|^2 >= |h|^2 + 2 (1 - 1/gamma) sigma^2 R^2 / alpha.
"""

from certlm_lemmas.constants import Constants
from certlm_lemmas.numbers import reciprocal, square
from certlm_lemmas.premises import check_exact_step, check_minimizer, check_range_condition
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Check, check_equal, check_less_equal


def check(step: Step, constants: Constants) -> Check:
    k = constants.get_symbols()
    alpha, D, E2, H2, s2 = step.penalty, step.decrease, square(step.E), square(step.H), square(step.s_norm)
    target = k.sigma * step.R
    weight = 2 * reciprocal(alpha)
    gain = (1 - reciprocal(k.gamma)) * square(target)

    premises = (*check_exact_step(step, k), *check_range_condition(step, constants))

    conclusion = check_less_equal("F6", "H^2 + 2 (1 - 1/gamma) sigma^2 R^2 / alpha <= D", H2 + weight * gain, D, "S")
    links = (
        check_minimizer("F1a", step),
        check_equal("F1b", "<r, s> = |s|^2 + alpha H^2", step.r_dot_s, s2 + alpha * H2),
        check_equal("F2", "E^2 - |e + h|^2 = -2 <e, h> - H^2 = D", E2 - square(step.E_next), D, scale=E2),
        check_equal("F3", "D = H^2 + 2 (|s|^2 - <w, s>) / alpha", D, H2 + weight * (s2 - step.w_dot_s), scale=H2),
        check_less_equal("F4", "<w, s> <= |w| |s|", step.w_dot_s, step.w_norm * step.s_norm, "G", scale=s2),
        check_less_equal(
            "F5",
            "H^2 + 2 sigma R (sigma R - |w|) / alpha <= D",
            H2 + weight * (square(target) - target * step.w_norm),
            D,
        ),
        conclusion,
        check_less_equal("F7", "4 (1 - 1/gamma) sigma^2 R^2 <= alpha E^2", 4 * gain, alpha * E2, "S"),
    )
    return Check("fejer_decrease", premises, links, (conclusion,), constants.from_run & {"gamma"})
