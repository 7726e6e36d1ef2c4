"""A map is a graph of operations on vectors. Equal operations on equal inputs are one node."""

import hashlib
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.rationals import is_rational_array
from certlm.core.arithmetic.vector import Array, create_filled_vector, from_element_array
from certlm.core.graph.primitive import Field, PrintFormat, Signatures
from certlm.deadline import check_deadline
from certlm.errors import InputError

# A node's level is the highest of the variables that it depends on.
CONSTANT, STATE, DIRECTION = 0, 1, 2


class Arithmetic(Enum):
    """Each member's value is its type of number."""

    BALL = arb
    EXACT = fmpq
    FLOAT = float

    def create_vector(self, elements: Array) -> Any:
        return from_element_array(elements) if self is Arithmetic.BALL else elements

    def create_zeros(self, size: int) -> Any:
        return create_filled_vector(size) if self is Arithmetic.BALL else np.full(size, self.value(0))


_MIN_SAMPLED_SIZE, _SAMPLE_SIZE = 10_000, 256


class _RationalArrayKey:
    """Equality compares every entry. The hash reads only a sample and the zero pattern."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self._hash = hash((values.astype(bool).tobytes(), str(values.flat[:: values.size // _SAMPLE_SIZE].tolist())))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RationalArrayKey) and np.array_equal(self.values, other.values)


def _compute_intern_key(argument: Any) -> Hashable:
    if isinstance(argument, tuple):
        return tuple(map(_compute_intern_key, argument))
    if not isinstance(argument, np.ndarray):
        return argument  # type: ignore[no-any-return]
    if argument.size >= _MIN_SAMPLED_SIZE and is_rational_array(argument):
        return _RationalArrayKey(argument)
    content = str(argument.tolist()).encode() if argument.dtype == object else np.ascontiguousarray(argument).data
    return argument.dtype, argument.shape, hashlib.sha256(content).digest()


def check_size(size: int) -> None:
    if not 0 < size <= limits.ENTRIES:
        raise InputError(f"an array has {size} entries; it must have from 1 to {limits.ENTRIES}")


class InternedNodeMeta(type):
    """Equal operations on equal inputs are one object, so that nothing is computed twice."""

    _interned_nodes: ClassVar[WeakValueDictionary[Hashable, Any]] = WeakValueDictionary()

    def __call__(cls, *arguments: Any) -> Any:
        check_deadline()
        key = (cls, _compute_intern_key(arguments))
        node = cls._interned_nodes.get(key)
        if node is None:
            node = super().__call__(*arguments)
            node.arguments = arguments
            node = cls._interned_nodes.setdefault(key, node)
        return node


class Node(metaclass=InternedNodeMeta):
    """A vector of `size` elements. Each subclass is the complete definition of one primitive."""

    fingerprint_name: ClassVar[str]  # hashed into stored files, so it must never change
    signatures: ClassVar[Signatures]
    is_linear: ClassVar[bool] = False  # jointly in all inputs
    is_elementwise: ClassVar[bool] = False  # element i depends only on element i of each broadcast input
    inverse_operator: str | None = None  # "-" or "/" if the node is the additive or multiplicative inverse of its input
    arguments: tuple[Any, ...]  # type(node)(*node.arguments) is node

    def __init__(self, size: int, *inputs: Node, operands: Sequence[Node] | None = None) -> None:
        check_size(size)
        self.size, self.inputs = size, inputs
        self.operands = inputs if operands is None else operands  # the nodes whose values are passed to `evaluate`
        self.level: int = max((node.level for node in inputs), default=CONSTANT)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        """Raises OutsideDomainError or UndecidedError unless the operation is proved smooth on all of `values`."""
        raise NotImplementedError

    def build_jvp(self, position: int, tangent: Node, /) -> Node:
        """The derivative with respect to inputs[position], applied to `tangent`."""
        if self.is_linear and len(self.inputs) == 1:
            return rebuild_node(self, {self.inputs[0]: tangent})
        raise NotImplementedError

    def build_vjp(self, position: int, cotangent: Node, /) -> Node:
        """The transpose of `build_jvp`."""
        raise NotImplementedError

    @property
    def tag(self) -> str:
        """The key of this node's signature."""
        return next(iter(self.signatures))

    def get_field_values(self) -> tuple[Any, ...]:
        return self.arguments

    @classmethod
    def from_field_values(cls, tag: str, *values: Any) -> Node:
        return cls(*values)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        """`inlined` contains the nodes that are printed as formulas rather than by name."""
        return PrintFormat(t"{self.tag}({list(self.inputs)})")

    @cached_property
    def schedule(self) -> list[Node]:
        """The evaluation order: the nodes of this level and their direct operands."""
        return sort_topologically([self], lambda node: node.operands if node.level == self.level else ())


class Variable(Node):
    fingerprint_name = "Variable"
    signatures = frozendict(x={"size": Field.SIZE}, k={}, x_k={})

    def __init__(self, name: str, size: int, level: int) -> None:
        super().__init__(size)
        self.name, self.level = name, level

    @property
    def tag(self) -> str:
        return self.name

    def get_field_values(self) -> tuple[Any, ...]:
        return (self.size,) if self.name == "x" else ()

    @classmethod
    def from_field_values(cls, tag: str, *values: Any) -> Node:
        return cls(tag, values[0] if values else 1, STATE)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"{self.name}")


def sort_topologically(
    roots: Iterable[Node], get_inputs: Callable[[Node], Sequence[Node]] = lambda node: node.inputs
) -> list[Node]:
    """The roots and all that they depend on, each after its inputs."""
    check_deadline()
    visited: dict[Node, None] = {}
    path, iterators = list[Node](), [iter(roots)]  # over the roots, and over the inputs of each node of the path
    while iterators:
        for node in iterators[-1]:
            if node not in visited:
                path.append(node)
                iterators.append(iter(get_inputs(node)))
                break
        else:
            iterators.pop()
            if path:
                visited[path.pop()] = None
    return list(visited)


def find_dependents(roots: Iterable[Node], source: Node) -> set[Node]:
    """`source`, and the dependencies of `roots` that depend on it."""
    dependents = {source}
    for node in sort_topologically(roots):
        if not dependents.isdisjoint(node.inputs):
            dependents.add(node)
    return dependents


def substitute_nodes(root: Node, replacements: dict[Node, Node]) -> Node:
    """The same graph with some nodes replaced."""
    substitutions = dict(replacements)
    for node in sort_topologically([root]):
        if node not in substitutions and (rebuilt := rebuild_node(node, substitutions)) is not node:
            substitutions[node] = rebuilt
    return substitutions.get(root, root)


def rebuild_node(node: Node, replacements: Mapping[Node, Node]) -> Node:
    """The same operation, with its direct inputs replaced."""

    def replace_argument(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(replace_argument, argument))
        return replacements.get(argument, argument) if isinstance(argument, Node) else argument

    if not any(operand in replacements for operand in node.inputs):
        return node
    return type(node)(*replace_argument(node.arguments))
