import json
from decimal import Decimal

import numpy as np
import pytest

from certlm.cli.main import main
from tests.iterate_audit.binary64_runs import run_exp_case, run_transpose_case
from tests.support.paths import CASES_DIRECTORY


@pytest.fixture
def run_audit_command(tmp_path, capsys):
    def run_command(name, iterates, *options):
        np.save(tmp_path / "x.npy", iterates)
        code = main(
            ["audit", str(CASES_DIRECTORY / f"{name}.toml"), "--iterates", str(tmp_path / "x.npy"), *map(str, options)]
        )
        return code, capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("name", "iterates", "options", "expected_code", "verdict"),
    [
        ("theorem-exp", run_exp_case()[0], [], 0, "proved"),
        ("theorem-exp", run_exp_case()[0], ["--step", "2:4"], 0, "conditional"),
        ("theorem-exp", run_exp_case()[0], ["--step", "2"], 0, "conditional"),
        ("theorem-exp", run_exp_case()[0], ["--fraction", "1e-20"], 1, "refuted"),
        ("theorem-exp", run_exp_case()[0], ["--sigma", "0.6"], 1, "refuted"),
        ("theorem-exp", run_exp_case()[0][:5], [], 3, "undecided"),
        ("theorem-exp", run_exp_case()[0][:5], ["--max-steps", "4"], 1, "not-applicable"),
        ("theorem-exp", run_exp_case()[0], ["--max-precision", "30"], 3, "undecided"),
        ("weighted-adjoint", run_transpose_case()[0], [], 1, "refuted"),
        ("domain-left", [1, -5], [], 1, "refuted"),
    ],
)
def test_exit_code_reflects_verdict(run_audit_command, name, iterates, options, expected_code, verdict):
    exit_code, output = run_audit_command(name, iterates, *options)
    assert exit_code == expected_code
    assert all(part in output.out for part in ("1. Steps.", "2. Stop.", "3. Exact run.", f"Verdict: {verdict}."))
    exit_code, output = run_audit_command(name, iterates, *options, "--json")
    assert (exit_code, json.loads(output.out)["verdict"]) == (expected_code, verdict)


def test_json_contains_verdicts_and_distances(run_audit_command, tmp_path):
    iterates, alphas = run_transpose_case()
    np.savetxt(tmp_path / "alphas.csv", alphas)
    result = json.loads(
        run_audit_command("weighted-adjoint", iterates, "--alphas", tmp_path / "alphas.csv", "--json")[1].out
    )
    verdicts = [result[key] for key in ("accurate", "conclusions", "index", "same_index", "parts_at")]
    assert verdicts == ["refuted", "proved", 3, "proved", 1]
    assert [len(result[key]) for key in ("steps", "points", "drifts")] == [3, 4, 4]
    for name, value in (("alpha", "1.25"), ("relative_distance", "0.75"), ("alpha_distance", "0.75")):
        assert all(abs(Decimal(end) - Decimal(value)) < 1e-14 for end in result["steps"][0][name])


@pytest.mark.parametrize(
    ("iterates", "options", "message"),
    [
        ([0, np.nan], [], "finite"),
        (np.zeros((3, 2)), [], "3 rows of 2"),
        (np.zeros(0), [], "x.npy"),
        ([0, 0.2], ["--step", "1"], "0 to 0"),
        ([0, 0.2], ["--alphas", "absent.csv"], "absent.csv"),
        ([0, 0.2], ["--cross-check"], "--cross-check"),
    ],
)
def test_invalid_input_exits_2(run_audit_command, iterates, options, message):
    code, output = run_audit_command("theorem-exp", iterates, *options)
    assert (code, output.out, output.err.count("\n")) == (2, "", 1)
    assert message in output.err


@pytest.mark.parametrize("option", ["--alphas", "--fraction", "--sigma", "--max-precision"])
def test_rejects_iterate_options_for_certificate(option, tmp_path, capsys):
    main(["solve", str(CASES_DIRECTORY / "theorem-exp.toml"), "--certificate", str(tmp_path / "run.json")])
    assert main(["audit", str(tmp_path / "run.json"), option, "3"]) == 2
    assert "--iterates" in capsys.readouterr().err
