"""Results as sentences and tables, shared by the terminal, notebooks and reports."""

import html
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from flint import arb, fmpq

from certlm.core.arithmetic.rounding import format_enclosure
from certlm_lemmas import Check
lazy from certlm.results.terminal import format_blocks

Cell = str | int | arb | fmpq | None
IS_VERBOSE = ContextVar("is_verbose", default=False)  # whether `render_blocks` yields every link and row


class Heading(str):
    """A sentence that starts a section."""


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters in `text`, which a terminal would interpret."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def format_cell(cell: Cell) -> str:
    return escape_control_characters(str(cell)) if isinstance(cell, str | int) else format_enclosure(cell)


@dataclass(frozen=True, eq=False)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def truncate_rows(self, max_rows: int) -> Table:
        if len(self.rows) <= max_rows:
            return self
        ellipsis_row = ["..."] + [""] * (len(self.headings) - 1)
        return Table(self.headings, [*self.rows[: max_rows // 2], ellipsis_row, *self.rows[-(max_rows // 2) :]])

    def abbreviate_rows(self, max_rows: int) -> Table:
        """`truncate_rows`, except in verbose output."""
        return self if IS_VERBOSE.get() else self.truncate_rows(max_rows)

    def drop_columns(self, *headings: str) -> Table:
        indices = [index for index, heading in enumerate(self.headings) if heading not in headings]
        return Table([self.headings[i] for i in indices], [[row[i] for i in indices] for row in self.rows])

    def format_rows(self) -> list[list[str]]:
        return [[format_cell(cell) for cell in row] for row in (self.headings, *self.rows)]

    def __str__(self) -> str:
        return format_blocks([self])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f'<{tag} style="text-align:left">{html.escape(text)}</{tag}>' for text in row)
            for tag, row in zip(["th"] + ["td"] * len(self.rows), self.format_rows(), strict=True)
        )
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


class Renderable:
    """A result that prints as text, and shows as tables in a notebook."""

    def render_blocks(self) -> Iterable[str | Table]:
        raise NotImplementedError

    def format_text(self, *, verbose: bool = False, width: int | None = None) -> str:
        """`verbose` adds every link and row. `width` defaults to the terminal's, or to 100 without one."""
        with IS_VERBOSE.set(verbose):
            return format_blocks(self.render_blocks(), width)

    def __str__(self) -> str:
        return self.format_text()

    def _repr_html_(self) -> str:
        return "".join(map(_format_html_block, self.render_blocks()))


def _format_html_block(block: str | Table) -> str:
    if isinstance(block, Table):
        return block._repr_html_()
    return ("<p><strong>{}</strong></p>" if isinstance(block, Heading) else "<p>{}</p>").format(html.escape(block))


def render_check(check: Check) -> list[str | Table]:
    """Every premise and link of one lemma, with both sides and the margin."""
    links = [link for link in check.links if link not in check.conclusions]
    parts = (("premise", check.premises), ("link", links), ("conclusion", check.conclusions))
    rows: list[list[Cell]] = [
        [part, link.name, link.statement, link.left, link.right, link.margin, link.verdict, link.how]
        for part, members in parts
        for link in members
    ]
    return [
        f"{check.lemma}: premises {check.premises_verdict}, conclusion {check.conclusion_verdict}",
        Table(("part", "name", "statement", "left", "right", "margin", "verdict", "how"), rows),
    ]
