"""Classification of the rows of a text table as titles, header and data. An ambiguous row raises InputError."""

import re
from itertools import groupby, pairwise, takewhile

from certlm.errors import InputError
from certlm.files.tables.cells import NUMBER, SKIP_HINT, Row
from certlm.files.tables.rows import split_comments

_INTEGER = re.compile(r"[+-]?\d+")
_MALFORMED_NUMBER = re.compile(
    r"\W*+\d.*|[\WOolI]++\d[\W\dOolIeE]*|.?\.\d+|.*\s[+-]?\d++[.,]\d++|#.+"  # ~5, 1.5 V, l.5, about 1.5, #REF!
    r"|(?i:\W*+(nan|inf|infinity|n[/.]?[ad]|null|nil|none|missing|unknown|invalid|failed|(over|under)(flow|load|range)"
    r"|ovf|ovld|bdl|lod|loq|tbd|true|false)?\W*+)"
)
_ROW_LABEL = re.compile(r"#\d+|%(?: ?[^\W\d].*)?")  # "#1", "% loss"
_UNIT = re.compile(r"\(.*\)|\[.*\]|")
_SUMMARY_LABEL = re.compile(r"(?i)(mean|average|avg|median|sum|(grand )?total|std|stdev|sd|min|max|count)\W*")
_PROSE_WORD = re.compile(r"in|is|are|of|the|and|vs\.?|versus|against|=|.+:")


def find_data_start(rows: list[Row], column: str | int | None) -> int:
    """Return the index of the first row that is all numbers, or has one and is as wide as the last row."""
    for index, row in enumerate(rows):
        is_numeric = [bool(NUMBER.fullmatch(cell)) for cell in row.cells if cell]
        is_header = isinstance(column, str) and _find_name_indices(column, row)
        is_full_width = rows[-1].width <= row.width <= len(rows[-1].cells)
        if any(is_numeric) and not is_header and (all(is_numeric) or is_full_width):
            return index
    if not rows:
        raise InputError("holds no numbers")
    cause = "is not a row of numbers, nor is any above; set separator or decimal"
    raise rows[-1].make_error(" ".join(rows[-1].cells), cause)


def has_row_names(preamble: list[Row], body: list[Row], content: dict[int, str]) -> bool:
    """Return whether the format is that of R's write.table: quoted row names, which the quoted header omits."""
    if not preamble or content[preamble[-1].line_number].count('"') != 2 * preamble[-1].width:
        return False
    return all(
        len(row.cells) == preamble[-1].width + 1
        and (line := content[row.line_number]).startswith('"')
        and line.count('"') < 2 * len(row.cells)
        for row in body
    )


def _find_name_indices(name: str, row: Row) -> list[int]:
    exact = [index for index, cell in enumerate(row.cells) if cell == name.strip()]
    return exact or [index for index, cell in enumerate(row.cells) if cell.casefold() == name.strip().casefold()]


def find_named_column(name: str, candidates: list[Row], first_row: Row, separator: str) -> tuple[Row, int]:
    """Return the header among `candidates` that contains `name`, and the index of that column."""
    headers = [row for row in candidates if _find_name_indices(name, row)]
    if not headers:
        row = candidates[-1] if candidates else first_row
        cause = f"has no column {name!r:.40}; give a name from the header, or a number counted from 0"
        raise row.make_skip_error(", ".join(row.cells), cause)
    headers = [row for row in headers if row.matches_width(first_row)] or headers[-1:]
    if separator == " ":  # a sentence splits into cells too
        sentence = headers[-1]
        headers = [row for row in headers if not any(map(_PROSE_WORD.fullmatch, row.cells[:-1]))]
        if not headers:
            cause = "may be a sentence or a header; give the column as a number counted from 0"
            raise sentence.make_error(" ".join(sentence.cells), cause)
    indices = sorted({index for row in headers for index in _find_name_indices(name, row)})
    if len(indices) > 1:
        other_line = f" together with line {headers[0].line_number}" if len(headers) > 1 else ""
        cause = f"names the columns {indices!s:.40}{other_line}; give one of these numbers as the column"
        raise headers[-1].make_error(name, cause)
    return headers[-1], indices[0]


def check_unit_rows(preamble: list[Row], header: Row) -> None:
    """Reject any row between the header and the data that is not a row of units."""
    for row in preamble:
        if row.line_number > header.line_number and not (any(row.cells) and all(map(_UNIT.fullmatch, row.cells))):
            raise row.make_skip_error(" ".join(row.cells), "is not a row of numbers; correct it")


def find_header(preamble: list[Row], first_row: Row, separator: str) -> Row | None:
    """Return the row that names the columns, if any. A malformed data row is neither a header nor a title."""
    if not preamble:
        return None
    last_row = preamble[-1]
    for row in preamble:
        for cell in row.cells if row.width == first_row.width else row.cells[:1] if row is last_row else []:
            if (cell or (row is last_row and not any(row.cells))) and _MALFORMED_NUMBER.fullmatch(cell):
                raise row.make_skip_error(cell, "is neither a number nor a name; correct it")
    has_label = any(cell and not NUMBER.fullmatch(cell) for cell in first_row.cells)
    if has_label and sum(len(row.cells) >= first_row.width for row in preamble) > 1:
        raise last_row.make_skip_error(" ".join(last_row.cells), "may be data with a missing number; correct it")
    if first_row.width == 1 and len(preamble) > 1:
        previous_row = preamble[-2]
        is_name = previous_row.line_number + 1 == last_row.line_number and previous_row.cells[0].isidentifier()
        if is_name and not _UNIT.fullmatch(last_row.cells[0]):
            raise last_row.make_skip_error(last_row.cells[0], "may be a header or a malformed number; set column")
    return last_row if last_row.width == first_row.width or (last_row.width > 1 and separator != " ") else None


def may_start_with_header(body: list[Row]) -> bool:
    """Return whether the first row differs in notation from the others, or is pandas' default header 0, 1, ..."""
    if len(body) < 2:
        return False
    first_cells = body[0].cells[: body[0].width]
    cell_pairs = zip(body[0].cells, body[1].cells, strict=False)
    if any(NUMBER.fullmatch(next_cell) and not NUMBER.fullmatch(cell) for cell, next_cell in cell_pairs):
        return True
    if not all(map(_INTEGER.fullmatch, first_cells)):
        return False
    columns = zip(*(row.cells for row in body[1:]), strict=False)
    has_integer = [any(map(_INTEGER.fullmatch, cells)) for cells in columns][: len(first_cells)]
    if first_cells == [str(index) for index in range(len(first_cells))]:
        return len(first_cells) > 2 or not all(has_integer)
    return not any(has_integer) and len(set(first_cells)) == len(first_cells)  # column names are distinct


def check_leading_metadata(body: list[Row], header: Row | None, lines: dict[int, str]) -> None:
    """Reject labelled rows, such as "Gain,10", that form a separate block above the data.

    `header` may itself be metadata, such as "Operator,Smith".
    """
    if not body[0].cells[0][:1].isalpha():
        return
    empty_row_ends_block = not header and not _is_double_spaced(body)
    for row, next_row in pairwise(body):
        if NUMBER.match(next_row.cells[0]) or (empty_row_ends_block and _precedes_empty_row(row, next_row, lines)):
            cause = f"may be metadata or data; {SKIP_HINT.format(row.line_number)}; otherwise set skip = 0"
            raise row.make_error(lines[row.line_number], cause)


def check_trailing_summary(body: list[Row], lines: dict[int, str]) -> None:
    """Reject rows, such as "Mean,0.49", that follow the data and have a label of a different type."""
    runs = [(key, next(rows)) for key, rows in groupby(body, lambda row: bool(NUMBER.match(row.cells[0])))]
    summary = runs[1][1] if [is_numeric for is_numeric, _ in runs] == [True, False] else None
    for index, (first_cell, last_cell) in enumerate(zip(body[0].cells, body[-1].cells, strict=False)):
        is_label_column = NUMBER.match(first_cell) or (index == 0 and not _SUMMARY_LABEL.fullmatch(first_cell))
        if is_label_column and _SUMMARY_LABEL.fullmatch(last_cell):
            summary = summary or body[-1]
    if summary:
        cause = "may be a summary or data; delete the row, or label it like the rows above"
        raise summary.make_error(lines[summary.line_number], cause)


def check_missing_values(body: list[Row], header: Row | None, lines: dict[int, str]) -> None:
    """Reject an empty row inside a single column: spreadsheets write a missing value that way."""
    if len(body) > 2 and _is_double_spaced(body):
        return
    for row, next_row in pairwise(body):
        if _precedes_empty_row(row, next_row, lines) and not (header and _is_double_spaced([header, *body])):
            cause = "is followed by an empty row, which may be a missing value; enter the value, or delete that row"
            raise row.make_error(lines[row.line_number], cause)


def _precedes_empty_row(row: Row, next_row: Row, lines: dict[int, str]) -> bool:
    """Return whether the rows are separated by empty rows only. An empty row next to a comment is formatting."""
    between = range(row.line_number + 1, next_row.line_number)
    return bool(between) and not any(lines.get(number, "#").strip(' \t,;|"') for number in between)


def _is_double_spaced(rows: list[Row]) -> bool:
    return all(next_row.line_number - row.line_number == 2 for row, next_row in pairwise(rows))


def find_rows_in_comments(rows: list[Row], comments: dict[int, str], separator: str) -> list[Row]:
    """Return the data rows whose first cell starts with a comment prefix: a label or a spreadsheet error value."""
    if not rows or not comments:
        return []
    text_rows = list(takewhile(lambda row: not row.has_number(), rows))
    header_line = max((row.line_number for row in text_rows if row.matches_width(rows[-1])), default=0)
    body = rows[len(text_rows) :]
    has_labels = not body or any(not NUMBER.fullmatch(row.cells[0]) for row in body if row.matches_width(rows[-1]))
    data_rows = []
    for row in split_comments({number: line for number, line in comments.items() if number > header_line}, separator):
        first_cell = row.cells[0]
        if not row.matches_width(rows[-1]) or (separator == " " and first_cell in ("#", "%", "//")):
            continue
        if _is_error_value(first_cell):
            adjacent = (comments.get(row.line_number + offset, "").strip("# ") for offset in (-1, 1))
            precedes_data = not header_line and bool(body) and row.line_number < body[0].line_number
            is_banner = precedes_data and not first_cell.strip("#") and any(adjacent)
            is_header = precedes_data and row.width > 1 and not row.has_number() and not _is_error_value(row.cells[1])
            if not is_banner and not is_header:
                data_rows.append(row)
        elif has_labels and len(row.cells) > 1 and (row.has_number() or first_cell[1:].isdecimal()):
            if not _ROW_LABEL.fullmatch(first_cell):
                cause = "may be a comment or a labelled row; delete the line, or put the label in double quotes"
                raise row.make_error(comments[row.line_number], cause)
            data_rows.append(row)
    return data_rows


def _is_error_value(cell: str) -> bool:
    """Return whether `cell` is a spreadsheet's column overflow (####) or localized error value (#N/B, #YOK)."""
    return bool(re.fullmatch(r"#{2,}", cell) or (re.fullmatch(r"#[^\W\d][\w/.]+", cell) and cell.isupper()))
