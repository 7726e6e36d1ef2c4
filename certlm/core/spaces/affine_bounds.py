"""Bounds on the deviation of affine nodes over the unit ball of X.

A box around the unit ball overestimates (A d)_i by up to the square root of the dimension, at every step. The norm of
row i does not, so these nodes are enclosed from their centre values instead.
"""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from flint import arb, arb_mat

from certlm.core.arithmetic.vector import (
    UNIT,
    Array,
    BallVector,
    compare_elements,
    create_ball_vector,
    map_elements,
    replace_elements,
    sqrt_nonnegative,
    sum_segments,
    to_balls,
)
from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate, multiply_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import invert_elements, square_node
from certlm.core.graph.indexing import Cumsum, Scatter, broadcast_node
from certlm.core.graph.linear import Convolve, MatrixProduct
from certlm.core.graph.node import CONSTANT, Node, sort_topologically
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.deadline import check_deadline

_BLOCK_COUNT = 8


def bound_affine_deviations(
    context: EvaluationContext, forward: Node, x: Node, space: HilbertSpace, rough: bool = False
) -> dict[Node, Array]:
    """For x and some nodes that are affine in x, return enclosures of node(x + d) - node(x) for |d| <= 1.

    With `rough` they may be wider, where that avoids squaring every element of a large matrix.
    """
    deviations = {x: space.enclose_unit_ball(context)}
    if not isinstance(space, DiagonalSpace):
        return deviations
    # Element i of these nodes depends on x_i alone; the values are the squared norms of the gradients.
    squared_norms = {x: broadcast_node(invert_elements(space.weights), x.size)}
    for node in sort_topologically([forward]):
        nonconstant_inputs = [operand for operand in node.inputs if operand.level != CONSTANT]
        if len(nonconstant_inputs) != 1 or nonconstant_inputs[0] not in squared_norms:
            continue
        squares, factors = (
            squared_norms[nonconstant_inputs[0]],
            [square_node(operand) for operand in node.inputs if operand.level == CONSTANT],
        )
        if isinstance(node, Add | Negate | Multiply) and node.size == x.size:
            squared_norms[node] = multiply_nodes(factors[0], squares) if isinstance(node, Multiply) else squares
        elif isinstance(node, Cumsum | Scatter):
            deviations[node] = _to_symmetric_balls(context[node.build_jvp(0, squares)])
        elif isinstance(node, Convolve):
            deviations[node] = _to_symmetric_balls(context[Convolve(factors[0], squares)])
        elif isinstance(node, MatrixProduct) and node.inputs[1] in squared_norms:
            matrix = node.inputs[0]
            is_large = isinstance(matrix, Constant) and matrix.values.dtype == float and x.size > 4 * _BLOCK_COUNT
            if is_large and rough:
                deviations[node] = _bound_by_blocks(context, node, context[squares])
            elif is_large and node.inputs[1] is x and space.weights.size == 1:
                deviations[node] = _to_symmetric_balls(_sum_squared_rows(node) * context[squares][0])
            else:
                product = MatrixProduct(factors[0], squares, node.transposed)
                deviations[node] = _to_symmetric_balls(EvaluationContext(context.arithmetic)[product])
    return deviations


def _get_rows(node: MatrixProduct) -> Array:
    assert isinstance(node.inputs[0], Constant)
    elements = node.inputs[0].values
    return elements.reshape(-1, node.size).T if node.transposed else elements.reshape(node.size, -1)


def _sum_squared_rows(node: MatrixProduct) -> BallVector:
    """Row by row, which needs no ball object for an entry of the matrix."""
    sums = []
    for entries in _get_rows(node):
        check_deadline()
        row = arb_mat(1, len(entries), entries.tolist())
        sums.append((row * row.transpose())[0, 0])
    return create_ball_vector(sums)


def _bound_by_blocks(context: EvaluationContext, node: MatrixProduct, squares: BallVector) -> Any:
    """Return the smaller of two bounds: by the maximum magnitude in each block of a row, and by the unit box."""
    starts = np.arange(_BLOCK_COUNT) * len(squares) // _BLOCK_COUNT
    maxima = map(to_balls, np.maximum.reduceat(np.abs(_get_rows(node)), starts, axis=1).T)
    terms = [column * column * total for column, total in zip(maxima, sum_segments(squares, starts), strict=True)]
    by_blocks = _to_symmetric_balls(reduce(add, terms))
    box = node.evaluate(context.arithmetic, context[node.operands[0]], _to_symmetric_balls(squares))
    box_radii, block_radii = (map_elements(arb.abs_upper, balls) for balls in (box, by_blocks))
    is_narrower = compare_elements(np.less, box_radii - block_radii)
    return replace_elements(block_radii, is_narrower, box_radii[is_narrower]) * UNIT


def _to_symmetric_balls(squares: BallVector) -> Any:
    return map_elements(sqrt_nonnegative, squares) * UNIT
