"""Shared axes and legends. A logarithmic axis holds log10 of its values, which may lie far outside binary64."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from flint import arb, fmpq
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from certlm.core.arithmetic.precision import use_precision
from certlm.reports.signatures import PLOT_CREATOR

_MAX_MARKERS = 60  # more markers than this run together
_SHORT_LABEL = 34  # two of these fit side by side
_MAX_AXIS_LABEL = 48
_METADATA = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": PLOT_CREATOR},
    "png": {"Software": PLOT_CREATOR},
}


class Plot(NamedTuple):
    """Without a figure, the caption says why there is none."""

    figure: Figure | None
    caption: str


def estimate_log10(value: arb | fmpq | None) -> float:
    """log10 of the midpoint; NaN, which is not drawn, unless `value` is finite and proved positive."""
    with use_precision(64):
        if value is None or not (ball := arb(value)).is_finite() or not ball > 0:
            return math.nan
        return float(ball.mid().log()) / math.log(10)


def create_panels(title: str, row_count: int, column_count: int, size: tuple[float, float], **options: Any) -> Any:
    """A two-dimensional array of axes. `title` is also the label of the figure."""
    figure = Figure(figsize=size, layout="constrained")
    figure.set_label(title)
    panels = figure.subplots(row_count, column_count, squeeze=False, **options)
    if column_count == 1:
        panels[0, 0].set_title(title, loc="left", fontweight="bold", fontsize=11)
    else:
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=11)
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e4e8ec", linewidth=0.7)
        axes.set_axisbelow(True)
    return panels


def create_axes(title: str, xlabel: str) -> Axes:
    axes: Axes = create_panels(title, 1, 1, (5.2, 3.7))[0, 0]
    set_axis_label(axes.xaxis, xlabel)
    return axes


def set_axis_label(axis: Axis, text: str) -> None:
    """`text` is never parsed as mathtext. A character that the font lacks is escaped."""
    font = get_font(findfont(axis.label.get_fontproperties()))
    label = "".join(c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in text)
    label = label if len(label) <= _MAX_AXIS_LABEL else f"{label[: _MAX_AXIS_LABEL - 1]}…"
    axis.set_label_text(label, parse_math=False, usetex=False)


def draw_curve(axes: Axes, xs: Any, ys: Sequence[float] | Any, label: str, color: str, **style: Any) -> None:
    """A curve with no finite value is omitted, also from the legend."""
    if any(map(math.isfinite, ys)):
        style = {"marker": "o" if len(ys) <= _MAX_MARKERS else "", "markersize": 3.5, "linewidth": 1.4} | style
        axes.plot(xs, ys, label=label, color=color, **style)


def finalize_plot(axes: Axes, caption: str, columns: int = 2) -> Plot:
    """Add the legend below the axes. Its labels may contain user text, so they are not parsed as mathtext."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    if len(figure.axes) > 1:
        figure.align_ylabels()
    entries = [zip(*panel.get_legend_handles_labels(), strict=True) for panel in figure.axes]
    if labels := {label: handle for panel_entries in entries for handle, label in panel_entries}:
        columns = columns if max(map(len, labels)) <= _SHORT_LABEL else 1
        figure.set_figheight(figure.get_figheight() + 0.19 * max(math.ceil(len(labels) / columns) - 2, 0))
        legend = figure.legend(
            list(labels.values()), list(labels), loc="outside lower center", ncols=columns, frameon=False, fontsize=9
        )
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
    return Plot(figure, caption)


def render_image(figure: Figure, image_format: str) -> bytes:
    """As svg, pdf or png; the same figure gives the same bytes. Journals reject the default Type 3 fonts."""
    stream = io.BytesIO()
    with rc_context({"svg.hashsalt": "certlm", "svg.fonttype": "path", "pdf.fonttype": 42}):
        figure.savefig(stream, format=image_format, dpi=150, metadata=_METADATA[image_format])
    return stream.getvalue()
