import os
import random
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

from certlm import limits
from certlm.errors import InputError
from certlm.files.tables import parser, read_array

TABLE = [[fmpq(1, 10), fmpq(-5, 2)], [fmpq(3), fmpq(1, 2500)]]
TABLES_WITH_HEADER = [
    "t,y\n0.1,-2.5\n3,4e-4\n",
    "\ufefft,y\r\n0.1,-2.5\r\n3,4e-4",
    "t,y\r0.1,-2.5\r3,4e-4\r",
    "t;Y\n0,1;-2,5\n3;4,0E-04\n",
    "sep=;\nt;y;\n0.1;-2.5;\n;;\n3;4e-4;\n",
    "t\ty\n0,1\t-2,5\n3\t0,0004\n",
    "  t     y\n  .1   \N{MINUS SIGN}2.5\n  +3.  4D-4\n",
    '"t","y"\n"0,1","-2,5"\n"3","0,0004"\n',
    "Decay; run 7, second try\n\nt, y\n\n0.1, -2.5\n\n3, 4e-4\n\n",
    "Decay,\n,\nt,y\n[s],[V]\n1/10,-5/2\n3,1/2500\n",
    "# t y\n1.000e-01 -2.5\n% a remark\n3 4e-4\n",
    "t,y # SI units\n0.1,-2.5 # run 1, repeated\n3,4e-4 #outlier\n",
    "t y\n0.1 -2.5 # first\n3 4e-4\t# 2\n",
    "########\nt,y\n0.1,-2.5\n#2,7\n########\n3,4e-4\n",
    "t|y\n0.1|-2.5\n3|4e-4\n",
]


@pytest.fixture
def read_table_text(tmp_path):
    def read_table_text(text, *column, **options):
        (tmp_path / "data.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_array(tmp_path / "data.csv", *column, **options).tolist()

    return read_table_text


@pytest.mark.parametrize("text", TABLES_WITH_HEADER)
def test_every_dialect_yields_same_exact_values(read_table_text, text):
    assert read_table_text(text) == TABLE
    assert read_table_text(text, "y") == read_table_text(text, 1) == [row[1] for row in TABLE]


@pytest.mark.parametrize("text", ["0.1\n2\n3\n", "0.1,2,3", "0,1;2;3", "y\n\n0.1\n\n2\n\n3", 'Title\n""\ny\n0.1\n2\n3'])
def test_single_row_or_column_is_vector(read_table_text, text):
    assert read_table_text(text) == [fmpq(1, 10), 2, 3]
    assert np.ndim(read_table_text(text, matrix=True)) == 2


def test_long_decimals_stay_exact(read_table_text):
    assert read_table_text(f"1.{'0' * 99}1\n1e-400") == [1 + fmpq(1, 10**100), fmpq(1, 10**400)]


def test_unselected_columns_are_not_parsed(read_table_text):
    assert read_table_text('day,y,Y,note\n2024-01-02,1,5,"a, b"\n2024-01-03,2,6,\n', "Y") == [5, 6]


@pytest.mark.parametrize(
    ("text", "column", "message", "options", "expected"),
    [
        ("1,5\n2,5", None, "one number or several", {"decimal": ","}, [fmpq(3, 2), fmpq(5, 2)]),
        ("1,5\n2,5", None, "one number or several", {"separator": ","}, [[1, 5], [2, 5]]),
        ("y\n1,5\n2,5", "y", "one number or several", {"decimal": ","}, [fmpq(3, 2), fmpq(5, 2)]),
        ("1 234\n2 345", None, "one number or several", {"separator": " "}, [[1, 234], [2, 345]]),
        ("1.250;2", None, "thousands", {"decimal": "."}, [fmpq(5, 4), 2]),
        ("1,250\t2", None, "thousands", {"decimal": ","}, [fmpq(5, 4), 2]),
        ("0,1,2\n5,6,7", None, "may be a header", {"skip": 1}, [5, 6, 7]),
        ("0,1,2\n5,6,7", None, "may be a header", {"skip": 0}, [[0, 1, 2], [5, 6, 7]]),
        (",0\n0,7.5\n1,8", 1, "may be a header", {"skip": 1}, [fmpq(15, 2), 8]),
        ("time,450\n0.5,7\n1.5,8", 1, "may be a header", {"skip": 1}, [7, 8]),
        ("name,y\na,\nb,2\nc,3", 1, "missing number", {"skip": 2}, [2, 3]),
        ("0,1\n0.5,7.0\n1.0,8.0", 1, "may be a header", {"skip": 1}, [7, 8]),
        ("0,1\n0.5,7.0\n1.0,8.0", 1, "may be a header", {"skip": 0}, [1, 7, 8]),
        ("0,1\n1,7.0\n2,8.0", 1, "may be a header", {"skip": 1}, [7, 8]),
        ("0\n7.0\n8.0", None, "may be a header", {"skip": 1}, [7, 8]),
        ("450,500\n0.5,7.0\n1.0,8.0", 1, "may be a header", {"skip": 1}, [7, 8]),
        ("Samples,2\nGain,10\n0.5,7\n1.0,8", 1, "metadata", {"skip": 2}, [7, 8]),
        ("Samples,2\nGain,10\n\na,7\nb,8", 1, "metadata", {"skip": 2}, [7, 8]),
        ("Operator,Smith\nGain,10\n0.5,7\n1.0,8", 1, "metadata", {"skip": 2}, [7, 8]),
        ("y\noops\n7\n8", None, "malformed number", {"skip": 2}, [7, 8]),
        ('"t" "y"\n"1" 0.5 7\n"2" 1 8', 2, "row names", {"skip": 1}, [7, 8]),
        ("2024 data\n1\n2", None, "neither a number nor a name", {"skip": 1}, [1, 2]),
    ],
)
def test_ambiguous_input_raises_unless_option_is_set(read_table_text, text, column, message, options, expected):
    with pytest.raises(InputError, match=rf"data\.csv: line \d.*{message}"):
        read_table_text(text, column)
    assert read_table_text(text, column, **options) == expected


@pytest.mark.parametrize(
    "cell",
    ["NaN", "-inf", "n/a", '""', "#DIV/0!", "#N/A", "#N/B", "########", "overflow", "about 1.5", "1.5V", "l.5", "1/0"],
)
@pytest.mark.parametrize("layout", ["{}\n2\n3", "y\n{}\n2\n3", "1\n{}\n3", "1\n2\n{}", "{},1.5\n2.5,3", "1.5,2\n{},3"])
def test_malformed_cell_raises_with_line_number(read_table_text, layout, cell):
    with pytest.raises(InputError, match=r"line \d"):
        read_table_text(layout.format(cell))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no numbers"),
        ("t,y", {}, "not a row of numbers"),
        ("1,2,3\n4,5", {}, "has 2 cells"),
        ("t,y\n1,2,5\n2,3,5", {"column": "y"}, "has 3 cells"),
        ("1,5;2.5", {}, "decimal mark"),
        ("1.234,5;2,5", {}, "thousands"),
        (",a,b\n0,1,2\n1,3,4", {}, "may number the rows"),
        ("t,y\n1,2", {"column": "z"}, "no column 'z'"),
        ("y,y\n1,2", {"column": "y"}, "names the columns"),
        ("t,y\n1,2", {"column": -1}, "count from 0"),
        ('1,"2\n3,4', {}, "quotes"),
        ("1", {"separator": "ab"}, "separator must"),
        (b"PK\3\4\0\0\n1", {}, "ZIP archive"),
        ("1e999999999999", {}, "limit"),
        pytest.param("1" * 5000, {}, "limit", id="digits"),
        pytest.param("1e19000\n" * 60_000, {}, "limit", id="exponents"),
        pytest.param("-" * 100_000 + "x\n1;2\n3;4;5", {}, "cells", id="backtracking"),
    ],
)
def test_error_names_cause(read_table_text, text, options, message):
    with pytest.raises(InputError, match=message):
        read_table_text(text, **options)


@pytest.mark.parametrize(
    ("repeated_text", "count"),
    [("1,", 2_100_000), ("1 ", 2_100_000), ("1\n", 2_100_000), ("1;" * 99 + "1\n", 251_000)],
    ids=["commas", "spaces", "lines", "cells"],
)
def test_cell_limit_is_checked_before_splitting(read_table_text, repeated_text, count):
    text = repeated_text.encode() * count
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit"):
            read_table_text(text)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(text)
    finally:
        tracemalloc.stop()


def test_only_regular_files_within_the_limit_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", limits.FILE_BYTES + 1)
    for name, message in {"pipe": "not a regular", "huge": "limit", "": "directory", "absent": "No such"}.items():
        with pytest.raises(InputError, match=message):
            read_array(tmp_path / name)


def test_random_tables_parse_exactly_or_require_options(read_table_text):
    rng = random.Random(1)
    for _ in range(500):
        width, decimal_places, decimal_mark = rng.randint(1, 4), rng.randint(0, 4), rng.choice(".,")
        separator = rng.choice([";", "\t", " ", "   ", *([",", ", "] if decimal_mark == "." else [])])
        table = [[rng.randint(-99_999, 99_999) for _ in range(width)] for _ in range(rng.randint(1, 4))]
        lines = [
            separator.join(f"{n / 10**decimal_places:.{decimal_places}f}".replace(".", decimal_mark) for n in row)
            for row in table
        ]
        header_lines = rng.choice([[], ["Measured decay", ""]]) + rng.choice([[], [separator.join("wxyz"[:width])]])
        text = rng.choice(["\n", "\r\n", "\n\n" if width > 1 else "\r"]).join(header_lines + lines)
        try:
            result = read_table_text(text, matrix=True)
        except InputError:
            assert decimal_mark == "," or decimal_places in (0, 3), text
            result = read_table_text(text, matrix=True, separator=separator[0], decimal=decimal_mark)
        assert result == [[fmpq(n, 10**decimal_places) for n in row] for row in table], text


def test_fuzzed_text_gives_numbers_or_an_input_error(read_table_text):
    rng, outcomes = random.Random(2), set()
    for _ in range(1500):
        text = list(rng.choice(TABLES_WITH_HEADER))
        for _ in range(rng.randint(1, 6)):
            start = rng.randrange(len(text) + 1)
            text[start : start + rng.randint(0, 4)] = rng.choice(["", *'019.,;|\t \n\r"#%/-ey\0\xa0\x0c\u0663'])
        options = {"separator": rng.choice([None, None, *", ;"]), "skip": rng.choice([None, None, 0, 1, 9])}
        try:
            result = read_table_text("".join(text), rng.choice([None, "y", "", 0, 1]), **options)
            outcomes |= set(map(type, np.ravel(result)))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {fmpq, InputError}


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("# t y err\n# y in volts\n0.5 7 0.01", "y", [7]),
        ("# t y\n# y in volts\n0.5 7", "y", [7]),
        ("id,y\n#1,7\nref,8", "y", [7, 8]),
        ("id,y\n#1,7\n#2,8", "y", [7, 8]),
        ("#1,7\nref,8", 1, [7, 8]),
        ("id,y\nref,7\n% loss,8", "y", [7, 8]),
        ('id,y\nref,7\n"# old",8', "y", [7, 8]),
        ("# gain,10\nid,y\na,7\n# a remark\nb,8", "y", [7, 8]),
        ("Run 1 # a,7\nRun 2,8", 1, [7, 8]),
        ("id,y\nblank,6\n1,7\n2,8", "y", [6, 7, 8]),
        ("######\n# title\n######\n7\n#6\n\n# remark\n8", None, [7, 8]),
        ("#T,Y\n0.5,7", "y", [7]),
        ("0,0\n0.5,7.0", 1, [0, 7]),
        ("0\n0.5\n1", None, [0, fmpq(1, 2), 1]),
        ("0,1\n1.5,0\n2,0.5", 0, [0, fmpq(3, 2), 2]),
        ('"t" "y"\n"1" 5 7\n"2" 1 8', "y", [7, 8]),
        ('"t" "y"\n"a" 5 7\n"b" 1 8', None, [[5, 7], [1, 8]]),
        ('"x"\n"1" 7\n"2" 8', None, [7, 8]),
    ],
)
def test_comments_labels_and_headers_are_distinguished(read_table_text, text, column, expected):
    assert read_table_text(text, column) == expected


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("# t y err\n# y error bars\n0.5 7 0.01", "y", "line 2.*names the columns"),
        ("# y in volts\n0.5 7 0.01", "y", "line 1.*sentence"),
        ("t y err\ny in volts\n0.5 7 0.01", "y", "line 2.*not a row of numbers"),
        ("id,y\na,7\n# old,8", "y", "line 3.*comment or a labelled row"),
        ("id,y\n#1,\nref,8", "y", "line 2"),
        ("y\n0.61\n#N/B\n0.2", "y", "line 3"),
        ("t,y\n0.5,0.61\n1.0,0.37\n,\nMean,0.49", "y", "line 5.*summary"),
        ("t,y\n0.5,0.61\n1.0,0.37\n,0.98", "y", "line 4.*summary"),
        ("day,y\n2024-01-02,7\nMittel,7\nFehler,0", "y", "line 3.*summary"),
        ("id,y\na,7\nb,8\nTotal,15", "y", "line 4.*summary"),
        ("Samples,2\nGain,10\nt,y\n0.5,0.61", 1, "line [23]"),
        ("y\n0.1\n\n2\n3", "y", "line 2.*missing value"),
        ("0.1\n\n2", None, "line 1.*missing value"),
    ],
)
def test_ambiguous_rows_raise_with_the_line_number(read_table_text, text, column, message):
    with pytest.raises(InputError, match=message):
        read_table_text(text, column)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["µ", "T (°C)", "Größe", "Durée", "Å", "m²", "€", "±"])
def test_spreadsheet_encodings_are_decoded(read_table_text, encoding, name):
    assert read_table_text(f"t\t{name}\r\n0,5\t7\r\n1,0\t8\r\n".encode(encoding), name) == [7, 8]


@pytest.mark.parametrize("name", ["λ", "Δy", "时间", "Сигнал", "y₀"])
def test_utf_8_is_not_decoded_as_windows_1252(read_table_text, name):
    assert read_table_text(f"t,{name}\n0.5,7\n", name) == [7]
    assert read_table_text("\N{MINUS SIGN}7\n8") == [-7, 8]


def test_row_limit_is_checked_before_conversion(read_table_text, monkeypatch):
    monkeypatch.setattr(limits, "DIMENSION", 2000)
    text = "Run 7\nt,y1\n" + "0.5,7\n" * 2000 + "\n# end\n"
    assert read_table_text(text, "y1") == [7] * 2000
    with pytest.raises(InputError, match="more than 2000 data rows"):
        read_table_text(text + "0.5,malformed", "y1")


def test_fast_path_agrees_with_the_full_parser(monkeypatch):
    def parse_with_sample_size(text, column, line_count):
        monkeypatch.setattr(parser, "_SAMPLE_LINES", line_count)
        try:
            return parser.parse_table(text, column, None, None, None).tolist()
        except InputError as error:
            return str(error)

    rng, outcome_types = random.Random(3), set()
    cells = ["0.25", "-0.5", "+3.", "007", "1.250", "-1.5E+03", "2e-300", "12345678901234567890.123456789"]
    for _ in range(600):
        separator, width = rng.choice([",", ", ", "\t", "  ", ";", "|"]), rng.randint(1, 3)
        rows = [list("yzw"[:width])] * rng.randint(0, 1) + [rng.choices(cells, k=width) for _ in range(12)]
        rng.choice(rows)[rng.randrange(width)] = rng.choice([*cells, "", "#N/B", "Mean", "1,5", "1 2", "1/3", "# x"])
        text, column = "\n".join(map(separator.join, rows)), rng.choice([None, "y", width - 1])
        expected = parse_with_sample_size(text, column, 100)
        assert parse_with_sample_size(text, column, 4) == expected, text
        outcome_types.add(type(expected))
    assert outcome_types == {list, str}


@pytest.mark.parametrize("decimal", [".", ","])
def test_bulk_conversion_agrees_with_fraction(decimal):
    rng = random.Random(4)
    signs, fractions, exponents = (
        ["", "-", "+"],
        ["", ".", ".5", ".000123", "." + "7" * 30],
        ["", "e5", "E-012", "e+300"],
    )
    integers = ["0", "007", "12", "9" * 25]
    cells = ["0.5", *("".join(map(rng.choice, (signs, integers, fractions, exponents))) for _ in range(500))]
    values = parser.parse_table(
        "\n".join(cells).replace(".", decimal), None, ";" if decimal == "," else ",", decimal, 0
    )
    assert [str(value) for value in values.flat] == [str(Fraction(cell)) for cell in cells]
