"""Results as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence

from certlm.results.table import Cell, Table, format_cell

_MAX_ROWS = 400  # GitHub drops a job summary of more than 1 MiB
# All ASCII punctuation but commas, and the points and hyphens that cannot start a list or a link.
_MARKUP = re.compile(r"[!-+/:-@\[-`{-~]|(?<![0-9A-Za-z])-|(?<![0-9])\.|\.(?![0-9])")


def _escape_cell(cell: Cell) -> str:
    return _MARKUP.sub(r"\\\g<0>", format_cell(cell).strip())


def _render_row(cells: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(_escape_cell, cells))} |"


def _render_table(table: Table) -> str:
    rule = "|---" * len(table.headings) + "|"
    return "\n".join([_render_row(table.headings), rule, *map(_render_row, table.truncate_rows(_MAX_ROWS).rows)])


def render_markdown(heading: str, blocks: Iterable[str | Table]) -> str:
    parts = (_escape_cell(block) if isinstance(block, str) else _render_table(block) for block in blocks)
    return "\n\n".join([f"## {_escape_cell(heading)}", *parts]) + "\n"
