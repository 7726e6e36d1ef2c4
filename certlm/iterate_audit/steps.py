"""The results for one external iterate and one external step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from certlm.core.verdicts.lemma_checks import Checks
from certlm.results.interval import Interval, get_ball
from certlm.results.links import render_step_checks
from certlm.results.table import Cell, Heading, Renderable, Table
from certlm_lemmas import Verdict

QUANTITIES = {
    "distance": "distance from the exact step",
    "relative_distance": "the same, over the exact step's length",
    "alpha": "exact forcing root",
    "alpha_distance": "distance of the given alpha from it",
    "alpha_relative_distance": "the same, over the root",
    "forcing_ratio": "|r - T h| / |r|",
    "forcing_gap": "the same, less sigma",
}


class IterateResult(NamedTuple):
    """`passes` is the verdict on the discrepancy test, which is not applicable outside U."""

    passes: Verdict
    residual: Interval | None = None
    note: str = ""


@dataclass(frozen=True, eq=False)
class IterateStepResult(Renderable):
    """The step from row `index` to the next. An undefined or unproved quantity is None; see `note`."""

    index: int
    has_exact_step: Verdict
    conclusions: Verdict
    note: str = ""
    checks: Checks = field(default_factory=dict, repr=False)
    in_range: Verdict = Verdict.NOT_APPLICABLE
    distance: Interval | None = None
    relative_distance: Interval | None = None
    alpha: Interval | None = None
    alpha_distance: Interval | None = None
    alpha_relative_distance: Interval | None = None
    forcing_ratio: Interval | None = None
    forcing_gap: Interval | None = None

    def get_cell(self, quantity: str) -> Cell:
        return get_ball(getattr(self, quantity))

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(f"Step {self.index} of the iterates{self.note and ': '}{self.note}")
        yield Table(("quantity", "enclosure"), [[text, self.get_cell(name)] for name, text in QUANTITIES.items()])
        yield from render_step_checks(self.checks)
