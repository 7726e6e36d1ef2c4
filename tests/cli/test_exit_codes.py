"""Exit code 0 requires a proof, and exit code 1 requires a proved failure."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from certlm.cli.exit_codes import combine_exit_codes
from certlm.cli.main import main

COMMON_KEYS = 'forward = "x"\nx0 = [1]\ny_delta = [0]\ndelta = 1e-3\nsigma = 0.5\ntau = 5\n'
PROBLEM_BY_VERDICT = {
    "proved": COMMON_KEYS + "x_true = [0]\n",
    "conditional": COMMON_KEYS + "error_bound = 1.5\n",
    "not-applicable": COMMON_KEYS,
    "refuted": COMMON_KEYS + "x_true = [0]\nM = 0.5\n",
}
ACCEPT = ["--accept", "conditional"]
VERDICT_CASES = [
    ("proved", [], 0),
    ("conditional", [], 3),
    ("conditional", ACCEPT, 0),
    ("not-applicable", [], 3),
    ("not-applicable", ACCEPT, 3),
    ("refuted", ACCEPT, 1),
]
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a POSIX shell")


@pytest.fixture(autouse=True)
def _write_problem_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for verdict, text in PROBLEM_BY_VERDICT.items():
        Path(f"{verdict}.toml").write_text(text)


def run_in_shell(arguments, **environment):
    command = ["sh", "-c", f'"$0" -m certlm {arguments}', sys.executable]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, errors="replace")


@pytest.mark.parametrize(("codes", "expected"), [([], 0), ([0, 3], 3), ([3, 1, 0], 1), ([1, 2, 3], 2)])
def test_most_severe_exit_code_is_returned(codes, expected):
    assert combine_exit_codes(codes) == expected


@pytest.mark.parametrize(("verdict", "options", "expected"), VERDICT_CASES)
def test_verify_reports_and_audit_agree(verdict, options, expected, capsys):
    outputs = ["--json", "--junit", "out.xml", "--markdown", "out.md", "--certificate", "run.cert"]
    assert main(["verify", f"{verdict}.toml", *outputs, *options]) == expected
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict
    tag, heading = {0: ("system-out", "passed"), 1: ("failure", "failed"), 3: ("error", "undecided")}[expected]
    assert ElementTree.parse("out.xml").find(".//testcase")[0].tag == tag
    assert f"certlm verify\\: {heading}" in Path("out.md").read_text()
    assert main(["audit", "run.cert", *options]) == expected


@pytest.mark.parametrize(("verdict", "options", "expected"), VERDICT_CASES[1:4])
def test_sweep_requires_a_proof(verdict, options, expected):
    assert main(["sweep", f"{verdict}.toml", "--sigma", "0.5", "--workers", "1", *options]) == expected


def test_one_unproved_problem_fails_verify():
    assert main(["verify", "proved.toml", "not-applicable.toml"]) == 3


def test_audit_fails_if_no_selected_step_is_judged():
    Path("iterates.csv").write_text("".join(f"{0.5**index}\n" for index in range(11)))  # the stopping index is 8
    assert main(["audit", "proved.toml", "--iterates", "iterates.csv", "--step", "2"]) == 0
    assert main(["audit", "proved.toml", "--iterates", "iterates.csv", "--step", "9"]) == 3


@requires_linux
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve proved.toml >/dev/full", "cannot write to standard output: No space left"),
        ("solve proved.toml --json >/dev/full", "cannot write to standard output: No space left"),
        ("--version >/dev/full", "No space left"),
        ("solve proved.toml --json >&-", "standard output is closed"),
    ],
)
def test_unwritable_stdout_exits_2(arguments, message):
    process = run_in_shell(arguments, PYTHONUNBUFFERED="")
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert message in process.stderr


@requires_linux
@pytest.mark.parametrize(
    ("arguments", "expected"), [("solve proved.toml 2>&-", 0), ("solve absent.toml 2>/dev/full", 2)]
)
def test_unwritable_stderr_keeps_the_exit_code(arguments, expected):
    assert run_in_shell(arguments).returncode == expected


@requires_linux
def test_non_ascii_file_name_in_ascii_locale():
    Path("größe.toml").write_text(PROBLEM_BY_VERDICT["proved"])
    arguments = "verify größe.toml --junit out.xml --markdown out.md --certificate größe.cert"
    process = run_in_shell(arguments, LC_ALL="C", PYTHONUTF8="0")
    assert (process.returncode, process.stderr) == (0, "")
    assert ElementTree.parse("out.xml").find(".//testcase").get("name") == "größe"
    assert main(["audit", "größe.cert"]) == 0


@pytest.mark.parametrize(
    ("exception", "expected_code", "expected_message"),
    [
        ("KeyboardInterrupt", 130, "certlm: interrupted"),
        ("ImportError('aborted') from KeyboardInterrupt()", 130, "certlm: interrupted"),
        ("ImportError('broken installation')", 70, "certlm: internal error: ImportError('broken installation')"),
    ],
)
def test_exception_during_imports(exception, expected_code, expected_message):
    script = f"""
import runpy, sys
class FailingFinder:
    def find_spec(self, name, *arguments):
        if name in ("flint", "numpy"):
            raise {exception}
sys.meta_path.insert(0, FailingFinder())
runpy.run_module("certlm", run_name="__main__")
"""
    process = subprocess.run([sys.executable, "-c", script, "solve", "proved.toml"], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (expected_code, 1)
    assert process.stderr.startswith(expected_message)


def test_unexpected_exception_exits_70(monkeypatch, capsys):
    monkeypatch.setattr("certlm.cli.commands.solve.solve", lambda *arguments, **options: 1 / 0)
    assert main(["solve", "proved.toml", "--json"]) == 70
    assert "ZeroDivisionError" in json.loads(capsys.readouterr().out)["error"]
