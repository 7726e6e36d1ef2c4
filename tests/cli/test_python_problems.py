import json
import sys
from pathlib import Path

import numpy as np
import pytest

import certlm
from certlm.cli.main import main
from certlm.cli.problem_source import PythonSource, parse_python_source

MODEL = """
def forward(x):
    print("traced")
    for _ in range(2):
        x = x + x
    return x / {divisor}
"""
PROBLEMS = """
import os
import certlm
from sibling_model import forward

print("loaded")
os.write(1, b"written to the descriptor")
os.chdir(os.path.dirname(__file__))

def arguments():
    return dict(forward=forward, x0=[1], x_true=[0], y_delta=[0], delta="1e-3", sigma="1/2", tau=5)

def create():
    return certlm.Problem(**arguments())

def fail():
    raise ValueError("first\\nsecond")

halving = problem = create()
named = halving.replace(name="explicit")

if __name__ == "__main__":
    raise SystemExit("main guard")
"""


def write_project(directory, divisor=4):
    Path(directory).mkdir()
    Path(directory, "sibling_model.py").write_text(MODEL.format(divisor=divisor))
    Path(directory, "problems.py").write_text(PROBLEMS)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_project("models")
    yield
    sys.modules.pop("sibling_model", None)


@pytest.mark.parametrize(
    ("attribute", "expected_name"),
    [
        ("halving", "halving"),
        ("create", "create"),
        ("arguments", "arguments"),
        ("problem", "problems"),
        ("named", "explicit"),
    ],
)
def test_verify_prints_only_json_and_names_the_problem(attribute, expected_name, capfd):
    assert main(["verify", f"models/problems.py:{attribute}", "--json"]) == 0
    output = capfd.readouterr()
    result = json.loads(output.out)
    assert (result["name"], result["index"], result["verdict"]) == (expected_name, 8, "proved")
    assert all(text in output.err for text in ("loaded", "traced", "written to the descriptor"))


def test_every_command_takes_a_python_problem():
    source = "models/problems.py:halving"
    np.save("iterates.npy", 0.5 ** np.arange(9).reshape(-1, 1))
    assert main(["solve", source, "--certificate", "run.json"]) == 0
    assert certlm.audit("run.json").run.instance.name == "halving"
    assert main(["audit", source, "--iterates", "iterates.npy"]) == 0
    assert main(["regress", source, "models/problems.py:create", "--baseline", "b.json", "--update"]) == 0
    assert main(["regress", source, "--baseline", "b.json"]) == 1  # `create` is missing
    assert main(["sweep", source, "--tau", "5", "--workers", "1"]) == 0
    assert certlm.read_sweep("halving.sweep.jsonl").points[0].index == 8


@pytest.mark.parametrize(
    ("suffix", "expected_message"),
    [
        (":fail", "problems.py:17: ValueError: first second"),
        (":absent", "absent is not defined; the file defines arguments, create, halving, problem, named"),
        (":forward", "forward must be a Problem or a function with no arguments"),
        (":os", "os is module; expected a certlm.Problem"),
    ],
)
def test_invalid_name_prints_one_line_error(suffix, expected_message, capsys):
    assert main(["solve", f"models/problems.py{suffix}"]) == 2
    assert expected_message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("\ndef f(:", "sibling_model.py:2: SyntaxError"),
        ("\n\nimport absent_module", "sibling_model.py:3: ModuleNotFoundError"),
        ("raise SystemExit(0)", "sibling_model.py:1: SystemExit: 0"),
    ],
)
def test_error_names_the_line_in_a_sibling_module(code, expected_message, capsys):
    Path("models/sibling_model.py").write_text(code)
    assert main(["solve", "models/problems.py:halving"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


def test_file_without_name_lists_its_problems_and_is_not_run(capsys):
    assert main(["verify", "models/problems.py"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("the file defines arguments, create, halving, problem, named")


def test_sibling_modules_with_one_name_are_rejected(capsys):
    write_project("other", divisor=2)
    assert main(["verify", "models/problems.py:halving", "other/problems.py:create"]) == 2
    assert "has a module sibling_model" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--certificate", "--junit", "--markdown"])
def test_output_does_not_replace_the_python_file(option):
    assert main(["verify", "models/problems.py:halving", option, "models/problems.py"]) == 2
    assert Path("models/problems.py").read_text() == PROBLEMS


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"C:\models\heat.py:rod", PythonSource(Path(r"C:\models\heat.py"), "rod")),
        (r"C:\models\heat.py", PythonSource(Path(r"C:\models\heat.py"), "")),
        (r"C:\models\heat.toml", None),
        ("heat.py:rod.toml", None),
    ],
)
def test_parse_python_source(argument, expected):
    assert parse_python_source(argument) == expected


@pytest.mark.parametrize("forward", ["marker.py:problem", "__import__('marker')"])
def test_toml_file_and_certificate_run_no_code(forward):
    Path("marker.py").write_text("open('executed', 'w').close()")
    Path("a.toml").write_text(f'forward = "{forward}"\nx0 = 1\ny_delta = 0\ndelta = 0.1')
    assert main(["solve", "a.toml"]) == 2
    for command in ("audit", "report"):
        assert main([command, "marker.py:problem"]) == main([command, "marker.py"]) == 2
    certlm.write_certificate(certlm.solve(certlm.Problem("x", x0=1, y_delta=0, delta=0.1, name=forward)), "a.json")
    assert main(["audit", "a.json"]) == 0
    with pytest.raises(certlm.InputError):
        certlm.load("marker.py:problem")
    assert not Path("executed").exists()
