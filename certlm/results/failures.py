"""Why a verification is not proved: the unproved links, with both sides and the margin."""

from collections.abc import Iterator

from certlm.results.links import find_failed_links, select_first_occurrences
from certlm.results.table import Cell, Renderable, Table
from certlm.results.verification import Verification
from certlm_lemmas import Verdict


class Failures(Renderable):
    def __init__(self, result: Verification) -> None:
        self.result = result

    def render_blocks(self) -> Iterator[str | Table]:
        yield from self.result.render_summary()
        for name, finding in self.result.hypotheses.findings.items():
            if finding.verdict is not Verdict.PROVED:
                yield f"The hypothesis {name} is {finding.verdict}: {finding.reason}"
        failed_links = [*self.result.find_unproved_hypothesis_links(), *find_failed_links(self.result.lemmas.values())]
        rows: list[list[Cell]] = [
            [f"{name} {link.name}", step, link.statement, link.left, link.right, link.margin, link.verdict]
            for name, (step, link) in select_first_occurrences(failed_links)
        ]
        if rows:
            yield Table(("link", "first step", "statement", "left", "right", "margin", "verdict"), rows)
