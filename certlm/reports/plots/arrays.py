"""Curves and images of an element of X or Y, against its coordinates."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import NDArray

from certlm.core.arithmetic.vector import BallVector
from certlm.core.problem.source import Coordinates, find_grid_shape
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.reports.plots.axes import draw_curve, estimate_log10, set_axis_label
from certlm.reports.plots.style import set_integer_ticks

type Floats = NDArray[np.float64]

_BIN_COUNT = 500


@dataclass(frozen=True, eq=False)
class Grid:
    """One coordinate for a curve. Two for an image: of its rows and its columns, or of scattered points."""

    coordinates: Coordinates
    shape: tuple[int, ...]
    is_indexed: bool = False  # whether the coordinates are indices

    @property
    def is_image(self) -> bool:
        return len(self.coordinates) == 2

    @property
    def positions(self) -> Floats:
        return next(iter(self.coordinates.values()))

    @property
    def has_wide_range(self) -> bool:
        """Whether the positions are positive, and cluster at the left end of a linear axis."""
        low, median, high = np.percentile(self.positions, (0, 50, 100))
        return bool(low > 0 and high > 100 * low and median < high / 10)

    @property
    def has_repeated_positions(self) -> bool:
        return len(np.unique(self.positions)) < len(self.positions)


def create_grid(space: HilbertSpace, size: int, shape: tuple[int, ...] | None, coordinates: Coordinates) -> Grid:
    """`size` counts the visible elements, a complex one once."""
    if isinstance(space, FunctionSpace):
        return Grid({"t": np.array(space.list_cell_midpoints(), float)}, (size,))
    if space.dimension == "infinite":
        return Grid({"term k": np.arange(size) + float(space.first_index)}, (size,), is_indexed=True)
    grid_shape = find_grid_shape(coordinates, shape or (size,))
    assert grid_shape is not None
    if coordinates:
        return Grid(coordinates, grid_shape)
    if len(grid_shape) == 2:
        indices = {label: np.arange(float(n)) for label, n in zip(("row", "column"), grid_shape, strict=True)}
        return Grid(indices, grid_shape, is_indexed=True)
    return Grid({"entry": np.arange(float(size))}, (size,), is_indexed=True)


def convert_to_floats(vectors: Mapping[str, BallVector]) -> tuple[dict[str, Floats], str]:
    """The midpoints in a common unit, as they may lie outside binary64, and the label of that unit."""
    midpoints = {name: [entry.mid() for entry in vector] for name, vector in vectors.items()}
    largest = estimate_log10(max(abs(entry) for vector in midpoints.values() for entry in vector))
    power = math.floor(largest) if abs(largest) > 4 else 0
    unit = arb(10) ** -power
    arrays = {name: np.array([float(entry * unit) for entry in vector]) for name, vector in midpoints.items()}
    return arrays, f"in units of $10^{{{power}}}$" if power else ""


def label_positions(axes: Axes, grid: Grid) -> None:
    set_axis_label(axes.xaxis, next(iter(grid.coordinates)))
    if grid.is_indexed:
        set_integer_ticks(axes.xaxis)
    elif grid.has_wide_range:
        axes.set_xscale("log")


def draw_values(axes: Axes, grid: Grid, values: Floats, label: str, color: str, **style: Any) -> None:
    """Sorted by position. Above 2 * _BIN_COUNT entries only each bin's extrema are drawn, which preserves spikes."""
    indices = np.argsort(grid.positions, kind="stable")
    if len(values) > 2 * _BIN_COUNT:
        bins = np.array_split(np.arange(len(values)), _BIN_COUNT)
        extrema = [part[select(values[indices[part]])] for part in bins for select in (np.argmin, np.argmax)]
        indices = indices[np.unique(extrema)]
    draw_curve(axes, grid.positions[indices], values[indices], label, color, **style)


def describe_downsampling(size: int) -> str:
    if size <= 2 * _BIN_COUNT:
        return ""
    return f" Of the {size} entries, the minimum and the maximum of each of {_BIN_COUNT} blocks are drawn."


def draw_comparison(panels: Iterable[Axes], grid: Grid, images: Mapping[str, Floats], units: tuple[str, str]) -> None:
    """Two images on one color scale, then their difference on a scale that is centered at 0."""
    panels, (first, second, difference) = list(panels), images.values()
    bound = float(abs(difference).max()) or 1.0
    shared = Normalize(min(first.min(), second.min()), max(first.max(), second.max())), "viridis"
    mappables = []
    for axes, (title, values), (norm, cmap) in zip(
        panels, images.items(), (shared, shared, (Normalize(-bound, bound), "RdBu_r")), strict=True
    ):
        mappables.append(_draw_image(axes, grid, values, norm=norm, cmap=cmap, rasterized=True))
        axes.set_title(title, fontsize=10)
    for axes in panels[1:]:
        axes.set_ylabel("")
    for axes, mappable, unit in zip(panels[1:], mappables[1:], units, strict=True):
        axes.figure.colorbar(mappable, cax=axes.inset_axes((1.04, 0, 0.05, 1)), label=unit)


def _draw_image(axes: Axes, grid: Grid, values: Floats, **style: Any) -> Any:
    (first_label, first), (second_label, second) = grid.coordinates.items()
    is_scattered = len(grid.shape) == 1
    horizontal, vertical = (first, second) if is_scattered else (second, first)
    labels = (first_label, second_label) if is_scattered else (second_label, first_label)
    for axis, label in zip((axes.xaxis, axes.yaxis), labels, strict=True):
        set_axis_label(axis, label)
        if grid.is_indexed:
            set_integer_ticks(axis)
    axes.grid(visible=False)
    axes.spines[:].set_visible(True)
    width, height = np.ptp(horizontal), np.ptp(vertical)
    axes.set_box_aspect(height / width if 0 < width / 3 <= height <= 1.5 * width else 1)
    if is_scattered:
        return axes.scatter(horizontal, vertical, c=values, s=min(80, 14000 / len(values)), linewidths=0, **style)
    rows, columns = np.argsort(vertical), np.argsort(horizontal)
    axes.yaxis.set_inverted(grid.is_indexed)
    image = values.reshape(grid.shape)[np.ix_(rows, columns)]
    return axes.pcolormesh(horizontal[columns], vertical[rows], image, shading="nearest", **style)
