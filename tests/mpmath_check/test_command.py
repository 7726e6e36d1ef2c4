import json
from pathlib import Path

import pytest

import certlm
from certlm import limits
from certlm.cli.main import main
from certlm.mpmath_check import dual_numbers


@pytest.fixture(scope="module")
def argv(tmp_path_factory):
    path = tmp_path_factory.mktemp("certificate") / "run.json"
    run = certlm.solve(certlm.load(Path(__file__).parents[1] / "cases" / "theorem-exp.toml"))
    certlm.write_certificate(run, path)
    return ["audit", str(path), "--cross-check"]


@pytest.mark.parametrize(("options", "count"), [([], 17), (["--step", "3"], 1), (["--step", "3:6"], 3)])
def test_every_audited_step_is_cross_checked(argv, options, count, capsys):
    assert main([*argv, *options]) == 0
    assert capsys.readouterr().out.count("(a second opinion, not a proof): agrees") == count
    assert main([*argv, *options, "--json"]) == 0
    assert [
        cross_check_result["agrees"] for cross_check_result in json.loads(capsys.readouterr().out)["cross_checks"]
    ] == [True] * count


def test_disagreement_exits_1(argv, monkeypatch, capsys):
    monkeypatch.setitem(
        dual_numbers.REFERENCE_FUNCTIONS, "exp", dual_numbers.ReferenceFunction(lambda mp, u: mp.exp(u) + 1e-30)
    )
    assert main([*argv, "--step", "3"]) == 1
    assert "DISAGREES" in capsys.readouterr().out


def test_skipped_cross_check_exits_3(argv, monkeypatch, capsys):
    monkeypatch.setattr(limits, "CROSS_CHECK_PRODUCTS", 1)
    assert main([*argv, "--step", "3"]) == 3
    assert "not attempted" in capsys.readouterr().out
