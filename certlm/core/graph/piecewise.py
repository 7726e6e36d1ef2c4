"""Piecewise maps, as arithmetic on masks. A mask is a node whose elements are 0 or 1 and locally constant on U."""

from certlm.core.graph.constants import ONE, Constant, create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate, multiply_nodes
from certlm.core.graph.functions import ElementwiseFunction, square_node
from certlm.core.graph.indexing import Concatenate, Gather, broadcast_node
from certlm.core.graph.node import Node, sort_topologically


def build_unit_step(margin: Node) -> Node:
    """The mask of margin > 0."""
    return ElementwiseFunction("unit_step", margin)


def is_unit_step(node: Node) -> bool:
    return isinstance(node, ElementwiseFunction) and node.name == "unit_step"


def complement_mask(mask: Node) -> Node:
    match mask:
        case Add(inputs=(left, Negate(inputs=(operand,)))) if left is ONE:
            return operand
    return Add(ONE, Negate(mask))


def unite_masks(left: Node, right: Node) -> Node:
    if left is right:
        return left
    if ONE in (left, right) or right is complement_mask(left) or left is complement_mask(right):
        return ONE
    return complement_mask(Multiply(complement_mask(left), complement_mask(right)))


def blend_nodes(mask: Node, first: Node, second: Node) -> Node:
    """`first` where `mask` is 1 and `second` elsewhere. Both must be defined everywhere."""
    return Add(multiply_nodes(mask, first), multiply_nodes(complement_mask(mask), second))


def _build_sign_factor(operand: Node) -> Node:
    return Add(Multiply(create_scalar(2), build_unit_step(operand)), create_scalar(-1))


def build_abs(operand: Node) -> Node:
    return Multiply(_build_sign_factor(operand), operand)


def find_abs_operand(node: Node) -> Node | None:
    """The u for which `node` is abs(u)."""
    if isinstance(node, Multiply) and isinstance(node.inputs[0], Add) and node is build_abs(node.inputs[1]):
        return node.inputs[1]
    return None


def build_modulus(sum_of_squares: Node) -> Node:
    """The square root, with its zero marked as a kink."""
    return Multiply(build_unit_step(sum_of_squares), ElementwiseFunction("sqrt", sum_of_squares))


def _is_square(node: Node) -> bool:
    return isinstance(node, Multiply) and node.inputs[0] is node.inputs[1]


def remove_squared_abs(node: Node) -> Node:
    """The square of a real or complex modulus has no kink."""
    if not (_is_square(node) and isinstance(factor := node.inputs[0], Multiply)):
        return node
    if operand := find_abs_operand(factor):
        return square_node(operand)
    match factor.inputs[0].inputs:
        case (Add() as radicand,) if all(map(_is_square, radicand.inputs)) and factor is build_modulus(radicand):
            return radicand
    return node


def build_support(root: Node, supports: dict[Node, Node]) -> Node:
    """A mask that is 0 only where `root` is 0 in a neighbourhood. `supports` caches the results."""

    def list_inputs(node: Node) -> tuple[Node, ...]:
        is_transparent = isinstance(node, Add | Multiply | Negate | Gather | Concatenate)
        return node.inputs if is_transparent and node not in supports else ()

    for node in sort_topologically([root], list_inputs):
        if node not in supports:
            supports[node] = _derive_support(node, [supports[operand] for operand in list_inputs(node)])
    return supports[root]


def _is_mask(node: Node, support: Node) -> bool:
    return support is node and node is not ONE


def _derive_support(node: Node, inputs: list[Node]) -> Node:
    """ONE stands for a support that is not known. A node that is known to be a mask is its own support."""
    if is_unit_step(node):
        return node
    if isinstance(node, Constant) and (node.values == 0).any():
        return Constant((node.values != 0).astype(float))
    if all(support is ONE for support in inputs):
        return ONE
    match node:
        case Add(inputs=(left, Negate(inputs=(mask,)))) if left is ONE and _is_mask(mask, inputs[1]):
            return node
        case Add():
            return unite_masks(*inputs)
        case Multiply():
            return multiply_nodes(*inputs)
        case Gather():
            return Gather(broadcast_node(inputs[0], node.inputs[0].size), node.indices)
        case Concatenate():
            return Concatenate(*map(broadcast_node, inputs, (part.size for part in node.inputs), strict=True))
    return inputs[0]
