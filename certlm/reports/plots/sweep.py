"""The plots of a sweep: against |log delta|, or if delta does not vary, against the first parameter that does."""

# ruff: noqa: RUF001 (labels use Greek letters and the minus sign)

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from certlm.core.iteration.loop import Status
from certlm.reports.plots.axes import Plot, create_axes, draw_curve, finalize_plot
from certlm.reports.plots.style import BLUE, BOUND_STYLES, GREEN, GREY, PALETTE, RED, set_integer_ticks, set_log_ticks
from certlm.reports.report_data import classify_point_bound
from certlm.sweeps.result import Sweep
from certlm.sweeps.sweep_file import Enclosure, SweepPoint

_BUILTIN_AXES = ("delta", "sigma", "tau", "seed")
_BREAK = (math.nan, math.nan)
_MAX_BOUND = 1e300  # a larger B would overflow the axis


def _get_parameters(point: SweepPoint) -> dict[str, str]:
    constants = {f"constant {name}" if name in _BUILTIN_AXES else name: text for name, text in point.constants.items()}
    return {"delta": point.delta, "sigma": point.sigma, "tau": point.tau, **constants, "seed": str(point.seed)}


def _shorten_label(text: str) -> str:
    """Escape non-ASCII characters, which the font may lack, and truncate."""
    letters = text.encode("unicode_escape").decode()
    return letters if len(letters) <= 32 else f"{letters[:31]}…"


def _compute_upper_log10(enclosure: Enclosure | None) -> float:
    high = Decimal(0 if enclosure is None else enclosure[1])
    return float(high.log10()) if high.is_finite() and high > 0 else math.nan


class _Layout:
    """Points that differ only along the axis make a line, and lines that differ only in their seed share a colour."""

    def __init__(self, points: list[SweepPoint]) -> None:
        rows = list(map(_get_parameters, points))
        names = dict.fromkeys(name for row in rows for name in row)
        varying = [name for name in names if len({row.get(name) for row in rows}) > 1]
        self.axis, *others = varying or ["delta"]
        self.values = {text: i for i, text in enumerate(dict.fromkeys(row.get(self.axis, "-") for row in rows))}
        self.groups: dict[str, dict[str, list[SweepPoint]]] = {}
        for point, row in zip(points, rows, strict=True):
            group = ", ".join(f"{name} = {row.get(name, '-')}" for name in others if name != "seed")
            self.groups.setdefault(group, {}).setdefault(row["seed"] * ("seed" in others), []).append(point)

    def get_position(self, point: SweepPoint) -> float:
        """Values other than delta may be formulas, so they are spaced evenly, in the sweep's order."""
        if self.axis == "delta":
            return -float(Decimal(point.delta).ln())
        return self.values[_get_parameters(point).get(self.axis, "-")]

    def create_axes(self, title: str) -> Axes:
        if self.axis != "delta":
            axes, texts = create_axes(title, _shorten_label(self.axis)), dict(enumerate(self.values))
            set_integer_ticks(axes.xaxis)
            axes.xaxis.set_major_formatter(
                FuncFormatter(lambda tick, _: _shorten_label(texts.get(tick, "")).replace("$", r"\$"))
            )
            return axes
        axes = create_axes(title, "|log δ|" if all(Decimal(text) <= 1 for text in self.values) else "−log δ")
        top = axes.secondary_xaxis("top", functions=(lambda x: x / math.log(10), lambda x: x * math.log(10)))  # type: ignore[operator]
        set_integer_ticks(top.xaxis)
        top.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"δ = $10^{{{-tick + 0:.4g}}}$"))
        top.locator_params(axis="x", nbins=5)
        top.tick_params(labelsize=8.5, colors=GREY)
        top.spines["top"].set_visible(False)
        return axes

    def _assign_colors(self) -> Iterator[tuple[str, str | None, list[list[SweepPoint]]]]:
        if len(self.groups) == 1 or len(self.groups) > len(PALETTE):
            yield "", None, [line for lines in self.groups.values() for line in lines.values()]
        else:
            for color, (name, lines) in zip(PALETTE, self.groups.items(), strict=False):
                yield f", {_shorten_label(name)}", color, list(lines.values())

    def draw_lines(
        self, axes: Axes, label: str, color: str, value: Callable[[SweepPoint], float], **style: Any
    ) -> None:
        for suffix, group_color, lines in self._assign_colors():
            pairs = [pair for line in lines for pair in (*((self.get_position(p), value(p)) for p in line), _BREAK)]
            xs, ys = zip(*pairs, strict=True)
            draw_curve(axes, xs, ys, label + suffix, group_color or color, **style)


def create_sweep_plots(sweep: Sweep) -> dict[str, Plot]:
    if all(point.index is None for point in sweep.points):
        return {"stopping-index": Plot(None, "Nothing is plotted: no run has finished.")}
    layout = _Layout(sweep.points)
    return {
        "stopping-index": _plot_index_and_bound(layout, sweep.points),
        "index": _plot_index(layout),
        "error": _plot_error(layout),
    }


def _get_index(point: SweepPoint, stopped: bool) -> float:
    return point.index if point.index is not None and (point.status is Status.DISCREPANCY) == stopped else math.nan


def _create_index_axes(layout: _Layout, title: str) -> Axes:
    axes = layout.create_axes(title)
    axes.set_ylabel("steps")
    set_integer_ticks(axes.yaxis)
    axes.update_datalim([(0, 0), (0, 1)], updatex=False)
    layout.draw_lines(axes, "certified N", BLUE, lambda point: _get_index(point, True), marker="o", zorder=3)
    layout.draw_lines(
        axes, "not stopped", GREY, lambda point: _get_index(point, False), marker="x", markersize=6, linestyle=""
    )
    return axes


def _plot_index(layout: _Layout) -> Plot:
    return finalize_plot(
        _create_index_axes(layout, "Stopping index"), "The index N alone, on a scale that B does not flatten."
    )


def _plot_index_and_bound(layout: _Layout, points: list[SweepPoint]) -> Plot:
    axes = _create_index_axes(layout, "Stopping index against its bound")
    for verdict, (qualifier, dashes) in BOUND_STYLES.items():

        def get_bound(point: SweepPoint, verdict: object = verdict) -> float:
            value = float(point.bound[1]) if point.bound and classify_point_bound(point) is verdict else math.nan
            return value if 0 < value < _MAX_BOUND else math.nan

        layout.draw_lines(axes, f"bound B, {qualifier}", RED, get_bound, linestyle=dashes, marker="s", markersize=2.5)
    caption = "The index N at which the exact run stops, and the theorem's bound B."
    if missing := sum(classify_point_bound(point) is None for point in points):
        caption += f" B is not drawn at {missing} of {len(points)} points, where its premises are not established."
    return finalize_plot(axes, caption)


def _plot_error(layout: _Layout) -> Plot:
    axes = layout.create_axes("Error and residual at the stopping index")

    def get_log_value(point: SweepPoint, enclosure: Enclosure | None) -> float:
        return _compute_upper_log10(enclosure) if point.status is Status.DISCREPANCY else math.nan

    layout.draw_lines(axes, "error", BLUE, lambda point: get_log_value(point, point.error), marker="o")
    layout.draw_lines(
        axes, "residual", GREEN, lambda point: get_log_value(point, point.residual), marker="+", linestyle="-."
    )
    if not axes.lines:
        return Plot(None, "No error is plotted: no run stopped with a positive error or residual.")
    set_log_ticks(axes)
    return finalize_plot(
        axes, "Upper bounds on |x − x_true| and on the residual, for the runs that met the discrepancy test."
    )
