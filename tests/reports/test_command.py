import json
import sys
from pathlib import Path

import pytest

import certlm
from certlm.cli.main import main


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_sweep_report_writes_html_plots_and_tables(sweep_file, capsys):
    assert main(["report", str(sweep_file), "-o", "out/page.html", "--plots", "out", "--tables", "a/b", "--json"]) == 0
    files = json.loads(capsys.readouterr().out)["files"]
    assert sorted(files) == sorted(str(path) for path in Path().rglob("*") if path.is_file())
    assert Path("out/stopping-index.pdf").read_bytes().startswith(b"%PDF") and "a/b/sweep.tex" in files


def test_html_output_is_deterministic(verify_case):
    certlm.write_certificate(verify_case("domain-left").run, "run.json")
    assert main(["report", "run.json"]) == main(["report", "run.json", "--out", "again.html"]) == 0
    assert Path("run.html").read_bytes() == Path("again.html").read_bytes()
    assert "were not checked" in Path("run.html").read_text()


def test_exit_code_reflects_audit_verdict(create_certificate):
    assert (
        main(
            [
                "report",
                str(create_certificate(change=lambda fields: fields.update(index=3, steps=fields["steps"][:3]))),
                "--tables",
                ".",
            ]
        )
        == 1
    )
    assert "proved false" in Path("summary.csv").read_text()
    assert (
        main(["report", str(create_certificate(change=lambda fields: fields.update(precision=30))), "--tables", "."])
        == 3
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("run.json", ["-o", "run.json"], "must end in .html"),
        ("run.html", [], "is not replaced"),
        ("steps.csv", ["--tables", "."], "is not replaced"),
        ("run.json", ["-o", "missing/page.html"], "does not exist"),
        ("run.json", ["--plots", "run.json"], "does not exist"),
        ("run.json", ["--tables", ""], "needs a path"),
    ],
)
def test_invalid_output_path_writes_no_file(create_certificate, capsys, name, options, message):
    before = create_certificate("stop-at-start").rename(name).read_bytes()
    assert main(["report", name, *options]) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {name: before}


def test_rejects_unsupported_input(capsys):
    Path("problem.toml").write_text('forward = "x"')
    assert main(["report", "problem.toml"]) == main(["report", "missing.json"]) == 2
    assert "not a certificate" in capsys.readouterr().err
    with pytest.raises(certlm.InputError, match="needs the result of"):
        certlm.figures(3)


@pytest.mark.parametrize("module", ["matplotlib", "jinja2"])
def test_missing_extra_prints_install_command_and_tables_still_work(sweep_file, monkeypatch, capsys, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert main(["report", str(sweep_file)]) == 2
    assert "-m pip install" in capsys.readouterr().err
    assert main(["report", str(sweep_file), "--tables", "."]) == 0
