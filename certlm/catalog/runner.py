"""Runs the catalog, and compares each case's actual results with the expected ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certlm import catalog
from certlm.api.lemma_checks import LemmaChecks, list_checks
from certlm.catalog.cases import CASES, Case
from certlm.core.verdicts.lemma_checks import LEMMAS, get_all_links
from certlm.results.table import IS_VERBOSE, Cell, Heading, Renderable, Table
from certlm.results.verification import Verification
from certlm_lemmas import Verdict, combine


@dataclass(frozen=True, eq=False)
class CaseResult:
    case: Case
    result: Verification | LemmaChecks

    @cached_property
    def actual(self) -> dict[str, Any]:
        """The value of every key that `Case.expected` may contain."""
        result, actual = self.result, dict[str, Any]()
        if isinstance(result, Verification):
            actual |= result.hypotheses.verdicts | {name: lemma.conclusion for name, lemma in result.lemmas.items()}
            actual |= {"status": result.run.status, "index": result.run.index, "verdict": result.verdict}
            actual["hypotheses"] = combine(result.hypotheses.verdicts.values())
        else:
            actual |= {name: check.conclusion_verdict for name, check in result.items()}
        links: dict[str, list[Verdict]] = {}
        for link in (link for check in list_checks(result) for link in get_all_links(check)):
            links.setdefault(link.name, []).append(link.verdict)
        return {name: combine(verdicts) for name, verdicts in links.items()} | actual

    @property
    def mismatches(self) -> list[str]:
        comparisons = ((name, self.actual.get(name), expected) for name, expected in self.case.expected.items())
        return [f"{name} is {actual}, not {expected}" for name, actual, expected in comparisons if actual != expected]

    @property
    def title(self) -> str:
        return (self.result.run.instance.title if isinstance(self.result, Verification) else "") or self.case.purpose

    def build_row(self) -> list[Cell]:
        status, index, verdict = (self.actual.get(key) for key in ("status", "index", "verdict"))
        outcome = "FAIL" if self.mismatches else "pass"
        return [self.case.name, self.title, status or "(one step)", index, verdict, outcome]

    def build_lemma_row(self) -> list[Cell]:
        cells = [self.actual.get(name) for name in ("hypotheses", *LEMMAS)]
        return [self.case.name, *(None if cell is Verdict.NOT_APPLICABLE else cell for cell in cells)]


class CatalogReport(Renderable):
    def __init__(self, cases: Iterable[Case] = CASES, progress: Callable[[str], None] = lambda name: None) -> None:
        self.case_results: list[CaseResult] = []
        for case in cases:
            progress(case.name)
            self.case_results.append(CaseResult(case, case.result()))
        self.failures = [outcome for outcome in self.case_results if outcome.mismatches]

    def render_blocks(self) -> Iterator[str | Table]:
        case_count = len(self.case_results)
        yield Heading(f"{case_count - len(self.failures)} of {case_count} cases show what they are there to show.")
        for outcome in self.failures:
            yield f"{outcome.case.name}: {'; '.join(outcome.mismatches)}"
        headings = ("case", "title", "status", "index", "verdict", "test")
        if problems := [outcome for outcome in self.case_results if outcome.case.name in catalog.NAMES]:
            yield Heading("Problems for which the theorem holds")
            yield Table(headings, [outcome.build_row() for outcome in problems]).drop_columns("status")
        if rows := [outcome.build_row() for outcome in self.case_results if outcome not in problems]:
            yield Heading("Edge cases; one that drops a hypothesis passes if the expected claims are refuted")
            yield Table(headings, rows).drop_columns("verdict")
        if IS_VERBOSE.get():
            yield Heading("The conclusions of the lemmas; - is not applicable")
            lemmas = (name.split("_")[0] for name in LEMMAS)
            yield Table(("case", "hypotheses", *lemmas), [outcome.build_lemma_row() for outcome in self.case_results])
        if names := [
            outcome.case.name
            for outcome in self.case_results
            if isinstance(outcome.result, Verification) and outcome.result.run.instance.x_space.dimension == "infinite"
        ]:
            yield f"Infinite-dimensional problems: {', '.join(names)}. Every other case is finite-dimensional."
