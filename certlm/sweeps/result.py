"""The result type of a sweep."""

from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from flint import arb

from certlm.core.arithmetic.stable_rounding import parse_decimal_bounds
from certlm.results.table import Cell, Heading, Renderable, Table
from certlm.sweeps.sweep_file import Enclosure, SweepPoint, read_points
from certlm_lemmas import Verdict


class Sweep(Renderable):
    """`points` is sorted by constants, sigma, tau and seed, and then by decreasing delta."""

    def __init__(self, name: str, title: str, points: Iterable[SweepPoint], dimension: str) -> None:
        self.name, self.title, self.points, self.dimension = name, title, sorted(points, key=_get_sort_key), dimension

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r}: {self.statement}>"

    @property
    def statement(self) -> str:
        counts = Counter(point.verdict or "failed" for point in self.points)
        parts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        return f"{len(self.points)} point{'s' * (len(self.points) != 1)}: {parts or 'none has finished'}."

    def build_table(self) -> Table:
        names = list(dict.fromkeys(name for point in self.points for name in point.constants))
        rows: list[list[Cell]] = [
            [
                *(point.constants.get(name) for name in names),
                *(point.sigma, point.tau, point.seed, point.delta, point.status, point.index),
                *map(_to_ball, (point.bound, point.error, point.residual)),
                point.verdict or "failed",
            ]
            for point in self.points
        ]
        results = ("status", "index", "bound B", "error", "residual", "verdict")
        return Table((*names, "sigma", "tau", "seed", "delta", *results), rows)

    def render_blocks(self) -> Iterator[str | Table]:
        yield Heading(f"{self.title or self.name}: a sweep of {self.dimension}-dimensional problems")
        yield self.statement
        table = self.build_table()
        # A parameter or status that all points share is stated once, so that the table fits a terminal.
        shared_values = {
            heading: cells[0]
            for heading, *cells in zip(table.headings, *table.rows, strict=True)
            if heading in ("sigma", "tau", "seed", "status") and len(set(cells)) == 1
        }
        if pairs := [f"{heading} = {value}" for heading, value in shared_values.items() if value is not None]:
            yield f"At every point, {', '.join(pairs)}."
        yield table.drop_columns(*shared_values)
        yield from self.render_notes()

    def render_notes(self) -> Iterator[str | Table]:
        if failures := [
            [format_point_label(point), point.failure] for point in self.points if point.failure is not None
        ]:
            yield Table(("failed point", "why"), failures)
        if any(point.bound_verdict is Verdict.CONDITIONAL for point in self.points):
            yield "Where a hypothesis is only assumed, B rests on that assumption."
        if any(point.verdict not in (None, Verdict.PROVED, Verdict.CONDITIONAL) for point in self.points):
            yield Table(("point", "not proved"), _list_unproved_points(self.points))


def read_sweep(path: str | Path) -> Sweep:
    """Every point in a stored sweep. The file is a record, not a certificate: nothing is checked again."""
    header, points = read_points(path)
    return Sweep(header.name, header.title, points, header.dimension)


def format_point_label(point: SweepPoint) -> str:
    values = {"sigma": point.sigma, "tau": point.tau, "seed": point.seed, "delta": point.delta}
    pairs = [*point.constants.items(), *values.items()]
    return ", ".join(f"{name} = {value}" for name, value in pairs if value is not None)


def _list_unproved_points(points: list[SweepPoint]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for point in points:
        lemmas = {f"{name} {part}": verdict for name, parts in point.lemmas.items() for part, verdict in parts.items()}
        for verdicts in (point.hypotheses, lemmas):  # an unproved lemma usually follows from an unproved hypothesis
            if unproved := [f"{k} is {v}" for k, v in verdicts.items() if v in (Verdict.REFUTED, Verdict.UNDECIDED)]:
                rows.append([format_point_label(point), ", ".join(unproved)])
                break
    return rows


def _get_sort_key(point: SweepPoint) -> tuple[Any, ...]:
    constants = [(name, _parse_float(text), text) for name, text in sorted(point.constants.items())]
    seed = -1 if point.seed is None else point.seed
    return constants, Decimal(point.sigma), Decimal(point.tau), seed, -Decimal(point.delta)


def _parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0


def _to_ball(enclosure: Enclosure | None) -> arb | None:
    return None if enclosure is None else parse_decimal_bounds(enclosure)
