"""Constant nodes."""

from collections.abc import Container
from typing import Any

import numpy as np
from flint import arb, fmpq

from certlm.core.arithmetic.vector import Array, create_object_array, to_balls, to_floats, to_rationals
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, PrintFormat
from certlm.errors import InputError, NotRationalError


class Constant(Node):
    """Exact numbers: an array of binary64 values or of rationals."""

    fingerprint_name = "Constant"
    signatures = frozendict(rationals={"values": Field.RATIONALS}, binary64={"values": Field.FLOATS})

    def __init__(self, values: Array) -> None:
        super().__init__(len(values))
        if values.dtype != object and not np.isfinite(values).all():
            raise InputError("an entry is not a finite number")
        self.values = values

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.FLOAT:
            return self.values if self.values.dtype != object else to_floats(to_balls(self.values))
        return to_balls(self.values) if arithmetic is Arithmetic.BALL else to_rationals(self.values)

    @property
    def tag(self) -> str:
        return "rationals" if self.values.dtype == object else "binary64"

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"{self.values}")


def create_scalar(value: int | fmpq) -> Constant:
    return Constant(create_object_array([fmpq(value)]))


ONE = create_scalar(1)


class Pi(Node):
    fingerprint_name = "Pi"
    signatures = frozendict(pi={})

    def __init__(self) -> None:
        super().__init__(1)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.EXACT:
            raise NotRationalError
        return arithmetic.create_vector(np.full(1, arb.pi() if arithmetic is Arithmetic.BALL else np.pi))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"pi")


def create_zeros(size: int) -> Constant:
    return Constant(np.zeros(size))


def create_unit_vector(size: int, index: int) -> Node:
    return Constant((np.arange(size) == index).astype(float))
