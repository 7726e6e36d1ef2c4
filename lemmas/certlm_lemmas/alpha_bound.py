"""Upper bound on alpha. If h is the exact forcing step and |T| <= M,

alpha <= sigma M^2 / (1 - sigma).
"""

from certlm_lemmas.constants import Constants
from certlm_lemmas.numbers import reciprocal, square
from certlm_lemmas.premises import check_exact_step, check_reported_hypothesis, mark_definition
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Check, check_equal, check_less_equal


def check(step: Step, constants: Constants) -> Check:
    k = constants.get_symbols()
    alpha, R, M2 = step.penalty, step.R, square(k.M)

    normal_bound = check_less_equal("A2b", "|T T* s| <= M^2 sigma R", step.normal_s_norm, M2 * k.sigma * R)
    normal_bound = mark_definition(normal_bound, "M", constants)
    norm_at_state = check_less_equal("norm", "|T h| <= M H", step.Th_norm, k.M * step.H)
    norm_bound = check_reported_hypothesis("norm", "|T| <= M", step.norm_bound, k.M, norm_at_state)
    # M_run does not bound |T|, but the proof uses only A2b.
    premises = (*check_exact_step(step, k), normal_bound if "M" in constants.from_run else norm_bound)

    bound = k.sigma * M2 * reciprocal(1 - k.sigma)
    conclusion = check_less_equal("A3", "alpha <= sigma M^2 / (1 - sigma)", alpha, bound)
    links = (
        check_equal("A1", "|alpha r - alpha s - T T* s| = 0", step.gradient_image, 0, scale=alpha * R),
        check_less_equal(
            "A2a", "alpha R <= alpha |s| + |T T* s|", alpha * R, alpha * step.s_norm + step.normal_s_norm, "G"
        ),
        normal_bound,
        conclusion,
    )
    return Check("alpha_bound", premises, links, (conclusion,), constants.from_run & {"M"})
