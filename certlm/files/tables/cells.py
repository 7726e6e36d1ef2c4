"""Conversion of the cells of a text table to exact rationals."""

import re
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from certlm.core.arithmetic.rationals import to_rational
from certlm.core.arithmetic.vector import create_object_array
from certlm.errors import InputError

NUMBER = re.compile(r"[+-]?(?:(?:\d++(?:[.,]\d*+)?|[.,]\d++)(?:[eEdD][+-]?\d++)?|\d++/\d++)", re.ASCII)
SKIP_HINT = "if the data start below line {0}, set skip = {0}"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line_number: int
    cells: list[str]
    width: int  # excludes trailing empty cells

    def make_error(self, value: str, cause: str) -> InputError:
        return InputError(f"line {self.line_number}: {value!r:.60} {cause}")

    def make_skip_error(self, value: str, cause: str) -> InputError:
        return self.make_error(value, f"{cause}; {SKIP_HINT.format(self.line_number)}")

    def has_number(self) -> bool:
        return any(map(NUMBER.fullmatch, self.cells))

    def matches_width(self, other: Row) -> bool:
        """Return whether both rows have the same cell count, up to trailing empty cells."""
        return self.width <= len(other.cells) and other.width <= len(self.cells)


def detect_decimal_mark(body: list[Row], selection: slice, separator: str) -> str:
    """Return the decimal mark of the unambiguous cells. In locales that use ";", 1.234 may be an integer."""
    cells = [cell for row in body for cell in row.cells]
    if separator != ";" and not any(NUMBER.fullmatch(cell) for cell in cells if "," in cell):
        return "."
    unambiguous = (cell for cell in cells if NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell))
    marks = {mark for cell in unambiguous for mark in ".," if mark in cell}
    if len(marks) == 1:
        return marks.pop()
    for row in body:
        for cell in filter(_THOUSANDS.fullmatch, row.cells[selection]):
            raise row.make_error(cell, f'may have a thousands separator; remove it, or set decimal = "{cell[-4]}"')
    return "."


def parse_cell(cell: str, decimal: str, row: Row) -> fmpq:
    if not cell:
        raise row.make_error(", ".join(row.cells), "has an empty cell; enter its value, or delete the row")
    if not NUMBER.fullmatch(cell) or ("," if decimal == "." else ".") in cell:
        cause = f'is not a number with the decimal mark "{decimal}" and no thousands separator; correct it'
        raise row.make_skip_error(cell, f"{cause}, or set column, separator or decimal")
    try:
        if "/" in cell:
            numerator, denominator = cell.split("/")
            return to_rational(numerator) / to_rational(denominator)
        return to_rational(cell.casefold().replace(",", ".").replace("d", "e"))
    except ZeroDivisionError:
        raise row.make_error(cell, "divides by zero") from None
    except InputError as error:
        raise InputError(f"line {row.line_number}: {error}") from None


def is_plain_block(block: str, separator: str, width: int) -> bool:
    """Return whether each line of `block` has exactly `width` decimals that are far within the limits on numbers."""
    number = r"[+-]?+[0-9]{1,40}+(?:\.[0-9]{0,40}+)?+(?:[eE][+-]?+[0-9]{1,3}+)?+"
    delimiter = " ++" if separator == " " else re.escape(separator) + " *+"
    return bool(re.fullmatch(rf"(?: *+{number}(?:{delimiter}{number}){{{width - 1}}}+\n)*+", block))


def parse_plain_cells(text: str) -> NDArray[Any]:
    """Convert cells that is_plain_block has validated, each followed by whitespace, with integer arithmetic only."""
    data = text.casefold().encode()
    characters = np.frombuffer(data, np.uint8)
    # Each token is a mantissa or an exponent, and ends at whitespace or at the letter e.
    is_delimiter = (characters <= ord(" ")) | (characters == ord("e"))
    token_ends = np.flatnonzero(is_delimiter[1:] > is_delimiter[:-1]) + 1
    integers = create_object_array(map(int, data.translate(bytes.maketrans(b"e", b" "), b".").split()))
    points = np.flatnonzero(characters == ord("."))
    scales, point_tokens = np.zeros(len(token_ends), np.int64), np.searchsorted(token_ends, points)
    scales[point_tokens] = token_ends[point_tokens] - points - 1
    exponent_tokens = np.flatnonzero(characters[token_ends] == ord("e")) + 1
    scales[exponent_tokens - 1] -= integers[exponent_tokens].astype(np.int64)
    unique_scales, scale_indices = np.unique(np.delete(scales, exponent_tokens), return_inverse=True)
    factors = create_object_array(fmpq(10) ** -scale for scale in unique_scales.tolist())
    return np.asarray(factors[scale_indices] * np.delete(integers, exponent_tokens))
