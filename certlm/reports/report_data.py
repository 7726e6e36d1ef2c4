"""The input of a report. Nothing here comes from a certificate's claims, only from what was proved."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flint import arb

from certlm.certificate.audit import Audit, audit
from certlm.certificate.partial_audit import PartialRun
from certlm.core.arithmetic.vector import BallVector
from certlm.core.iteration.enclosures import enclose_distance
from certlm.core.verdicts.lemma_checks import LEMMAS, Checks
from certlm.core.verdicts.theorem import classify_bound
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.progress import Progress
from certlm.reports.source_check import SourceCheck, check_source
from certlm.results.run import Run
from certlm.results.verification import Verification
from certlm.sweeps.result import Sweep, read_sweep
from certlm.sweeps.sweep_file import SweepPoint, is_sweep_file
from certlm_lemmas import Verdict

Result = Run | Verification | Audit | Sweep
Source = Result | str | Path

SWEEP_DISCLAIMER = (
    "A sweep is a record of its runs, not a certificate: its verdicts are shown as stored, and not checked again."
)


@dataclass(frozen=True, eq=False)
class ReportData:
    """One run, with its verification and audit if available."""

    run: Run
    verification: Verification | None = None
    audit: Audit | None = None

    @property
    def partial(self) -> bool:
        return isinstance(self.run, PartialRun)

    @property
    def rejected(self) -> bool:
        return self.audit is not None and self.audit.verdict in (Verdict.REFUTED, Verdict.UNDECIDED)

    @cached_property
    def checks(self) -> dict[int, Checks]:
        """By step. A run from `solve` has none; one with no forcing root has two more, at its last state."""
        if self.verification is None:
            return {step.index: step.checks for step in self.run.steps} if self.partial else {}
        checks: dict[int, Checks] = {}
        for name in LEMMAS:
            for index, check in self.verification.lemmas[name].checks.items():
                if index is not None:
                    checks.setdefault(index, {})[name] = check
        return checks

    @cached_property
    def source_check(self) -> SourceCheck:
        return check_source(self.run.instance)

    @cached_property
    def x_true(self) -> BallVector | None:
        if (node := self.run.instance.x_true) is not None:
            with suppress(OutsideDomainError, UndecidedError), self.run.outcome.use_result_precision():
                return self.run.outcome.model.context[node]
        return None

    @cached_property
    def errors(self) -> list[arb]:
        """|x_n - x_true| at every state; empty without x_true."""
        outcome, x_true = self.run.outcome, self.x_true
        if x_true is not None:
            with suppress(UndecidedError), outcome.use_result_precision():
                return [enclose_distance(outcome.model, x_true, state) for state in outcome.states]
        return []

    @property
    def bound_verdict(self) -> Verdict | None:
        """The verdict of the theorem's bounds, B and q^n R_0."""
        return None if self.verification is None else self.verification.bound_verdict


def classify_point_bound(point: SweepPoint) -> Verdict | None:
    conclusion = point.lemmas.get("stopping_bound", {}).get("conclusion")
    return None if point.bound is None else classify_bound(point.bound_verdict, conclusion)


def load_result(source: Source, progress: Progress | None = None) -> Result:
    """A certificate is audited, and a sweep file is read."""
    if isinstance(source, str | Path):
        return read_sweep(source) if is_sweep_file(source) else audit(source, progress=progress)
    if not isinstance(source, Result):
        raise InputError(
            "a report needs the result of certlm.solve, verify, audit or sweep, or the path of a certificate or a"
            f" sweep file, not a {type(source).__name__}"
        )
    return source


def create_report_data(result: Result) -> ReportData | Sweep:
    if isinstance(result, Audit):
        return ReportData(result.run, result.verification, result)
    if isinstance(result, Verification):
        return ReportData(result.run, result)
    return ReportData(result) if isinstance(result, Run) else result
