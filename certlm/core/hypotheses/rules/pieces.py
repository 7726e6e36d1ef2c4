"""Replaces a piecewise map by the piece on which the ball lies, so that the rules see its structure."""

from dataclasses import replace

from flint import arb

from certlm.core.arithmetic.vector import is_all_exact, map_elements
from certlm.core.graph.constants import Constant, create_zeros
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import broadcast_node
from certlm.core.graph.node import CONSTANT, Node, rebuild_node, sort_topologically
from certlm.core.hypotheses.ball import HypothesisBall
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import OutsideDomainError, UndecidedError


def restrict_to_piece(ball: HypothesisBall) -> CompiledProblem:
    """A problem whose forward map equals F on the ball. It differs from the given one only if F is smooth there."""
    nodes = sort_topologically([ball.instance.forward])
    jumps = [node for node in nodes if _is_piecewise_constant(node)]
    if not jumps:
        return ball.instance
    try:
        ball.enclosing_context[ball.instance.forward]  # proves smoothness, also of the terms that are dropped below
        values = {node: ball.enclosing_context[node] for node in jumps}
    except UndecidedError, OutsideDomainError:
        return ball.instance
    replacements: dict[Node, Node] = {}
    for node in nodes:
        if node in values and is_all_exact(values[node]):
            replacements[node] = Constant(map_elements(arb.fmpq, values[node]))
        else:
            replacements[node] = _remove_neutral_operand(rebuild_node(node, replacements), ball)
    return replace(ball.instance, forward=replacements[ball.instance.forward])


def _is_piecewise_constant(node: Node) -> bool:
    names = ("unit_step", "nearest_integer", "require_branch")
    return node.level != CONSTANT and isinstance(node, ElementwiseFunction) and node.name in names


def _remove_neutral_operand(node: Node, ball: HypothesisBall) -> Node:
    """Simplifies 0 + u, 1 * u and 0 * u."""
    if node.level == CONSTANT or not isinstance(node, Add | Multiply):
        return node
    constant, operand = sorted(node.inputs, key=lambda operand: operand.level)
    if constant.level == CONSTANT:
        values = ball.context[constant]
        if all(value == int(isinstance(node, Multiply)) for value in values):
            return broadcast_node(operand, node.size)
        if all(value == 0 for value in values):
            return create_zeros(node.size)
    return node
