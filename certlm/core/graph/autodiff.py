"""Derivatives of a graph, as graphs."""

from collections import defaultdict

from certlm.core.graph.constants import Constant, create_zeros
from certlm.core.graph.elementwise import add_nodes
from certlm.core.graph.indexing import Concatenate
from certlm.core.graph.linear import Solve
from certlm.core.graph.node import DIRECTION, Node, Variable, find_dependents, sort_topologically


def build_tangents(roots: list[Node], source: Node, direction: Node) -> dict[Node, Node]:
    """The directional derivative, with respect to `source`, of `roots` and their dependencies. Zeros are omitted."""
    tangents = {source: direction}
    for node in sort_topologically(roots):
        if node is not source and (tangent := _build_node_tangent(node, tangents)) is not None:
            tangents[node] = tangent
    return tangents


def _build_node_tangent(node: Node, tangents: dict[Node, Node]) -> Node | None:
    """From the tangents of the inputs. None is zero."""
    positions = [position for position, operand in enumerate(node.inputs) if operand in tangents]
    if not positions:
        return None
    if isinstance(node, Concatenate):
        result: Node = Concatenate(*(tangents.get(part) or create_zeros(part.size) for part in node.inputs))
    elif isinstance(node, Solve):  # one solve for the sum of the right sides
        solves = [node.build_jvp(position, tangents[node.inputs[position]]) for position in positions]
        result = node.replace_right(add_nodes([solve.inputs[0] for solve in solves]), node.transposed)
    else:
        result = add_nodes([node.build_jvp(position, tangents[node.inputs[position]]) for position in positions])
    return None if isinstance(result, Constant) and (result.values == 0).all() else result


def build_tangent(root: Node, source: Node, direction: Node) -> Node:
    return build_tangents([root], source, direction).get(root) or create_zeros(root.size)


def build_cotangent(root: Node, source: Node, weights: Node) -> Node:
    """The transposed derivative of `root` with respect to `source`, applied to `weights`."""
    dependents = find_dependents([root], source)
    terms: dict[Node, list[Node]] = defaultdict(list, {root: [weights]})
    for node in reversed(sort_topologically([root])):
        if node in dependents and node is not source and terms[node]:
            cotangent = add_nodes(terms[node])
            for position, operand in enumerate(node.inputs):
                if operand in dependents:
                    terms[operand].append(node.build_vjp(position, cotangent))
    return add_nodes(terms[source] or [create_zeros(source.size)])


def find_affine_nodes(root: Node, source: Node) -> set[Node]:
    """The nodes that depend on `source` and are affine in it: their derivatives do not depend on it."""
    tangents: dict[Node, Node] = {source: Variable("any", source.size, DIRECTION)}
    nodes, nonaffine_nodes = sort_topologically([root]), set[Node]()
    dependents = find_dependents([root], source)
    known_nodes = {source, *nodes}  # a traversal of a tangent stops at these, whose dependence is decided
    for node in nodes:
        if node is source:
            continue
        if not nonaffine_nodes.isdisjoint(node.inputs):  # its tangent contains theirs, so it is not built
            nonaffine_nodes.add(node)
        elif (tangent := _build_node_tangent(node, tangents)) is not None:
            parts = sort_topologically([tangent], lambda part: () if part in known_nodes else part.inputs)
            if dependents.isdisjoint(parts):
                known_nodes.update(parts)
                tangents[node] = tangent
            else:
                nonaffine_nodes.add(node)
    return set(tangents)
