import math
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

import certlm
from certlm import Verdict
from certlm.reports.plots.axes import render_image
from certlm.reports.plots.run import create_run_plots
from certlm.reports.report_data import create_report_data
from certlm.sweeps.result import Sweep


def find_lines(figure, label_substring=""):
    return [line for line in figure.axes[0].lines if label_substring in line.get_label()]


def get_y_values(figure, label_substring):
    (line,) = find_lines(figure, label_substring)
    return [y for y in line.get_ydata() if not math.isnan(y)]


def get_bound_labels(figures):
    return {name: line.get_label() for name, figure in figures.items() for line in find_lines(figure, "bound")}


def test_curves_match_analytic_values():
    # F(x) = x from 1 towards 0 with sigma = 1/2: R = 2**-n, alpha = 1, D = 3 R**2 / 4, gamma = 5/2 and q = 1/2.
    problem = certlm.Problem("x", x0=[1], y_delta=[0], x_true=[0], delta="0.01", sigma=0.5, tau=5, radius=2, M=2)
    figures, n = certlm.figures(certlm.verify(problem)), np.arange(6)
    assert get_y_values(figures["residual"], "residual") == pytest.approx(np.log10(0.5**n))
    assert get_y_values(figures["residual"], "guaranteed") == pytest.approx(np.log10(0.5**n))
    assert get_y_values(figures["residual"], "τδ") == pytest.approx([math.log10(0.05)] * 2)
    assert get_y_values(figures["alpha"], "guaranteed") == pytest.approx([math.log10(4)] * 10)
    assert get_y_values(figures["fejer-margin"], "margin") == pytest.approx(
        np.log10((3 / 4 - 1 / 4 - 0.3) / 4 ** n[:5])
    )
    assert get_y_values(figures["reconstruction"], "index 5") == pytest.approx([1 / 32])
    assert get_y_values(figures["error"], "error") == pytest.approx(np.log10(0.5**n))
    assert figures["stopping-index"].axes[0].patches[1].get_width() == pytest.approx(5 / (1 + math.log2(2 / 0.05)))


def test_proved_run_has_all_plots_with_guaranteed_bounds(verify_case):
    figures = certlm.figures(verify_case("P2"))
    assert len(figures) == 9
    assert [name for name, label in get_bound_labels(figures).items() if "guaranteed" in label] == ["residual", "alpha"]
    assert max(get_y_values(figures["widths"], "step")) < get_y_values(figures["widths"], "tightness")[0]


@pytest.mark.parametrize("name", ["refuted-cone", "refuted-noise", "refuted-norm"])
def test_bound_with_refuted_premises_is_not_plotted(verify_case, name):
    figures = certlm.figures(verify_case(name))
    assert "stopping-index" not in figures
    assert "residual" not in get_bound_labels(figures)
    assert name != "refuted-norm" or not get_bound_labels(figures)


def test_negative_fejer_margin_is_labeled_refuted():
    # The data lead away from this x_true, so the error grows.
    problem = certlm.Problem("x", x0=[1], y_delta=[0], x_true=[2], delta="0.01", sigma=0.5, tau=5)
    figure = certlm.figures(certlm.verify(problem))["fejer-margin"]
    assert len(find_lines(figure)) == 1 and len(get_y_values(figure, "refuted")) == 5


def test_bound_with_assumed_premise_is_labeled_conditional():
    problem = certlm.Problem("x", x0=[1], y_delta=[0], error_bound=1, delta="0.01", sigma=0.5, tau=5)
    figures = certlm.figures(certlm.verify(problem))
    assert "conditional" in get_bound_labels(figures)["residual"]
    assert "conditional" in figures["stopping-index"].axes[0].get_yticklabels()[0].get_text()


def test_partial_audit_omits_guaranteed_bounds_and_reconstruction(create_certificate):
    figures = certlm.figures(certlm.audit(create_certificate(), range(2, 4)))
    assert list(figures) == ["residual", "error", "alpha", "fejer-margin", "widths"]
    assert [label.split()[-1] for label in get_bound_labels(figures).values()] == ["conditional"]


@pytest.mark.parametrize("power", [-400, 400])
def test_values_outside_binary64_are_drawn(power):
    problem = certlm.Problem("x", x0=[f"4e{power}"], y_delta=[0], delta=f"3e{power - 1}", sigma=0.5, tau=5)
    figures = certlm.figures(certlm.solve(problem))
    assert get_y_values(figures["residual"], "residual") == pytest.approx(power + np.log10([4, 2, 1]), abs=1e-9)
    assert get_y_values(figures["reconstruction"], "index") == pytest.approx([1])
    assert f"10^{{{power}}}" in figures["reconstruction"].axes[0].get_ylabel()
    assert f"10^{{{power}}}".encode() in render_image(figures["residual"], "svg")


def test_downsampling_preserves_extreme_value():
    x0 = np.zeros(100_000)
    x0[54_321] = -7
    figures = certlm.figures(certlm.solve(certlm.Problem("x", x0=x0, y_delta=x0, delta=1)))
    (line,) = find_lines(figures["reconstruction"], "index")
    assert len(line.get_xdata()) <= 1000
    assert (line.get_xdata()[line.get_ydata().argmin()], line.get_ydata().min()) == (54_321, -7)


def test_sweep_plots_bound_only_where_premises_hold(sweep_file):
    points = certlm.read_sweep(sweep_file).points
    figure = certlm.figures(sweep_file)["stopping-index"]
    assert get_y_values(figure, "N, sigma = 0.9") == [point.index for point in points[2:]]
    assert get_y_values(figure, "bound") == [float(point.bound[1]) for point in points[:2]]
    assert list(find_lines(figure)[0].get_xdata()[:2]) == pytest.approx([math.log(100), math.log(1000)])


def test_sweep_plot_distinguishes_conditional_bounds_and_unfinished_runs(sweep_file):
    first, second = certlm.read_sweep(sweep_file).points[:2]
    points = [
        replace(first, bound_verdict=Verdict.CONDITIONAL, status=certlm.Status.BUDGET_EXHAUSTED),
        replace(second, bound_verdict=Verdict.CONDITIONAL, lemmas={"stopping_bound": {"conclusion": Verdict.REFUTED}}),
    ]
    figure = certlm.figures(Sweep("", "", points, "finite"))["stopping-index"]
    assert not find_lines(figure, "guaranteed")
    assert get_y_values(figure, "conditional") == [float(first.bound[1])]
    assert (get_y_values(figure, "certified"), get_y_values(figure, "not stopped")) == ([second.index], [first.index])


def test_labels_escape_mathtext(sweep_file):
    point, invalid_mathtext = certlm.read_sweep(sweep_file).points[0], "$\\frac$漢\0"
    points = [
        replace(point, constants={invalid_mathtext: invalid_mathtext + a, "_b": invalid_mathtext + b})
        for a in "12"
        for b in "12"
    ]
    figure = certlm.figures(Sweep("", "", points, "finite"))["index"]
    assert figure.axes[0].get_xlabel().startswith("$\\\\frac$")
    assert render_image(figure, "png").startswith(b"\x89PNG")  # mathtext would raise, and a missing glyph warn


def test_report_does_not_import_pyplot_or_modify_rcparams(create_certificate, tmp_path):
    code = (
        "import sys, matplotlib, certlm; before = matplotlib.rcParams.copy();"
        f"certlm.report({str(create_certificate('stop-at-start'))!r}, plots={str(tmp_path)!r});"
        "assert 'matplotlib.pyplot' not in sys.modules and 'certlm.search' not in sys.modules;"
        "assert dict.__eq__(before, matplotlib.rcParams);"
        "import certlm.search"  # fails if the package is renamed
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_alpha_caption_describes_the_curve(verify_case):
    caption = create_run_plots(create_report_data(verify_case("P2")))["alpha"].caption
    assert caption.startswith("The root of the forcing rule at each step.")
