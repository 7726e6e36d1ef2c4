"""The rows of the page's table of steps against lemmas."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from certlm.core.verdicts.lemma_checks import LEMMAS
from certlm.reports.report_data import ReportData
from certlm.results.run import Step
from certlm.results.table import Table, render_check
from certlm_lemmas import Verdict, combine

MAX_EXPANDED_STEPS, _STEPS_PER_END, _MAX_CHANGES = 150, 20, 40


class Row(NamedTuple):
    """One step with its links, or a range of steps with the weakest of their verdicts."""

    first: int
    last: int
    verdicts: list[tuple[Verdict, Verdict]]  # of the premises and the conclusion, for each lemma
    step: Step | None = None
    blocks: list[str | Table] | None = None


def build_step_rows(data: ReportData, all_steps: bool) -> Iterator[Row]:
    steps = {step.index: step for step in data.run.steps}
    expanded = set(data.checks) if all_steps or len(steps) <= MAX_EXPANDED_STEPS else _select_expanded_steps(data)
    for is_expanded, group in groupby(data.checks, expanded.__contains__):
        indices = list(group)
        if not is_expanded:
            yield Row(indices[0], indices[-1], _combine_verdicts(data, indices))
            continue
        for n in indices:
            blocks = [block for check in data.checks[n].values() for block in render_check(check)]
            yield Row(n, n, _combine_verdicts(data, [n]), steps.get(n), blocks)


def _combine_verdicts(data: ReportData, indices: list[int]) -> list[tuple[Verdict, Verdict]]:
    columns = ([data.checks[n][name] for n in indices if name in data.checks[n]] for name in LEMMAS)
    return [
        (combine(check.premises_verdict for check in checks), combine(check.conclusion_verdict for check in checks))
        for checks in columns
    ]


def _select_expanded_steps(data: ReportData) -> set[int]:
    """Both ends, the steps where a verdict changes, and each lemma's smallest margin and first unproved link."""
    indices = list(data.checks)
    changes = (next(group) for _, group in groupby(indices, lambda n: _combine_verdicts(data, [n])))
    lemmas = data.verification.lemmas.values() if data.verification else ()
    links = [link for lemma in lemmas for link in (lemma.closest, lemma.obstacle, *lemma.refuted_links[:1])]
    link_steps = (link.step for link in links if link is not None and link.step is not None)
    return {*indices[:_STEPS_PER_END], *indices[-_STEPS_PER_END:], *islice(changes, _MAX_CHANGES), *link_steps}
