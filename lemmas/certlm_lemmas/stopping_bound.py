"""Stopping bound. Under the theorem's hypotheses, and for 0 < delta <= min(1, K / tau), the exact run stops at

N <= B = 1 + log(K / (tau delta)) / -log q,   where q = (sigma + c e0) / (1 - c e0) and K = 1 + |F(x0) - y|,

because every step shrinks the residual by the factor q. For a larger delta, link T10 gives the same bound with
K = max(R_0, tau delta), so the verdict does not depend on the unit of F.
"""

from collections.abc import Sequence
from dataclasses import replace

from flint import arb, fmpq

from certlm_lemmas.constants import Constants, Symbols
from certlm_lemmas.numbers import Absent, Number, Term, power, reciprocal, square, to_ball, to_term
from certlm_lemmas.premises import (
    check_above_discrepancy,
    check_error_bound,
    check_exact_step,
    check_reported_hypothesis,
    check_sigma_range,
    create_identity_link,
    mark_definition,
)
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import (
    Check,
    Link,
    Verdict,
    check_equal,
    check_less,
    check_less_equal,
    combine,
    create_not_applicable_link,
)


def check_start_conditions(constants: Constants) -> tuple[Link, ...]:
    """T1. With 0 < sigma < 1 these give gamma > 1 and 0 < q < 1."""
    k = constants.get_symbols()
    return (
        check_less("T1a", "1 < tau sigma", 1, k.tau * k.sigma),
        check_less("T1b", "e0 < radius", k.e0, k.radius),
        check_less("T1c", "c e0 (1 + tau) < sigma tau - 1", k.c * k.e0 * (1 + k.tau), k.sigma * k.tau - 1),
        check_less("T1d", "2 c e0 < 1 - sigma", 2 * k.c * k.e0, 1 - k.sigma),
    )


def _check_hypotheses(constants: Constants) -> tuple[Link, ...]:
    constants = constants.remove_run_constants()  # they are not known to hold on the ball
    k = constants.get_symbols()
    hypotheses = (
        check_reported_hypothesis("domain", "the ball lies in the domain", constants.ball_in_domain, k.radius),
        check_reported_hypothesis("cone", "the cone condition holds on the ball", constants.cone, k.c),
        check_reported_hypothesis("derivative", "|F'| <= M on the ball", constants.derivative_bound, k.M),
        check_reported_hypothesis("noise", "|y_delta - y| <= delta", constants.noise_bound, k.delta),
        *check_start_conditions(constants),
    )
    if constants.e0_is_bound:
        return (*hypotheses, check_reported_hypothesis("e0", "|x0 - x_true| <= e0", Verdict.ASSUMED, k.e0))
    return hypotheses


def check_step(step: Step, constants: Constants) -> Check:
    """T2 to T8: one step stays in the ball and shrinks the residual. B is too loose to detect an incorrect step."""
    k = constants.get_symbols()
    R, R_next, H2, cH = step.R, step.R_next, square(step.H), k.c * step.H

    exact = check_exact_step(step, k)
    premises = (*_check_hypotheses(constants), check_above_discrepancy(step, k), *exact)

    in_ball = (
        check_error_bound("T2a", step, constants),
        check_less("T2b", "E + e0 < 2 radius", step.E + k.e0, 2 * k.radius),
        check_less("T3a", "H^2 < D = E^2 - |e + h|^2", H2, step.decrease),
    )
    ratios = [
        check_less_equal("T7a", "(sigma - c H) R <= (1 + c H) R_next", (k.sigma - cH) * R, (1 + cH) * R_next),
        check_less_equal("T7b", "(1 - c H) R_next <= (sigma + c H) R", (1 - cH) * R_next, (k.sigma + cH) * R),
        check_less_equal(
            "T8", "(1 - c e0) R_next <= (sigma + c e0) R", (1 - k.c * k.e0) * R_next, (k.sigma + k.c * k.e0) * R
        ),
    ]
    cone_at_step = check_less_equal("T5a", "|rem(x, x + h)| <= c H |r_next - r|", step.step_remainder, cH * step.change)
    cone_at_step = mark_definition(cone_at_step, "c", constants)
    if "c" in constants.from_run:
        # With a tiny c_run the ratios nearly tie. T7 follows from T5a, and T8 from T7b if H <= e0.
        required_links = (*exact, cone_at_step)
        is_short = check_less_equal("", "", step.H, k.e0).verdict is Verdict.PROVED
        if combine(link.verdict for link in required_links) is Verdict.PROVED:
            ratios = [
                link.resolve_undecided(Verdict.PROVED, "by inference from T5a")
                if link.name != "T8" or is_short
                else link
                for link in ratios
            ]
    elif isinstance(k.c, fmpq) and k.c == 0:
        # All three then say R_next = sigma R, which balls cannot prove; but r_next = s where F is affine.
        required_links = exact if constants.radius is None or step.affine else (*exact, *in_ball)
        affine = combine([constants.cone, *(link.verdict for link in required_links)])
        if affine in (Verdict.PROVED, Verdict.ASSUMED):
            ratios = [link.resolve_undecided(affine, "by inference: F is affine, so r_next = s") for link in ratios]
    links = (
        *in_ball,
        check_less_equal("T3b", "D <= E^2", step.decrease, square(step.E), "G"),
        create_identity_link("T4", "r_next = s + rem(x, x + h)", step.step_remainder),
        cone_at_step,
        check_less_equal("T5b", "|r_next - r| <= R + R_next", step.change, R + R_next, "G"),
        check_equal(
            "T6",
            "|T h|^2 + |s|^2 + 2 alpha H^2 = R^2",
            square(step.Th_norm) + square(step.s_norm) + 2 * step.penalty * H2,
            square(R),
        ),
        *ratios,
    )

    evaluated = [link for link in ratios if link.verdict is not Verdict.NOT_APPLICABLE]
    return Check("stopping_bound", premises, links, tuple(evaluated or ratios), constants.from_run & {"c"})


def compute_bound(constants: Constants, initial_misfit: Number | None) -> arb | None:
    """B from |F(x0) - y| or an upper bound for it; None if an input is missing or the formula has no finite value.

    B bounds N only where the premises of `check_run` hold.
    """
    k, misfit = constants.get_symbols(), to_term(initial_misfit, "x_true")
    value = _evaluate_bound_formula(
        k, 1 + misfit if _is_within_delta_0(k, misfit) else _compute_t10_numerator(k, misfit + k.delta)
    )
    return value if isinstance(value, arb) and value.is_finite() else None


def _is_within_delta_0(k: Symbols, misfit: Term) -> bool:
    """False if delta <= min(1, K / tau) is refuted or undecided, since the bound of T10 holds for every delta."""
    links = check_less_equal("", "", k.delta, 1), check_less_equal("", "", k.tau * k.delta, 1 + misfit)
    return combine(link.verdict for link in links) in (Verdict.PROVED, Verdict.NOT_APPLICABLE)


def _compute_t10_numerator(k: Symbols, R_0: Term) -> Term:
    """max(R_0, tau delta). T10 needs N >= 1; the maximum keeps B >= 1 for a run that stops at index 0."""
    threshold = k.tau * k.delta
    if isinstance(R_0, Absent):
        return R_0
    if isinstance(threshold, Absent):
        return threshold
    verdict = check_less("", "", threshold, R_0).verdict
    if verdict is Verdict.UNDECIDED:
        return to_ball(R_0).max(to_ball(threshold))
    return R_0 if verdict is Verdict.PROVED else threshold


def _evaluate_bound_formula(k: Symbols, K: Term) -> arb | Absent:
    reduction = K * reciprocal(k.tau * k.delta)
    if isinstance(k.q, Absent):
        return k.q
    if isinstance(reduction, Absent):
        return reduction
    defined = check_less("B", "", 0, k.tau * k.delta * (1 - k.c * k.e0) * square(1 - k.sigma - 2 * k.c * k.e0))
    if defined.verdict is Verdict.REFUTED:
        return Absent("delta > 0, c e0 < 1 and q other than 1")
    return 1 - to_ball(reduction).log() / to_ball(k.q).log()


def check_run(residuals: Sequence[Number], stopped: bool, initial_misfit: Number | None, constants: Constants) -> Check:
    """T1 and T9 to T13, from R_0, ..., R_N. `stopped` says that N is the first index with R_N <= tau delta."""
    is_c_from_run, k = "c" in constants.from_run, constants.get_symbols()
    contraction = check_less("T1d", "", 2 * k.c * k.e0, 1 - k.sigma).verdict
    if is_c_from_run and contraction is not Verdict.PROVED:
        k = k._replace(q=Absent("q < 1, which c_run does not give"))
    elif constants.c_is_bound and contraction is Verdict.REFUTED:
        k = k._replace(q=Absent("q < 1, which the derived c does not give"))
    N, threshold = len(residuals) - 1, k.tau * k.delta
    R_0, R_N = (residuals[0], residuals[-1]) if residuals else (Absent("a residual"), Absent("a residual"))
    R_previous = residuals[-2] if N >= 1 else Absent("a step")
    misfit = R_0 + k.delta if initial_misfit is None and constants.e0_is_bound else to_term(initial_misfit, "x_true")
    within_delta_0 = _is_within_delta_0(k, misfit)
    K = 1 + misfit if within_delta_0 else _compute_t10_numerator(k, R_0)

    premises = (check_sigma_range(k), *_check_hypotheses(constants), check_less("delta", "0 < delta", 0, k.delta))

    decay = check_less_equal("T10b", "R_(N-1) <= q^(N-1) R_0", R_previous, power(k.q, max(N - 1, 0)) * R_0)
    gain = 2 * (1 - reciprocal(k.gamma)) * k.sigma * (1 - k.sigma) * square(threshold)
    crossing = check_less_equal(
        "T12", "R_N <= tau delta", R_N if stopped else Absent("a run that has stopped"), threshold
    )
    if stopped and crossing.verdict is not Verdict.REFUTED:
        conclusion = _check_count_bound(N, k, K)
        conclusion = replace(conclusion, verdict=combine([conclusion.verdict, crossing.verdict]))
    else:
        continues = check_less("T12", "tau delta < R_N", threshold, R_N).verdict is Verdict.PROVED
        conclusion = _check_count_bound(N + 1 if continues else max(N, 0), k, K)
        if conclusion.verdict is Verdict.PROVED:
            conclusion = replace(conclusion, verdict=Verdict.NOT_APPLICABLE, how="needs a run that has stopped")
    if conclusion.verdict is Verdict.REFUTED:
        conclusion = _confirm_refutation(conclusion, residuals[:-1], k, K)
    if is_c_from_run:
        conclusion = replace(conclusion, statement="N <= B (with c_run, so B is no guarantee)")
    elif combine(link.verdict for link in premises) is Verdict.REFUTED:
        conclusion = replace(conclusion, statement="N <= B (a premise fails, so B is no guarantee)")
    elif not within_delta_0:
        conclusion = replace(conclusion, statement="N <= B (from T10, with K = max(R_0, tau delta))")
    if constants.e0_is_bound and conclusion.verdict is Verdict.PROVED:
        conclusion = replace(conclusion, verdict=Verdict.CONDITIONAL, how="B rests on the declared bound e0")
    misfit_link = check_less_equal("T9b", "|F(x0) - y| + delta <= K", misfit + k.delta, K)
    links = (
        check_less_equal("T9a", "R_0 <= |F(x0) - y| + delta", R_0, misfit + k.delta),
        misfit_link
        if within_delta_0
        else create_not_applicable_link("T9b", misfit_link.statement, "needs delta <= delta_0"),
        check_less("T10a", "tau delta < R_(N-1)", threshold, R_previous),
        decay.resolve_undecided(Verdict.PROVED, "by construction") if N == 1 else decay,
        check_less(
            "T11",
            "2 N (1 - 1/gamma) sigma (1 - sigma) (tau delta)^2 < (M e0)^2",
            N * gain if N >= 1 else Absent("a step"),
            square(k.M * k.e0),
        ),
        crossing,
        conclusion,
    )
    return Check("stopping_bound", premises, links, (conclusion,), constants.from_run & {"c"})


def _confirm_refutation(refutation: Link, earlier: Sequence[Number], k: Symbols, K: Term) -> Link:
    """N is the first crossing, so residuals listed after one refute nothing."""
    for n, residual in enumerate(earlier):
        continues = check_less("T12", "", k.tau * k.delta, residual).verdict
        if continues is not Verdict.PROVED:
            link = _check_count_bound(n, k, K)
            known = continues is Verdict.REFUTED or link.verdict is Verdict.REFUTED
            return link if known else replace(link, verdict=Verdict.UNDECIDED, how=f"the run may stop at index {n}")
    return refutation


def _check_count_bound(count: int, k: Symbols, K: Term) -> Link:
    link = check_less_equal("T13", "N <= B", count, _evaluate_bound_formula(k, K), "S")
    # Logarithms are never exact. For 0 < q < 1 the claim has a form without them, which can decide a tie.
    if link.verdict is Verdict.UNDECIDED and check_less("q", "", 0, k.q * (1 - k.q)).verdict is Verdict.PROVED:
        powers = check_less_equal("T13", "", k.tau * k.delta * k.q, K * power(k.q, count))
        return link.resolve_undecided(powers.verdict, powers.how)
    return link
