"""The theory of a version-1 certificate, whose writer derived other constants and decided fewer verdicts."""

from collections.abc import Iterator
from dataclasses import replace

from flint import fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_endpoints
from certlm.core.arithmetic.rounding import round_up_decimal
from certlm.core.graph.node import Node
from certlm.core.hypotheses import Hypotheses, HypothesisResult, Witnesses, check_hypotheses
from certlm.core.hypotheses.checker import CONSTANT_DIGITS, check_start
from certlm.core.hypotheses.rules.registry import PRECISION, derive_constants, extend_derivation
from certlm.core.iteration.loop import IterationResult
from certlm.core.verdicts.claims import Bounds, Claim, ClaimedTheory, check_theory_claims
from certlm.core.verdicts.lemma_checks import RunChecker
from certlm.core.verdicts.theorem import TheoremResult
from certlm_lemmas import Verdict

_FINDING_NAMES = frozendict(M="derivative_bound", c="cone")


def check_version_1_claims(
    theory: ClaimedTheory, outcome: IterationResult, hypotheses: Hypotheses, witnesses: Witnesses, same_run: bool
) -> Iterator[Claim]:
    """A claim holds if it follows from what the certificate says was known. If not, all that is proved judges it."""
    if hypotheses.radius is not None and not _confirms_proofs(theory, _apply_claimed_constants(theory, hypotheses)):
        extend_derivation(hypotheses.instance, _get_radius(hypotheses))
        hypotheses = check_hypotheses(hypotheses.instance, witnesses)
    hypotheses = _apply_claimed_constants(theory, hypotheses)
    # A lemma that did not apply to the part of the run that was proved then may apply now.
    lemmas: dict[str, dict[str, Verdict]] = {
        name: {
            part: Verdict.UNDECIDED if verdict is Verdict.NOT_APPLICABLE else verdict for part, verdict in parts.items()
        }
        for name, parts in theory.lemmas.items()
    }
    theory = theory._replace(lemmas=lemmas)

    def check_claims(known: Hypotheses) -> list[Claim]:
        checker = RunChecker(outcome, known)
        return list(check_theory_claims(theory, TheoremResult(checker, checker.check_step), same_run))

    claims = check_claims(_restrict_to_claimed(theory, hypotheses))
    if all(claim.verdict is Verdict.PROVED for claim in claims):
        yield from claims
        return
    for restricted, informed in zip(claims, check_claims(hypotheses), strict=True):
        is_decided = restricted.verdict is Verdict.PROVED or informed.verdict is Verdict.UNDECIDED
        yield restricted if is_decided else informed


def _get_radius(hypotheses: Hypotheses) -> Node | fmpq:
    radius = hypotheses.instance.radius or hypotheses.radius
    assert isinstance(radius, Node | fmpq)
    return radius


def _confirms_proofs(theory: ClaimedTheory, hypotheses: Hypotheses) -> bool:
    """Whether the stored derived constants, and the stored proofs that depend on the rules, are confirmed."""
    names = [name for name in _FINDING_NAMES if name in theory.constants and getattr(hypotheses.instance, name) is None]
    return all(_get_claimed_constant(theory.constants[name]) == getattr(hypotheses, name) for name in names) and all(
        hypotheses.findings[name].verdict is claimed
        for name, claimed in theory.hypotheses.items()
        if claimed in (Verdict.PROVED, Verdict.REFUTED)
    )


def _get_claimed_constant(bounds: Bounds) -> fmpq:
    """The derived decimal that the bounds enclose, or else their lower end."""
    low, high = (end if isinstance(end, fmpq) else end.fmpq() for end in bounds)
    decimal = round_up_decimal(low, CONSTANT_DIGITS) if low > 0 else low
    return decimal if decimal <= high else low


def _apply_claimed_constants(theory: ClaimedTheory, hypotheses: Hypotheses) -> Hypotheses:
    """Replace a derived M or c with the stored one, if the derived bound is at most that."""
    instance = hypotheses.instance
    if hypotheses.radius is None:
        return hypotheses
    derivation = derive_constants(instance, _get_radius(hypotheses))
    for name, key in _FINDING_NAMES.items():
        bound, rule = derivation.get_best_bound(name)
        if name in theory.constants and getattr(instance, name) is None and bound is not None:
            value = _get_claimed_constant(theory.constants[name])
            if get_endpoints(bound)[1] <= value:
                findings = hypotheses.findings | {key: HypothesisResult(Verdict.PROVED, rule)}
                hypotheses = replace(hypotheses, findings=findings, **{name: value, f"derived_{name}": value})  # type: ignore[arg-type]
    return _recheck_start(hypotheses)


def _restrict_to_claimed(theory: ClaimedTheory, hypotheses: Hypotheses) -> Hypotheses:
    """Discard each derived constant that is not stored, and each decision whose stored verdict is weaker."""
    instance, findings = hypotheses.instance, dict(hypotheses.findings)
    assumable = {"noise": instance.x_true is None} | {
        key: getattr(instance, name) is not None for name, key in _FINDING_NAMES.items()
    }
    for name, key in _FINDING_NAMES.items():
        if name not in theory.constants and not assumable[key] and findings[key].verdict is Verdict.PROVED:
            findings[key] = HypothesisResult(Verdict.UNDECIDED, f"{name} is not stored")
            hypotheses = replace(hypotheses, **{name: None, f"derived_{name}": None})  # type: ignore[arg-type]
    for key, claimed in theory.hypotheses.items():
        is_weaker = claimed is Verdict.UNDECIDED or (claimed is Verdict.ASSUMED and assumable.get(key, False))
        if is_weaker and findings[key].verdict is not Verdict.NOT_APPLICABLE:
            findings[key] = HypothesisResult(claimed, "as stored")
    return _recheck_start(replace(hypotheses, findings=findings))


def _recheck_start(hypotheses: Hypotheses) -> Hypotheses:
    with use_precision(PRECISION):
        return replace(hypotheses, findings=hypotheses.findings | {"start": check_start(hypotheses)})
