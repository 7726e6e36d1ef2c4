"""The error and the constants of a run, step by step."""

# ruff: noqa: RUF001 (labels use Greek letters and the minus sign)

import math

from certlm.core.arithmetic.rounding import format_enclosure
from certlm.reports.plots.axes import Plot, create_panels, draw_curve, estimate_log10, finalize_plot
from certlm.reports.plots.style import BLUE, GREEN, PURPLE, RED, create_step_axes, set_log_ticks, set_step_axis
from certlm.reports.report_data import ReportData


def plot_error(data: ReportData) -> Plot:
    logs = list(map(estimate_log10, data.errors))
    if not any(map(math.isfinite, logs)):
        return Plot(None, f"No error is plotted: {'none is proved positive' if logs else 'there is no x_true'}.")
    axes = create_step_axes(data, "Error")
    draw_curve(axes, range(data.run.first_index, data.run.index + 1), logs, "_error", BLUE)
    axes.set_ylabel(r"$\Vert x_n - x_\mathrm{true} \Vert$")
    set_log_ticks(axes)
    first, last = (format_enclosure(data.errors[n]) for n in (0, -1))
    return finalize_plot(axes, f"The distance from the true solution in the norm of X, from {first} to {last}.")


def plot_run_constants(data: ReportData) -> Plot:
    if data.verification is None:
        return Plot(None, "No constants of the run are plotted: the theory was not checked.")
    steps, c_limit = data.verification.run_constant_balls.steps, data.verification.hypotheses.c_limit
    curves = [
        ("γₙ", BLUE, [estimate_log10(step.gamma) for step in steps], "range condition: γ > 1", RED, 0.0),
        (
            "cₙ",
            GREEN,
            [estimate_log10(step.c) for step in steps],
            "start condition: c < c_limit",
            PURPLE,
            estimate_log10(c_limit),
        ),
    ]
    if not (curves := [curve for curve in curves if any(map(math.isfinite, curve[2]))]):
        reason = "there is no x_true" if data.x_true is None else "none is proved positive and finite"
        return Plot(None, f"No constants of the run are plotted: {reason}.")
    panels = create_panels("Constants of the run", len(curves), 1, (5.2, 3.7), sharex=True)[:, 0]
    for axes, (label, color, logs, limit_label, limit_color, limit) in zip(panels, curves, strict=True):
        set_step_axis(axes, data)
        draw_curve(axes, range(len(logs)), logs, f"_{label}", color)
        draw_curve(axes, axes.get_xlim(), [limit] * 2, limit_label, limit_color, marker="", linestyle="-.")
        axes.set_ylabel(label)
        axes.label_outer()
        set_log_ticks(axes)
    caption = "The best constants at each step. The range condition holds at a step if γₙ is above its line."
    if curves[-1][0] != "cₙ":
        caption += " No cₙ is proved positive, so none is drawn."
    elif c_limit is not None:
        caption += (
            f" The theorem needs c < c_limit = {format_enclosure(c_limit)} on a whole ball: a cₙ below that does not"
            " prove it."
        )
    return finalize_plot(panels[0], caption)
