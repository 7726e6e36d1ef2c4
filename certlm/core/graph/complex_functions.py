"""Holomorphic functions. A complex vector of n elements is stored as its n real parts, then its n imaginary parts."""

from collections.abc import Container
from typing import Any

import numpy as np
from flint import acb, arb
lazy from scipy import special

from certlm.core.arithmetic.special_functions import enclose_faddeeva
from certlm.core.arithmetic.vector import Array, create_ball_vector, to_floats, to_list
from certlm.core.graph.constants import Pi, create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import MAX_ORDER, ElementwiseFunction, invert_elements
from certlm.core.graph.indexing import Concatenate, Gather
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, PrintFormat
from certlm.errors import InputError, NotRationalError, UndecidedError

type ComplexParts = tuple[Node, Node]


def split_parts(node: Node) -> ComplexParts:
    real_indices, imaginary_indices = np.split(np.arange(node.size), 2)
    return Gather(node, real_indices), Gather(node, imaginary_indices)


def _multiply_parts(left: ComplexParts, right: ComplexParts) -> ComplexParts:
    (a, b), (c, d) = left, right
    return Add(Multiply(a, c), Negate(Multiply(b, d))), Add(Multiply(a, d), Multiply(b, c))


class ComplexFunction(Node):
    """The Faddeeva function wofz, or the derivative of order `order` of the principal branch of loggamma."""

    fingerprint_name = "ComplexFunction"
    signatures = frozendict(complex_function={"name": Field.NAME, "operand": Field.NODE, "order_plus_one": Field.SIZE})

    def __init__(self, name: str, operand: Node, order: int) -> None:
        if not ((name, order) == ("wofz", 0) or (name == "loggamma" and 0 <= order <= MAX_ORDER)):
            raise InputError(f"unknown complex function {name!r:.40} with the derivative order {order}")
        if operand.size % 2:
            raise InputError(f"the operand of {name} must have an even size, not {operand.size}")
        super().__init__(operand.size, operand)
        self.name, self.order = name, order

    def get_field_values(self) -> tuple[Any, ...]:
        return self.name, self.inputs[0], self.order + 1

    @classmethod
    def from_field_values(cls, tag: str, *values: Any) -> Node:
        return cls(values[0], values[1], values[2] - 1)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.EXACT:
            raise NotRationalError
        if arithmetic is Arithmetic.FLOAT:
            return self._evaluate_floats(values[0])
        return create_ball_vector(self._enclose_elements(to_list(values[0])))

    def _evaluate_floats(self, values: Array) -> Array:
        if self.order > 1:  # SciPy has no complex polygamma
            return to_floats(np.array(self._enclose_elements(list(map(arb, values.tolist())))))
        real, imaginary = np.split(values, 2)
        result = getattr(special, "digamma" if self.order else self.name)(real + 1j * imaginary)
        return np.concatenate([result.real, result.imag])

    def _enclose_elements(self, balls: list[arb]) -> list[arb]:
        points = map(acb, balls[: self.size // 2], balls[self.size // 2 :], strict=True)
        results = list(map(self._enclose_element, points))
        return [z.real for z in results] + [z.imag for z in results]

    def _enclose_element(self, z: acb) -> acb:
        if self.name == "wofz":
            return enclose_faddeeva(z)
        if not (z.real > 0 or z.imag != 0):
            raise UndecidedError("an argument of loggamma is not proved to lie off its cut, the negative real axis")
        return z.polygamma(self.order - 1) if self.order else z.lgamma()

    def _build_derivative(self) -> ComplexParts:
        if self.name == "loggamma":
            return split_parts(ComplexFunction(self.name, self.inputs[0], self.order + 1))
        real, imaginary = _multiply_parts(split_parts(self.inputs[0]), split_parts(self))  # w' = 2i / sqrt(pi) - 2 z w
        imaginary = Add(imaginary, Negate(invert_elements(ElementwiseFunction("sqrt", Pi()))))
        return Multiply(create_scalar(-2), real), Multiply(create_scalar(-2), imaginary)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return Concatenate(*_multiply_parts(self._build_derivative(), split_parts(tangent)))

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        real, imaginary = self._build_derivative()
        return Concatenate(*_multiply_parts((real, Negate(imaginary)), split_parts(cotangent)))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        name = f"complex_{self.name}" + "'" * self.order
        return PrintFormat(t"{name}({self.inputs[0]})")
