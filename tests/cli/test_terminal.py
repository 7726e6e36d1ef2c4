import io
import re
import sys

import pytest
from flint import arb
from rich.cells import cell_len

import certlm
from certlm import catalog
from certlm.catalog.cases import CASES
from certlm.catalog.runner import CatalogReport
from certlm.cli.main import main
from certlm.cli.progress import ProgressLine, estimate_fraction
from certlm.core.verdicts.lemma_checks import get_all_links
from certlm.results.table import Table
from certlm.results.terminal import format_blocks
from tests.support.paths import CASES_DIRECTORY

MARKUP_TITLE = "[red]a[/] :smile: \x1b[2J 日本"
HALVING = certlm.Problem("x", x0=1, x_true=0, y_delta=0, delta="1e-3", sigma="1/2", tau=5, M=2, name="halving")
NUMBER = r"\d[\d.]*(?:e[-+]?\d+)?"


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def verification():
    return certlm.verify(catalog.load_problem("P1").replace(title=MARKUP_TITLE))


@pytest.mark.parametrize("width", [40, 60, 80, 100])
def test_text_fits_width_and_keeps_every_number(verification, width):
    for result in (verification, verification.run, verification.run.steps[3]):
        text = result.format_text(verbose=True, width=width)
        assert max(map(cell_len, text.splitlines())) <= width
        unwrapped_text = result.format_text(verbose=True, width=1000)
        assert sorted(re.findall(NUMBER, text)) == sorted(re.findall(NUMBER, unwrapped_text))


def test_word_wider_than_the_line_is_folded():
    text = format_blocks([Table(("name", "digest"), [["a", "f" * 300]])], 50)
    assert text.count("f") == 300 and max(map(len, text.splitlines())) <= 50


def test_answer_comes_first_and_title_stays_text(verification):
    heading, verdict, *_ = str(verification).splitlines()
    assert heading == r"[red]a[/] :smile: \x1b[2J 日本: discrepancy, index 17"
    assert verdict.startswith("Verdict: proved.")


def test_only_verbose_output_has_every_link(verification):
    checks = [check for lemma in verification.lemmas.values() for check in lemma.checks.values()]
    statements = {link.statement for check in checks for link in get_all_links(check)}
    short_text, verbose_text = (verification.format_text(verbose=flag, width=300) for flag in (False, True))
    assert all(statement in verbose_text for statement in statements)
    assert "N <= B" in short_text and "<w, s> <= |w| |s|" not in short_text


def test_refuted_link_is_shown_with_both_sides():
    text = certlm.verify(HALVING.replace(M="1/2")).format_text(width=200)
    assert re.search(
        r"alpha_bound +A3 +0 +alpha <= sigma M\^2 / \(1 - sigma\) +1 +0.25", text.split("Refuted links")[1]
    )


@pytest.mark.parametrize(
    ("stream_type", "environment", "has_color"),
    [
        (TerminalStream, {}, True),
        (TerminalStream, {"NO_COLOR": "1"}, False),
        (io.StringIO, {"FORCE_COLOR": "1"}, False),
    ],
)
def test_color_only_on_a_terminal(stream_type, environment, has_color, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TERM": "xterm", "COLUMNS": "300", **environment}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "stdout", stream := stream_type())
    assert main(["verify", str(CASES_DIRECTORY / "theorem-exp.toml")]) == 0
    assert ("\x1b[" in stream.getvalue()) == has_color
    assert max(map(len, re.sub(r"\x1b\[[\d;]*m", "", stream.getvalue()).splitlines())) <= 100


@pytest.mark.parametrize("stream_type", [TerminalStream, io.StringIO])
def test_progress_shows_residual_against_threshold(stream_type, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := stream_type())
    with ProgressLine() as line:
        report_step = line.create_step_callback("[b]name")

        def report_without_delay(step, bits):
            line.next_update_time = 0
            report_step(step, bits)

        certlm.solve(HALVING, progress=report_without_delay)
    assert "[b]name: step 1, residual 0.5 > tau delta 0.005" in stream.getvalue()
    assert estimate_fraction(arb(1), arb("1e-200"), arb("1e-800")) == pytest.approx(0.25)


def test_regression_leads_with_its_cause(tmp_path):
    certlm.regress(HALVING, tmp_path / "b.json", update=True)
    result = certlm.regress(HALVING.replace(delta="1e-2"), tmp_path / "b.json")
    lines = result.format_text(width=300).splitlines()
    assert lines[0].startswith("Regression in 1 of 1")
    assert lines[1].startswith("The input of halving changed")
    assert lines[2] == "halving: index was 8, and is 5."
    worse_text, better_text = result.format_text(verbose=True, width=300).split("halving: better")
    assert "margin of N <= B (T13)" in worse_text and "margin of |noise| <= delta" in better_text


def test_catalog_rows_have_titles():
    assert re.search(r"P1 +The exponential function +17 +proved +pass", str(CatalogReport(CASES[:1])))
