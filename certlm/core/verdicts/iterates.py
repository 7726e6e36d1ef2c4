"""The verdicts on external iterates: accuracy of the steps, conclusions of the lemmas, and the stopping index."""

from collections.abc import Callable
from functools import cached_property

from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import round_outward
from certlm.core.arithmetic.vector import bound_max_abs, create_object_array, to_balls
from certlm.core.iteration.enclosures import enclose_distance, enclose_step_length
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.iterate_checks import IterateChecker, PointCheck, StepCheck
from certlm.core.verdicts.lemma_checks import LEMMAS
from certlm.core.verdicts.theorem import LemmaResult
from certlm_lemmas import Verdict, combine
from certlm_lemmas.verdict import check_less_equal


class IterateVerdicts:
    """Checks every row and the steps in `indices`. `index` is where the rows first pass the discrepancy test."""

    def __init__(
        self, checker: IterateChecker, indices: range, fraction: fmpq, progress: Callable[[int, int], None] | None
    ) -> None:
        self.outcome, self.fraction, self.partial = checker.outcome, fraction, len(indices) < len(checker.rows) - 1
        self.ratio_range = checker.ratio_range
        points: list[PointCheck] = []
        steps: list[StepCheck] = []
        has_ended = False  # The method takes no step once it has stopped or left U.
        for n in range(len(checker.rows)):
            if progress is not None:
                progress(n, checker.initial_precision)
            points.append(checker.check_point(n))
            has_ended = has_ended or points[n].passes in (Verdict.PROVED, Verdict.NOT_APPLICABLE)
            if n in indices and not has_ended:
                steps.append(checker.check_step(n))
        self._rows, self._point_checks, self._step_checks = checker.rows, points, steps
        # The number of leading iterates that are proved to lie in U and to fail the test.
        self._failing_count = next(
            (n for n, point in enumerate(points) if point.passes is not Verdict.REFUTED), len(points)
        )
        self._first_other_verdict = points[self._failing_count].passes if self._failing_count < len(points) else None
        self.index = self._failing_count if self._first_other_verdict is Verdict.PROVED else None
        self.lemmas = {
            name: LemmaResult(name, {step.step_index: step.checks[name] for step in steps}) for name in LEMMAS
        }

    @cached_property
    def _drift_balls(self) -> list[tuple[arb, arb | None]]:
        """The distance of each row from the exact state: absolute, and relative to the exact step."""
        outcome, drifts = self.outcome, []
        with outcome.use_result_precision():
            for n, (row, state) in enumerate(zip(self._rows, outcome.states, strict=False)):
                distance, relative = enclose_distance(outcome.model, to_balls(row), state), None
                if outcome.steps:
                    length = enclose_step_length(outcome, outcome.steps[max(n - 1, 0)])
                    relative = (distance / length).nonnegative_part()
                drifts.append((distance, relative))
        return drifts

    def _check_within_fraction(self, relative: arb | None) -> Verdict:
        if relative is None:
            return Verdict.NOT_APPLICABLE
        with self.outcome.use_result_precision():
            return check_less_equal("", "", relative, self.fraction).verdict

    def _check_accuracy(self, step: StepCheck) -> Verdict:
        names = step.quantities.keys() & {"relative_distance", "alpha_relative_distance"}
        return combine([step.has_exact_step, *(self._check_within_fraction(step.quantities[name]) for name in names)])

    @cached_property
    def accurate(self) -> Verdict:
        """That each checked step, and its alpha if given, is within `fraction` of the exact one."""
        return combine(map(self._check_accuracy, self._step_checks))

    @cached_property
    def in_range(self) -> Verdict:
        """That the forcing ratio of each checked step lies in `ratio_range`. Not applicable without a range."""
        return combine(step.in_range for step in self._step_checks)

    @cached_property
    def stops(self) -> Verdict:
        """That an iterate passes the discrepancy test before any leaves U."""
        if self._first_other_verdict is Verdict.NOT_APPLICABLE:
            return Verdict.REFUTED
        return self._first_other_verdict or Verdict.UNDECIDED

    @cached_property
    def conclusions(self) -> Verdict:
        """That the lemmas' conclusions hold at each checked step, as far as the problem's inputs let them be tested."""
        return combine(step.conclusions for step in self._step_checks)

    @cached_property
    def unchecked_lemmas(self) -> list[str]:
        """The lemmas that `conclusions` omits at some checked step, because they are not applicable there."""
        return [
            name
            for name, lemma in self.lemmas.items()
            if any(check.conclusion_verdict is Verdict.NOT_APPLICABLE for check in lemma.checks.values())
        ]

    @cached_property
    def same_index(self) -> Verdict:
        """That the iterates first pass the discrepancy test where the exact run does."""
        status, exact_index = self.outcome.status, len(self.outcome.steps)
        if status is Status.DISCREPANCY:
            if self.index is not None:
                return Verdict.PROVED if self.index == exact_index else Verdict.REFUTED
            differs = self._failing_count > exact_index or self._first_other_verdict is Verdict.NOT_APPLICABLE
        elif self.index is None:
            is_undecided = status is Status.SOLVE_UNVERIFIED or self._first_other_verdict is Verdict.UNDECIDED
            return Verdict.UNDECIDED if is_undecided else Verdict.NOT_APPLICABLE
        elif status is Status.SOLVE_UNVERIFIED:
            differs = self.index < exact_index
        else:
            differs = status is not Status.BUDGET_EXHAUSTED or self.index <= exact_index
        return Verdict.REFUTED if differs else Verdict.UNDECIDED

    @cached_property
    def parts_at(self) -> int | None:
        """The first index at which the distance to the exact state is proved to exceed `fraction` of the exact step."""
        verdicts = (self._check_within_fraction(relative) for _, relative in self._drift_balls)
        return next((n for n, verdict in enumerate(verdicts) if verdict is Verdict.REFUTED), None)

    @cached_property
    def verdict(self) -> Verdict:
        step_verdicts, stop_verdict = [self.accurate, self.conclusions], self.same_index
        if self.ratio_range is not None:  # a run at other ratios need not have the index of the run at sigma
            step_verdicts, stop_verdict = [*step_verdicts, self.in_range], self.stops
        parts = step_verdicts if self._step_checks else []
        return combine([*parts, stop_verdict, Verdict.CONDITIONAL if self.partial else Verdict.PROVED])

    def _format_maximum(self, quantity: str) -> str | None:
        """A bound over all the checked steps, so there is none unless each has one."""
        values = [step.quantities.get(quantity) for step in self._step_checks]
        if not values or any(value is None for value in values):
            return None
        with use_precision(64):
            return round_outward(bound_max_abs(create_object_array(values)), 2)[1]
