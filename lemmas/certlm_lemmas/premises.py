"""Premises and links that several lemmas share."""

from dataclasses import replace

from certlm_lemmas.constants import Constants, Symbols
from certlm_lemmas.numbers import Absent, Term, reciprocal
from certlm_lemmas.step import Step
from certlm_lemmas.verdict import Link, Verdict, check_equal, check_less, check_less_equal, create_not_applicable_link

FROM_HYPOTHESES = "from the hypotheses"  # the `how` of a premise whose verdict the caller reported


def check_reported_hypothesis(
    name: str, statement: str, verdict: Verdict, constant: Term, instance: Link | None = None
) -> Link:
    """A hypothesis on `constant`, as the caller knows it, unless this instance of it refutes it."""
    if isinstance(constant, Absent):
        return create_not_applicable_link(name, statement, f"needs {constant.name}")
    if instance is not None and instance.verdict is Verdict.REFUTED:
        how = f"by {instance.statement}"
        return Link(name, statement, "H", Verdict.REFUTED, instance.left, instance.right, instance.margin, how)
    return Link(name, statement, "H", verdict, how=FROM_HYPOTHESES)


def create_identity_link(name: str, statement: str, measured: Term) -> Link:
    """The identity from which `measured` is computed. Evaluating it would test nothing."""
    if isinstance(measured, Absent):
        return create_not_applicable_link(name, statement, f"needs {measured.name}", "I")
    return Link(name, statement, "I", Verdict.PROVED, how="by construction")


def mark_definition(link: Link, name: str, constants: Constants) -> Link:
    """If `name` is a constant of the run, `link` defines it, and so holds unless its numbers refute it."""
    if name not in constants.from_run:
        return link
    how = f"by definition of {name}_run"
    return replace(link, how=how) if link.verdict is Verdict.PROVED else link.resolve_undecided(Verdict.PROVED, how)


def check_sigma_range(k: Symbols) -> Link:
    return check_less("sigma", "0 < sigma (1 - sigma)", 0, k.sigma * (1 - k.sigma))


def check_nonzero_residual(step: Step) -> Link:
    return check_less("residual", "0 < R", 0, step.R)


def check_above_discrepancy(step: Step, k: Symbols) -> Link:
    return check_less("discrepancy", "tau delta < R", k.tau * k.delta, step.R)


def check_range_condition(step: Step, constants: Constants) -> tuple[Link, Link]:
    k = constants.get_symbols()
    margin = check_less("gamma", "1 < gamma", 1, k.gamma)
    bound = check_less_equal("range", "|w| <= sigma R / gamma", step.w_norm, k.sigma * step.R * reciprocal(k.gamma))
    return margin, mark_definition(bound, "gamma", constants) if margin.verdict is Verdict.PROVED else bound


def check_error_bound(name: str, step: Step, constants: Constants) -> Link:
    link = check_less_equal(name, "E <= e0", step.E, constants.get_symbols().e0)
    is_e0 = step.first and not constants.e0_is_bound
    return link.resolve_undecided(Verdict.PROVED, "by construction") if is_e0 else link


def check_minimizer(name: str, step: Step) -> Link:
    link = check_equal(name, "|T* s - alpha h| = 0", step.gradient, 0, scale=step.penalty * step.H)
    return _resolve_if_certified(link, step)


def check_forcing_rule(name: str, step: Step, k: Symbols) -> Link:
    return _resolve_if_certified(check_equal(name, "|s| = sigma R", step.s_norm, k.sigma * step.R), step)


def check_exact_step(step: Step, k: Symbols) -> tuple[Link, ...]:
    """r is nonzero, h is the minimizer for alpha > 0, and alpha is a forcing root for sigma in (0, 1)."""
    return (
        check_sigma_range(k),
        check_nonzero_residual(step),
        check_less("alpha", "0 < alpha", 0, step.penalty),
        check_minimizer("minimizer", step),
        check_forcing_rule("forcing", step, k),
    )


def _resolve_if_certified(link: Link, step: Step) -> Link:
    return link.resolve_undecided(Verdict.PROVED, "certified by the step check") if step.certified else link
