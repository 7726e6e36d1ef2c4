"""The audit of a certificate: the same proof as the solve, with the file in place of the search."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path

from certlm.certificate.claims import read_run_constants, read_state, read_step, read_theory, read_witnesses
from certlm.certificate.codec.schema import Certificate, read_certificate
from certlm.certificate.partial_audit import PartialRun, check_steps
from certlm.certificate.problem_printer import ProblemDescription
from certlm.core.arithmetic.limbs.vector import check_arithmetic, use_limbs
from certlm.core.arithmetic.linear_solvers import PREFERS_DENSE_INVERSE
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.hypotheses import Witnesses
from certlm.core.iteration.loop import Status, run_iteration
from certlm.core.iteration.state import ALLOWS_CENTRED_FORM, StateEnclosure, can_use_limbs
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.verdicts.claims import Claim, check_run_claims, check_status_claim, check_theory_claims, combine_claims
from certlm.core.verdicts.run_constant_claims import check_run_constant_claims
from certlm.core.verdicts.version_1 import check_version_1_claims
from certlm.errors import GraphDomainError, InputError, LimitExceededError, OutsideDomainError, UndecidedError
from certlm.files.paths import prefix_errors
from certlm.progress import Progress, report_residual
from certlm.results.links import LINK_LEGEND
from certlm.results.run import Run
from certlm.results.table import Cell, Heading, Renderable, Table
from certlm.results.verification import Verification
from certlm_lemmas import Verdict

_MEANINGS = {
    Verdict.PROVED: "Every claim of the certificate is confirmed.",
    Verdict.CONDITIONAL: "The chosen steps are proved from their incoming enclosures. Nothing else is confirmed.",
    Verdict.REFUTED: "The certificate makes a claim that is proved false.",
    Verdict.UNDECIDED: "The certificate is not accepted: a claim is not confirmed, though none is proved false.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Renderable):
    """`run` and `verification` hold what the audit itself proved. `verdict` refers to the certificate's claims."""

    certificate: Certificate
    run: Run
    verification: Verification | None
    claims: list[Claim]
    shows_steps: bool = False  # True if `steps` was given, even if it covers the whole run

    def __repr__(self) -> str:
        return f"<Audit {self.run.instance.name!r}: {self.verdict}>"

    @property
    def partial(self) -> bool:
        return isinstance(self.run, PartialRun)

    @cached_property
    def verdict(self) -> Verdict:
        return combine_claims(self.claims, self.partial)

    @cached_property
    def problem(self) -> ProblemDescription:
        return ProblemDescription(self.run.instance)

    @property
    def statement(self) -> str:
        status, theory = self.certificate.status, self.certificate.theory
        if self.verdict is not Verdict.PROVED:
            return _MEANINGS[self.verdict]
        outcome = "only the first part of a run" if status is Status.SOLVE_UNVERIFIED else f"the status {status}"
        verdict = "" if theory is None else f", and for the theory the verdict {theory.verdict}"
        return f"{_MEANINGS[self.verdict]} It claims {outcome}{verdict}."

    def _render_findings(self) -> Iterator[str | Table]:
        yield Heading("What the audit proved")
        yield from list(self.run.render_blocks())[1:]  # the first line is the unchecked title
        if self.verification is not None:
            yield Heading(f"Verdict: {self.verification.verdict}. {self.verification.statement}")
            yield from self.verification.render_tables()

    def _render_steps(self) -> Iterator[str | Table]:
        for step in self.run.steps:
            yield Heading(f"Step {step.index} of {self.run.scope}")
            yield from step.render_tables()
        yield from LINK_LEGEND
        if self.certificate.theory is None and self.run.instance.radius is None:
            yield "This certificate is from solve, so it names no radius. One from verify lets M and c be derived."

    def build_claim_tables(self) -> Iterator[Table]:
        counts: dict[str, Counter[Verdict]] = defaultdict(Counter)
        for claim in self.claims:
            counts[claim.kind][claim.verdict] += 1
        totals = [
            [kind, ", ".join(f"{n} {verdict}" for verdict, n in counter.items())] for kind, counter in counts.items()
        ]
        yield Table(("kind of claim", "verdicts"), totals)
        for verdict in (Verdict.REFUTED, Verdict.UNDECIDED):
            rows: list[list[Cell]] = [[claim.subject] for claim in self.claims if claim.verdict is verdict]
            if rows:
                yield Table((f"{verdict} claims",), rows).abbreviate_rows(12)

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(f"Audit: {self.verdict}. {self.statement}")
        if self.partial:
            yield self.run.statement
        if self.run.instance.radius is None and self.run.witnesses.radius is not None:
            yield (
                f"The problem gives no radius, so the theory is judged with r ="
                f" {format_enclosure(self.run.hypotheses.radius)}."
            )
        yield from self.build_claim_tables()
        if any(claim.verdict is Verdict.CONSISTENT for claim in self.claims):
            yield "A consistent claim is neither implied nor contradicted by these steps; the full audit decides it."
        yield from self.problem.render_blocks()
        if self.shows_steps:
            yield from self._render_steps()
        if not self.partial:
            yield from self._render_findings()


def audit(
    path: str | Path,
    steps: int | range | slice | None = None,
    *,
    progress: Progress | None = None,
    arithmetic: str = "flint",
) -> Audit:
    """Prove a certificate's claims again, or with `steps` only those steps, each from its stored enclosure.

    A range that covers every step is a full audit. With `arithmetic="auto"`, a full audit tries limb arithmetic first.
    """
    check_arithmetic(arithmetic)
    with prefix_errors(path):
        try:
            certificate, instance = read_certificate(Path(path))
            witnesses = read_witnesses(certificate.theory, instance)
            step_count = len(certificate.steps)
            indices = range(step_count) if steps is None else parse_step_range(steps, step_count)
            with ALLOWS_CENTRED_FORM.set(certificate.version > 1), PREFERS_DENSE_INVERSE.set(certificate.version == 1):
                if len(indices) == step_count:
                    uses_limbs = arithmetic == "auto" and can_use_limbs(instance, certificate.precision)
                    result = _audit_full(certificate, instance, witnesses, progress, uses_limbs)
                    if uses_limbs and result.verdict is Verdict.UNDECIDED:
                        result = _audit_full(certificate, instance, witnesses, progress, uses_limbs=False)
                    return replace(result, shows_steps=steps is not None)
                run, claims = check_steps(certificate, instance, witnesses, indices)
            return Audit(certificate, run, None, claims, shows_steps=True)
        except (OutsideDomainError, UndecidedError) as reason:
            raise InputError(f"its problem cannot be evaluated: {reason}") from None
        except RecursionError:
            raise InputError("a constant of its problem is nested too deep") from None


def parse_step_range(steps: int | range | slice, count: int) -> range:
    if isinstance(steps, range | slice):
        first, stop, stride = steps.start or 0, count if steps.stop is None else steps.stop, steps.step
    else:
        first, stop, stride = steps, steps + 1 if isinstance(steps, Integral) else None, 1
    if not (isinstance(first, Integral) and isinstance(stop, Integral) and stride in (None, 1)):
        raise InputError("steps must be an integer or a range of consecutive integers")
    if not 0 <= int(first) < int(stop) <= count:
        raise InputError(f"choose among its steps, 0 to {count - 1}; A:B leaves out B" if count else "it has no steps")
    return range(int(first), int(stop))


def _audit_full(
    certificate: Certificate,
    instance: CompiledProblem,
    witnesses: Witnesses,
    progress: Progress | None,
    uses_limbs: bool,
) -> Audit:
    space, last_step_index = instance.x_space, -1
    start, stored = read_state(certificate.start, space), [read_step(step, space) for step in certificate.steps]

    def get_stored_candidate(steps: Sequence[ProvedStep], state: StateEnclosure) -> Candidate | None:
        nonlocal last_step_index
        last_step_index = len(steps)
        if progress is not None:
            report_residual(steps, state)
            progress(last_step_index, certificate.precision)
        if last_step_index < len(stored):
            return stored[last_step_index].candidate
        if certificate.status is not Status.FORCING_UNAVAILABLE:
            raise LimitExceededError("the certificate has no further step")
        return None

    with use_limbs(uses_limbs):
        outcome = run_iteration(instance, certificate.precision, certificate.read_tightness(), get_stored_candidate)
    is_unclaimed = certificate.status is Status.SOLVE_UNVERIFIED and certificate.index == len(outcome.steps)
    if is_unclaimed and outcome.status is Status.DOMAIN_FAILURE:
        error = GraphDomainError("x is outside the domain of the graph, which the certificate does not claim of F")
        outcome = replace(outcome, status=Status.SOLVE_UNVERIFIED, undecided_error=error)
    run = Run(outcome, lambda: witnesses)
    status_claim = check_status_claim(certificate.status, certificate.index, outcome, last_step_index == run.index)
    with use_precision(certificate.precision + 64):
        claims = [status_claim, *check_run_claims(start, stored, outcome)]
    if certificate.theory is None:
        return Audit(certificate, run, None, claims)
    verification, same_run = Verification(run), status_claim.verdict is Verdict.PROVED
    theory = read_theory(certificate.theory)
    if certificate.version == 1:
        claims += check_version_1_claims(theory, outcome, run.hypotheses, witnesses, same_run)
    else:
        claims += check_theory_claims(theory, verification, same_run)
    run_constants = read_run_constants(certificate.theory)
    claims += check_run_constant_claims(run_constants, verification.run_constant_balls, same_run)
    return Audit(certificate, run, verification, claims)
