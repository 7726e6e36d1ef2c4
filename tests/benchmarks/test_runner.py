import sys
from dataclasses import replace

import pytest

from benchmarks import compare, table, workloads
from benchmarks.__main__ import DOCS_PATH, main
from benchmarks.binary64 import run_krylov, run_svd
from benchmarks.cases import CASES
from benchmarks.measure import Measurement, Outcome, create_workload
from benchmarks.problems import Dense

CASE = compare.BenchmarkCase(
    "a",
    "Krylov",
    create_workload(workloads.prepare_binary64, run_krylov, Dense(24)),
    "SVD",
    create_workload(workloads.prepare_binary64, run_svd, Dense(24)),
)
EMPTY_PAGE = f"above\n{table.BEGIN}\n{table.END}\nbelow\n"


@pytest.fixture
def page_path(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.__main__.REPEATS", 1)
    (tmp_path / "page.md").write_text(EMPTY_PAGE)
    return tmp_path / "page.md"


def read_table_cells(page_path):
    table_text = page_path.read_text().partition(table.END)[0]
    lines = [line.strip("|").split("|") for line in table_text.splitlines() if line.startswith("| ")]
    return {line[0].strip(): [cell.strip() for cell in line[3:]] for line in lines[1:]}


@pytest.mark.parametrize(
    ("settings", "outcome", "verdict"),
    [
        ({"max_ratio": 0.5}, Outcome(7), "met"),
        ({"max_ratio": 0.4}, Outcome(7), "missed"),
        ({}, Outcome(7), "better"),
        ({"quantity": compare.MEMORY}, Outcome(7), "worse"),
        ({"quantity": compare.MEMORY, "max_ratio": 14, "max_value": 4}, Outcome(7), "met"),
        ({"quantity": compare.MEMORY, "max_ratio": 14, "max_value": 3}, Outcome(7), "missed"),
        ({"max_ratio": 0.5}, Outcome(8), "failed"),
        ({"max_ratio": 0.5, "same_index": False}, Outcome(8), "met"),
        ({"max_ratio": 0.5}, Outcome(7, failure="ended in solve-unverified"), "failed"),
    ],
)
def test_verdict_reflects_targets_and_failures(settings, outcome, verdict):
    measured, baseline_measured = Measurement(1.0, 3 * 10**9, outcome), Measurement(2.0, 10**9, Outcome(7))
    assert compare.compare_measurements(replace(CASE, **settings), measured, baseline_measured).verdict == verdict


def test_update_replaces_only_measured_rows(page_path):
    cases = [CASE, replace(CASE, name="b"), replace(CASE, name="c")]
    for case, result in [
        (cases[2], compare.Result("skipped", "absent")),
        (cases[1], compare.Result("met", "", "1 s")),
        (cases[0], compare.Result("met", "", "2 s")),
        (cases[0], compare.Result("missed", "", "3 s")),
        (cases[1], compare.Result("skipped", "absent")),
    ]:
        table.update_page(page_path, cases, case, result)
    assert [(name, line[0], line[4]) for name, line in read_table_cells(page_path).items()] == [
        ("a", "3 s", "missed"),
        ("b", "1 s", "met"),
        ("c", "", "skipped"),
    ]
    assert page_path.read_text().startswith("above\n")
    assert page_path.read_text().endswith("\nbelow\n")


def test_selected_cases_run_and_are_written_only_with_write_option(page_path, capsys):
    cases = [replace(CASE, quantity=compare.MEMORY, max_value=100), replace(CASE, name="b")]
    assert main(["a"], cases, page_path) == 0
    assert "| under 100 GB | met | index " in capsys.readouterr().out
    assert page_path.read_text() == EMPTY_PAGE
    assert main(["a", "--write"], cases, page_path) == 0
    assert list(read_table_cells(page_path)) == ["a"]
    assert float(read_table_cells(page_path)["a"][0].removesuffix(" GB")) > 0.01


def test_failing_command_fails_only_its_case(page_path):
    failing_case = replace(
        CASE,
        name="broken",
        workload=create_workload(workloads.prepare_command, sys.executable, "-c", "raise SystemExit(3)"),
    )
    assert main(["--write"], [failing_case, replace(CASE, quantity=compare.MEMORY, max_value=100)], page_path) == 1
    assert [line[4] for line in read_table_cells(page_path).values()] == ["failed", "met"]


def test_missing_dataset_skips_case(tmp_path, monkeypatch):
    monkeypatch.setenv("CERTLM_NIST", str(tmp_path / "absent"))
    assert compare.run_case(next(case for case in CASES if case.name == "nist")).verdict == "skipped"


def test_rejects_unknown_case_name(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dense"])
    assert "no benchmark is named dense;" in capsys.readouterr().err


def test_docs_page_accepts_every_case(page_path):
    page_path.write_text(DOCS_PATH.read_text())
    for case in CASES:
        table.update_page(page_path, CASES, case, compare.Result("met", ""))
    assert list(read_table_cells(page_path)) == [case.name for case in CASES]
