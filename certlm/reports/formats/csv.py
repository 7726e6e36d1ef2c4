"""A table as CSV. An enclosure takes two columns, rounded outward."""

import csv
import io
import re
from decimal import Decimal

from flint import arb, fmpq

from certlm.core.arithmetic.rounding import round_outward
from certlm.results.table import Cell, Table, escape_control_characters

DIGITS = 17
NUMERAL = re.compile(r"-?[0-9]{1,50}(\.[0-9]{1,50})?(e[-+]?[0-9]{1,5})?")
# These keep their two columns where they are empty, so that a file's headings do not depend on how its run ended.
_ENCLOSURES = ("residual", "alpha", "step length", "margin", "smallest margin", "bound B", "error")


def _encode_cell(cell: Cell) -> str | int | Decimal | None:
    if cell is None or isinstance(cell, int):
        return cell
    if NUMERAL.fullmatch(text := escape_control_characters(str(cell))):
        return Decimal(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it


def _encode_endpoints(cell: Cell) -> list[Decimal | None]:
    return list(map(Decimal, round_outward(cell, DIGITS))) if isinstance(cell, arb | fmpq) else [None, None]


def _is_enclosure_column(heading: str, cells: list[Cell]) -> bool:
    first = next((cell for cell in cells if cell is not None), None)
    return heading in _ENCLOSURES if first is None else isinstance(first, arb | fmpq)


def render_csv(table: Table) -> str:
    columns: list[list[str | int | Decimal | None]] = []
    for index, heading in enumerate(table.headings):
        cells = [row[index] for row in table.rows]
        if _is_enclosure_column(heading, cells):
            endpoints = list(map(_encode_endpoints, cells))
            columns.append([_encode_cell(f"{heading} lower"), *(lower for lower, _ in endpoints)])
            columns.append([_encode_cell(f"{heading} upper"), *(upper for _, upper in endpoints)])
        else:
            columns.append(list(map(_encode_cell, [heading, *cells])))
    stream = io.StringIO()
    csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue()
