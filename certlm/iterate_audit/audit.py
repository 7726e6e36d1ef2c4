"""The audit of another program's iterates. docs/guide/iterates.md defines each answer."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from flint import fmpq

from certlm.api.solve import create_run, resolve_options
from certlm.certificate.audit import parse_step_range
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.arithmetic.vector import to_balls, to_rationals
from certlm.core.verdicts.iterate_checks import IterateChecker, StepCheck
from certlm.core.verdicts.iterates import IterateVerdicts
from certlm.deadline import Deadline
from certlm.errors import InputError
from certlm.iterate_audit.inputs import parse_exact_vector, parse_ratio_range, read_alphas, read_iterates
from certlm.iterate_audit.steps import IterateResult, IterateStepResult
from certlm.modeling.problem import Problem
from certlm.progress import Progress
from certlm.results.interval import Interval, get_ball, wrap_ball
from certlm.results.links import LINK_LEGEND
from certlm.results.run import Run
from certlm.results.table import Cell, Heading, Renderable, Table
from certlm.search.step_search import StepSearch
from certlm_lemmas import Verdict

FRACTION = "0.01"


class Drift(NamedTuple):
    """From an iterate to the exact state of its index; and over the exact step into that state (out of it, for x0)."""

    distance: Interval
    relative: Interval | None


def audit_iterates(
    problem: Problem,
    iterates: Any,
    alphas: Any = None,
    *,
    fraction: Any = FRACTION,
    ratio_range: Any = None,
    steps: int | range | slice | None = None,
    progress: Progress | None = None,
    deadline: Deadline | None = None,
    **options: Any,
) -> IteratesAudit:
    """Check iterates, one per row and x0 first, from an array or a data file. `options` are those of `solve`.

    A step is wrong, and the runs part, at a distance of more than `fraction` of the exact step. `steps` limits which
    steps are judged on their own. With `ratio_range` = (low, high), each |r - T h| / |r| must lie in that closed
    interval, and each step is compared with the exact minimizer at the ratio that it attained.
    """
    instance, settings = resolve_options(problem, options)
    rows = read_iterates(instance, iterates)
    alphas = read_alphas(alphas, len(rows) - 1)
    ratio_range = parse_ratio_range(ratio_range)
    indices = range(len(rows) - 1) if steps is None else parse_step_range(steps, len(rows) - 1)
    if len(fractions := to_rationals(parse_exact_vector("fraction", fraction))) != 1 or not fractions[0] > 0:
        raise InputError("fraction must be one positive number")
    with (deadline or Deadline(settings.time_limit)).enforce_limit():
        if branch_tracer := problem.create_branch_tracer(instance):
            for row in rows:
                with suppress(InputError):  # the checks at this iterate are then undecided
                    branch_tracer.cover_point(to_balls(row))
            branch_tracer.merge_new_paths()
        run = create_run(instance, settings, progress, branch_tracer, problem)
        guard_bits = 139 if instance.uses_dense_jacobian else 75  # so that an error of one rounding is still measured
        precision = settings.precision or guard_bits - get_magnitude_exponent(settings.relative_radius)
        precisions = min(precision, settings.max_precision), settings.max_precision
        checker = IterateChecker(run.outcome, run.hypotheses, rows, alphas, StepSearch(), *precisions, ratio_range)
        return IteratesAudit(run, steps is not None, checker, indices, fractions[0], progress)


def _wrap_step(step: StepCheck) -> IterateStepResult:
    intervals = {name: Interval(ball) for name, ball in step.quantities.items()}
    return IterateStepResult(
        step.step_index, step.has_exact_step, step.conclusions, step.note, step.checks, step.in_range, **intervals
    )


class IteratesAudit(IterateVerdicts, Renderable):
    """`points` and `drifts` are by index. With `shows_links`, each step is rendered with its links."""

    def __init__(self, run: Run, shows_links: bool, *verdict_arguments: Any) -> None:
        super().__init__(*verdict_arguments)
        self.run, self.shows_links = run, shows_links

    @cached_property
    def points(self) -> list[IterateResult]:
        return [IterateResult(passes, wrap_ball(residual), note) for passes, residual, note in self._point_checks]

    @cached_property
    def steps(self) -> list[IterateStepResult]:
        return list(map(_wrap_step, self._step_checks))

    @cached_property
    def drifts(self) -> list[Drift]:
        return [Drift(Interval(distance), wrap_ball(relative)) for distance, relative in self._drift_balls]

    def __repr__(self) -> str:
        return f"<IteratesAudit {self.run.instance.name!r}: {self.verdict}>"

    def _describe_conclusions(self) -> str:
        if not self.unchecked_lemmas:
            return self.conclusions
        checked = ", ".join(name for name in self.lemmas if name not in self.unchecked_lemmas) or "none"
        unchecked = ", ".join(self.unchecked_lemmas)
        return f"{self.conclusions} where checked (checked: {checked}; not checked at every step: {unchecked})"

    def _describe_steps(self) -> Iterator[str]:
        claim = f"within a fraction {format_enclosure(self.fraction)} of the exact one from the same point"
        if self.ratio_range is not None:
            claim += " at the attained ratio"
            yield from self._describe_ratios(self.ratio_range)
        if not self.steps:
            yield "No step before the stop was judged."
        elif self.accurate is Verdict.PROVED:
            yield f"Proved: each judged step ({len(self.steps)} of {len(self.points) - 1}) is {claim}."
        else:
            failed = [step for step in self._step_checks if self._check_accuracy(step) is self.accurate]
            first = f"step {failed[0].step_index}" + (failed[0].note and f" ({failed[0].note})")
            finding = "Proved not to be" if self.accurate is Verdict.REFUTED else "Not proved to be"
            yield f"{finding} {claim}: {len(failed)} of {len(self.steps)} steps or their alphas, first {first}."
        for quantity, subject in (
            ("relative_distance", "The relative error of a step"),
            ("alpha_relative_distance", "That of alpha"),
            ("forcing_gap", "The distance of |r - T h| / |r| from sigma"),
        ):
            if (quantity != "forcing_gap" or self.ratio_range is None) and (bound := self._format_maximum(quantity)):
                yield f"{subject} is at most {bound}."

    def _describe_ratios(self, ratio_range: tuple[fmpq, fmpq]) -> Iterator[str]:
        interval = f"[{', '.join(map(format_enclosure, ratio_range))}]"
        if self.in_range is Verdict.PROVED:
            yield f"Proved: |r - T h| / |r| lies in {interval} at each judged step."
        elif indices := [step.index for step in self.steps if step.in_range is self.in_range]:
            finding = "is proved not to lie" if self.in_range is Verdict.REFUTED else "is not proved to lie"
            count = f"{len(indices)} of {len(self.steps)} steps"
            yield f"|r - T h| / |r| {finding} in {interval} at {count}, first step {indices[0]}."

    def _describe_stop(self) -> str:
        n = self._failing_count
        if self._first_other_verdict is None:
            return f"Proved: none of the {n} iterates passes the discrepancy test."
        if self._first_other_verdict is Verdict.PROVED:
            return f"Proved: the iterates first pass the discrepancy test at index {n}."
        link = "that one is" if self._first_other_verdict is Verdict.NOT_APPLICABLE else "nothing is proved there, as"
        return f"Proved: no iterate before index {n} passes the discrepancy test; {link} {self.points[n].note}."

    def _describe_run(self) -> Iterator[str]:
        if self.ratio_range is not None:
            yield "With a ratio range, this comparison does not enter the verdict."
        yield self.run.statement
        if self.run.outcome.undecided_error is not None:
            yield f"Not proved: {self.run.reason}."
        yield {
            Verdict.PROVED: "The iterates have the same index.",
            Verdict.REFUTED: "The iterates do not stop where the exact run does.",
            Verdict.UNDECIDED: "Whether the iterates have the exact run's index is undecided.",
            Verdict.NOT_APPLICABLE: "Neither has a stopping index to compare.",
        }[self.same_index]
        gap = f"more than {format_enclosure(self.fraction)} of the exact step"
        if self.parts_at is None:
            yield f"Up to index {len(self.drifts) - 1}, no iterate is proved to be {gap} from the exact state."
        else:
            yield f"The two part at index {self.parts_at}, the first where they are proved to be {gap} apart."

    def build_step_table(self) -> Table:
        ratio_name, ratio_heading = ("forcing_ratio", "ratio") if self.ratio_range else ("forcing_gap", "ratio - sigma")
        names = ("distance", "relative_distance", "alpha", "alpha_relative_distance", ratio_name)
        rows: list[list[Cell]] = [
            [step.index, *map(step.get_cell, names), step.note or step.conclusions] for step in self.steps
        ]
        headings = ("n", "step error", "relative", "exact alpha", "alpha, relative", ratio_heading, "conclusions")
        return Table(headings, rows)

    def build_lemma_table(self) -> Table:
        rows: list[list[Cell]] = [
            [name, lemma.conclusion, lemma.smallest_margin, "" if lemma.conclusion is Verdict.PROVED else lemma.reason]
            for name, lemma in self.lemmas.items()
        ]
        return Table(("lemma", "conclusion", "smallest margin", "note"), rows)

    def build_index_table(self) -> Table:
        rows: list[list[Cell]] = []
        for n, point in enumerate(self.points):
            drift = self.drifts[n] if n < len(self.drifts) else (None, None)
            passes = {Verdict.PROVED: "yes", Verdict.REFUTED: "no"}.get(point.passes, point.note)
            rows.append([n, *map(get_ball, (point.residual, *drift)), passes])
        return Table(("n", "residual", "distance to the exact state", "over the exact step", "passes"), rows)

    def _describe_verdict(self) -> str:
        scope = " Only the chosen steps were judged." if self.partial else ""
        conclusions = self._describe_conclusions()
        rule = (
            f"ratios in range: {self.in_range}; stops: {self.stops}"
            if self.ratio_range
            else f"same index: {self.same_index}"
        )
        answers = f"Accurate steps: {self.accurate}; conclusions: {conclusions}; {rule}."
        return f"Verdict: {self.verdict}. {answers}{scope}"

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(f"{self.run.instance.name}: {len(self.points)} iterates, for {self.run.scope}")
        yield self._describe_verdict()
        yield f"1. Steps. {' '.join(self._describe_steps())}"
        yield f"2. Stop. {self._describe_stop()} tau delta = {format_enclosure(self.run.threshold.ball)}."
        yield f"3. Exact run. {' '.join(self._describe_run())}"
        if self.accurate is Verdict.PROVED and self.conclusions is Verdict.REFUTED:
            yield (
                "The steps are accurate, yet a conclusion fails. Either its margin is smaller than their error, or it"
                " fails on the exact run too, which verify shows."
            )
        if self.steps:
            yield self.build_step_table().abbreviate_rows(12)
            yield self.build_lemma_table()
        yield self.build_index_table().abbreviate_rows(12)
        if self.shows_links and self.steps:
            for step in self.steps:
                yield from step.render_blocks()
            yield from LINK_LEGEND
