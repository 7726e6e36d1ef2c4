import csv
import io
import re
from decimal import Decimal
from fractions import Fraction

import pytest
from flint import arb, fmpq

import certlm
from certlm.reports.formats.csv import render_csv
from certlm.reports.formats.latex import render_latex
from certlm.results.table import Table


def read_csv_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def test_csv_encloses_the_exact_values_narrowly(tmp_path):
    problem = certlm.Problem("x", x0=["1e-400"], y_delta=[0], delta="1e-402", sigma="1/3", tau=5)
    certlm.report(certlm.solve(problem), tables=tmp_path)
    steps = read_csv_rows(tmp_path / "steps.csv")
    assert [step["n"] for step in steps] == ["0", "1", "2", "3"]
    for n, step in enumerate(steps):
        low, high = (Fraction(Decimal(step[f"residual {end}"])) for end in ("lower", "upper"))
        assert low <= Fraction(1, 10**400 * 3**n) <= high <= low * (1 + Fraction(1, 10**14))


def test_csv_and_latex_round_outward():
    table = Table(["v"], [[fmpq(2, 3)], [fmpq(-2, 3 * 10**400)], [fmpq(1, 2)], [arb.nan()]])
    assert render_csv(table).splitlines()[1:] == [
        "0.66666666666666666,0.66666666666666667",
        "-6.6666666666666667E-401,-6.6666666666666666E-401",
        "0.5,0.5",
        "-Infinity,Infinity",
    ]
    assert re.findall(r"\$(.*)\$", render_latex(table)) == [
        "[0.6666, 0.6667]",
        r"[-6.667{\cdot}10^{-401}, -6.666{\cdot}10^{-401}]",
        "0.5",
        r"[-\infty, \infty]",
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "  =1", "\t=1", "\r=1", 'a",=1', "a\n=1"])
def test_csv_escapes_spreadsheet_formulas(text):
    (heading,), (cell,) = csv.reader(io.StringIO(render_csv(Table([text], [[text]]))))
    assert heading == cell and cell.lstrip()[0] not in "=+-@" and cell.endswith(text[-2:])


def test_latex_escapes_special_characters():
    body = render_latex(Table(["a"], [["[\\input{x}] $&#%_^^5c~ <|> --\n"]])).splitlines()[4]
    assert body == (
        r"{[}\textbackslash{}input\{x\}{]} \$\&\#\%\_\textasciicircum{}\textasciicircum{}5c\textasciitilde{} "
        r"\textless{}\textbar{}\textgreater{} -{}-\textbackslash{}n \\"
    )


def test_long_latex_table_uses_longtable_and_is_truncated():
    text = render_latex(Table(["n"], [[n] for n in range(5000)]))
    assert text.startswith(r"\begin{longtable}") and "$4999$" in text and "$2500$" not in text and "..." in text


def test_headings_do_not_depend_on_the_run(verify_case, tmp_path):
    for name in ("P2", "stop-at-start"):
        certlm.report(verify_case(name), tables=tmp_path / name)
    for file in ("steps.csv", "lemmas.csv"):
        assert list(read_csv_rows(tmp_path / "P2" / file)[0]) == list(
            read_csv_rows(tmp_path / "stop-at-start" / file)[0]
        )


def test_stopping_bound_is_listed_only_if_premises_hold(verify_case, sweep_file, tmp_path):
    for name, is_listed in (("P2", True), ("refuted-cone", False)):
        certlm.report(verify_case(name), tables=tmp_path)
        assert any(row["constant"] == "B" for row in read_csv_rows(tmp_path / "constants.csv")) is is_listed
    certlm.report(sweep_file, tables=tmp_path)
    actual = [(row["B is"], bool(row["bound B upper"])) for row in read_csv_rows(tmp_path / "sweep.csv")]
    assert actual == [("guaranteed", True)] * 2 + [("", False)] * 2
