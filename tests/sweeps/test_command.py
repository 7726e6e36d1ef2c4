import json
import sys
from pathlib import Path

import pytest

from certlm.cli.main import main
from tests.sweeps.support import get_catalog_path

P1, P7 = get_catalog_path("P1"), get_catalog_path("P7")


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch, submitted_futures):
    monkeypatch.chdir(tmp_path)


def test_table_and_json_match_stored_points(capsys):
    argv = ["sweep", P1, "--delta", "1e-2", "--delta", "1e-3"]
    assert main(argv) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1] == "2 points: 2 proved."
    assert "Stored in P1.sweep.jsonl" in err
    assert main([*argv, "--json"]) == 0
    stored = [json.loads(line) for line in Path("P1.sweep.jsonl").read_text().splitlines()[1:]]
    stored.sort(key=lambda point: point["index"])
    header = {"name": "P1", "title": "The exponential function", "dimension": "finite"}
    assert json.loads(capsys.readouterr().out) == {**header, "points": stored}


@pytest.mark.parametrize(
    ("argv", "exit_code", "text"),
    [
        ([P1, "--delta=0.1,1e-3", "--max-steps=2"], 1, "budget-exhausted"),
        ([P1, "--delta=1e-3", "--max-precision=8"], 3, "solve-unverified"),
        ([P7, "--delta=1e-2", "--set", "m=1", "--set", "m=4"], 3, "1 failed"),
        ([P7, "--delta=1e-2", "--set", "m=1,4", "--max-steps=1"], 1, "1 failed"),
    ],
)
def test_exit_code_reflects_most_severe_point(argv, exit_code, text, capsys):
    assert main(["sweep", *argv]) == exit_code
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([P7, "--set", "m"], "NAME=VALUES"),
        ([P7, "--set", "n=4"], "it has m, t, f"),
        ([P7, "--set", "m=four"], "four"),
        ([P1, "--delta="], "empty"),
        ([P1, "--output="], "name of a file"),
        ([P1, "--scheduler="], "must be an address"),
        (["absent.toml"], "absent.toml"),
    ],
)
def test_invalid_input_exits_2_and_writes_no_file(argv, message, capsys):
    assert main(["sweep", *argv, "--json"]) == 2
    assert message in json.loads(capsys.readouterr().out)["error"]
    assert not list(Path().iterdir())


def test_missing_extra_prints_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["sweep", P1, "--scheduler", "unused"]) == 2
    assert "-m pip install 'distributed>=" in capsys.readouterr().err
