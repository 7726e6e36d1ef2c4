"""Rules by graph structure. Each bounds `node` in the norm given by `weights`.

A rule returns None if its pattern does not match, and raises UndecidedError if it matches but its conditions fail.
"""

from collections.abc import Callable

import numpy as np
from flint import arb

from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import (
    ZERO,
    Array,
    bound_max_abs,
    create_object_array,
    map_elements,
    sqrt_nonnegative,
    to_balls,
)
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve
from certlm.core.graph.node import CONSTANT, DIRECTION, Node, Variable, sort_topologically
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.norms import INFINITY, bound_abs, bound_by_diagonals, bound_norm_ratio, bound_ratios
from certlm.core.hypotheses.rules.scalar import ScalarDerivativeBounds

type DeriveBounds = Callable[[Node, Array], ConeBounds]  # returns the best bounds for an input node

_MAX_OUTER_COLUMNS = 64


def bound_affine(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds | None:
    if not ball.is_affine(node):
        return None
    ball.centre[node]  # raises if the constant matrix of a solve is not proved invertible
    return ConeBounds(ball.bound_derivative_norm(node, weights), ZERO, "affine map")


def bound_elementwise(ball: HypothesisBall, node: Node, weights: Array, derive: DeriveBounds) -> ConeBounds | None:
    if (argument := _find_argument(ball, node)) is None:
        return None
    if _is_affine_in(node, argument):  # needs no range of the argument, which an inner rule may do without
        low = high = gradient_norms = create_object_array([ZERO])
    else:
        (low, high), gradient_norms = ball.bound_elements(argument), ball.bound_gradient_norms(argument)
    derivatives = ScalarDerivativeBounds(ball.context, node, argument, low, high, gradient_norms)
    weights = weights * derivatives.bounds[0] * derivatives.bounds[0]
    inner = derive(argument, weights if argument.size == node.size else create_object_array([weights.sum()]))
    c = bound_abs(
        derivatives.bound_cone_constants().max() + scale_cone_constant(inner.c, derivatives.bound_slope_ratio())
    )
    return ConeBounds(inner.M, c, f"entrywise function of: {inner.rule}")


def _find_argument(ball: HypothesisBall, root: Node) -> Node | None:
    """The first affine node, or else the deepest, of which `root` is an entrywise function."""
    frontier, argument = {root}, None
    for node in reversed(sort_topologically([root])):
        if node in frontier:
            argument = node if frontier == {node} and node is not root else argument
            is_elementwise = isinstance(node, Add | Multiply | Negate | ElementwiseFunction)
            if not is_elementwise or (frontier == {node} and ball.is_affine(node)):
                break
            frontier = (frontier - {node}) | set(get_nonconstant_inputs(node))
    return argument


def _is_affine_in(root: Node, argument: Node) -> bool:
    between = sort_topologically([root], lambda node: () if node is argument else get_nonconstant_inputs(node))
    return all(
        node is argument
        or isinstance(node, Add | Negate)
        or (isinstance(node, Multiply) and len(get_nonconstant_inputs(node)) == 1)
        for node in between
    )


def bound_quotient(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds | None:
    for numerator, factor in (node.inputs, node.inputs[::-1]) if isinstance(node, Multiply) else ():
        divides = isinstance(factor, ElementwiseFunction) and factor.name == "reciprocal" and factor.level != CONSTANT
        if divides and ball.is_affine(numerator) and ball.is_affine(denominator := factor.inputs[0]):
            ball.enclosing_context[node]  # raises unless the divisor is proved not to vanish
            min_magnitudes = map_elements(arb.abs_lower, ball.enclosing_context[denominator])
            c = bound_max_abs(bound_ratios(ball.bound_gradient_norms(denominator), min_magnitudes))
            return ConeBounds(ball.bound_derivative_norm(node, weights), bound_abs(c), "quotient of affine maps")
    return None


def bound_concatenation(ball: HypothesisBall, node: Node, weights: Array, derive: DeriveBounds) -> ConeBounds | None:
    if not isinstance(node, Concatenate):
        return None
    parts = list(map(derive, node.inputs, np.split(weights, node.offsets[1:-1]), strict=True))
    M = bound_abs(sqrt_nonnegative(sum((part.M * part.M for part in parts), ZERO)))
    worst = max(parts, key=lambda part: part.c)
    return ConeBounds(M, worst.c, f"stack with: {worst.rule}")


def bound_gather(ball: HypothesisBall, node: Node, weights: Array, derive: DeriveBounds) -> ConeBounds | None:
    if not isinstance(node, Gather):
        return None
    collected = np.full(node.inputs[0].size, ZERO)
    np.add.at(collected, node.indices, weights)
    return derive(node.inputs[0], collected)


def bound_linear_composition(
    ball: HypothesisBall, node: Node, weights: Array, derive: DeriveBounds
) -> ConeBounds | None:
    operands = get_nonconstant_inputs(node)
    if not isinstance(node, MatrixProduct | Convolve | Cumsum | Scatter | Solve) or len(operands) != 1:
        return None
    (argument,) = operands
    position = node.inputs.index(argument)
    if argument.size > _MAX_OUTER_COLUMNS or (isinstance(node, Solve) and position > 0):
        return None
    direction = Variable("direction", argument.size, DIRECTION)
    image = node.build_jvp(position, direction)
    columns = np.array(
        [ball.context.evaluate_direction(image, direction, to_balls(unit)) for unit in np.eye(argument.size)]
    )
    lower, upper = bound_by_diagonals(to_object_array(to_arb_mat(columns * weights) * to_arb_mat(columns.T)))
    inner = derive(argument, upper)
    c = scale_cone_constant(inner.c, bound_norm_ratio(lower, upper))
    return ConeBounds(inner.M, c, f"linear map of: {inner.rule}")


def bound_by_enclosure(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds:
    """Any node has M from an enclosure of its derivative, but no c."""
    ball.enclosing_context[node]  # raises unless the node is proved smooth
    return ConeBounds(ball.bound_derivative_norm(node, weights), INFINITY, "enclosure of the derivative")


def scale_cone_constant(c: arb, factor: arb) -> arb:
    """An affine map has c = 0 in every norm, even if the factor is infinite."""
    return c if c.is_zero() else bound_abs(c * factor)


def get_nonconstant_inputs(node: Node) -> list[Node]:
    return [operand for operand in node.inputs if operand.level != CONSTANT]
