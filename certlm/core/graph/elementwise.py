"""Elementwise addition, multiplication and negation."""

from collections.abc import Container
from functools import reduce
from typing import Any

from certlm.core.graph.constants import ONE
from certlm.core.graph.indexing import broadcast_node, sum_elements
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, Precedence, PrintFormat
from certlm.errors import InputError


class _Binary(Node):
    """An input of size 1 is broadcast."""

    is_elementwise = True

    def __init__(self, left: Node, right: Node) -> None:
        if left.size != right.size and 1 not in (left.size, right.size):
            raise InputError(f"vectors of {left.size} and {right.size} entries cannot be combined")
        super().__init__(max(left.size, right.size), left, right)

    def reduce_broadcast(self, position: int, cotangent: Node) -> Node:
        return cotangent if self.inputs[position].size == self.size else sum_elements(cotangent)

    def format_infix(
        self, operator: str, inverse: str, precedence: Precedence, inlined: Container[Node]
    ) -> PrintFormat:
        left, right = self.inputs
        if right.inverse_operator == inverse and right in inlined:
            operator, right = inverse, right.inputs[0]
        return PrintFormat(t"{left:{precedence.name}} {operator} {right:{Precedence(precedence + 1).name}}", precedence)


class Add(_Binary):
    fingerprint_name = "Add"
    signatures = frozendict(add={"left": Field.NODE, "right": Field.NODE})
    is_linear = True

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return values[0] + values[1]

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return broadcast_node(tangent, self.size)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return self.reduce_broadcast(position, cotangent)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return self.format_infix("+", "-", Precedence.SUM, inlined)


class Multiply(_Binary):
    fingerprint_name = "Multiply"
    signatures = frozendict(multiply={"left": Field.NODE, "right": Field.NODE})

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return values[0] * values[1]

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return multiply_nodes(self.inputs[1 - position], tangent)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return self.reduce_broadcast(position, multiply_nodes(self.inputs[1 - position], cotangent))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return self.format_infix("*", "/", Precedence.PRODUCT, inlined)


class Negate(Node):
    fingerprint_name = "Negate"
    signatures = frozendict(negate={"operand": Field.NODE})
    inverse_operator = "-"
    is_linear = is_elementwise = True

    def __init__(self, operand: Node) -> None:
        super().__init__(operand.size, operand)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return -values[0]

    build_vjp = Node.build_jvp

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"-{self.inputs[0]:ATOM}", Precedence.PRODUCT)


def multiply_nodes(left: Node, right: Node) -> Node:
    return left if right is ONE else right if left is ONE else Multiply(left, right)


def add_nodes(terms: list[Node]) -> Node:
    return reduce(Add, terms)
