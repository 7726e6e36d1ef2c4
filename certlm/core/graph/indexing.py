"""Linear operations that select, concatenate or accumulate elements."""

from collections.abc import Container
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import (
    Array,
    Indices,
    compute_cumsum,
    concatenate_vectors,
    gather_vector,
    replace_elements,
    sum_segments,
    to_rationals,
)
from certlm.core.graph.constants import Constant
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, PrintFormat
from certlm.errors import InputError


def check_indices(indices: Indices, size: int) -> None:
    if indices.ndim != 1 or indices.dtype != np.intp or not ((indices >= 0) & (indices < size)).all():
        raise InputError(f"an index is out of range for {size} entries")


class Gather(Node):
    """Element i is operand[indices[i]]."""

    fingerprint_name = "Gather"
    signatures = frozendict(gather={"operand": Field.NODE, "indices": Field.INDICES})
    is_linear = True

    def __init__(self, operand: Node, indices: Indices) -> None:
        check_indices(indices, operand.size)
        super().__init__(len(indices), operand)
        self.indices = indices

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return gather_vector(values[0], self.indices) if arithmetic is Arithmetic.BALL else values[0][self.indices]

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return gather_elements(tangent, self.indices)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return scatter_add(cotangent, self.indices, self.inputs[0].size)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"{self.inputs[0]:ATOM}[{self.indices[0] if self.size == 1 else self.indices}]")


class Scatter(Node):
    """Element i is the sum of the operand[j] with indices[j] = i."""

    fingerprint_name = "Scatter"
    signatures = frozendict(scatter={"operand": Field.NODE, "indices": Field.INDICES, "size": Field.SIZE})
    is_linear = True

    def __init__(self, operand: Node, indices: Indices, size: int) -> None:
        super().__init__(size, operand)
        check_indices(indices, size)
        if len(indices) != operand.size:
            raise InputError(f"{len(indices)} indices for {operand.size} entries")
        self.indices, self.order = indices, np.argsort(indices, kind="stable")
        self.targets, self.starts = np.unique(indices[self.order], return_index=True)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.FLOAT and values[0].dtype == float and values[0].ndim == 1:
            return np.bincount(self.indices, values[0], self.size)
        sums = sum_segments(values[0][self.order], self.starts)
        if len(sums) == self.size:
            return sums
        return replace_elements(arithmetic.create_zeros(self.size), self.targets, sums)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return gather_elements(cotangent, self.indices)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        operand = self.inputs[0]
        return PrintFormat(t"sum({operand})" if self.size == 1 else t"scatter({operand}, {self.indices}, {self.size})")


class Concatenate(Node):
    fingerprint_name = "Concatenate"
    signatures = frozendict(concatenate={"parts": Field.NODES})
    is_linear = True

    def __init__(self, *parts: Node) -> None:
        super().__init__(sum(part.size for part in parts), *parts)
        self.offsets = np.cumsum([0, *(part.size for part in parts)])

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return concatenate_vectors(values)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return Gather(cotangent, np.arange(self.offsets[position], self.offsets[position + 1]))

    def get_field_values(self) -> tuple[Any, ...]:
        return (self.inputs,)

    @classmethod
    def from_field_values(cls, tag: str, *values: Any) -> Node:
        return cls(*values[0])


class Cumsum(Node):
    fingerprint_name = "Cumsum"
    signatures = frozendict(cumsum={"operand": Field.NODE})
    is_linear = True

    def __init__(self, operand: Node) -> None:
        super().__init__(operand.size, operand)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return compute_cumsum(values[0])

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return reverse_elements(Cumsum(reverse_elements(cotangent)))


def _is_identity(indices: Indices, size: int) -> bool:
    return len(indices) == size and np.array_equal(indices, np.arange(size))


def gather_elements(operand: Node, indices: Indices) -> Node:
    if _is_identity(indices, operand.size):
        return operand
    if isinstance(operand, Constant) and operand.size > 1:
        values = operand.values[indices]
        return Constant(to_rationals(values) if len(values) == 1 else values)
    return Gather(operand, indices)


def select_entries(mask: Array, first: Node, second: Node) -> Node:
    """Element i is that of `first` where mask[i], and otherwise that of `second`, which may have size 1."""
    if mask.all() or not mask.any():
        return first if mask.all() else second
    indices = np.arange(len(mask))
    return gather_elements(Concatenate(first, second), np.where(mask, indices, first.size + indices % second.size))


def scatter_add(operand: Node, indices: Indices, size: int) -> Node:
    return operand if _is_identity(indices, size) else Scatter(operand, indices, size)


def broadcast_node(operand: Node, size: int) -> Node:
    return operand if operand.size == size else Gather(operand, np.zeros(size, np.intp))


def sum_elements(operand: Node) -> Node:
    return scatter_add(operand, np.zeros(operand.size, np.intp), 1)


def reverse_elements(operand: Node) -> Node:
    return gather_elements(operand, np.arange(operand.size)[::-1])
