import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from certlm.cli.main import main

PROBLEM = 'forward = "x"\nx0 = [1]\nx_true = [0]\ny_delta = [0]\ndelta = 1e-3\nsigma = 0.5\ntau = 5\n'
REPORT_OPTIONS = ["--junit", "out.xml", "--markdown", "out.md"]


@pytest.fixture(autouse=True)
def _create_problem_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(f"{name}.toml").write_text(PROBLEM + "M = 1.5\n")
    assert run_regress("a.toml", "b.toml", "--update") == 0


def run_regress(*argv):
    return main(["regress", "--baseline", "base.json", *argv])


def read_junit_results():
    return {case.get("name"): case[0] for case in ElementTree.parse("out.xml").iter("testcase")}


def test_regress_exit_code_and_reports_reflect_changes(capsys):
    assert run_regress("b.toml", "a.toml", *REPORT_OPTIONS) == 0
    assert Path("out.md").read_text().startswith("## certlm regress\\: passed")
    Path("c.toml").write_text(PROBLEM)
    assert run_regress("a.toml", "b.toml", "c.toml") == 3
    Path("a.toml").write_text(PROBLEM + "M = 1.25\n")
    capsys.readouterr()
    assert run_regress("a.toml", "b.toml", "c.toml", "--json", *REPORT_OPTIONS) == 1
    assert json.loads(capsys.readouterr().out)["passed"] is False
    junit_results = read_junit_results()
    assert {name: element.tag for name, element in junit_results.items()} == {
        "a": "failure",
        "b": "system-out",
        "c": "error",
    }
    assert "a, alpha_bound, margin of A3 at step 0: was [1.24999, 1.25001], is [0.562499" in junit_results["a"].text
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert r"\(A3, step 0\) | \[1.24999, 1.25001\] |" in Path("out.md").read_text()


def test_missing_problem_is_junit_failure():
    assert run_regress("a.toml", *REPORT_OPTIONS) == 1
    assert read_junit_results()["b"].tag == "failure"


def test_rejects_duplicate_problem_names(capsys):
    Path("sub").mkdir()
    Path("sub/a.toml").write_text(PROBLEM)
    assert run_regress("a.toml", "sub/a.toml") == 2
    assert "a.toml and sub/a.toml are both named 'a'" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["base.json", "./a.toml", "out.md", "gone/out.xml", ".", ""])
def test_rejects_conflicting_or_invalid_report_path(target):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run_regress("a.toml", "b.toml", "--junit", target, "--markdown", "out.md") == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_verify_reports_the_failing_link():
    Path("a.toml").write_text(PROBLEM + "M = 0.5\n")
    assert main(["verify", "a.toml", "b.toml", *REPORT_OPTIONS]) == 1
    junit_results = read_junit_results()
    assert (junit_results["a"].tag, junit_results["b"].tag) == ("failure", "system-out")
    assert "alpha <= sigma M^2 / (1 - sigma)" in junit_results["a"].text
    assert "| refuted |" in Path("out.md").read_text()


def test_verify_writes_json_and_junit_for_catalog(capsys):
    capsys.readouterr()
    assert main(["verify", "--json", *REPORT_OPTIONS]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["passed"]
    assert [case["name"] for case in result["cases"] if case.get("dimension") == "infinite"] == [
        "P10",
        "P13",
        "P14",
        "P15",
        "P16",
    ]
    assert read_junit_results()["false-cone"].tag == "system-out"


@pytest.mark.parametrize("command", [["verify"], ["regress", "--baseline", "base.json"]])
def test_reports_escape_names_and_titles(command):
    text = r'"<b>&]]> a|b *c* [d](e)\n# f\u0000\u001b\uffff é"'
    Path("a.toml").write_text(f"{PROBLEM}M = 0.5\nname = {text}\ntitle = {text}\n")
    assert main([*command, "a.toml", *REPORT_OPTIONS]) == 1
    assert r"<b>&]]> a|b *c* [d](e)\n# f\x00\x1b\uffff é" in read_junit_results()
    escaped = r"\<b\>\&\]\]\> a\|b \*c\* \[d\]\(e\)\\n\# f\\x00\\x1b\\uffff é"
    assert escaped in Path("out.md").read_text(encoding="utf-8")


def test_prune_without_problem_files_keeps_the_baseline(capsys):
    content = Path("base.json").read_bytes()
    assert run_regress("--update", "--prune") == 2
    assert "--prune needs problem files" in capsys.readouterr().err
    assert Path("base.json").read_bytes() == content
