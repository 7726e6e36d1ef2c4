"""Row norms of affine maps that index x, such as slices and sparse products.

`bound_affine_deviations` stops at the first Gather, and a box after it would make the constants grow with the mesh.
"""

from typing import NamedTuple

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import UNIT, ZERO, Array, Indices, map_elements, sqrt_nonnegative, to_balls
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.node import CONSTANT, DIRECTION, Node, Variable, sort_topologically
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import UndecidedError

_MAX_NONZEROS = 4_000_000  # of all the matrices together


class CooMatrix(NamedTuple):
    """A node's derivative in coordinate format. Values with equal indices are summed."""

    rows: Indices
    columns: Indices
    values: Array


def bound_row_norms(context: EvaluationContext, roots: list[Node], x: Node, space: HilbertSpace) -> dict[Node, Array]:
    """For some affine nodes, balls that hold node(x + d) - node(x) whenever |d| <= 1, in a space with weights."""
    nodes = [node for node in sort_topologically(roots) if node.level != CONSTANT]
    if not space.is_diagonal or not any(isinstance(node, Gather) for node in nodes):
        return {}
    matrices = _propagate_derivatives(context, nodes, x)
    others = [node for node in nodes if node not in matrices]
    outermost = {*roots, *(operand for node in others for operand in node.inputs)}.intersection(matrices)
    merged = {node: _merge_duplicates(matrices[node], x.size) for node in outermost}
    scale = space.bound_inverse_diagonal(context)
    squares = {node: _sum_row_squares(matrix, scale, node.size) for node, matrix in merged.items()}
    for node in others:
        if isinstance(node, Cumsum) and (matrix := merged.get(node.inputs[0])) is not None:
            counts = np.bincount(matrix.columns, minlength=x.size).astype(object)
            squares[node] = np.cumsum(_sum_row_squares(matrix, scale * counts, node.size))
    return {node: map_elements(sqrt_nonnegative, square) * UNIT for node, square in squares.items()}


def build_dense_derivative(context: EvaluationContext, node: Node, source: Node) -> Array:
    """The Jacobian of `node` with respect to `source`. `context` must hold the state unless `node` is affine."""
    direction = Variable("direction", source.size, DIRECTION)
    tangent = build_tangent(node, source, direction)
    return np.array([context.evaluate_direction(tangent, direction, to_balls(unit)) for unit in np.eye(source.size)]).T


def build_sparse_derivative(context: EvaluationContext, node: Node, source: Node) -> CooMatrix:
    """The Jacobian of a node that is affine in `source`, with distinct indices and no exact zero."""
    nodes = [part for part in sort_topologically([node]) if part.level != CONSTANT]
    if (matrix := _propagate_derivatives(context, nodes, source).get(node)) is not None:
        matrix = _merge_duplicates(matrix, source.size)
    elif sum(part.size for part in nodes) * source.size <= _MAX_NONZEROS:
        values = build_dense_derivative(context, node, source).ravel()
        matrix = CooMatrix(*np.divmod(np.arange(len(values)), source.size), values)
    else:
        raise UndecidedError("the matrix of a solve has too many terms")
    is_nonzero = ~(matrix.values == ZERO)
    return CooMatrix(*(field[is_nonzero] for field in matrix))


def is_sparse_operation(node: Node) -> bool:
    is_scaling = isinstance(node, Multiply) and any(operand.level == CONSTANT for operand in node.inputs)
    return is_scaling or isinstance(node, Add | Negate | Gather | Scatter | Concatenate)


def _propagate_derivatives(context: EvaluationContext, nodes: list[Node], source: Node) -> dict[Node, CooMatrix]:
    indices, capacity = np.arange(source.size), _MAX_NONZEROS
    matrices = {source: CooMatrix(indices, indices, np.full(source.size, arb(1)))}
    for node in nodes:
        if node is not source and (matrix := _build_derivative(context, node, matrices, capacity)) is not None:
            matrices[node], capacity = matrix, capacity - len(matrix.rows)
    return matrices


def _build_derivative(
    context: EvaluationContext, node: Node, matrices: dict[Node, CooMatrix], capacity: int
) -> CooMatrix | None:
    operands = [(position, operand) for position, operand in enumerate(node.inputs) if operand.level != CONSTANT]
    if not is_sparse_operation(node):
        return None
    parts = []
    for position, operand in operands:
        if (matrix := matrices.get(operand)) is None or len(matrix.rows) > capacity:
            return None
        if isinstance(node, Gather) or (isinstance(node, Add | Multiply) and operand.size != node.size):
            row_indices = node.indices if isinstance(node, Gather) else np.zeros(node.size, np.intp)
            if (matrix := _select_rows(matrix, row_indices, capacity)) is None:
                return None
        rows, columns, values = matrix
        if isinstance(node, Multiply):
            values = values * np.broadcast_to(context[node.inputs[1 - position]], node.size)[rows]
        elif isinstance(node, Negate):
            values = -values
        elif isinstance(node, Scatter):
            rows = node.indices[rows]
        elif isinstance(node, Concatenate):
            rows = rows + node.offsets[position]
        parts.append((rows, columns, values))
        capacity -= len(rows)
    return CooMatrix(*map(np.concatenate, zip(*parts, strict=True)))


def _select_rows(matrix: CooMatrix, row_indices: Indices, capacity: int) -> CooMatrix | None:
    """Return matrix[row_indices], or None if it has more than `capacity` nonzeros."""
    order = np.argsort(matrix.rows, kind="stable")
    starts, ends = (np.searchsorted(matrix.rows[order], row_indices, side) for side in ("left", "right"))
    if (ends - starts).sum() > capacity:
        return None
    rows = np.repeat(np.arange(len(row_indices)), ends - starts)
    sources = order[np.arange(len(rows)) + (ends - np.cumsum(ends - starts))[rows]]
    return CooMatrix(rows, matrix.columns[sources], matrix.values[sources])


def _merge_duplicates(matrix: CooMatrix, width: int) -> CooMatrix:
    flat_indices, targets = np.unique(matrix.rows * width + matrix.columns, return_inverse=True)
    return CooMatrix(
        flat_indices // width, flat_indices % width, _sum_by_index(matrix.values, targets, len(flat_indices))
    )


def _sum_row_squares(matrix: CooMatrix, scale: Array, size: int) -> Array:
    return _sum_by_index(matrix.values * matrix.values * scale[matrix.columns], matrix.rows, size)


def _sum_by_index(values: Array, targets: Indices, size: int) -> Array:
    sums = np.full(size, ZERO)
    np.add.at(sums, targets, values)
    return sums
