"""Arrays from data files. docs/reference/data-files.md gives the rules."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from certlm import limits
from certlm.errors import InputError
from certlm.files.binary_arrays import densify_array
from certlm.files.numpy_file import read_npy, read_npz
from certlm.files.paths import check_file, prefix_errors
from certlm.files.tables.parser import parse_table
from certlm.files.text_file import read_data_text
lazy from certlm.files.excel_file import read_sheet_text
lazy from certlm.files.matlab_file import read_matlab
lazy from certlm.files.matrix_market_file import parse_matrix_market
lazy from certlm.files.subprocess_reader import run_in_subprocess

_FILE_AND_NAME = re.compile(r"(?i)(.+\.(?:mat|npz|xls[xm])):(.+)")
_OCTAVE_TABLES = (["matrix"], ["scalar"])  # the variable types of an Octave text file that is a plain table


def read_array(
    path: str | Path,
    column: str | int | None = None,
    *,
    matrix: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
) -> Any:
    """The exact numbers of a file: an array of float64, complex128 or fmpq objects, or a scipy.sparse CSR array.

    `path` may end in ":NAME", which selects a variable or sheet. A .npy or .npz file keeps its stored shape. In the
    other formats, one row or column gives a vector, unless `matrix` is set.
    """
    path, name = Path(path), None
    with prefix_errors(path):
        if (match := _FILE_AND_NAME.fullmatch(path.name)) and not path.exists():
            path, name = path.with_name(match[1]), match[2]
        check_file(path, limits.FILE_BYTES)
        suffix = path.suffix.lower()
        if suffix in (".xlsx", ".xlsm"):
            if separator is not None:
                raise InputError("separator applies only to text files")
            decimal = decimal or "."
            text = read_sheet_text(path, name, decimal, keep_column_indices=isinstance(column, int))
            array = parse_table(text, column, "\t", decimal, skip)
        elif isinstance(content := _read_content(path, name), str):
            array = parse_table(content, column, separator, decimal, skip)
        elif (separator, decimal) != (None, None) or skip:
            raise InputError("separator, decimal and skip apply only to text files that hold a table")
        else:
            array = content if column is None else _select_column(content, column)
        keeps_shape = matrix or (suffix in (".npy", ".npz") and column is None)
        return densify_array(array).ravel() if array.ndim == 2 and 1 in array.shape and not keeps_shape else array


def _read_content(path: Path, name: str | None) -> Any:
    """Return the array in the file, or the text of a table."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return read_npy(path)
    if suffix == ".npz":
        return read_npz(path, name)
    if suffix == ".mat":
        with path.open("rb") as stream:
            if b"\0" in stream.read(128):  # MATLAB's save -ascii writes a text table
                return run_in_subprocess(read_matlab, path, name)
    text = read_data_text(path)
    if text[:14].lower() == "%%matrixmarket":
        return run_in_subprocess(parse_matrix_market, "%%MatrixMarket" + text[14:])
    if path.name.lower().endswith((".mtx", ".mtx.gz")):
        raise InputError("is not a Matrix Market file: line 1 does not start with %%MatrixMarket")
    if name is not None or (
        text.startswith("# Created by Octave") and re.findall(r"# type: (.*\S)", text) not in _OCTAVE_TABLES
    ):
        raise InputError("is a text file, whose variables cannot be selected; save it with save(..., '-v7')")
    return text


def _select_column(array: Any, column: str | int) -> Any:
    if isinstance(column, str) or array.ndim != 2 or not 0 <= column < array.shape[1]:
        raise InputError(f"an array of shape {array.shape} has no column {column!r:.40}; columns count from 0")
    return np.array(densify_array(array[:, [column]]))
