"""Checks each external iterate, and each step against the exact step from the same point."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn, override

from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import ZERO, Array, BallVector, to_balls, to_rationals
from certlm.core.hypotheses import Hypotheses
from certlm.core.iteration.decisions import decide_discrepancy, decide_domain, decide_step, require_magnitude
from certlm.core.iteration.enclosures import enclose_distance, widen_norm
from certlm.core.iteration.loop import IterationResult
from certlm.core.iteration.state import BallProblem, StateEnclosure
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.exact_state import ExactState
from certlm.core.verdicts.adapters import OperatorAdapter
from certlm.core.verdicts.lemma_checks import (
    Checks,
    RunChecker,
    build_undecided_checks,
    check_with_exact_retry,
)
from certlm.core.verdicts.measurements import evaluate_solution_and_noise
from certlm.deadline import DeadlineExceeded, check_deadline
from certlm.errors import LimitExceededError, NotRationalError, OutsideDomainError, UndecidedError
from certlm_lemmas import Link, Step, Verdict, combine
from certlm_lemmas.numbers import Number, to_ball
from certlm_lemmas.verdict import check_less_equal, create_not_applicable_link


class PointCheck(NamedTuple):
    """`passes` is the verdict on the discrepancy test, which is not applicable outside U."""

    passes: Verdict
    residual: arb | None = None
    note: str = ""


class StepCheck(NamedTuple):
    """The step from row `step_index` to the next. `quantities` omits what does not exist or is not proved."""

    step_index: int
    has_exact_step: Verdict
    note: str
    checks: Checks
    quantities: dict[str, arb]
    in_range: Verdict = Verdict.NOT_APPLICABLE  # that the forcing ratio lies in `ratio_range`

    @property
    def conclusions(self) -> Verdict:
        """On all the lemmas' conclusions that the problem's inputs allow."""
        verdicts = (check.conclusion_verdict for check in self.checks.values())
        return combine(verdict for verdict in verdicts if verdict is not Verdict.NOT_APPLICABLE)


@dataclass(eq=False)
class IterateChecker:
    """Raises the precision for each check separately. All checks at one precision share their setup."""

    outcome: IterationResult  # of the exact run
    hypotheses: Hypotheses
    rows: list[Array]
    alphas: Array | None
    propose: Callable[[StateEnclosure], Candidate | None]
    initial_precision: int
    max_precision: int
    ratio_range: tuple[fmpq, fmpq] | None = None  # if given, the attained forcing ratio replaces sigma at each step
    _checkers: dict[int, _FixedPrecisionChecker] = field(default_factory=dict)

    def _retry_with_precision[T](
        self, check: Callable[[_FixedPrecisionChecker, int], T], n: int, precision: int
    ) -> tuple[T, int]:
        while True:
            precision = min(precision, self.max_precision)
            try:
                check_deadline()
                with use_precision(precision):
                    if precision not in self._checkers:
                        checker_type = _FixedPrecisionChecker if self.ratio_range is None else _RatioRangeChecker
                        self._checkers[precision] = checker_type(self, precision)
                    return check(self._checkers[precision], n), precision
            except DeadlineExceeded as reason:
                raise LimitExceededError(str(reason)) from None
            except UndecidedError as reason:
                if isinstance(reason, LimitExceededError) or precision == self.max_precision:
                    raise
            precision *= 2

    def check_point(self, n: int) -> PointCheck:
        try:
            return self._retry_with_precision(_FixedPrecisionChecker.check_point, n, self.initial_precision)[0]
        except OutsideDomainError as reason:
            return PointCheck(Verdict.NOT_APPLICABLE, note=f"outside the domain: {reason}")
        except UndecidedError as reason:
            return PointCheck(Verdict.UNDECIDED, note=str(reason))

    def check_step(self, n: int) -> StepCheck:
        """Row `n` must not be proved to pass the discrepancy test or to lie outside U."""

        def check(checker: _FixedPrecisionChecker, index: int) -> StepCheck:
            return checker.compare_step(index)

        try:
            step, precision = self._retry_with_precision(check, n, self.initial_precision)
        except UndecidedError as reason:
            in_range = Verdict.NOT_APPLICABLE if self.ratio_range is None else Verdict.UNDECIDED
            return StepCheck(n, Verdict.UNDECIDED, str(reason), build_undecided_checks(str(reason)), {}, in_range)
        # If undecided at four times the precision, it is most likely a tie.
        if Verdict.UNDECIDED in (step.conclusions, step.in_range):
            with suppress(UndecidedError):
                step, _ = self._retry_with_precision(check, n, 4 * precision)
        return step


class _FixedPrecisionChecker(RunChecker):
    """Passes the external steps to the lemmas instead of the steps of the run."""

    def __init__(self, parent: IterateChecker, precision: int) -> None:
        model = BallProblem(parent.outcome.instance)
        super().__init__(replace(parent.outcome, model=model, precision=precision), parent.hypotheses)
        self.parent, self.rows, self.alphas = parent, parent.rows, parent.alphas
        self._states: dict[int, StateEnclosure] = {}
        self._exact_step: ProvedStep | None = None  # the exact step from the current row, if it has one

    def _compute_exact_state(self, n: int) -> ExactState:
        return ExactState(self.instance, self._exact_orbit.constants, to_rationals(self.rows[n]))

    def _enclose_row(self, n: int) -> StateEnclosure:
        if n not in self._states:
            enclosure = self._model.enclose(to_balls(self.rows[n]))
            state = decide_domain(self._model, enclosure, partial(self._compute_exact_state, n))
            self._states = {k: neighbor for k, neighbor in self._states.items() if abs(k - n) == 1} | {n: state}
        return self._states[n]

    def check_point(self, n: int) -> PointCheck:
        passes = decide_discrepancy(state := self._enclose_row(n), partial(self._compute_exact_state, n))
        return PointCheck(Verdict.PROVED if passes else Verdict.REFUTED, state.on_ball.residual_norm)

    def _prove_exact_step(self, n: int) -> ProvedStep | None:
        residual = (state := self._enclose_row(n)).on_ball.residual_norm
        if not residual.contains(0):
            require_magnitude("the residual", residual)
        propose = partial(self.parent.propose, state) if residual > 0 else lambda: None
        return decide_step(state, propose, 0, partial(self._compute_exact_state, n), self.outcome.tightness)

    def _measure_forcing_ratio(self, n: int) -> dict[str, arb]:
        model, point = self._model, self._enclose_row(n).on_ball
        if not point.residual_norm > ZERO:
            return {}
        s = point.residual - point.apply(to_balls(self.rows[n + 1]) - to_balls(self.rows[n]))
        ratio = model.Y.norm(model.context, s) / point.residual_norm
        return {"forcing_ratio": ratio, "forcing_gap": ratio - model.sigma}

    def compare_step(self, n: int) -> StepCheck:
        return self._compare_with_exact_step(n, self._prove_exact_step(n), self._measure_forcing_ratio(n))

    def _compare_with_exact_step(self, n: int, proved: ProvedStep | None, quantities: dict[str, arb]) -> StepCheck:
        self._exact_step = proved
        if proved is not None:
            distance = enclose_distance(self._model, to_balls(self.rows[n + 1]), proved.next_state)
            quantities |= {"distance": distance, "alpha": proved.alpha}
            quantities["relative_distance"] = (distance / widen_norm(proved.length, proved.error)).nonnegative_part()
            if self.alphas is not None:
                quantities["alpha_distance"] = abs(arb(self.alphas[n]) - proved.alpha).nonnegative_part()
                quantities["alpha_relative_distance"] = (quantities["alpha_distance"] / proved.alpha).nonnegative_part()
        verdict, note = (Verdict.PROVED, "") if proved else (Verdict.REFUTED, "no alpha meets the forcing rule")
        # Rational arithmetic is expensive, so only an undecided conclusion triggers it.
        checks = check_with_exact_retry(
            partial(self._evaluate_step_checks, n), lambda check: check.conclusion_verdict is Verdict.UNDECIDED
        )
        return StepCheck(n, verdict, note, checks, quantities)

    def _evaluate_step_checks(self, n: int, exact: bool) -> Checks:
        checks = super()._evaluate_step_checks(n, exact)
        if exact:
            return checks
        if (
            self._exact_step is not None
        ):  # That a root exists is a fact about the point, whatever step was taken from it.
            existence = checks["forcing_existence"]
            stated = existence.conclusions[0]
            root = Link(stated.name, stated.statement, stated.kind, Verdict.PROVED, how="by the step check")
            checks["forcing_existence"] = replace(existence, conclusions=(root,))
        if isinstance(self._constants.c, fmpq) and self._constants.c == 0:
            ratio = create_not_applicable_link(
                "T8", "R_next = sigma R", "with c = 0 it is an equality, which any rounding breaks"
            )
            checks["stopping_bound"] = replace(checks["stopping_bound"], conclusions=(ratio,))
        return checks

    def _build_lemma_step(
        self, n: int, point: Any, x: BallVector, h: BallVector, r_next: BallVector | None, alpha: Any
    ) -> Step:
        derivative = OperatorAdapter(point)
        exact = isinstance(point, ExactState)
        x_true, noise = (
            evaluate_solution_and_noise(self.instance, point.context.constants)
            if exact
            else self.measurements.solution_and_noise
        )
        vectors = {"h": h, "e": None if x_true is None else x - x_true, "noise": noise, "r_next": r_next}
        at_x0 = bool((x == point.context[self.instance.x0]).all())
        facts = {"first": at_x0, "certified": False, "no_root": self._exact_step is None}
        facts = self._collect_facts(n, derivative.compute_distance_to_start(x)) | facts
        return derivative.build_step(vectors, alpha=alpha, **facts)

    def _build_ball_step(self, n: int) -> Step:
        x, r_next = to_balls(self.rows[n]), None
        alpha = self._exact_step and self._exact_step.alpha if self.alphas is None else arb(self.alphas[n])
        try:
            r_next = self._enclose_row(n + 1).on_ball.residual
        except OutsideDomainError:
            pass
        except UndecidedError:
            if self.outcome.precision < self.parent.max_precision:
                raise
        return self._build_lemma_step(n, self._enclose_row(n).on_ball, x, to_balls(self.rows[n + 1]) - x, r_next, alpha)

    def _build_rational_step(self, n: int) -> Step:
        state, next_point = self._compute_exact_state(n), self._compute_exact_state(n + 1)
        state.residual  # noqa: B018 (raises NotRationalError before more work is done)
        alpha = r_next = None
        with suppress(NotRationalError):
            if self.alphas is not None:
                alpha = to_rationals(self.alphas[n : n + 1])[0]
            elif self._exact_step is not None:
                alpha, _ = state.compute_step(self._exact_step.alpha)
        with suppress(OutsideDomainError, NotRationalError):
            r_next = next_point.residual
        return self._build_lemma_step(n, state, state.x, next_point.x - state.x, r_next, alpha)


def _reject_exact_state() -> NoReturn:
    """ExactState decides roots and steps for the problem's sigma, so it does not apply to another ratio."""
    raise NotRationalError


class _RatioRangeChecker(_FixedPrecisionChecker):
    """Replaces sigma by an enclosure of the attained ratio. docs/guide/iterates.md derives what that proves."""

    @override
    def compare_step(self, n: int) -> StepCheck:
        quantities = self._measure_forcing_ratio(n)
        if (ratio := quantities.get("forcing_ratio")) is None:
            raise UndecidedError("the residual is not proved to be nonzero")
        in_range = self._check_ratio(n, ratio)
        try:
            proved = self._prove_step_at_ratio(n, ratio)
        except UndecidedError as reason:
            if in_range is not Verdict.REFUTED:
                raise
            return StepCheck(
                n, Verdict.UNDECIDED, str(reason), build_undecided_checks(str(reason)), quantities, in_range
            )
        constants = self._build_constants(exact=False)
        # The range condition bounds |w| by (sigma / gamma) R, so the quotient must not depend on the ratio.
        gamma = None if constants.gamma is None else to_ball(constants.gamma) * ratio / self._model.sigma
        self._constants = replace(constants, sigma=ratio, gamma=gamma)
        return self._compare_with_exact_step(n, proved, quantities)._replace(in_range=in_range)

    def _prove_step_at_ratio(self, n: int, ratio: arb) -> ProvedStep:
        if not 0 < ratio < 1:
            raise UndecidedError("the forcing ratio is not proved to lie between 0 and 1, as that of a minimizer does")
        require_magnitude("the residual", self._enclose_row(n).on_ball.residual_norm)
        model = copy(self._model)
        model.sigma = ratio
        state = linearize_state(model, self._enclose_row(n).enclosure)
        proved = decide_step(state, partial(self.parent.propose, state), 0, _reject_exact_state, self.outcome.tightness)
        if proved is None:
            raise UndecidedError("no alpha attains the forcing ratio")
        return proved

    def _check_ratio(self, n: int, ratio: arb) -> Verdict:
        def check_interval(value: Number, exponent: int) -> Verdict:
            assert self.parent.ratio_range is not None
            low, high = (bound**exponent for bound in self.parent.ratio_range)
            return combine(check_less_equal("", "", *sides).verdict for sides in ((low, value), (value, high)))

        if (verdict := check_interval(ratio, 1)) is Verdict.UNDECIDED:
            with suppress(NotRationalError):
                state = self._compute_exact_state(n)
                s = state.residual - state.apply(to_rationals(self.rows[n + 1]) - state.x)
                return check_interval(self.instance.y_space.dot(state.context, s, s) / state.squared_residual, 2)
        return verdict

    @override
    def _build_rational_step(self, n: int) -> Step:
        _reject_exact_state()
