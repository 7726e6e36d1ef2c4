"""The colors, line styles and tick formats of the plots."""

import math

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from certlm.reports.plots.axes import create_axes
from certlm.reports.report_data import ReportData
from certlm_lemmas import Verdict

# Okabe and Ito's colors, which remain distinct under color blindness.
PALETTE = BLUE, RED, GREEN, PURPLE, ORANGE, _ = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9".split()
GREY = "#5f6b76"
_MAX_SUBDIVIDED_DECADES = 1.8  # a shorter axis may contain only one power of ten
BOUND_STYLES = {Verdict.PROVED: ("guaranteed", "--"), Verdict.CONDITIONAL: ("conditional", ":")}


def set_integer_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def set_step_axis(axes: Axes, data: ReportData) -> None:
    padding = max(0.5, 0.02 * len(data.run.steps))
    axes.set_xlim(data.run.first_index - padding, data.run.index + padding)
    axes.set_xlabel("step n" + ", from enclosures taken as given" * data.partial)
    set_integer_ticks(axes.xaxis)


def create_step_axes(data: ReportData, title: str) -> Axes:
    axes = create_axes(title, "")
    set_step_axis(axes, data)
    return axes


def set_log_ticks(axes: Axes) -> None:
    """Label the vertical axis, which holds logarithms, with powers of ten."""
    low, high = axes.get_ylim() if not axes.lines else axes.dataLim.intervaly
    span, powers = high - low, range(math.floor(low) - 1, math.ceil(high) + 2)
    axes.set_ylim(low - max(0.06 * span, 0.05), high + max(0.06 * span, 0.05))
    is_decimal = span < _MAX_SUBDIVIDED_DECADES and -3 < low <= high < 3
    if span < _MAX_SUBDIVIDED_DECADES:
        ticks = [power + math.log10(factor) for power in powers for factor in (1, 2, 5)]
        axes.yaxis.set_major_locator(FixedLocator(ticks))
        axes.set_ylim(
            max(tick for tick in ticks if tick < low - 0.02), min(tick for tick in ticks if tick > high + 0.02)
        )
    else:
        set_integer_ticks(axes.yaxis)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: _format_power(tick, is_decimal)))


def _format_power(logarithm: float, is_decimal: bool) -> str:
    if is_decimal:
        return f"{10**logarithm:g}"
    power = math.floor(logarithm + 1e-6)
    factor = round(10 ** (logarithm - power))
    return f"$10^{{{power}}}$" if factor == 1 else rf"${factor} \times 10^{{{power}}}$"
