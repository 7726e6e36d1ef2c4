"""The presentation of the verdict on a whole run."""

from collections.abc import Callable, Iterator
from functools import cached_property

from certlm.core.arithmetic.rounding import format_enclosure, round_outward
from certlm.core.hypotheses import Hypotheses
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.lemma_checks import get_all_links
from certlm.core.verdicts.run_constants import RunConstants
from certlm.core.verdicts.theorem import StepLink, TheoremResult
from certlm.memory import RESOURCE_ERRORS
from certlm.results.links import LINK_LEGEND, NamedLink, render_links
from certlm.results.run import Run
from certlm.results.run_constants import RunConstantIntervals, summarize_run_constants
from certlm.results.table import Cell, Renderable, Table
from certlm_lemmas import Verdict, combine

_MEANINGS = {
    Verdict.PROVED: "Every hypothesis and all five lemmas hold.",
    Verdict.CONDITIONAL: "Nothing is refuted, but a hypothesis is only assumed.",
    Verdict.REFUTED: "A hypothesis, premise or conclusion is proved false for this problem.",
    Verdict.UNDECIDED: "Nothing is refuted, but something is not proved.",
    Verdict.NOT_APPLICABLE: "Nothing is refuted, but the theorem as a whole could not be applied.",
}

# Takes the hypotheses, and a test of whether the run contradicts those of a suggested error_bound.
type Advisor = Callable[[Hypotheses, Callable[[Hypotheses], bool]], list[str]]


class Verification(TheoremResult, Renderable):
    """`advise` is passed in because advice searches, which an audit must not."""

    def __init__(self, run: Run, advise: Advisor | None = None) -> None:
        try:  # first, so that a timeout in the hypotheses does not lose them
            self.run_constant_balls = run.measurements.constants
        except RESOURCE_ERRORS:
            self.run_constant_balls = RunConstants.from_steps([])
        super().__init__(run.checker, lambda n: run.steps[n].checks)
        self.run, self._advise = run, advise
        with run.outcome.use_result_precision():
            self.run_constants = RunConstantIntervals(self.run_constant_balls)

    def __repr__(self) -> str:
        return f"<Verification {self.run.instance.name!r}: {self.verdict}>"

    @cached_property
    def advice(self) -> list[str]:
        return self._advise(self.hypotheses, self._contradicts_hypotheses) if self._advise else []

    def links(self, name: str) -> list[StepLink]:
        """Every evaluation of the premise, link or conclusion with this name."""
        checks = [pair for lemma in self.lemmas.values() for pair in lemma.checks.items()]
        return [StepLink(step, link) for step, check in checks for link in get_all_links(check) if link.name == name]

    def _list_refuted_parts(self) -> list[str]:
        """The refuted cells of the lemma table, or else the refuted links."""
        cells = [
            f"the {part} of {name}"
            for name, lemma in self.lemmas.items()
            for part in ("premises", "conclusion")
            if getattr(lemma, part) is Verdict.REFUTED
        ]
        links = [step_link.link for lemma in self.lemmas.values() for step_link in lemma.refuted_links]
        links += [link for finding in self.hypotheses.findings.values() for link in finding.links]
        return cells or sorted({f"link {link.name}" for link in links if link.verdict is Verdict.REFUTED})

    def _explain_refutation(self) -> str:
        """Names the cause of the verdict `refuted`."""
        verdicts = self.hypotheses.verdicts
        if refuted := [name for name, verdict in verdicts.items() if verdict is Verdict.REFUTED]:
            return f"Refuted hypotheses: {', '.join(refuted)}."
        if self.is_declared_gamma_refuted:
            return "The range condition fails with the declared gamma."
        step_links = [
            step_link
            for lemma in self.lemmas.values()
            for step_link in (*lemma.refuted_links, lemma.obstacle)
            if step_link
        ]
        causes = (f"refutes {p} ({p.link.statement})" for p in step_links if p.link.verdict is Verdict.REFUTED)
        cause = next(causes, f"ends with {self.run.status}")
        unproved = ["error_bound"] * self.hypotheses.e0_is_bound
        unproved += [name for name, verdict in verdicts.items() if verdict is not Verdict.PROVED]
        return f"The run {cause}" + (f", so one of these is false: {', '.join(unproved)}." if unproved else ".")

    def _explain_verdict(self) -> str:
        if self.verdict is Verdict.REFUTED:
            return f"{_MEANINGS[self.verdict]} {self._explain_refutation()}"
        if not (refuted := self._list_refuted_parts()):
            if self.verdict is Verdict.NOT_APPLICABLE and self.hypotheses.e0 is None:
                return "Nothing is refuted, but the theorem needs x_true or error_bound."
            if self.verdict is Verdict.NOT_APPLICABLE and self.run.status is Status.BUDGET_EXHAUSTED:
                return "Nothing is refuted, but the bound on the stopping index needs a run that has stopped."
            return _MEANINGS[self.verdict]
        bounds = ["the derived c"] * (self.run.instance.c is None and self.hypotheses.c is not None)
        bounds += ["error_bound"] * self.hypotheses.e0_is_bound
        scope = f" with {' and '.join(bounds)}, where the true values may be smaller" if bounds else ""
        return f"The hypotheses are neither all proved nor refuted. Refuted{scope}: {', '.join(refuted)}."

    @property
    def statement(self) -> str:
        if self.bound is None:
            return self._explain_verdict()
        subject = (
            "The theorem" if self.run_check.premises_verdict is Verdict.PROVED else "On what is assumed, the theorem"
        )
        return f"{self._explain_verdict()} {subject} bounds the stopping index by B = {format_enclosure(self.bound)}."

    def _summarize_theorem(self) -> str:
        hypotheses, c_lower, c_limit = self.hypotheses, self.hypotheses.c_lower, self.hypotheses.c_limit
        verdicts = hypotheses.verdicts
        if hypotheses.is_cone_refuted and c_lower is not None and c_limit is not None:
            scope = "from this start" if self.run.instance.radius is None else "with this start and radius"
            lower, limit = round_outward(c_lower, 4)[0], round_outward(c_limit, 4)[1]
            return f"The theorem does not apply {scope}: c >= {lower}, and it needs c < {limit}."
        if refuted := [name for name, verdict in verdicts.items() if verdict is Verdict.REFUTED]:
            return f"The theorem does not apply: its hypotheses fail ({', '.join(refuted)})."
        if combine(verdicts.values()) is Verdict.PROVED:
            return "The theorem applies: its hypotheses are proved."
        if self.verdict is Verdict.CONDITIONAL:
            return "The theorem applies if the assumed hypotheses hold."
        if self.verdict is Verdict.REFUTED and not self.is_declared_gamma_refuted:
            return "The theorem does not apply: the run contradicts its conclusions."
        return "Whether the theorem applies is undecided."

    @property
    def summary(self) -> list[str]:
        """What the run shows, and whether the theorem applies. It is empty without x_true."""
        if self.run.instance.x_true is None:
            return []
        if self.run_constant_balls.inverse_gamma is None:
            return [self._summarize_theorem()]
        scope = f"up to index {self.run.index}, " * (self.run.status is Status.SOLVE_UNVERIFIED)
        return [f"{scope}{summarize_run_constants(self.run_constant_balls)}.".capitalize(), self._summarize_theorem()]

    def render_summary(self) -> Iterator[str]:
        heading, *statements = self.run.render_summary()
        yield from (heading, f"Verdict: {self.verdict}. {self.statement}", *self.summary, *statements)

    def build_hypothesis_table(self) -> Table:
        rows = [[name, finding.verdict, finding.reason] for name, finding in self.hypotheses.findings.items()]
        return Table(("hypothesis", "verdict", "why"), rows)

    def build_lemma_table(self) -> Table:
        rows: list[list[Cell]] = [
            [name, lemma.premises, lemma.conclusion, lemma.smallest_margin, lemma.reason]
            for name, lemma in self.lemmas.items()
        ]
        return Table(("lemma", "premises", "conclusion", "smallest margin", "note"), rows)

    def find_unproved_hypothesis_links(self) -> Iterator[NamedLink]:
        for name, finding in self.hypotheses.findings.items():
            yield from ((name, StepLink(None, link)) for link in finding.links if link.verdict is not Verdict.PROVED)

    def render_tables(self) -> Iterator[str | Table]:
        yield self.build_hypothesis_table()
        yield self.build_lemma_table().drop_columns("note")
        yield from (f"{name}: {lemma.reason}." for name, lemma in self.lemmas.items() if lemma.reason)
        if link_blocks := list(render_links(self.lemmas.values(), self.find_unproved_hypothesis_links())):
            yield from (*link_blocks, *LINK_LEGEND)

    def render_blocks(self) -> Iterator[str | Table]:
        yield from self.render_summary()
        yield from self.advice
        yield from self.render_tables()
