"""The verdict on a whole run: its hypotheses, the five lemmas at every step, and the bound B."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import NamedTuple

from flint import arb

from certlm.core.arithmetic.precision import use_precision
from certlm.core.hypotheses import Hypotheses
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.lemma_checks import LEMMAS, UNCHECKED_CONCLUSION, Checks, RunChecker, get_all_links
from certlm.deadline import check_deadline
from certlm.memory import InsufficientMemory
from certlm_lemmas import Check, Link, Verdict, combine
from certlm_lemmas.numbers import to_ball


class StepLink(NamedTuple):
    step: int | None  # None for a link about the whole run
    link: Link

    def __str__(self) -> str:
        return self.link.name if self.step is None else f"{self.link.name} at step {self.step}"


@dataclass(frozen=True, eq=False)
class LemmaResult:
    """One lemma over a run. `checks` is by step; the key None holds the check of the whole run."""

    name: str
    checks: dict[int | None, Check]

    def _collect_links(self, part: str) -> list[StepLink]:
        return [StepLink(step, link) for step, check in self.checks.items() for link in getattr(check, part)]

    @cached_property
    def conclusions(self) -> list[StepLink]:
        return self._collect_links("conclusions")

    @cached_property
    def conclusion(self) -> Verdict:
        return combine(step_link.link.verdict for step_link in self.conclusions)

    @cached_property
    def premises(self) -> Verdict:
        """Not applicable if no conclusion is applicable."""
        links = [
            step_link.link
            for step_link in self._main_conclusions
            if step_link.link.verdict is not Verdict.NOT_APPLICABLE
        ]
        if not links:
            return Verdict.NOT_APPLICABLE
        if all(link.name == UNCHECKED_CONCLUSION for link in links):  # the lemma may be inapplicable at every step
            return Verdict.UNDECIDED
        return combine(step_link.link.verdict for step_link in self._collect_links("premises"))

    @property
    def _main_conclusions(self) -> list[StepLink]:
        """The conclusions of the statement itself: for the stopping bound, N <= B and not each step's ratio."""
        return [step_link for step_link in self.conclusions if step_link.step is None or None not in self.checks]

    @cached_property
    def margins(self) -> list[StepLink]:
        """The forcing rule is an equality, which has no margin; that lemma's is how far alpha lies above a_lo."""
        step_links = self._main_conclusions
        if self.name == "forcing_existence":
            step_links = [step_link for step_link in self._collect_links("links") if step_link.link.name == "E4"]
        return [step_link for step_link in step_links if step_link.link.margin is not None]

    @cached_property
    def smallest_margin(self) -> arb | None:
        with use_precision(256):
            margins = [
                to_ball(step_link.link.margin) for step_link in self.margins if step_link.link.margin is not None
            ]
            return reduce(arb.min, margins) if margins else None

    @cached_property
    def closest(self) -> StepLink | None:
        """Where the margin is smallest, by comparison of midpoints."""
        with use_precision(256):
            return min(self.margins, key=lambda step_link: to_ball(step_link.link.margin or 0).mid(), default=None)

    @cached_property
    def obstacle(self) -> StepLink | None:
        """The first link that keeps the conclusion, or else the premises, from being proved."""
        for verdict, part in ((self.conclusion, "conclusions"), (self.premises, "premises")):
            if verdict is not Verdict.PROVED:
                failing = [step_link for step_link in self._collect_links(part) if step_link.link.verdict is verdict]
                # 1 < gamma_run is about all steps; the link `range` locates the step that violates it.
                first = min(failing, key=self._is_run_gamma_link, default=None)
                return first._replace(step=None) if first and self._is_run_gamma_link(first) else first
        return None

    def _is_run_gamma_link(self, step_link: StepLink) -> bool:
        return step_link.link.name == "gamma" and "gamma" in self.run_constants

    @cached_property
    def refuted_links(self) -> list[StepLink]:
        return [step_link for step_link in self._collect_links("links") if step_link.link.verdict is Verdict.REFUTED]

    @cached_property
    def run_constants(self) -> list[str]:
        """The names of the constants of the run that the conclusions refer to."""
        return sorted({name for check in self.checks.values() for name in check.from_run})

    @property
    def reason(self) -> str:
        scope = [f"for this run only, with {name}_run" for name in self.run_constants]
        return "; ".join(filter(None, (*scope, self._explain_obstacle())))

    def _explain_obstacle(self) -> str:
        if not self.checks:
            return "the run takes no step"
        step_link = self.obstacle
        if self.refuted_links and (step_link is None or step_link.link.verdict is not Verdict.REFUTED):
            step_link = self.refuted_links[0]
        if step_link is None:
            return ""
        if step_link.link.verdict is Verdict.NOT_APPLICABLE:
            return step_link.link.how
        is_range_link = step_link.link.name in ("gamma", "range") and "gamma" in self.run_constants
        if is_range_link and step_link.link.verdict is Verdict.REFUTED:
            scope = "every step" if step_link.step is None else f"step {step_link.step}"
            return f"no gamma > 1 meets the range condition at {scope}"
        return f"{step_link} is {step_link.link.verdict}: {step_link.link.statement}"


def classify_bound(premises: Verdict | None, conclusion: Verdict | None) -> Verdict | None:
    """Proved if a bound is a guarantee, conditional if it rests on an assumption, and None if it is neither."""
    if conclusion is Verdict.REFUTED:  # so an assumption is false
        return None
    if premises in (Verdict.ASSUMED, Verdict.CONDITIONAL):
        return Verdict.CONDITIONAL
    return Verdict.PROVED if premises is Verdict.PROVED else None


class TheoremResult:
    """`get_step_checks(n)` returns `checker.check_step(n)`, possibly from a cache."""

    def __init__(self, checker: RunChecker, get_step_checks: Callable[[int], Checks]) -> None:
        self.outcome, self.hypotheses, step_count = checker.outcome, checker.hypotheses, len(checker.outcome.steps)
        self.measurements = checker.measurements
        self.lemmas = {name: LemmaResult(name, {}) for name in LEMMAS}
        self.lemmas["stopping_bound"].checks[None] = self.run_check = checker.check_stopping_bound()
        for n in range(step_count):
            for name, check in get_step_checks(n).items():
                self.lemmas[name].checks[checker.first_index + n] = check
        if self.outcome.status is Status.FORCING_UNAVAILABLE:
            final_checks = checker.check_step(step_count)
            for name in ("range_bound", "forcing_existence"):
                self.lemmas[name].checks[checker.first_index + step_count] = final_checks[name]

    @cached_property
    def verdict(self) -> Verdict:
        """Proved only if every hypothesis is, and every lemma at every step where it is applicable."""
        findings = [finding.verdict for finding in self.hypotheses.findings.values()]
        lemmas = [verdict for lemma in self.lemmas.values() for verdict in (lemma.premises, lemma.conclusion)]
        if self.is_declared_gamma_refuted:
            return Verdict.REFUTED
        only_bounds = self.outcome.instance.c is None or self.hypotheses.e0_is_bound
        if only_bounds and self.hypotheses.findings["start"].verdict is Verdict.UNDECIDED:
            return combine(findings)  # what fails with a derived c or with error_bound may hold with the true values
        parts = [*findings, self.run_check.conclusion_verdict]
        parts += [verdict for verdict in lemmas if verdict is not Verdict.NOT_APPLICABLE]
        parts += [Verdict.REFUTED for lemma in self.lemmas.values() if lemma.refuted_links and self._has_theorem]
        parts += [Verdict.UNDECIDED] * (self.outcome.status is Status.SOLVE_UNVERIFIED)
        # The theorem keeps the run inside U, so a run that leaves it refutes what was assumed.
        parts += [Verdict.REFUTED] * (self.outcome.status is Status.DOMAIN_FAILURE and self._premises_hold)
        return Verdict.CONDITIONAL if (verdict := combine(parts)) is Verdict.ASSUMED else verdict

    @property
    def interruption(self) -> str | None:
        """The timeout or lack of memory that left a lemma unchecked, if any."""
        links = (step_link.link for step_link in self.lemmas["stopping_bound"].conclusions)
        return next((link.statement for link in links if link.name == UNCHECKED_CONCLUSION), None)

    @property
    def is_declared_gamma_refuted(self) -> bool:
        checks = self.lemmas["forcing_existence"].checks.values()
        links = (link for check in checks for link in check.premises if link.name == "range")
        return self.outcome.instance.gamma is not None and any(link.verdict is Verdict.REFUTED for link in links)

    @property
    def _has_theorem(self) -> bool:
        return self.run_check.conclusions[0].right is not None and not self.run_check.from_run

    @property
    def _premises_hold(self) -> bool:
        return self.run_check.premises_verdict in (Verdict.PROVED, Verdict.ASSUMED)

    @property
    def needs_precision(self) -> bool:
        """Whether a premise or conclusion is undecided because its balls overlap."""
        return any(
            link.verdict is Verdict.UNDECIDED and link.how == "balls"
            for lemma in self.lemmas.values()
            for check in lemma.checks.values()
            for link in (*check.premises, *check.conclusions)
        )

    @property
    def bound(self) -> arb | None:
        """The theorem's B. It is None unless every premise is proved, or assumed and not refuted by the run."""
        value = self.run_check.conclusions[0].right
        holds = self._premises_hold and self.verdict is not Verdict.REFUTED
        with self.outcome.use_result_precision():
            return to_ball(value) if holds and value is not None else None

    @property
    def bound_verdict(self) -> Verdict | None:
        """Proved or conditional, or None without a bound."""
        if self.bound is None:
            return None
        return classify_bound(self.run_check.premises_verdict, self.lemmas["stopping_bound"].conclusion)

    def _contradicts_hypotheses(self, hypotheses: Hypotheses) -> bool:
        """Whether this run refutes `hypotheses`, which must meet the theorem's conditions for the same iteration."""
        if self.outcome.status in (Status.DOMAIN_FAILURE, Status.FORCING_UNAVAILABLE):
            return True
        checker = RunChecker(self.outcome, hypotheses, measurements=self.measurements)
        step_checks = (check for n in range(len(self.outcome.steps)) for check in checker.check_step(n).values())
        checks = chain([checker.check_stopping_bound()], step_checks)
        for link in chain.from_iterable(map(get_all_links, checks)):
            if link.name == UNCHECKED_CONCLUSION:  # an interrupted check must not count as no contradiction
                check_deadline()
                raise InsufficientMemory(link.statement)
            if link.verdict is Verdict.REFUTED:
                return True
        return False
