from pathlib import Path
from xml.etree import ElementTree

import pytest

import certlm
from certlm.cli.main import main
from certlm.files.outputs import check_output
from certlm.reports.signatures import get_report_format, list_plot_files, list_table_files

PROBLEM = 'forward = "x"\nx0 = [1]\nx_true = [0]\ny_delta = [0]\ndelta = 0.03\nsigma = 0.5\ntau = 5\n'


@pytest.fixture(autouse=True)
def create_problem_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    for name in ("a.toml", "b.toml"):
        Path(name).write_text(PROBLEM)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("option", ["--junit", "--markdown", "--certificate"])
@pytest.mark.parametrize("target", ["a.toml", "y.csv"])
def test_verify_rejects_user_file_before_running(option, target, monkeypatch, capsys):
    Path("y.csv").write_text("y\n0\n")
    expected_files = read_all_files()
    monkeypatch.setattr("certlm.cli.commands.verify.verify", pytest.fail)
    assert main(["verify", option, target, "b.toml"]) == 2
    assert f"{target}: exists and is not" in capsys.readouterr().err
    assert read_all_files() == expected_files


def test_verify_replaces_its_own_outputs():
    arguments = ["verify", "a.toml", "--junit", "out.xml", "--markdown", "out.md", "--certificate", "out.json"]
    assert main(arguments) == 0
    expected_files = read_all_files()
    assert main(arguments) == 0
    assert read_all_files() == expected_files
    assert len(expected_files) == 5


def test_write_certificate_rejects_user_file():
    with pytest.raises(certlm.InputError, match="is not a certificate"):
        certlm.write_certificate(certlm.solve(certlm.load("a.toml")), "a.toml")
    assert Path("a.toml").read_text() == PROBLEM


@pytest.mark.parametrize("earlier_text", ["", "# Build log"])
def test_step_summary_is_appended_to(earlier_text, monkeypatch):
    Path("summary").write_text(earlier_text)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary").absolute()))
    for name in ("a.toml", "b.toml"):
        assert main(["verify", name, "--markdown", "summary"]) == 0
    text = Path("summary").read_text()
    assert text.startswith(earlier_text)
    assert sum(line.startswith("## certlm verify") for line in text.splitlines()) == 2


def test_failed_junit_write_keeps_other_outputs(monkeypatch, capsys):
    def create_file_and_verify(problem, **options):
        Path("out.xml").write_text("notes")
        return certlm.verify(problem, **options)

    monkeypatch.setattr("certlm.cli.commands.verify.verify", create_file_and_verify)
    assert main(["verify", "a.toml", "--junit", "out.xml", "--markdown", "out.md", "--certificate", "out.json"]) == 2
    assert "Verdict: proved" in capsys.readouterr().out
    assert Path("out.xml").read_text() == "notes"
    assert Path("out.md").exists() and Path("out.json").exists()


def test_junit_test_names_are_distinct():
    Path("other").mkdir()
    Path("other/a.toml").write_text(PROBLEM)
    assert main(["verify", "a.toml", "other/a.toml", "b.toml", "a.toml", "--junit", "out.xml"]) == 0
    names = [case.get("name") for case in ElementTree.parse("out.xml").iter("testcase")]
    assert names == ["a (a.toml)", "a (other/a.toml)", "b", "a (a.toml) #4"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("constants.csv", b"constant,value\ng,9.81\n", ["--tables", "."]),
        ("summary.csv", b'"item","value"\n"mass",3\n', ["--tables", "."]),
        ("steps.tex", b"\\begin{tabular}{ll}\n\\hline\nn & residual \\\\\n", ["--tables", "."]),
        ("residual.pdf", b"%PDF-1.4\n%\xac\xdc \xab\xba\n/Creator (Matplotlib)", ["--plots", "."]),
        ("alpha.png", b"\x89PNG\r\n\x1a\ntEXtSoftware\x00Matplotlib", ["--plots", "."]),
        ("run.html", b"<!DOCTYPE html>\n<html>\n<title>Notes on certlm</title>", []),
    ],
)
def test_report_rejects_user_file_before_audit(name, content, options, monkeypatch, capsys):
    certlm.write_certificate(certlm.solve(certlm.load("a.toml")), "run.json")
    Path(name).write_bytes(content)
    expected_files = read_all_files()
    monkeypatch.setattr("certlm.cli.commands.report.load_result", pytest.fail)
    assert main(["report", "run.json", *options]) == 2
    assert f"{name}: exists and is not" in capsys.readouterr().err
    assert read_all_files() == expected_files


@pytest.mark.parametrize("is_sweep", [False, True])
def test_report_recognizes_every_file_that_it_writes(is_sweep, sweep_file, verify_case):
    source = sweep_file if is_sweep else verify_case("P2")
    paths = certlm.report(source, "out/page.html", plots="out", tables="out")
    assert {path.name for path in paths} == {"page.html", *list_plot_files(is_sweep), *list_table_files(is_sweep)}
    for path in paths:
        check_output(path, get_report_format(path))
