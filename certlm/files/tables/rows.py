"""Tokenization of a text table: separators, quotes and comments."""

import csv
import re

from certlm.errors import InputError
from certlm.files.tables.cells import Row

SEPARATORS = (";", "|", "\t", ",", " ")  # in order of precedence
_COMMENT = re.compile(r"\s*(?:%|//|#(?![^\s,;]{1,12}[!?]|N/?[ADV]\b|#+[,;\t]))")  # excludes #DIV/0! and #N/A
_TRAILING_COMMENT = re.compile(r"(?<=[\d.])(?:\s*+#\s| ++#(?=[A-Z]?[a-z]))|(?<=\S) ++# (?=[^,;|\t#]*+$)")


def partition_lines(lines: dict[int, str], skip: int) -> tuple[dict[int, str], dict[int, str]]:
    """Return the content lines and the comment lines after line `skip`, by line number."""
    content, comments = {}, {}
    for line_number, line in lines.items():
        if line_number > skip and line.strip():
            if _COMMENT.match(line):
                comments[line_number] = line
            else:
                content[line_number] = _strip_trailing_comment(line) if "#" in line else line
    return content, comments


def _strip_trailing_comment(line: str) -> str:
    match = _TRAILING_COMMENT.search(line)
    if not match:
        return line
    prefix = line[: match.start()]
    is_in_label = re.search(r"[^\W\deEdD]", prefix) and re.search(r"[,;|\t] ?[+-]?\.?\d", line[match.start() :])
    return line if is_in_label or prefix.count('"') % 2 else prefix


def detect_separator(lines: list[str], decimal: str | None) -> str:
    """Detect the separator from the lines without words, since a title may contain any punctuation."""
    numeric_lines = [line for line in lines if re.fullmatch(r"[\WeEdD]*+\d[\W\deEdD]*+", line)][-20:]
    unquoted = (re.sub(r'"[^"]*"', "0", line.strip(" ")) for line in numeric_lines or lines[-1:])
    sample = "\n".join(unquoted).replace(",\t", ",")
    return next((separator for separator in SEPARATORS if separator in sample and separator != decimal), "\t")


def split_rows(lines: dict[int, str], separator: str, *, strict: bool = True) -> list[Row]:
    """Return the non-empty rows. A single "" is kept: it encodes a missing value in a single column."""
    line_numbers = list(lines)
    texts = (line.replace("\t", " ").strip() if separator == " " else line.rstrip(" ") for line in lines.values())
    reader = csv.reader((text + "\n" for text in texts), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        rows = [_make_row(line_numbers[reader.line_num - 1], cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {line_numbers[reader.line_num - 1]}: {error}; check the quotes and separator") from None
    return [row for row in rows if any(row.cells) or len(row.cells) == 1]


def split_comments(comments: dict[int, str], separator: str) -> list[Row]:
    """Split each comment line separately, since its quotes may be unbalanced."""
    return [row for number, line in comments.items() for row in split_rows({number: line}, separator, strict=False)]


def _make_row(line_number: int, cells: list[str]) -> Row:
    cells = [cell.strip() for cell in cells]
    width = len(cells)
    while width > 1 and not cells[width - 1]:
        width -= 1
    return Row(line_number, cells, max(width, 1))
