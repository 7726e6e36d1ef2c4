"""The last state of a run, beside the start and the true solution."""

from typing import Any

from certlm.core.arithmetic.rounding import round_outward
from certlm.core.arithmetic.vector import BallVector
from certlm.core.iteration.loop import Status
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.reports.plots.arrays import (
    Grid,
    convert_to_floats,
    create_grid,
    describe_downsampling,
    draw_comparison,
    draw_values,
    label_positions,
)
from certlm.reports.plots.axes import Plot, create_axes, create_panels, finalize_plot
from certlm.reports.plots.style import BLUE, GREY, ORANGE
from certlm.reports.report_data import ReportData

_MAX_SCATTER_SIZE = 12


def plot_reconstruction(data: ReportData) -> Plot:
    if data.partial:
        return Plot(None, "No reconstruction is plotted: the end of the run was not checked.")
    run, instance, X = data.run, data.run.instance, data.run.instance.x_space
    vectors = {"start": X.get_visible_elements(run.outcome.model.context[instance.x0]), "last": run.x.balls}
    if data.x_true is not None:
        vectors["true"] = X.get_visible_elements(data.x_true)
    size, source = len(run.x.balls), instance.source
    grid = create_grid(X, size, source.x0_shape if source else instance.x_shape, source.x_coordinates if source else {})
    title = "Reconstruction" if run.status is Status.DISCREPANCY else f"Last state ({run.status})"
    labels = {"start": "start x₀", "true": "true solution", "last": f"x at index {run.index}"}
    if grid.is_image:
        return _plot_images(title, grid, vectors, labels)
    caption = "The midpoints of the enclosure of x." + " Only the head of the sequence is drawn." * X.first_index
    if isinstance(X, FunctionSpace):
        distance = round_outward(run.outcome.final_state.radius, 2)[1]
        caption = (
            f"The means of the function x over {size} equal cells."
            f" The exact iterate is within {distance} of the stored piecewise polynomial in {X}."
        )
    axes, (arrays, unit) = create_axes(title, ""), convert_to_floats(vectors)
    is_scatter = (grid.is_indexed and size <= _MAX_SCATTER_SIZE) or size == 1 or grid.has_repeated_positions
    styles: dict[str, tuple[str, dict[str, Any]]] = {
        "start": (GREY, {"linewidth": 1, "marker": "_" if is_scatter else "", "markersize": 12}),
        "true": (ORANGE, {"linewidth": 3.5, "marker": "o" if is_scatter else "", "markersize": 9}),
        "last": (BLUE, {"marker": "o"} if is_scatter else {}),
    }
    for name, (color, style) in styles.items():
        if name in arrays:
            draw_values(axes, grid, arrays[name], labels[name], color, linestyle="" if is_scatter else "-", **style)
    if is_scatter and grid.is_indexed:
        axes.set_xlim(grid.positions[0] - 0.5, grid.positions[-1] + 0.5)
    label_positions(axes, grid)
    axes.set_ylabel(f"x {unit}".strip())
    return finalize_plot(axes, caption + describe_downsampling(size), columns=3)


def _plot_images(title: str, grid: Grid, vectors: dict[str, BallVector], labels: dict[str, str]) -> Plot:
    reference = "true" if "true" in vectors else "start"
    images, unit = convert_to_floats({labels[name]: vectors[name] for name in (reference, "last")})
    difference, difference_unit = convert_to_floats({"difference": vectors["last"] - vectors[reference]})
    panels = create_panels(title, 1, 3, (10.4, 3.3))
    draw_comparison(panels[0], grid, images | difference, (unit, difference_unit))
    return finalize_plot(
        panels[0, 0],
        f"The {labels[reference]} and the midpoints of the enclosure of x, on one color scale, and x minus the former.",
    )
