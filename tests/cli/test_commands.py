import json
import os
import signal
import subprocess
import sys
from decimal import Decimal

import pytest

from certlm.cli.main import main
from certlm.core.verdicts.lemma_checks import LEMMAS
from tests.support.paths import CASES_DIRECTORY


def get_case_path(name):
    return str(CASES_DIRECTORY / f"{name}.toml")


@pytest.mark.parametrize(
    ("argv", "exit_code"),
    [
        (["solve", get_case_path("theorem-exp")], 0),
        (["solve", get_case_path("budget-short")], 1),
        (["solve", get_case_path("budget-short"), "--max-steps", "18"], 0),
        (["solve", get_case_path("domain-left")], 1),
        (["solve", get_case_path("forcing-floor")], 1),
        (["solve", get_case_path("theorem-exp"), "--max-precision", "40"], 3),
        (["verify", get_case_path("theorem-exp")], 0),
        (["verify", get_case_path("long-run")], 3),
        (["verify", get_case_path("refuted-norm")], 1),
        (["verify", get_case_path("theorem-exp"), "--max-precision", "40"], 3),
        (["verify", get_case_path("theorem-exp"), get_case_path("refuted-cone")], 1),
    ],
)
def test_exit_code_reflects_status_and_verdict(argv, exit_code, capsys):
    assert main(argv) == exit_code
    assert "Proved: " in capsys.readouterr().out
    assert main([*argv, "--json"]) == exit_code
    assert json.loads(capsys.readouterr().out)


def test_verify_json_encloses_reference_values(capsys):
    main(["verify", get_case_path("theorem-exp"), "--json"])
    result, expected = (
        json.loads(capsys.readouterr().out),
        json.loads((CASES_DIRECTORY / "theorem-exp.expected.json").read_text()),
    )
    assert (result["status"], result["index"], result["verdict"]) == ("discrepancy", 17, "proved")
    assert result["dimension"] == "finite"
    enclosures = [*result["x"], *(step["alpha"] for step in result["steps"])]
    for (low, high), value in zip(enclosures, expected["x"] + expected["alpha"], strict=True):
        assert Decimal(low) <= Decimal(value) <= Decimal(high) < Decimal(low) + Decimal("1e-20")
    assert list(result["hypotheses"]) == ["noise", "domain", "derivative_bound", "cone", "start"]
    assert tuple(result["lemmas"]) == LEMMAS
    for lemma in result["lemmas"].values():
        assert lemma["premises"] == lemma["conclusion"] == "proved"
        assert Decimal(lemma["smallest_margin"][0]) > 0
        assert len(lemma["margins"]) >= 17


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "COMMAND"),
        (["solve"], "file"),
        (["solve", "absent.toml"], "absent.toml: No such file"),
        (["solve", get_case_path("theorem-exp"), "--sigma", "2"], "sigma must lie"),
        (["solve", get_case_path("theorem-exp"), "--max-steps", "many"], "--max-steps"),
        (["verify", "--tau", "3"], "need a problem file"),
    ],
)
def test_invalid_input_prints_one_line_error(argv, cause, capsys):
    assert main(argv) == 2
    output = capsys.readouterr()
    assert not output.out
    assert cause in output.err
    assert output.err.count("\n") == 1


def test_solve_does_not_import_large_libraries():
    argv = ["solve", get_case_path("theorem-exp")]
    script = f"import sys; from certlm.cli.main import main; main({argv!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "flint" in modules
    assert not {"scipy", "mpmath", "matplotlib", "distributed"} & set(modules)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_long_run_prints_progress_and_exits_130_on_sigint(tmp_path):
    command = [
        sys.executable,
        "-m",
        "certlm",
        "solve",
        get_case_path("long-run"),
        "--sigma",
        "0.99999",
        "--max-steps",
        "1000000",
    ]
    command += ["--certificate", str(tmp_path / "run.json")]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert first.startswith("long-run: step ")
    assert (process.returncode, output, errors.splitlines()[-1]) == (130, "", "certlm: interrupted")
    assert "Traceback" not in errors
    assert not list(tmp_path.iterdir())
