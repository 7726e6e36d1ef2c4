"""A certified run and its steps, as users see them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.arithmetic.vector import BallVector, bound_max_abs
from certlm.core.hypotheses import Hypotheses, Witnesses
from certlm.core.hypotheses.checker import decide_hypotheses
from certlm.core.iteration.enclosures import enclose_state, enclose_step, enclose_step_length
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.verdicts.lemma_checks import Checks, RunChecker, RunConstantChecker
from certlm.core.verdicts.measurements import RunMeasurements
from certlm.deadline import DeadlineExceeded
from certlm.errors import GraphDomainError, RankDeficiencyError
from certlm.results.interval import Interval, Intervals
from certlm.results.links import LINK_LEGEND, render_step_checks
from certlm.results.table import IS_VERBOSE, Cell, Heading, Renderable, Table

_STATUS_STATEMENTS = {
    Status.DISCREPANCY: "the exact run first meets the discrepancy test at index {}",
    Status.DOMAIN_FAILURE: "the exact run is outside the domain at index {}",
    Status.BUDGET_EXHAUSTED: "the exact run has not met the discrepancy test when its budget ends, at index {}",
    Status.FORCING_UNAVAILABLE: "at index {} of the exact run, no alpha meets the forcing rule",
    Status.SOLVE_UNVERIFIED: "the exact run reaches index {}; nothing is proved beyond that",
}
_DIVERGENCE_BITS = 16
_REMEDIES = {
    Status.DOMAIN_FAILURE: "Start nearer the solution, or take sigma nearer 1 for shorter steps.",
    Status.BUDGET_EXHAUSTED: "Raise max_steps.",
    Status.FORCING_UNAVAILABLE: "Check that delta is not understated, or raise sigma or tau.",
}


class Run(Renderable):
    """Unpacks as the specification's triple: `x, n, status = run`.

    `get_witnesses` is called on first use of `hypotheses`. `first_index` is not 0 for a later part of a run.
    """

    def __init__(self, outcome: IterationResult, get_witnesses: Callable[[], Witnesses], first_index: int = 0) -> None:
        self.outcome, self.instance, self._get_witnesses = outcome, outcome.instance, get_witnesses
        self.status, self.precision, self.first_index = outcome.status, outcome.precision, first_index
        self.index = first_index + len(outcome.steps)
        self.steps = [Step(self, position) for position in range(len(outcome.steps))]
        self.measurements = RunMeasurements(outcome)
        self.threshold = Interval(outcome.model.threshold)
        self.residual = None if outcome.residual is None else Interval(outcome.residual)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.index, self.status))

    def __repr__(self) -> str:
        return f"<Run {self.instance.name!r}: {self.status} at index {self.index}>"

    def wrap_vector(self, box: BallVector) -> Intervals:
        """For a sequence, only the head: the last element represents the tail."""
        return Intervals(self.instance.x_space.get_visible_elements(box), self.instance.x_shape)

    @cached_property
    def x(self) -> Intervals:
        return self.wrap_vector(enclose_state(self.outcome, self.outcome.final_state))

    @cached_property
    def witnesses(self) -> Witnesses:
        try:
            return self._get_witnesses()
        except DeadlineExceeded:
            return Witnesses()

    @cached_property
    def hypotheses(self) -> Hypotheses:
        return decide_hypotheses(self.instance, lambda: self.witnesses)

    @cached_property
    def checker(self) -> RunChecker:
        return RunConstantChecker(self.outcome, self.hypotheses, measurements=self.measurements)

    @property
    def reason(self) -> str:
        if self.outcome.undecided_error is None:
            return _STATUS_STATEMENTS[self.status].format(self.index)
        return f"at index {self.index}, with {self.precision} bits, {self.outcome.undecided_error}"

    @property
    def remedy(self) -> str | None:
        if self.outcome.undecided_error is None:
            return _REMEDIES.get(self.status)
        initial_norm, final_norm = (bound_max_abs(self.outcome.states[n].centre) for n in (0, -1))
        if get_magnitude_exponent(final_norm) > get_magnitude_exponent(initial_norm.max(1)) + _DIVERGENCE_BITS:
            magnitude = format_enclosure(final_norm, 2)
            return f"The run seems to diverge: x has grown to {magnitude}. Start nearer, or take sigma nearer 1."
        if isinstance(self.outcome.undecided_error, RankDeficiencyError):
            return "Remove redundant parameters or break the symmetry of x0, and check that delta is not understated."
        if isinstance(self.outcome.undecided_error, GraphDomainError):
            return "Rewrite forward so that every intermediate value is defined, for example with np.where."
        if self.outcome.needs_precision:
            return "Raise max_precision or loosen tightness; if the run sits on an exact tie, change delta slightly."
        return "Raise the limit if it is a setting. A run that grows without bound needs a better start."

    @property
    def bits_lost_per_step(self) -> float:
        """How fast the radius grew after the first step. A statistic, not a bound."""
        radii = [step.next_state.radius for step in self.outcome.steps if not step.next_state.radius.is_zero()]
        if len(radii) < 2:
            return 0.0
        return (get_magnitude_exponent(radii[-1]) - get_magnitude_exponent(radii[0])) / (len(radii) - 1)

    @property
    def scope(self) -> str:
        """Which kind of problem the claims are about."""
        return self.instance.discretization.format_scope(self.instance.x_space, self.instance.y_space)

    @property
    def statement(self) -> str:
        return f"Proved: {_STATUS_STATEMENTS[self.status].format(self.index)}."

    def render_summary(self) -> Iterator[str]:
        context, instance = self.outcome.model.context, self.instance
        values = ", ".join(
            f"{name} = {format_enclosure(context.evaluate_scalar(getattr(instance, name)))}"
            for name in ("sigma", "tau", "delta")
        )
        yield Heading(f"{instance.title or instance.name}: {self.status}, index {self.index}")
        yield self.statement
        if self.outcome.undecided_error is not None:
            yield f"Not proved: {self.reason}."
        if self.remedy is not None:
            yield self.remedy
        yield f"This is about {self.scope}, with {values}."

    def build_state_table(self, indices: Iterable[int]) -> Table:
        """The enclosures of the elements of x at these flat `indices`."""
        x, first, is_function = self.x.ravel(), self.instance.x_space.first_index, self.instance.functions is not None
        headings = ("cell", "enclosure of the mean of x") if is_function else ("entry", "enclosure of x")
        return Table(headings, [[first + index, repr(x[index])] for index in indices])

    def build_step_table(self) -> Table:
        rows: list[list[Cell]] = [[s.index, s.residual.ball, s.alpha.ball, s.length.ball] for s in self.steps]
        return Table(
            ("n", "residual", "alpha", "step length"), [*rows, [self.index, self.outcome.residual, None, None]]
        )

    def render_blocks(self) -> Iterator[str | Table]:
        yield from self.render_summary()
        yield self.build_step_table().abbreviate_rows(12)
        all_indices = range(len(self.x.balls))
        indices = all_indices if IS_VERBOSE.get() else sorted({*all_indices[:7], *all_indices[-7:]})
        yield self.build_state_table(indices).abbreviate_rows(12)
        yield f"tau delta = {format_enclosure(self.threshold.ball)}; {self.precision} bits."


class Step(Renderable):
    """One step of the exact run, from the state x to x + h."""

    def __init__(self, run: Run, position: int) -> None:
        self.run, self.proof, self.index = run, run.outcome.steps[position], run.first_index + position
        self.alpha, self.residual = Interval(self.proof.alpha), Interval(self.proof.residual)
        self.defect, self.radius = Interval(self.proof.defect), Interval(self.proof.state.radius)

    def __repr__(self) -> str:
        return (
            f"<Step {self.index}: residual {format_enclosure(self.proof.residual)},"
            f" alpha {format_enclosure(self.proof.alpha)}>"
        )

    @property
    def x(self) -> Intervals:
        return self.run.wrap_vector(enclose_state(self.run.outcome, self.proof.state))

    @property
    def h(self) -> Intervals:
        return self.run.wrap_vector(enclose_step(self.run.outcome, self.proof))

    @property
    def length(self) -> Interval:
        return Interval(enclose_step_length(self.run.outcome, self.proof))

    @cached_property
    def checks(self) -> Checks:
        """Each lemma's premises, links and conclusions at this step."""
        return self.run.checker.check_step(self.index - self.run.first_index)

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(f"{self.run.instance.name}: step {self.index} of {self.run.scope}")
        yield from self.render_tables()
        yield from LINK_LEGEND

    def render_tables(self) -> Iterator[str | Table]:
        rows: list[list[Cell]] = [
            ["state x", repr(self.x.ravel())],
            ["radius of the state", self.proof.state.radius],
            ["residual R", f"{self.residual!r} > tau delta = {format_enclosure(self.run.threshold.ball)}"],
            ["bracket for alpha", f"{self.alpha!r}, radius {format_enclosure(self.proof.alpha.rad(), 2)}"],
            ["step length H", repr(self.length)],
            ["defect of the candidate", self.proof.defect],
            ["radius of the next state", self.proof.next_state.radius],
        ]
        yield Table(("quantity", "enclosure"), rows)
        yield from render_step_checks(self.checks)
