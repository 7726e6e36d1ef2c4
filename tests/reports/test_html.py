import re

import pytest

import certlm
from certlm import catalog
from certlm.reports.formats.html import render_html
from certlm.reports.report_data import create_report_data
from certlm.sweeps.result import Sweep


def render_without_plots(result, all_steps=False):
    """Plots dominate the rendering time."""
    return render_html(create_report_data(result), {}, all_steps)


def find_expanded_steps(text):
    return list(map(int, re.findall(r'id="step-(\d+)"', text)))


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("P10", "infinite-dimensional problem on l2"),
        ("stop-at-start", "No step is proved"),
        ("domain-left", "outside the domain at index 1"),
        ("forcing-flat", "no alpha meets the forcing rule"),
        ("budget-short", "when its budget ends"),
        ("refuted-cone", "is proved false for this problem"),
    ],
)
def test_html_describes_every_status(create_certificate, tmp_path, name, expected_text):
    (path,) = certlm.report(create_certificate(name), tmp_path / "page.html")
    assert expected_text in path.read_text() and "<img" in path.read_text()
    assert ('"card good"' in path.read_text()) is (name == "P10")


def test_html_marks_unverified_run_as_not_proved():
    text = render_without_plots(certlm.solve(catalog.load_problem("P2"), max_precision=40))
    assert "Not proved:" in text and "were not checked" in text and 'id="hypotheses"' not in text


def test_html_of_finished_run_leads_with_answer(verify_case):
    text = render_without_plots(verify_case("P2"))
    assert "Not proved:" not in text
    assert text.index("The theorem applies") < text.index("<dt>Error") < text.index('id="state"') < text.index("F(x)")


def test_html_does_not_show_false_index_as_proved(create_certificate):
    text = render_without_plots(
        certlm.audit(create_certificate(change=lambda fields: fields.update(index=3, steps=fields["steps"][:3])))
    )
    audit_statement, run_statement = re.findall(r'class="lead">(.*)</p>', text)
    assert "proved false" in audit_statement and "reaches index 3; nothing is proved beyond" in run_statement
    assert "<dd>not accepted" in text and "<dd>confirmed" not in text and '"card good"' not in text


def test_html_does_not_show_false_verdict_as_proved(create_certificate):
    def falsify_verdict(fields):
        fields["theory"]["verdict"] = fields["theory"]["hypotheses"]["cone"] = "proved"

    text = render_without_plots(certlm.audit(create_certificate("refuted-cone", falsify_verdict)))
    assert 'id="rejection"' in text and 'The theory: <b class="refuted">' in text
    assert '<td>cone<td><b class="refuted">' in text


def test_html_of_partial_audit_omits_status(create_certificate):
    text = render_without_plots(certlm.audit(create_certificate(), range(2, 4)))
    assert find_expanded_steps(text) == [2, 3]
    assert "taken as given" in text and "Proved:" not in text and "<dt>Status" not in text


def test_html_collapses_middle_steps():
    problem = certlm.Problem("x", x0=[1], y_delta=[0], x_true=[0], delta="1e-9", sigma="0.89", tau=5)
    result = certlm.verify(problem)
    collapsed_html, step_count = render_without_plots(result), result.run.index
    assert (
        step_count > 150
        and {0, 19, step_count - 1} <= set(find_expanded_steps(collapsed_html))
        and len(collapsed_html) < 1_000_000
    )
    collapsed_ranges = [
        range(int(a), int(b or a) + 1) for a, b in re.findall(r'stretch"><span>(\d+)(?:.<wbr>(\d+))?', collapsed_html)
    ]
    assert sorted(
        [*find_expanded_steps(collapsed_html), *(n for step_range in collapsed_ranges for n in step_range)]
    ) == list(range(step_count))
    assert collapsed_ranges and find_expanded_steps(render_without_plots(result, all_steps=True)) == list(
        range(step_count)
    )


def test_html_renders_empty_sweep(tmp_path):
    certlm.report(Sweep("empty", "", [], "finite"), tmp_path / "page.html", tables=tmp_path)
    text = (tmp_path / "page.html").read_text()
    assert "no run has finished" in text and "not checked again" in text
