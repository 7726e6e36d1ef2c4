"""The user's formulas, names and coordinates. Only reports read them; no proof does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import Node

type Coordinates = dict[str, NDArray[np.float64]]  # by axis label


@dataclass(frozen=True, eq=False)
class NamedConstant:
    """Either `components` (one node if real, two if complex) or the `terms` of a sparse matrix."""

    name: str
    shape: tuple[int, ...]
    components: tuple[Node, ...] = ()
    terms: tuple[SparseTerm, ...] = ()

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.components or tuple(values for values, _, _ in self.terms)


@dataclass(frozen=True, eq=False)
class ProblemSource:
    """If read from a certificate, it is unchecked: `formula` need not describe the graph."""

    formula: str | None  # None if forward is a Python function
    function_name: str | None
    domain: tuple[str, ...]
    constants: tuple[NamedConstant, ...]  # those that `formula` and `domain` use
    x0_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    has_complex_data: bool
    x_coordinates: Coordinates
    y_coordinates: Coordinates


def find_grid_shape(coordinates: Coordinates, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape of the grid that `coordinates` define for an array of `shape`, or None if they do not match it.

    Two coordinates with a value for every entry are scattered points, whose shape is flat.
    """
    lengths, size = tuple(map(len, coordinates.values())), int(np.prod(shape, dtype=object))
    squeezed = tuple(length for length in shape if length > 1)
    if not lengths:
        return squeezed or (1,)
    if lengths in ((size,), (size, size)):
        return (size,)
    is_grid = len(lengths) == 2 and lengths[0] * lengths[1] == size and squeezed in (lengths, (size,))
    return lengths if is_grid else None
