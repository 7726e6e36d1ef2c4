"""The reconstruction, the fit and the constants of the run."""

import math

import numpy as np
import pytest

import certlm
from certlm.reports.plots.axes import render_image
from certlm.reports.plots.data_fit import plot_data_fit
from certlm.reports.plots.reconstruction import plot_reconstruction
from certlm.reports.plots.run_constants import plot_run_constants
from certlm.reports.report_data import create_report_data

IMAGE = np.arange(6.0).reshape(2, 3)


def solve_one_step(x_true, forward="x", **fields):
    """For a multiple of the identity, x is then x_true / 2."""
    problem = certlm.Problem(
        forward, x0=0 * x_true, x_true=x_true, noise=0 * x_true, delta="1e-3", sigma=0.5, max_steps=1, **fields
    )
    return create_report_data(certlm.solve(problem))


def get_images(figure):
    return np.array([axes.collections[0].get_array() for axes in figure.axes])


def test_images_show_truth_reconstruction_and_difference():
    data = solve_one_step(IMAGE)
    assert get_images(plot_reconstruction(data).figure) == pytest.approx(np.array([IMAGE, IMAGE / 2, -IMAGE / 2]))
    assert get_images(plot_data_fit(data).figure) == pytest.approx(np.array([IMAGE, IMAGE / 2, IMAGE / 2]))


def test_coordinates_reshape_flat_unknown_and_stay_text():
    coordinates = {r"$\frac$ 漢": [5, 4], "θ": "arange(3)"}
    figure = plot_reconstruction(solve_one_step(IMAGE.ravel(), x_coordinates=coordinates)).figure
    assert get_images(figure)[0] == pytest.approx(IMAGE[::-1])
    assert (figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel()) == (r"$\frac$ \u6f22", "θ")
    assert render_image(figure, "png").startswith(b"\x89PNG")


def test_scattered_coordinates_are_drawn_as_points():
    data = solve_one_step(np.arange(3.0), x_coordinates={"east": [0, 1, 0], "north": [0, 0, 2]})
    assert plot_reconstruction(data).figure.axes[0].collections[0].get_offsets().tolist() == [[0, 0], [1, 0], [0, 2]]


def test_coordinates_of_problem_file_survive_certificate(tmp_path):
    (tmp_path / "depth.csv").write_text("30\n10\n20\n")
    (path := tmp_path / "problem.toml").write_text(
        'forward = "x"\nx0 = [3, 1, 2]\ny_delta = [3, 1, 2]\ndelta = 1\n'
        'x_coordinates = { depth = { file = "depth.csv" } }'
    )
    certlm.write_certificate(certlm.solve(certlm.load(path)), tmp_path / "run.json")
    axes = plot_reconstruction(create_report_data(certlm.audit(tmp_path / "run.json"))).figure.axes[0]
    assert axes.get_xlabel() == "depth" and axes.lines[-1].get_xydata().tolist() == [[10, 1], [20, 2], [30, 3]]


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ([1, 2], "one or two axis labels"),
        ({"a": [1, 2, 3], "b": [1, 2]}, r"3 and 2 values for an array of the shape \(2, 3\)"),
        ({"a\n": np.arange(6)}, "printable text"),
        ({"a": "1e400 * arange(6)"}, "range of binary64"),
    ],
)
def test_invalid_coordinates_are_rejected(coordinates, message):
    with pytest.raises(certlm.InputError, match=f"x_coordinates: .*{message}"):
        solve_one_step(IMAGE, x_coordinates=coordinates)


def test_complex_fit_has_real_and_imaginary_panels():
    values = np.arange(1.0, 4)
    figure = plot_data_fit(solve_one_step(values, "(1 + 2j) * x")).figure
    for upper, lower, factor in zip(figure.axes[:2], figure.axes[2:], (1, 2), strict=True):
        assert upper.lines[0].get_ydata() == pytest.approx(factor * values)
        assert upper.lines[1].get_ydata() == pytest.approx(factor * values / 2)
        assert lower.lines[-1].get_ydata() == pytest.approx(factor * values / 2)


def test_fit_is_plotted_against_monotonic_constant():
    times = np.linspace(1, 2, 6)
    axes = plot_data_fit(solve_one_step(np.ones(6), "x + time", constants={"time": times})).figure.axes[1]
    assert axes.get_xlabel() == "time" and axes.lines[-1].get_xdata() == pytest.approx(times)


def test_run_constants_match_analytic_values():
    # For x**2 with exact data and x_true = 1, w = -(x - 1)**2, R = x**2 - 1, and kappa(x, z) = 1 / (x + z).
    result = certlm.verify(certlm.Problem("x**2", x0=[2], x_true=[1], noise=[0], delta="0.1", sigma=0.5, tau=5))
    states = np.array([float(step.x.balls[0]) for step in result.run.steps])
    gamma_axes, c_axes = plot_run_constants(create_report_data(result)).figure.axes
    assert gamma_axes.lines[0].get_ydata() == pytest.approx(np.log10(0.5 * (states + 1) / (states - 1)))
    assert c_axes.lines[0].get_ydata() == pytest.approx(-np.log10(states + 1))
    assert c_axes.lines[1].get_ydata()[0] == pytest.approx(math.log10(float(result.hypotheses.c_limit)))
