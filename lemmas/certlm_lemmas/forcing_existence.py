"""Forcing existence. If r is nonzero, 0 < sigma < 1 < gamma and |T e + r| <= sigma R / gamma, then for some alpha > 0

phi(alpha) = |T h_alpha - r| = sigma R,

where h_alpha is the one minimizer of |T h - r|^2 + alpha |h|^2.
"""

from dataclasses import replace

from certlm_lemmas.constants import Constants
from certlm_lemmas.numbers import Absent, reciprocal, square
from certlm_lemmas.premises import (
    check_exact_step,
    check_forcing_rule,
    check_minimizer,
    check_nonzero_residual,
    check_range_condition,
    check_sigma_range,
)
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Check, Link, Verdict, check_equal, check_less, combine

_CONCLUSION = "some alpha > 0 has phi(alpha) = sigma R"


def check(step: Step, constants: Constants) -> Check:
    k = constants.get_symbols()
    alpha, R2, E2, phi2 = step.penalty, square(step.R), square(step.E), square(step.s_norm)

    premises = (check_sigma_range(k), check_nonzero_residual(step), *check_range_condition(step, constants))

    equality = check_forcing_rule("E6", step, k)
    is_root = combine(link.verdict for link in check_exact_step(step, k))
    # phi increases, so phi(a) lies on the same side of sigma R as a does of a root.
    root = alpha if is_root is Verdict.PROVED else Absent("a proved forcing root")
    range_bound2 = square(k.sigma * reciprocal(k.gamma)) * R2
    links = (
        check_minimizer("E1", step),
        check_equal(
            "E2",
            "|w|^2 + alpha E^2 = |s|^2 + alpha H^2 + |T (e + h)|^2 + alpha |e + h|^2",
            square(step.w_norm) + alpha * E2,
            phi2 + square(step.error_image) + alpha * (square(step.H) + square(step.E_next)),
        ),
        check_less("E3", "|s|^2 < (sigma R / gamma)^2 + alpha E^2", phi2, range_bound2 + alpha * E2),
        check_less(
            "E4",
            "phi(a_lo) < sigma R, as a_lo E^2 = (1 - 1/gamma^2) sigma^2 R^2 < alpha E^2",
            square(k.sigma) * R2 - range_bound2,
            root * E2,
        ),
        check_less(
            "E5",
            "sigma R < phi(a_hi), as alpha < a_hi = 2 sigma M^2 / (1 - sigma)",
            root,
            2 * k.sigma * square(k.M) * reciprocal(1 - k.sigma),
        ),
        equality,
    )

    if step.no_root:
        conclusion = Link("E6", _CONCLUSION, "S", Verdict.REFUTED, how="the caller proved that no root exists")
    else:
        conclusion = replace(equality, statement=_CONCLUSION, kind="S", verdict=is_root)
        if is_root is Verdict.NOT_APPLICABLE:
            conclusion = replace(conclusion, how="needs the step h and alpha")
        elif is_root is not Verdict.PROVED:  # A wrong candidate does not show that there is no root.
            conclusion = replace(conclusion, verdict=Verdict.UNDECIDED, how="this alpha is not proved to be a root")
    return Check("forcing_existence", premises, links, (conclusion,), constants.from_run & {"gamma"})
