"""The plots of one run."""

# ruff: noqa: RUF001 (labels use Greek letters and the minus sign)

import math

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.iteration.loop import Status
from certlm.core.verdicts.theorem import classify_bound
from certlm.reports.plots.axes import Plot, create_axes, draw_curve, estimate_log10, finalize_plot
from certlm.reports.plots.data_fit import plot_data_fit
from certlm.reports.plots.reconstruction import plot_reconstruction
from certlm.reports.plots.run_constants import plot_error, plot_run_constants
from certlm.reports.plots.style import BLUE, BOUND_STYLES, GREEN, GREY, PURPLE, RED, create_step_axes, set_log_ticks
from certlm.reports.report_data import ReportData
from certlm_lemmas import Verdict, combine


def create_run_plots(data: ReportData) -> dict[str, Plot]:
    with use_precision(max(data.run.precision, 64)):
        return {
            "reconstruction": plot_reconstruction(data),
            "data-fit": plot_data_fit(data),
            "residual": _plot_residual(data),
            "error": plot_error(data),
            "run-constants": plot_run_constants(data),
            "alpha": _plot_alpha(data),
            "fejer-margin": _plot_fejer_margin(data),
            "widths": _plot_widths(data),
            "stopping-index": _plot_stopping_index(data),
        }


def _explain_missing_bound(data: ReportData) -> str:
    if data.verification is None:
        return "the theorem was not checked"
    if data.verification.bound is not None:
        return "the run refutes it"
    return f"its premises are {data.verification.run_check.premises_verdict}"


def _plot_residual(data: ReportData) -> Plot:
    run = data.run
    balls = [*(step.residual.ball for step in run.steps), run.outcome.residual]
    if math.isnan(estimate_log10(balls[0])):
        return Plot(None, "No residual is plotted: none is proved positive.")
    axes, indices = create_step_axes(data, "Residual"), np.arange(run.first_index, run.index + 1)
    logs = list(map(estimate_log10, balls))
    draw_curve(axes, indices, logs, "residual Rₙ", BLUE)
    draw_curve(axes, axes.get_xlim(), [estimate_log10(run.threshold.ball)] * 2, "τδ", GREY, marker="")
    caption = "The run stops at the first residual of at most τδ. "
    if data.bound_verdict is None:
        caption += f"The bound qⁿR₀ is not drawn: {_explain_missing_bound(data)}."
    else:
        (qualifier, dashes), q = BOUND_STYLES[data.bound_verdict], run.hypotheses.build_constants().get_symbols().q
        assert isinstance(q, arb | fmpq)
        bounds = logs[0] + indices * estimate_log10(q)
        draw_curve(axes, indices, bounds, f"bound qⁿR₀, {qualifier}", RED, marker="", linestyle=dashes)
        caption += f"Each step shrinks it by at least the factor q = {format_enclosure(q)} ({qualifier})."
    if balls[-1] is not None and math.isnan(logs[-1]):
        caption += f" The last residual, {format_enclosure(balls[-1])}, has no place on a logarithmic axis."
    set_log_ticks(axes)
    return finalize_plot(axes, caption, columns=3)


def _plot_alpha(data: ReportData) -> Plot:
    steps = data.run.steps
    if not steps:
        return Plot(None, "No alpha is plotted: the run takes no step.")
    axes, indices = create_step_axes(data, "Regularization parameter"), np.array([step.index for step in steps])
    draw_curve(axes, indices, [estimate_log10(step.alpha.ball) for step in steps], "αₙ", BLUE)
    checks = [data.checks[step.index]["alpha_bound"] for step in steps] if data.checks else []
    uses_run_M = data.verification is not None and data.verification.hypotheses.M is None
    state_verdict = Verdict.ASSUMED if data.partial else Verdict.PROVED
    verdicts = [
        classify_bound(combine([check.premises_verdict, state_verdict]), check.conclusion_verdict) for check in checks
    ]
    for verdict, (qualifier, dashes) in BOUND_STYLES.items():
        if verdict in verdicts:
            logs = [estimate_log10(check.conclusions[0].right) for check in checks]
            levels = np.where([step_verdict is verdict for step_verdict in verdicts], logs, np.nan).repeat(2)
            spans = (indices[:, None] + [-0.5, 0.5]).ravel()
            label = "σM²/(1−σ) with M_run, for this run only" if uses_run_M else f"bound σM²/(1−σ), {qualifier}"
            draw_curve(axes, spans, levels, label, RED, marker="", linestyle=dashes)
    caption = "The root of the forcing rule at each step."
    if not checks:
        caption += " Its bound is not drawn: the lemma was not checked."
    elif omitted_count := verdicts.count(None):
        caption += (
            f" Its bound is not drawn at {omitted_count} of {len(steps)} steps, where its premises are not established."
        )
    set_log_ticks(axes)
    return finalize_plot(axes, caption)


def _plot_fejer_margin(data: ReportData) -> Plot:
    checks = {
        n: step_checks["fejer_decrease"] for n, step_checks in data.checks.items() if "fejer_decrease" in step_checks
    }
    links = [check.conclusions[0] for check in checks.values()]
    if all(link.margin is None for link in links):
        reason = f"it {links[0].how}" if links else "the lemma was checked at no step"
        return Plot(None, f"No Fejér margin is plotted: {reason}.")
    axes, indices = create_step_axes(data, "Fejér margin"), list(checks)
    margins = [arb.nan() if link.margin is None else arb(link.margin) for link in links]
    draw_curve(axes, indices, [estimate_log10(link.right) for link in links], "decrease D", GREY, markersize=2)
    draw_curve(axes, indices, list(map(estimate_log10, margins)), "margin", BLUE, zorder=3)
    draw_curve(
        axes,
        indices,
        [estimate_log10(-margin) for margin in margins],
        "−margin: refuted",
        RED,
        marker="x",
        linestyle="",
    )
    sizes = [estimate_log10(margin.abs_upper()) if margin.contains(0) else math.nan for margin in margins]
    draw_curve(axes, indices, sizes, "sign unknown: largest size", PURPLE, marker="v", linestyle="")
    set_log_ticks(axes)
    premises = combine(check.premises_verdict for check in checks.values())
    return finalize_plot(
        axes,
        "D is the fall in the squared error over a step. The margin is by how much D exceeds the least value that"
        f" the lemma allows. Both are measured on the run; the lemma's premises are {premises}.",
    )


def _plot_widths(data: ReportData) -> Plot:
    outcome = data.run.outcome
    if not (steps := outcome.steps):
        return Plot(None, "No widths are plotted: the run takes no step.")
    axes, indices = create_step_axes(data, "Widths of the enclosures"), [step.index for step in data.run.steps]
    radii = {
        "next state, radius": (BLUE, [step.next_state.radius for step in steps]),
        "step, relative radius": (GREEN, [step.error / step.length for step in steps]),
        "α, relative radius": (PURPLE, [step.alpha.rad() / step.alpha for step in steps]),
    }
    for label, (color, values) in radii.items():
        draw_curve(axes, indices, list(map(estimate_log10, values)), label, color)
    if not axes.lines:
        return Plot(None, "No widths are plotted: every step is exact.")
    draw_curve(axes, axes.get_xlim(), [estimate_log10(outcome.tightness)] * 2, "tightness", GREY, marker="")
    set_log_ticks(axes)
    caption = f"At {outcome.precision} bits. The tightness limits the relative radii. An exact value has no mark."
    return finalize_plot(axes, caption)


def _plot_stopping_index(data: ReportData) -> Plot:
    run, result = data.run, data.verification
    if result is None or result.bound is None or data.bound_verdict is None:
        return Plot(None, f"The index is not plotted against the bound B: {_explain_missing_bound(data)}.")
    qualifier, stopped = BOUND_STYLES[data.bound_verdict][0], run.status is Status.DISCREPANCY
    # In units of B, which passes the range of binary64 as q nears 1.
    ratio = float(run.index / result.bound)
    axes = create_axes("Stopping index against its bound", "share of B")
    names = [f"bound B,\n{qualifier}", "certified\nindex N" if stopped else "index reached,\nnot stopped"]
    bars = axes.barh(names, [1, ratio], height=0.5, color=[RED, BLUE])
    if data.bound_verdict is not Verdict.PROVED:
        bars[0].set(facecolor="white", edgecolor=RED, hatch="///")
    axes.bar_label(bars, [format_enclosure(result.bound), str(run.index)], padding=4)
    axes.set(xlim=(0, 1.25), ylim=(-0.7, 1.7), xticks=np.linspace(0, 1, 5))
    axes.grid(visible=False, axis="y")
    formula = "B = 1 + log(K/τδ) / −log q, where K = 1 + |F(x₀) − y|, or max(R₀, τδ) if δ > δ₀"
    return finalize_plot(axes, f"{formula}. The bound is {qualifier}.")
