"""Claimed values against proved ones: a claim is proved if it is implied, and refuted only if it is contradicted."""

from collections.abc import Iterator
from typing import NamedTuple

from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import create_power_of_two
from certlm.core.arithmetic.rounding import get_bounds
from certlm.core.arithmetic.vector import UNIT
from certlm.core.hypotheses.results import FALLBACK_RADIUS, compute_initial_error
from certlm.core.hypotheses.rules.registry import PRECISION
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.iteration.state import BallProblem, NormBall
from certlm.core.iteration.step_check import Candidate
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.verdicts.theorem import TheoremResult
from certlm_lemmas import Verdict, combine
from certlm_lemmas.numbers import to_ball

type Bounds = tuple[arb | fmpq, arb | fmpq]

# Claims are wider than what was proved, so that a FLINT that rounds differently still confirms them.
_STATE_SLACK, _INTERVAL_SLACK = 2, 4
_MIN_RADIUS = create_power_of_two(-3 * limits.EXPONENT)  # covers the numbers that are too small to be stored


class Claim(NamedTuple):
    kind: str  # ending, state, residual, alpha, step, hypothesis, lemma, constant, bound or verdict
    subject: str
    verdict: Verdict


class ClaimedState(NamedTuple):
    enclosure: NormBall
    residual: Bounds | None


class ClaimedStep(NamedTuple):
    candidate: Candidate
    alpha: Bounds
    next_state: ClaimedState


class ClaimedTheory(NamedTuple):
    constants: dict[str, Bounds]
    hypotheses: dict[str, Verdict]
    lemmas: dict[str, dict[str, Verdict]]  # by lemma, then by "premises" or "conclusion"
    bound: Bounds | None
    verdict: Verdict


def _widen_radius(radius: arb, factor: int) -> arb:
    return radius if radius.is_zero() else (radius.max(_MIN_RADIUS) * factor).upper()


def widen_state_radius(state: NormBall) -> arb:
    return _widen_radius(state.radius, _STATE_SLACK)


def widen_interval(value: arb) -> tuple[arb, arb]:
    widened = value.mid() + UNIT * _widen_radius(value.rad(), _INTERVAL_SLACK)
    return widened.lower(), widened.upper()


def combine_claims(claims: list[Claim], is_partial: bool) -> Verdict:
    """The verdict of an audit."""
    verdicts = [claim.verdict for claim in claims if claim.verdict is not Verdict.CONSISTENT]
    return combine([*verdicts, Verdict.CONDITIONAL if is_partial else Verdict.PROVED])


def is_valid_radius(radius: arb, instance: CompiledProblem) -> bool:
    """A radius of at most e0 would refute `start` for a sound problem, and a large one would inflate M and c."""
    with use_precision(PRECISION):
        if instance.radius is not None or (e0 := compute_initial_error(instance)) is None:
            return False
        minimum = to_ball(e0).upper() if to_ball(e0) > 0 else FALLBACK_RADIUS
        return bool(minimum < radius <= minimum * 1.02)


def _decide_claim(implied: bool, contradicted: bool) -> Verdict:
    return Verdict.PROVED if implied else Verdict.REFUTED if contradicted else Verdict.UNDECIDED


def check_interval_claim(actual: arb | fmpq | None, claimed: Bounds) -> Verdict:
    """The verdict on "the number lies between these bounds", given an enclosure of it."""
    if actual is None:
        return Verdict.UNDECIDED
    try:
        actual_lower, actual_upper = get_bounds(actual)
    except OverflowError:
        return Verdict.UNDECIDED
    low, high = (end if isinstance(end, fmpq) else end.fmpq() for end in claimed)
    return _decide_claim(low <= actual_lower and actual_upper <= high, actual_upper < low or high < actual_lower)


def check_state_claim(model: BallProblem, actual: NormBall, claimed: NormBall) -> Verdict:
    """The verdict on "the state lies in this ball", given another ball that holds it."""
    if actual.centre is claimed.centre:
        return _decide_claim(actual.radius <= claimed.radius, False)
    distance = model.X.norm(model.context, actual.centre - claimed.centre)
    return _decide_claim(distance + actual.radius <= claimed.radius, distance > actual.radius + claimed.radius)


def check_status_claim(status: Status, index: int, outcome: IterationResult, has_next_step: bool) -> Claim:
    """`has_next_step` says that the last state of the outcome is proved to lie in U and to fail both stopping tests."""
    reached = len(outcome.steps)
    ended = outcome.status is not Status.SOLVE_UNVERIFIED
    if status is Status.SOLVE_UNVERIFIED:
        return Claim("ending", f"the run reaches index {index}", _decide_claim(index <= reached, ended))
    excluded = outcome.residual is not None if status is Status.DOMAIN_FAILURE else has_next_step
    passed = index < reached or (index == reached and excluded and status is not Status.FORCING_UNAVAILABLE)
    verdict = _decide_claim(outcome.status is status and index == reached, ended or passed)
    return Claim("ending", f"the run ends with {status} at index {index}", verdict)


def check_run_claims(start: ClaimedState, steps: list[ClaimedStep], outcome: IterationResult) -> Iterator[Claim]:
    actual = list(zip(outcome.states, outcome.residuals, strict=True))
    unreached_verdict = _decide_claim(False, outcome.status is not Status.SOLVE_UNVERIFIED)
    for n, state in enumerate([start, *(step.next_state for step in steps)]):
        enclosure, residual = actual[n] if n < len(actual) else (None, None)
        verdict = (
            unreached_verdict if enclosure is None else check_state_claim(outcome.model, enclosure, state.enclosure)
        )
        yield Claim("state", f"state {n}", verdict)
        if state.residual is not None:
            verdict = unreached_verdict if residual is None else check_interval_claim(residual, state.residual)
            yield Claim("residual", f"residual {n}", verdict)
        if n < len(steps):
            verdict = (
                check_interval_claim(outcome.steps[n].alpha, steps[n].alpha)
                if n < len(outcome.steps)
                else unreached_verdict
            )
            yield Claim("alpha", f"alpha {n}", verdict)


def check_verdict_claim(kind: str, name: str, claimed: Verdict, actual: Verdict) -> Claim:
    """A claimed `undecided` is always implied, and `proved` implies `assumed` and `conditional`."""
    is_discharged = actual is Verdict.PROVED and claimed in (Verdict.ASSUMED, Verdict.CONDITIONAL)
    implied = claimed in (actual, Verdict.UNDECIDED) or is_discharged
    return Claim(
        kind, f"{name} is {claimed}", _decide_claim(implied, {claimed, actual} == {Verdict.PROVED, Verdict.REFUTED})
    )


def check_theory_claims(theory: ClaimedTheory, actual: TheoremResult, same_run: bool) -> Iterator[Claim]:
    """Verdicts are compared only where they refer to the same constants and, for the lemmas, the same run."""
    same_constants = True
    for name, bounds in theory.constants.items():
        verdict = check_interval_claim(getattr(actual.hypotheses, name), bounds)
        is_derived = (
            name != "e0" and getattr(actual.outcome.instance, name) is None
        )  # so another value may be valid too
        same_constants &= verdict is Verdict.PROVED
        yield Claim(
            "constant", name, _decide_claim(verdict is Verdict.PROVED, verdict is Verdict.REFUTED and not is_derived)
        )

    def compare_verdicts(kind: str, name: str, claimed: Verdict, verdict: Verdict) -> Claim:
        comparable = same_constants and (same_run or kind == "hypothesis")
        return check_verdict_claim(kind, name, claimed, verdict if comparable else Verdict.UNDECIDED)

    for hypothesis, claimed in theory.hypotheses.items():
        yield compare_verdicts("hypothesis", hypothesis, claimed, actual.hypotheses.findings[hypothesis].verdict)
    for lemma, stored in theory.lemmas.items():
        for part in ("premises", "conclusion"):
            yield compare_verdicts("lemma", f"{lemma}.{part}", stored[part], getattr(actual.lemmas[lemma], part))
    if theory.bound is not None:
        yield Claim("bound", "B", check_interval_claim(actual.bound if same_constants else None, theory.bound))
    yield compare_verdicts("verdict", "the whole", theory.verdict, actual.verdict)
