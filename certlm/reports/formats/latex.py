"""A table as LaTeX, for \\input. An enclosure is an interval, rounded outward."""

import re
from collections.abc import Sequence

from flint import arb, fmpq

from certlm.core.arithmetic.rounding import round_outward
from certlm.reports.formats.csv import NUMERAL
from certlm.results.table import Cell, Table, escape_control_characters

DIGITS = 4
_PAGE_ROWS, _MAX_ROWS, _MAX_CELL_LENGTH = 40, 2000, 45
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at the start of a row, \\ would take them as its own
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)


def _format_number(decimal: str) -> str:
    mantissa, _, exponent = decimal.replace("Infinity", r"\infty").partition("e")
    return rf"{mantissa}{{\cdot}}10^{{{int(exponent)}}}" if exponent else mantissa


def _format_cell(cell: Cell) -> str:
    if cell is None:
        return "--"
    if isinstance(cell, arb | fmpq):
        low, high = map(_format_number, round_outward(cell, DIGITS))
        return f"${low}$" if low == high else f"$[{low}, {high}]$"
    if NUMERAL.fullmatch(text := escape_control_characters(str(cell))):
        return f"${_format_number(text)}$"
    return re.sub(r"([-',])(?=\1)", r"\1{}", text.translate(_ESCAPES))  # doubled, these would join into one sign


def _get_column_specifier(cells: Sequence[Cell], columns: int) -> str:
    if any(isinstance(cell, str) and len(cell) > _MAX_CELL_LENGTH for cell in cells):
        return rf"p{{{0.7 if columns == 2 else 0.5 if columns == 3 else 0.25}\linewidth}}"
    return "r" if all(isinstance(cell, int) for cell in cells) else "l"


def render_latex(table: Table) -> str:
    """A table with more than _PAGE_ROWS rows is a longtable. No other package is required."""
    rows, column_count = table.truncate_rows(_MAX_ROWS).rows, len(table.headings)
    environment = "longtable" if len(rows) > _PAGE_ROWS else "tabular"
    columns = "".join(_get_column_specifier([row[i] for row in rows], column_count) for i in range(column_count))
    head, *body = (" & ".join(map(_format_cell, row)) + r" \\" for row in (table.headings, *rows))
    rule = r"\hline\endhead" if environment == "longtable" else r"\hline"
    opening, closing = rf"\begin{{{environment}}}{{{columns}}}", rf"\end{{{environment}}}"
    return "\n".join([opening, r"\hline", head, rule, *body, r"\hline", closing, ""])
