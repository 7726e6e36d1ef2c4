"""Runs the lemma checkers on the steps of a run: in balls, then in rationals if a link is undecided."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, override

from certlm.core.hypotheses import Hypotheses
from certlm.core.hypotheses.constants import evaluate_positive_constant
from certlm.core.iteration.exact_orbit import ExactOrbit
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.problem.exact_state import ExactState
from certlm.core.verdicts.adapters import OperatorAdapter
from certlm.core.verdicts.measurements import RunMeasurements, evaluate_solution_and_noise
from certlm.deadline import check_deadline
from certlm.errors import NotRationalError
from certlm.memory import RESOURCE_ERRORS, describe_resource_error
from certlm_lemmas import (
    Check,
    Constants,
    Link,
    Step,
    Verdict,
    alpha_bound,
    fejer_decrease,
    forcing_existence,
    range_bound,
    stopping_bound,
)
from certlm_lemmas.numbers import Number, sqrt, to_ball
from certlm_lemmas.premises import FROM_HYPOTHESES

LEMMAS = ("range_bound", "forcing_existence", "fejer_decrease", "alpha_bound", "stopping_bound")
UNCHECKED_CONCLUSION = "the conclusion"  # the link name in a check that was not evaluated
Checks = dict[str, Check]


def check_lemmas(step: Step, constants: Constants) -> Checks:
    checkers = (range_bound.check, forcing_existence.check, fejer_decrease.check, alpha_bound.check)
    return {check.lemma: check for check in (f(step, constants) for f in (*checkers, stopping_bound.check_step))}


def build_undecided_checks(reason: str) -> Checks:
    """For a step that was not checked. If it were omitted, a lemma could count as proved on the other steps alone."""
    premise, conclusion = (Link(name, reason, "H", Verdict.UNDECIDED) for name in ("the premise", UNCHECKED_CONCLUSION))
    return {name: Check(name, (premise,), (), (conclusion,)) for name in LEMMAS}


def get_all_links(check: Check) -> tuple[Link, ...]:
    return (*check.premises, *check.links, *check.conclusions)


def has_undecided_link(check: Check) -> bool:
    """Rational arithmetic cannot decide a hypothesis on the ball, so such a premise does not count."""
    return any(link.verdict is Verdict.UNDECIDED and link.how != FROM_HYPOTHESES for link in get_all_links(check))


def merge_exact_verdicts(check: Check, exact: Check) -> Check:
    """Replace each undecided or consistent link of `check` by the link of `exact`, if that is decided."""
    decided = {
        (link.name, link.kind, part): link
        for part in ("premises", "links", "conclusions")
        for link in getattr(exact, part)
        if link.verdict in (Verdict.PROVED, Verdict.REFUTED)
    }

    def merge_links(part: str) -> tuple[Link, ...]:
        undecided_verdicts = (Verdict.UNDECIDED, Verdict.CONSISTENT)
        return tuple(
            decided.get((link.name, link.kind, part), link) if link.verdict in undecided_verdicts else link
            for link in getattr(check, part)
        )

    return replace(
        check, premises=merge_links("premises"), links=merge_links("links"), conclusions=merge_links("conclusions")
    )


def check_with_exact_retry(
    evaluate_checks: Callable[[bool], Checks], needs_retry: Callable[[Check], bool] = has_undecided_link
) -> Checks:
    """Call `evaluate_checks(exact)` in balls and, if any check `needs_retry`, again in rationals where possible."""
    checks = evaluate_checks(False)
    if any(map(needs_retry, checks.values())):
        with suppress(NotRationalError):
            exact_checks = evaluate_checks(True)
            return {name: merge_exact_verdicts(check, exact_checks[name]) for name, check in checks.items()}
    return checks


class RunChecker:
    """The checks of one run. If `outcome` is a later part of a run, `exact_orbit` must start at `first_index`."""

    def __init__(
        self,
        outcome: IterationResult,
        hypotheses: Hypotheses,
        first_index: int = 0,
        exact_orbit: ExactOrbit | None = None,
        measurements: RunMeasurements | None = None,
    ) -> None:
        self.outcome, self.instance, self._model, self.hypotheses = outcome, outcome.instance, outcome.model, hypotheses
        self.first_index, self._exact_orbit = first_index, exact_orbit or ExactOrbit(self.instance)
        self._max_rational_index = len(outcome.steps) if exact_orbit or first_index == 0 else -1
        self.measurements = measurements or RunMeasurements(outcome)

    def _build_constants(self, exact: bool) -> Constants:
        constants, gamma = self.hypotheses.build_constants(exact), self.instance.gamma
        if gamma is None:
            return constants
        return replace(constants, gamma=evaluate_positive_constant(gamma, exact), is_gamma_independent=True)

    @cached_property
    def _constants(self) -> Constants:
        return self._build_constants(exact=False)

    @cached_property
    def _exact_constants(self) -> Constants:
        return self._build_constants(exact=True)

    def _compute_exact_state(self, n: int) -> ExactState:
        if n > self._max_rational_index:
            raise NotRationalError
        try:
            return self._exact_orbit.compute_state([step.alpha for step in self.outcome.steps[:n]])
        except NotRationalError:
            self._max_rational_index = len(self._exact_orbit.states) - 1
            raise

    def check_step(self, n: int) -> Checks:
        """The five lemmas at step n, or at the last state of a run that ends because no forcing root exists."""
        try:
            check_deadline()
            return self._check_step(n)
        except RESOURCE_ERRORS as error:
            return build_undecided_checks(describe_resource_error(error))

    def _check_step(self, n: int) -> Checks:
        with self.outcome.use_result_precision():
            return check_with_exact_retry(lambda exact: self._evaluate_step_checks(n, exact))

    def _evaluate_step_checks(self, n: int, exact: bool) -> Checks:
        if exact:
            return check_lemmas(self._build_rational_step(n), self._exact_constants)
        return check_lemmas(self._build_ball_step(n), self._constants)

    def _collect_facts(self, n: int, distance_to_start: Number) -> dict[str, Any]:
        # M is known on the ball alone, so the bound on |T| carries over only to a state inside it.
        norm_bound, radius = self._constants.derivative_bound, self._constants.radius
        if radius is not None and norm_bound is not Verdict.NOT_APPLICABLE:
            is_in_ball = self.hypotheses.affine or to_ball(distance_to_start) < 2 * to_ball(radius)
            if norm_bound is Verdict.REFUTED or not is_in_ball:
                norm_bound = Verdict.UNDECIDED
        taken = n < len(self.outcome.steps)
        facts = {"first": n == self.first_index == 0, "certified": taken, "no_root": not taken}
        return {**facts, "norm_bound": norm_bound, "affine": self.hypotheses.affine}

    def _build_ball_step(self, n: int) -> Step:
        quantities, distance = self.measurements.measure_step(n)
        alpha = self.outcome.steps[n].alpha if n < len(self.outcome.steps) else None
        return Step.from_quantities(quantities, alpha=alpha, **self._collect_facts(n, distance))

    def _build_rational_step(self, n: int) -> Step:
        state = self._compute_exact_state(n)
        derivative = OperatorAdapter(state)
        x_true, noise = evaluate_solution_and_noise(self.instance, self._exact_orbit.constants)
        vectors, alpha = {"e": None if x_true is None else state.x - x_true, "noise": noise}, None
        if n < len(self.outcome.steps):
            next_state = self._compute_exact_state(n + 1)
            alpha, vectors["h"] = self._exact_orbit.steps[n]
            vectors["r_next"] = next_state.residual if self.measurements.has_next_residual(n) else None
        facts = self._collect_facts(n, derivative.compute_distance_to_start(state.x))
        return derivative.build_step(vectors, alpha=alpha, **facts)

    def check_stopping_bound(self) -> Check:
        """The bound on the stopping index."""
        try:
            check_deadline()
            with self.outcome.use_result_precision():
                return check_with_exact_retry(self._evaluate_run_checks)["stopping_bound"]
        except RESOURCE_ERRORS as error:
            return build_undecided_checks(describe_resource_error(error))["stopping_bound"]

    def _evaluate_run_checks(self, exact: bool) -> Checks:
        residuals: list[Any] = [residual for residual in self.outcome.residuals if residual is not None]
        if exact:
            residuals = [sqrt(self._compute_exact_state(n).squared_residual) for n in range(len(residuals))]
        stopped, misfit = self.outcome.status is Status.DISCREPANCY, self.hypotheses.initial_misfit
        constants = self._exact_constants if exact else self._constants
        return {"stopping_bound": stopping_bound.check_run(residuals, stopped, misfit, constants)}


class RunConstantChecker(RunChecker):
    """Uses the constants of the run where the hypotheses give none. `outcome` must start at x0."""

    @override
    def _build_constants(self, exact: bool) -> Constants:
        constants = replace(super()._build_constants(exact), c_is_bound=self.instance.c is None)
        if exact:  # the rational retry must check the same statements
            from_run = self._constants.from_run
            return replace(constants, **{name: getattr(self._constants, name) for name in from_run}, from_run=from_run)
        # A declared c fixes the theorem's gamma, and the run tests that claim.
        names = ("M",) if self.instance.c is not None else ("gamma", "c", "M")
        return self.measurements.constants.complete_constants(constants, names)
