"""Parser for delimited text tables. Ambiguous input raises InputError with the line number."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certlm import limits
from certlm.errors import InputError
from certlm.files.tables import layout
from certlm.files.tables.cells import SKIP_HINT, Row, detect_decimal_mark, is_plain_block, parse_cell, parse_plain_cells
from certlm.files.tables.rows import SEPARATORS, detect_separator, partition_lines, split_comments, split_rows

_SINGLE_NUMBER = re.compile(r"[+-]?(\d+(,\d+)?([eE][+-]?\d+)?|[1-9]\d{0,2}([,. ]\d{3})+([.,]\d+)?|\d{1,3}\.\d+)")
_NON_DATA_LINE = re.compile(r"\n[ \t,;|]*+(?=[\n#%/]|\Z)")
_MAX_EXTRA_LINES = 1000  # titles, comments and empty rows in a table of limits.DIMENSION rows
_SAMPLE_LINES = 32  # at each end of a table


class _Options(NamedTuple):
    column: str | int | None
    separator: str | None
    decimal: str | None
    skip: int | None


class _Table(NamedTuple):
    body: list[Row]
    width: int
    selection: slice  # of the cells of a row
    separator: str
    decimal: str


def parse_table(
    text: str, column: str | int | None, separator: str | None, decimal: str | None, skip: int | None
) -> NDArray[Any]:
    """Return the table, or only `column`, as a 2-D array of fmpq."""
    if separator not in (None, *SEPARATORS) or decimal not in (None, ".", ",") or (skip or 0) < 0:
        raise InputError(f'separator must be one of {SEPARATORS}, decimal "." or ",", and skip at least 0')
    options = _Options(column, separator, decimal, skip)
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{MINUS SIGN}", "-")
    _check_row_count(text, options)
    _check_cell_count(text)
    lines = text.split("\n")
    values = _parse_plain_table(lines, options)
    return _convert_table(_analyze_table(dict(enumerate(lines, 1)), options)) if values is None else values


def _parse_plain_table(lines: list[str], options: _Options) -> NDArray[Any] | None:
    """Fast path: analyze only both ends of the table. Return None unless all lines between are plain decimals."""
    start, stop = _SAMPLE_LINES, len(lines) - _SAMPLE_LINES
    if start >= stop or (options.skip or 0) >= start:
        return None
    try:
        sample = _analyze_table(dict(enumerate(lines[:start], 1)) | dict(enumerate(lines[stop:], stop + 1)), options)
        sample_values = _convert_table(sample)
    except InputError:  # the other lines may resolve an ambiguity, or contain an earlier error
        return None
    is_mark_ambiguous = sample.separator == ";" or any("," in cell for row in sample.body for cell in row.cells)
    # The block overlaps the sample by one row at each end, so the sample represents its format.
    block = "\n".join(lines[start - 1 : stop + 1]) + "\n"
    if is_mark_ambiguous or sample.decimal != "." or not is_plain_block(block, sample.separator, sample.width):
        return None
    cells = "\n".join(lines[start:stop]).replace(sample.separator, " ")
    if options.column is not None:
        cells = " ".join(cells.split()[sample.selection.start :: sample.width])
    values = parse_plain_cells(cells + " ").reshape(stop - start, -1)
    head_row_count = sum(row.line_number <= start for row in sample.body)
    return np.concatenate([sample_values[:head_row_count], values, sample_values[head_row_count:]])


def _convert_table(table: _Table) -> NDArray[Any]:
    cells = [cell for row in table.body for cell in row.cells[table.selection]]
    block = "\n".join(cells) + "\n"
    if table.decimal == ",":  # a decimal point becomes a comma, which is not plain
        block = block.translate(str.maketrans(",.", ".,"))
    if block.count("\n") == len(cells) and is_plain_block(block, ",", 1):
        return parse_plain_cells(block).reshape(len(table.body), -1)
    values = (parse_cell(cell, table.decimal, row) for row in table.body for cell in row.cells[table.selection])
    return np.fromiter(values, dtype=object).reshape(len(table.body), -1)


def _analyze_table(lines: dict[int, str], options: _Options) -> _Table:
    """Locate and validate the data rows in `lines`, which maps line numbers to text."""
    column = options.column
    content, comments = partition_lines(lines, options.skip or 0)
    separator = options.separator or detect_separator(list(content.values()), options.decimal)
    rows = split_rows(content, separator)
    for row in layout.find_rows_in_comments(rows, comments, separator):
        content[row.line_number] = comments.pop(row.line_number)
        rows.append(row)
    rows.sort()
    start = layout.find_data_start(rows, column)
    preamble, body = rows[:start], rows[start:]
    if layout.has_row_names(preamble, body, content):
        if isinstance(column, int):
            cause = "omits the column of row names, so a column number is ambiguous; give the column by name"
            raise preamble[-1].make_skip_error(content[preamble[-1].line_number], cause)
        body = [Row(row.line_number, row.cells[1:], max(row.width - 1, 1)) for row in body]

    # numpy.savetxt writes the header as a comment.
    ignored = {n: line.lstrip("#%/ ") for n, line in lines.items() if n < body[0].line_number and n not in content}
    comment_rows = split_comments(ignored, separator)
    header: Row | None
    if isinstance(column, str):
        header, column = layout.find_named_column(column, preamble or comment_rows, body[0], separator)
        layout.check_unit_rows(preamble, header)
    else:
        header = layout.find_header(preamble, body[0], separator)
    width = header.width if header else max(row.width for row in body)

    if not options.separator and options.decimal != "," and not (header and header.width > 1):
        _check_separator_ambiguity(body, content)
    if options.skip is None and not header and layout.may_start_with_header(body):
        line_number = body[0].line_number
        cause = f"may be a header (set skip = {line_number}) or data (correct it, or set skip = {line_number - 1})"
        raise body[0].make_error(content[line_number], cause)
    if options.skip is None and isinstance(options.column, int):
        layout.check_leading_metadata(body, header, lines)
    if header and column is None and not header.cells[0]:
        cause = "leaves the first column unnamed, so it may number the rows; set column, or name or delete that one"
        raise header.make_error(content[header.line_number], cause)
    _check_row_widths(body, width, content)
    if column is not None and not 0 <= column < width:
        raise InputError(f"has no column {column}; its columns count from 0 to {width - 1}")
    if width == 1:
        layout.check_missing_values(body, header, lines)
    elif column is not None:
        layout.check_trailing_summary(body, lines)
    selection = slice(width) if column is None else slice(column, column + 1)
    return _Table(body, width, selection, separator, options.decimal or detect_decimal_mark(body, selection, separator))


def _check_row_count(text: str, options: _Options) -> None:
    """Enforce limits.DIMENSION on the data rows, tokenizing only the first lines."""
    line_count = text.count("\n") + 1
    if line_count <= limits.DIMENSION:
        return
    if line_count - 1 > (max_line_count := limits.DIMENSION + _MAX_EXTRA_LINES):
        raise InputError(f"has more than {max_line_count} lines, which is the limit")
    *first_lines, remainder = text.split("\n", _MAX_EXTRA_LINES + 2)
    content, _ = partition_lines(dict(enumerate(first_lines, 1)), options.skip or 0)
    separator = options.separator or detect_separator(list(content.values()), options.decimal)
    rows = split_rows(content, separator, strict=False)
    row_count = len(rows) - layout.find_data_start(rows, options.column) if rows else 0
    row_count += line_count - len(first_lines) - sum(1 for _ in _NON_DATA_LINE.finditer("\n" + remainder))
    if rows and row_count > limits.DIMENSION:
        raise InputError(f"has more than {limits.DIMENSION} data rows, which is the limit")


def _check_cell_count(text: str) -> None:
    """Enforce the limits on memory before `text` is tokenized."""
    line_count = text.count("\n")
    space_count = sum(text.count(f"{character} ") for character in "0123456789.") if " " in text else 0
    separator_count = max(space_count, *map(text.count, ";|\t,"))
    if separator_count + line_count > limits.ENTRIES or separator_count > (line_count + 1) * limits.DIMENSION:
        raise InputError(f"is past the limit of {limits.ENTRIES} cells in all, or of {limits.DIMENSION} in a row")
    exponents = (match[1] for letter in "eEdD" for match in re.finditer(letter + r"[+-]?+0*+(\d{3,5})\b", text))
    if sum(map(int, exponents)) > limits.FILE_BYTES:
        raise InputError(f"its exponents add up to more than {limits.FILE_BYTES} digits, which is the limit")


def _check_row_widths(body: list[Row], width: int, content: dict[int, str]) -> None:
    for row in body:
        if not row.width <= width <= len(row.cells):
            cause = f"has {row.width} cells, but the table has {width} columns; correct it, or set separator"
            raise row.make_error(content[row.line_number], f"{cause}; {SKIP_HINT.format(body[0].line_number)}")


def _check_separator_ambiguity(body: list[Row], content: dict[int, str]) -> None:
    split_row = next((row for row in body if row.width > 1), None)
    if split_row and all(_SINGLE_NUMBER.fullmatch(content[row.line_number].strip()) for row in body):
        cause = 'may be one number or several; set separator for several, decimal = "," for a decimal comma'
        raise split_row.make_error(content[split_row.line_number], f"{cause}, or remove the thousands separators")
