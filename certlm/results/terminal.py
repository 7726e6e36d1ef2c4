"""The layout of sentences and tables as text of a given width, on Rich."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from certlm.results.table import Heading, Table, escape_control_characters
from certlm_lemmas import Verdict

PIPE_WIDTH = 100
_MIN_WIDTH = 20
_COLUMN_GAP = 2
_INDENT = "  "
_MIN_PROSE_WIDTH = 16  # a column of sentences is unreadable below this width
_VERDICT_STYLES = {
    Verdict.PROVED: "green",
    Verdict.REFUTED: "red",
    Verdict.UNDECIDED: "yellow",
    Verdict.ASSUMED: "yellow",
    Verdict.CONDITIONAL: "yellow",
    Verdict.NOT_APPLICABLE: "dim",
}
_ENCLOSURE = re.compile(r"\[\S+, \S+\]")


def get_width(stream: TextIO | None) -> int:
    """The column count of `stream` if it is a terminal that reports one, and otherwise PIPE_WIDTH."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or PIPE_WIDTH if stream else PIPE_WIDTH
    except OSError, ValueError, AttributeError:
        return PIPE_WIDTH


def supports_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def create_console(stream: TextIO, width: int, uses_color: bool, is_terminal: bool = False) -> Console:
    """A console that interprets no markup or emoji codes, and whose width and colour ignore the environment."""
    return Console(
        file=stream,
        width=max(width, _MIN_WIDTH),
        height=25,
        color_system="standard" if uses_color else None,
        force_terminal=is_terminal,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
    )


def format_blocks(blocks: Iterable[str | Table], width: int | None = None, uses_color: bool = False) -> str:
    """`width` defaults to that of standard output. Text is wrapped and never truncated."""
    buffer = io.StringIO()
    console = create_console(buffer, width or get_width(sys.stdout), uses_color)
    previous: str | Table | None = None
    for block in blocks:
        starts_section = isinstance(block, Heading) or (isinstance(block, Table) and not isinstance(previous, Heading))
        if previous is not None and (starts_section or isinstance(previous, Table)):
            console.line()
        if isinstance(block, Table):
            for line in _lay_out_table(console, block):
                console.print(line, soft_wrap=True)
        else:
            console.print(_wrap_sentence(console, _style_sentence(block)))
        previous = block
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _style_sentence(sentence: str) -> Text:
    text = Text(escape_control_characters(sentence), style="bold" if isinstance(sentence, Heading) else "")
    if match := re.match(r"(?:Verdict|Audit): ([a-z-]+)\.", sentence):
        text.stylize(f"bold {_VERDICT_STYLES.get(match[1], '')}", *match.span())  # type: ignore[arg-type]
    return text


def _wrap_sentence(console: Console, text: Text) -> Text:
    """Continuation lines are indented, so that a user's title cannot imitate a line of the result."""
    if text.cell_len <= console.width:
        return text
    return Text(f"\n{_INDENT}").join(text.wrap(console, console.width - len(_INDENT)))


def _lay_out_table(console: Console, table: Table) -> Iterator[Text]:
    headings, *rows = texts = table.format_rows()
    widths = _fit_column_widths(list(zip(*texts, strict=True)), console.width)
    if widths is None:  # one paragraph per row
        for row in rows:
            fields = (f"{heading}: {cell}" for heading, cell in zip(headings, row, strict=True) if cell)
            yield _wrap_sentence(console, Text("; ".join(fields)))
        return
    yield from _lay_out_row(console, [Text(heading, "bold") for heading in headings], widths)
    yield from _lay_out_row(console, [Text("-" * width, "dim") for width in widths], widths)
    for cells, row in zip(table.rows, rows, strict=True):
        styles = (_VERDICT_STYLES.get(cell, "") if isinstance(cell, Verdict) else "" for cell in cells)
        yield from _lay_out_row(console, list(map(Text, row, styles, strict=True)), widths)


def _lay_out_row(console: Console, cells: Sequence[Text], widths: Sequence[int]) -> Iterator[Text]:
    wrapped_cells = (
        [cell] if cell.cell_len <= width else cell.wrap(console, width, overflow="fold")
        for cell, width in zip(cells, widths, strict=True)
    )
    for parts in zip_longest(*wrapped_cells, fillvalue=Text()):
        line = Text()
        for part, width in zip(parts, widths, strict=True):
            line.append_text(part).append(" " * (width + _COLUMN_GAP - part.cell_len))
        line.rstrip()
        yield line


def _fit_column_widths(columns: Sequence[Sequence[str]], total_width: int) -> list[int] | None:
    """Return None if the columns cannot fit without a line break inside a number or a word.

    Rich's Table is not used, because it shrinks every column alike, which splits numbers.
    """
    available_width = total_width - _COLUMN_GAP * (len(columns) - 1)
    widths = [max(1, *map(cell_len, column)) for column in columns]
    # Wrap sentences first, and enclosures only if that is not enough.
    for keeps_enclosures in (True, False):
        minima = [_get_min_width(column, keeps_enclosures, total_width) for column in columns]
        if sum(minima) <= available_width:
            while sum(widths) > available_width:
                shrinkable = (index for index, minimum in enumerate(minima) if widths[index] > minimum)
                index = max(shrinkable, key=widths.__getitem__)
                widths[index] = min(widths[index] - 1, available_width)
            return widths
    return None


def _get_min_width(column: Sequence[str], keeps_enclosures: bool, total_width: int) -> int:
    cells = column[1:]
    words = [word for text in column for word in text.split()]
    enclosures = [cell for cell in cells if _ENCLOSURE.fullmatch(cell)]
    prose_width = max((cell_len(cell) for cell in cells if cell.count(" ") > 1), default=0)
    # A digest or a path that is wider than half of the line is folded.
    word_width = min(max(map(cell_len, [*words, *enclosures * keeps_enclosures]), default=1), total_width // 2 + 8)
    return max(word_width, min(prose_width, _MIN_PROSE_WIDTH))
