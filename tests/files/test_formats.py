import datetime
import gzip
import os
import random
import struct

import numpy as np
import openpyxl
import pytest
from flint import fmpq
from scipy import io, sparse

import certlm
from certlm import limits
from certlm.errors import InputError
from certlm.files import tables
from certlm.files.subprocess_reader import run_in_subprocess
from certlm.files.tables import read_array

MATRIX = np.array([[0.1, 0, 2], [0, -3, 0]])
COORDINATE_HEADER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_process(monkeypatch):
    """Avoid the start-up time of a child process for each file."""
    monkeypatch.setattr(tables, "run_in_subprocess", lambda reader, *arguments: reader(*arguments))


def write_workbook(file_name, **sheets):
    workbook = openpyxl.Workbook()  # its default sheet stays empty
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(file_name)


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
@pytest.mark.parametrize("values", [MATRIX, MATRIX * (1 + 2j)])
def test_matlab_keeps_values(in_process, options, values):
    variables = {"A": values, "S": sparse.csc_array(values), "row": values[:1], "column": values[:1].T, "note": "text"}
    io.savemat("a.MAT", variables, appendmat=False, **options)
    assert read_array("a.MAT:A").tolist() == read_array("a.MAT:S").toarray().tolist() == values.tolist()
    assert read_array("a.MAT:row").tolist() == read_array("a.MAT:column").tolist() == values[0].tolist()
    assert read_array("a.MAT:S", 2).tolist() == values[:, 2].tolist()
    assert read_array("a.MAT:row", matrix=True).shape == (1, 3)
    with pytest.raises(InputError, match=r"'A', 'S', 'row', 'column'; select one .* 'a.MAT:A'"):
        read_array("a.MAT")


@pytest.mark.parametrize(
    ("value", "message"),
    [({"b": 1}, "struct"), (np.array([True]), "logical"), ([np.nan], "finite"), ([], "no numbers")],
)
def test_rejects_matlab_variable_without_finite_numbers(in_process, value, message):
    io.savemat("a.mat", {"a": value})
    with pytest.raises(InputError, match=message):
        read_array("a.mat")


def test_matlab_object_does_not_hide_numeric_variable(in_process, tmp_path):
    io.savemat("a.mat", {"A": MATRIX})
    # miMATRIX with the array flags of mxOPAQUE_CLASS, then the variable name, the type system and the class name
    opaque_header = struct.pack("=6I", 14, 64, 6, 8, 17, 0)
    opaque_header += b"".join(struct.pack("=II8s", 1, len(text), text) for text in (b"title", b"MCOS", b"string"))
    (tmp_path / "b.mat").write_bytes((tmp_path / "a.mat").read_bytes() + opaque_header)
    assert read_array("b.mat").tolist() == MATRIX.tolist()


def test_problem_file_solves_with_complex_sparse_matlab_matrix(tmp_path):
    io.savemat("a.mat", {"A": sparse.csc_array(np.diag([1j, 2])), "note": "text"})
    np.savez_compressed("a.npz", y=[1j, 2], x0=[0, 0])
    (tmp_path / "p.toml").write_text(
        'forward = "A @ x"\nx0 = { file = "a.npz:x0" }\ny_delta = { file = "a.npz:y" }\ndelta = 0.01\n'
        'sigma = 0.5\ntau = 4\n[constants]\nA = { file = "a.mat" }'
    )
    assert certlm.solve(certlm.load("p.toml")).index == 6  # sqrt(5) / 2**6 <= 0.04 < sqrt(5) / 2**5


def test_subprocess_termination_is_an_input_error():
    with pytest.raises(InputError, match="status 139"):
        run_in_subprocess(os._exit, 139)


@pytest.mark.parametrize(
    "values", [MATRIX, MATRIX * 1j, MATRIX @ MATRIX.T + 1, np.array([[0, 1.5], [-1.5, 0]]), np.array([[1, 2], [3, 4]])]
)
def test_matrix_market_round_trips_binary64(in_process, tmp_path, values):
    io.mmwrite("dense.mtx", values)
    io.mmwrite("sparse.mtx", sparse.coo_array(values))
    (tmp_path / "a.MTX.GZ").write_bytes(gzip.compress((tmp_path / "sparse.mtx").read_bytes()))
    assert read_array("dense.mtx").tolist() == read_array("a.MTX.GZ").toarray().tolist() == values.tolist()


def test_matrix_market_accepts_fortran_notation(tmp_path):
    (tmp_path / "a.mtx").write_text(COORDINATE_HEADER + "% note\n\n2 1 2\r\n 1 1 +1.5D+03\n\n2\t1\t.1")
    assert read_array("a.mtx").tolist() == [1500, 0.1]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.mtx", COORDINATE_HEADER + "2 2 1\n1 1 1,5", "line 3: '1 1 1,5'"),
        ("a.mtx", COORDINATE_HEADER + "2 2 2\n1 1 1", "declares 2"),
        ("a.mtx", COORDINATE_HEADER + "2 2 2\n1 1 1\n1 1 2", "twice"),
        ("a.mtx", COORDINATE_HEADER + "2 2 1\n3 1 1", "corrupt"),
        ("a.mtx", COORDINATE_HEADER + "2 2 99999999999\n", "limit"),
        ("a.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2", "declares 3"),
        ("a.mtx", "2 2 1\n1 1 1", "line 1"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), "v7.3.*-v7"),
        ("a.mat", "# Created by Octave\n# name: a\n# type: scalar\n1\n# name: b\n# type: scalar\n2", "-v7"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1", "xls"),
        ("a.h5", b"\x89HDF\r\n", "HDF5"),
        ("a.bin", MATRIX.tobytes(), "unknown binary format"),
        ("a.xlsx", "1,2", "not an .xlsx"),
        ("a.csv.gz", gzip.compress(b"1\n2\n", mtime=0)[:-5], "corrupt"),
    ],
)
def test_error_names_the_cause(in_process, tmp_path, file_name, content, message):
    (tmp_path / file_name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=message):
        read_array(file_name)


@pytest.mark.parametrize("margin", [[], [None, None]])
def test_workbook_follows_table_rules_with_typed_decimals(margin):
    rows = [["Time", 'Signal\n"raw"', "Day"], [0.5, 0.1, datetime.date(2026, 1, 2)], [1, 1e-7, None]]
    write_workbook("a.XLSX", Data=[["Sample B"], [], *(margin + row for row in rows)])
    expected = [fmpq(1, 10), fmpq(1, 10**7)]
    assert read_array("a.XLSX", 'signal "raw"').tolist() == expected
    assert read_array("a.XLSX", len(margin) + 1, skip=2).tolist() == expected
    with pytest.raises(InputError, match=r"line 4: .*a date or time in [CE]4"):
        read_array("a.XLSX", "day")


def test_workbook_with_several_sheets_needs_a_name():
    write_workbook(
        "a.xlsx", Data=[[], [None, 0.5, 2], [None, 0.25, 3]], Formula=[[1.5], ["=A1*2"]], Gap=[[0.5], [], [1.5]]
    )
    assert read_array("a.xlsx:data").tolist() == [[fmpq(1, 2), 2], [fmpq(1, 4), 3]]
    for suffix, message in (
        ("", "'Data', 'Formula'"),
        (":Formula", "A2 .* cached"),
        (":Gap", "missing"),
        (":x", "no 'x'"),
    ):
        with pytest.raises(InputError, match=message):
            read_array("a.xlsx" + suffix)


def test_workbook_ignores_text_sheet_and_applies_decimal_to_text_cells():
    write_workbook("a.xlsx", Notes=[["Measured twice"]], Data=[[0.5], ["0,25"]])
    assert read_array("a.xlsx", decimal=",").tolist() == [fmpq(1, 2), fmpq(1, 4)]
    with pytest.raises(InputError, match="line 2: '0,25'"):
        read_array("a.xlsx")


def write_compressed_files(directory, values):
    io.savemat("a.mat", {"a": values}, do_compression=True)
    np.savez_compressed("a.npz", values)
    write_workbook("a.xlsx", Data=values.tolist())
    np.savetxt("a.csv.gz", values)
    return [directory / name for name in ("a.mat", "a.npz", "a.xlsx", "a.csv.gz")]


def test_limits_apply_to_expanded_size(in_process, tmp_path, monkeypatch):
    paths = write_compressed_files(tmp_path, np.full((50, 50), 0.5))
    assert all(read_array(path).sum() == 1250 for path in paths)
    monkeypatch.setattr(limits, "FILE_BYTES", 15_000)
    monkeypatch.setattr(limits, "ENTRIES", 2000)
    for path in paths:
        with pytest.raises(InputError, match="2000 entries" if path.suffix == ".npz" else "expands"):
            read_array(path)


def test_corrupt_compressed_files_give_numbers_or_an_input_error(in_process, tmp_path):
    rng = random.Random(5)
    for path in write_compressed_files(tmp_path, MATRIX):
        original_bytes, error_count = path.read_bytes(), 0
        for _ in range(25):
            data = bytearray(original_bytes)
            data[rng.randrange(len(data))] ^= rng.randrange(1, 256)
            path.write_bytes(data)
            try:
                assert read_array(path).shape == MATRIX.shape
            except InputError:
                error_count += 1
        assert error_count > 0
