"""The data against F at the last state, with their difference."""

# ruff: noqa: RUF001 (labels use the minus sign)

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.arithmetic.vector import BallVector, to_floats
from certlm.core.problem.source import Coordinates
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.errors import OutsideDomainError, UndecidedError
from certlm.reports.plots.arrays import (
    Grid,
    convert_to_floats,
    create_grid,
    describe_downsampling,
    draw_comparison,
    draw_values,
    label_positions,
)
from certlm.reports.plots.axes import Plot, create_panels, finalize_plot
from certlm.reports.plots.style import BLUE, GREY, RED
from certlm.reports.report_data import ReportData

_TITLE, _MAX_SCATTER_SIZE = "Data and fit", 4


def plot_data_fit(data: ReportData) -> Plot:
    run, source = data.run, data.run.instance.source
    if data.partial or run.outcome.residual is None:
        reason = "the end of the run was not checked" if data.partial else "the last state is not proved in the domain"
        return Plot(None, f"No fit is plotted: {reason}.")
    try:
        vectors = _evaluate_fit(data)
    except OutsideDomainError, UndecidedError:
        return Plot(None, "No fit is plotted: F has no enclosure at the centre of the last state.")
    components = {"": vectors}
    if source is not None and source.has_complex_data and run.instance.y_space.dimension == "finite":
        components = {
            name: {key: vector[offset::2] for key, vector in vectors.items()}
            for offset, name in enumerate(("real part", "imaginary part"))
        }
    size = len(vectors["data"]) // len(components)
    grid = create_grid(run.instance.y_space, size, source.y_shape if source else None, _select_coordinates(data, size))
    caption = (
        f"The data, and F at index {run.index}. The residual is their difference; its norm in Y is"
        f" {format_enclosure(run.outcome.residual)}, and τδ = {format_enclosure(run.threshold.ball)}."
    )
    if grid.is_image:
        panels = create_panels(_TITLE, len(components), 3, (10.4, 0.3 + 3 * len(components)))
        for row, (name, component) in zip(panels, components.items(), strict=True):
            images, unit = convert_to_floats({key: component[key] for key in ("data", "fit")})
            residual, residual_unit = convert_to_floats({"data − fit": component["residual"]})
            titled = {f"{key}, {name}" if name else key: image for key, image in (images | residual).items()}
            draw_comparison(row, grid, titled, (unit, residual_unit))
        return finalize_plot(panels[0, 0], caption)
    figure_size = (5.2 * len(components), 3.7)
    panels = create_panels(_TITLE, 2, len(components), figure_size, sharex=True, height_ratios=(2.3, 1))
    for (upper, lower), (name, component) in zip(panels.T, components.items(), strict=True):
        _draw_curves(upper, lower, grid, component, f"fit at index {run.index}")
        upper.set_ylabel(f"{name or 'y'} {upper.get_ylabel()}".strip())
    if isinstance(run.instance.y_space, FunctionSpace):
        caption += f" Each function is drawn by its means over {size} equal cells."
    caption += " Only the heads of the sequences are drawn." * (run.instance.sequence is not None)
    return finalize_plot(panels[0, 0], caption + describe_downsampling(size))


def _evaluate_fit(data: ReportData) -> dict[str, BallVector]:
    outcome = data.run.outcome
    model, instance = outcome.model, outcome.instance
    fit = model.context.bind_variables({instance.x: outcome.final_state.centre})[instance.forward]
    vectors = {"data": model.y_delta, "fit": fit, "residual": model.y_delta - fit}
    return {name: instance.y_space.get_visible_elements(vector) for name, vector in vectors.items()}


def _select_coordinates(data: ReportData, size: int) -> Coordinates:
    """Without y_coordinates, the only constant of the checked formula that has a value per datum and is monotonic."""
    if (source := data.run.instance.source) is None:
        return {}
    if source.y_coordinates or not data.source_check.is_checked or max(source.y_shape, default=1) != size:
        return source.y_coordinates
    candidates = {}
    for constant in source.constants:
        if len(constant.components) == 1 and constant.components[0].size == size > _MAX_SCATTER_SIZE:
            with suppress(OutsideDomainError, UndecidedError):
                values = to_floats(data.run.outcome.model.context[constant.components[0]])
                if np.isfinite(values).all() and set(np.sign(np.diff(values))) in ({1}, {-1}):
                    candidates[constant.name] = values
    return candidates if len(candidates) == 1 else {}


def _draw_curves(upper: Axes, lower: Axes, grid: Grid, vectors: dict[str, BallVector], fit_label: str) -> None:
    arrays, unit = convert_to_floats({name: vectors[name] for name in ("data", "fit")})
    residual, residual_unit = convert_to_floats({"residual": vectors["residual"]})
    size = len(arrays["data"])
    is_scatter, marker_size = size <= _MAX_SCATTER_SIZE or grid.has_repeated_positions, 5 if size <= 80 else 2.5
    points = {"marker": "o", "linestyle": "", "markersize": marker_size}
    draw_values(upper, grid, arrays["data"], "data", GREY, **points, markerfacecolor="none", markeredgewidth=0.8)
    line = {"marker": "+", "linestyle": "", "markersize": 9} if is_scatter else {"marker": ""}
    draw_values(upper, grid, arrays["fit"], fit_label, BLUE, **line)
    lower.axhline(0, color=GREY, linewidth=0.8)
    draw_values(lower, grid, residual["residual"], "_residual", RED, **points | {"markersize": 0.6 * marker_size})
    lower.set_ylim(*np.array([-1.2, 1.2]) * (abs(residual["residual"]).max() or 1))
    upper.set_ylabel(unit)
    lower.set_ylabel(f"data − fit\n{residual_unit}".strip(), fontsize=8 if residual_unit else None)
    label_positions(lower, grid)
