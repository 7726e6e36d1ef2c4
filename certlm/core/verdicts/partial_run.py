"""Selected steps of a certificate, each proved from the claimed enclosure of its own state."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import bound_max_abs
from certlm.core.hypotheses import Hypotheses
from certlm.core.iteration.decisions import decide_discrepancy, decide_domain, decide_step, require_magnitude
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.iteration.state import BallProblem, NormBall
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.verdicts.claims import (
    Claim,
    ClaimedState,
    ClaimedStep,
    ClaimedTheory,
    check_interval_claim,
    check_state_claim,
)
from certlm.core.verdicts.lemma_checks import Checks
from certlm.errors import LimitExceededError, NotRationalError, OutsideDomainError, UndecidedError
from certlm_lemmas import Verdict


def check_claimed_steps(
    instance: CompiledProblem, incoming: ClaimedState, steps: dict[int, ClaimedStep], precision: int, tightness: arb
) -> tuple[IterationResult, list[Claim]]:
    """`steps` has consecutive indices, and `incoming` is the state of the first."""
    proved: list[ProvedStep] = []
    claims: list[Claim] = []
    error: UndecidedError = LimitExceededError("the chosen steps end")

    def add_claim(kind: str, index: int, verdict: Verdict) -> None:
        # A stored ball is wider than the set that the full audit propagates, so one step need not imply a true claim.
        claims.append(Claim(kind, f"{kind} {index}", Verdict.CONSISTENT if verdict is Verdict.UNDECIDED else verdict))

    with use_precision(precision):
        model = BallProblem(instance)
        if 0 in steps:  # x0 is known, so no enclosure is assumed
            add_claim("state", 0, check_state_claim(model, model.enclose_start(), incoming.enclosure))
            incoming = incoming._replace(enclosure=model.enclose_start())
        final_state, residual = incoming.enclosure, None
        for n, claimed in steps.items():
            try:
                proved.append(step := _prove_step(model, incoming.enclosure, claimed.candidate, n))
            except (OutsideDomainError, UndecidedError) as reason:
                error = UndecidedError(str(reason))
                verdict = Verdict.REFUTED if type(reason) is OutsideDomainError else Verdict.UNDECIDED
                claims.append(Claim("step", f"step {n} is taken ({reason})", verdict))
                break
            claims.append(Claim("step", f"step {n} is taken", Verdict.PROVED))
            if incoming.residual is not None:
                add_claim("residual", n, check_interval_claim(step.residual, incoming.residual))
            add_claim("alpha", n, check_interval_claim(step.alpha, claimed.alpha))
            incoming, final_state = claimed.next_state, step.next_state
            add_claim("state", n + 1, check_state_claim(model, final_state, incoming.enclosure))
        with suppress(OutsideDomainError, UndecidedError):
            residual = linearize_state(model, final_state).on_ball.residual_norm if proved else None
    status = Status.SOLVE_UNVERIFIED
    return IterationResult(model, status, proved, final_state, residual, precision, tightness, error), claims


def _raise_not_rational() -> NoReturn:
    """A claimed enclosure determines no exact state."""
    raise NotRationalError


def _prove_step(model: BallProblem, enclosure: NormBall, candidate: Candidate, index: int) -> ProvedStep:
    """Raises OutsideDomainError if the run is proved to take no step from any point of `enclosure`."""
    if index >= model.instance.max_steps:
        raise OutsideDomainError("the budget ends before it")
    require_magnitude("the state", bound_max_abs(enclosure.centre))
    state = decide_domain(model, enclosure, _raise_not_rational)
    if decide_discrepancy(state, _raise_not_rational):
        raise OutsideDomainError("its state meets the discrepancy test")
    if (step := decide_step(state, lambda: candidate, index, _raise_not_rational)) is None:
        raise OutsideDomainError("no alpha meets the forcing rule")
    return step


def find_refuted_lemma_claims(
    theory: ClaimedTheory, hypotheses: Hypotheses, step_checks: dict[int, Checks]
) -> Iterator[Claim]:
    """Selected steps can refute a claimed conclusion, but never confirm it.

    A conclusion that fails with the derived M or c of `hypotheses` may hold with a different stored value.
    """
    for name in ("M", "c"):
        value, bounds = getattr(hypotheses, name), theory.constants.get(name)
        is_derived = value is not None and getattr(hypotheses.instance, name) is None
        if is_derived and (bounds is None or check_interval_claim(value, bounds) is not Verdict.PROVED):
            return
    for name, claimed in theory.lemmas.items():
        refuted = [n for n, checks in step_checks.items() if checks[name].conclusion_verdict is Verdict.REFUTED]
        if refuted and claimed["conclusion"] is Verdict.PROVED:
            yield Claim("lemma", f"{name}.conclusion is proved at step {refuted[0]}", Verdict.REFUTED)
