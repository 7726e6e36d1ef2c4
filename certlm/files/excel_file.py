"""Excel workbooks, through openpyxl. A sheet becomes a tab-separated table with one line for each row."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

lazy import openpyxl

from certlm import limits
from certlm.errors import InputError
from certlm.files.binary_arrays import check_declared_size, check_expanded_size, convert_library_errors, select_name
from certlm.files.tables.cells import NUMBER


def read_sheet_text(path: Path, name: str | None, decimal: str, *, keep_column_indices: bool) -> str:
    """Return the sheet `name` or the only numeric one. Unless `keep_column_indices`, drop empty leading columns."""
    # openpyxl warns about styles and extensions, which do not affect values.
    with (
        path.open("rb") as stream,
        convert_library_errors("an .xlsx workbook"),
        warnings.catch_warnings(action="ignore"),
    ):
        with zipfile.ZipFile(stream) as archive:
            check_expanded_size(sum(member.file_size for member in archive.infolist()))
        with (
            closing(openpyxl.load_workbook(stream, read_only=True, keep_links=False)) as formulas,
            closing(openpyxl.load_workbook(stream, read_only=True, keep_links=False, data_only=True)) as values,
        ):
            names = [sheet.title for sheet in formulas.worksheets if _has_numbers(sheet)]
            name = select_name(names, name, "numeric sheet", path.name)
            rows, valueless_cells = [], set()
            for row in _iterate_rows(values[name]):
                rows.append([_format_cell(cell, decimal) for cell in row])
                valueless_cells |= {cell.coordinate for cell in row if _may_be_uncached_formula(cell)}
            if valueless_cells:
                _check_cached_values(formulas[name], valueless_cells)
    return _join_rows(rows, keep_column_indices)


def _iterate_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers declare a wrong range, which would truncate the sheet
    cell_count = 0
    for row_count, row in enumerate(islice(sheet.iter_rows(), limits.DIMENSION + 1), 1):
        check_declared_size((row_count,), cell_count := cell_count + len(row))
        yield row


def _has_numbers(sheet: Any) -> bool:
    return any(
        cell.data_type == "f" or NUMBER.fullmatch(str(cell.value).strip())
        for row in _iterate_rows(sheet)
        for cell in row
    )


def _may_be_uncached_formula(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _check_cached_values(sheet: Any, valueless_cells: set[str]) -> None:
    for row in _iterate_rows(sheet):
        for cell in row:
            if cell.data_type == "f" and cell.coordinate in valueless_cells:
                fix = "open the workbook in Excel or LibreOffice and save it"
                raise InputError(f"cell {cell.coordinate} has a formula without a cached value; {fix}")


def _format_cell(cell: Any, decimal: str) -> str:
    """For a float, str gives the shortest decimal that rounds to it: the typed one, up to 15 significant digits."""
    if cell.value is None:
        return ""
    if cell.is_date:
        return f"{cell.value} (a date or time in {cell.coordinate})"
    if cell.data_type == "n":
        return str(cell.value).replace(".", decimal)
    text = " ".join(str(cell.value).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _join_rows(rows: list[list[str]], keep_column_indices: bool) -> str:
    start, stop = limits.DIMENSION, 0
    for row in rows:
        indices = [index for index, cell in enumerate(row) if cell]
        if len(indices) > 1 or (indices and NUMBER.match(row[indices[0]])):  # otherwise a title
            start = min(start, indices[0])
        stop = max(stop, indices[-1] + 1 if indices else 0)
    check_declared_size((), stop * len(rows))
    start = 0 if keep_column_indices or start >= stop else start
    return "\n".join("\t".join((row + [""] * stop)[start:stop]) if any(row) else "" for row in rows)
