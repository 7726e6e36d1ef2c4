"""The exact vectors and matrices of finite-difference and finite-element meshes."""

from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Indices
from certlm.core.graph.node import check_size
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import to_vector_node
from certlm.modeling.operations.matrix_operations import to_size
from certlm.modeling.tracing.traced_array import TracedArray, TracedSparseMatrix, to_traced_array


def laplacian(*cells: Any) -> TracedArray:
    """Minus the Laplacian on the unit interval, square or cube, with zero boundary values, by finite differences.

    A side of m cells has m - 1 interior nodes. Nodes are numbered row by row.
    """
    counts = [to_size(count) for count in cells]
    if not 1 <= len(counts) <= 3 or min(counts) < 2:
        raise InputError("laplacian takes one to three numbers of cells, each at least 2")
    check_size(int(np.prod(counts, dtype=object)) * (2 * len(counts) + 1))
    grid = np.arange(np.prod([count - 1 for count in counts])).reshape([count - 1 for count in counts])
    bands: list[tuple[Indices, Indices, int]] = [(grid.ravel(), grid.ravel(), 2 * sum(m * m for m in counts))]
    for axis, m in enumerate(counts):
        before, after = np.delete(grid, -1, axis).ravel(), np.delete(grid, 0, axis).ravel()
        bands += [(before, after, -m * m), (after, before, -m * m)]
    values = np.concatenate([np.full(len(rows), float(value)) for rows, _, value in bands])
    rows, columns = (np.concatenate([band[side] for band in bands]) for side in (0, 1))
    return TracedSparseMatrix(((to_traced_array(values).node, rows, columns),), (grid.size, grid.size))


def cell_widths(nodes: Any) -> TracedArray:
    """The weights of L2 for functions that are constant on the cells between these increasing nodes."""
    points = TracedArray(node := to_vector_node(nodes, "a mesh"), (node.size,))
    return points[1:] - points[:-1]  # type: ignore[no-any-return]


def _assemble_elements(diagonal: TracedArray, off_diagonal: TracedArray) -> TracedArray:
    """The sum over the cells of the element matrices [[diagonal, off_diagonal], [off_diagonal, diagonal]]."""
    left, right = np.arange(diagonal.size), np.arange(1, diagonal.size + 1)
    terms = (diagonal, left, left), (diagonal, right, right), (off_diagonal, left, right), (off_diagonal, right, left)
    return TracedSparseMatrix(tuple((values.node, i, j) for values, i, j in terms), (diagonal.size + 1,) * 2)


def mass_matrix(nodes: Any) -> TracedArray:
    """The Gram matrix of L2 for continuous piecewise linear functions, given by their values at the nodes."""
    return _assemble_elements(cell_widths(nodes) / 3, cell_widths(nodes) / 6)


def stiffness_matrix(nodes: Any) -> TracedArray:
    """The integrals of the products of the derivatives of the same functions."""
    return _assemble_elements(1 / cell_widths(nodes), -1 / cell_widths(nodes))


def h1_matrix(nodes: Any) -> TracedArray:
    """The Gram matrix of H1 for the same functions."""
    return mass_matrix(nodes) + stiffness_matrix(nodes)  # type: ignore[no-any-return]
