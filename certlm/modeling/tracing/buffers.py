"""The memory of traced arrays: float64 arrays in which a traced element is a NaN-boxed reference to a graph element.

Views, strides and overlapping assignments are therefore NumPy's own. A reference is a signaling NaN, so arithmetic
on it by untraced code gives a quiet NaN, which is rejected as a non-finite constant.
"""

import itertools
import struct
import weakref
from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array
from certlm.core.graph.constants import Constant
from certlm.core.graph.indexing import Concatenate, gather_elements
from certlm.core.graph.node import Node, check_size
from certlm.errors import InputError

_INDEX_BITS, _PAYLOAD_BITS = 27, 51
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_TAG = 0xFFF0 << 48  # the sign and exponent bits, with the quiet bit clear
_SOURCE_ID_COUNT = (1 << (_PAYLOAD_BITS - _INDEX_BITS)) - 1
_CONCRETE = 0  # the source id of an element that is a number

_source_counter = itertools.count()  # shared, so that a reference copied to another buffer is invalid there
_buffers_by_owner_id: dict[int, Buffer] = {}


class Buffer:
    """The nodes that the references in one allocation refer to."""

    def __init__(self) -> None:
        self.sources: dict[int, Node] = {}
        self.is_modified = False
        self.initial_values: Any = None  # of an array that the user's code allocated

    def encode_node(self, node: Node) -> Array:
        """References to the elements of `node`."""
        while (source_id := next(_source_counter) % _SOURCE_ID_COUNT + 1) in self.sources:
            pass
        self.sources[source_id] = node
        first = _TAG | source_id << _INDEX_BITS
        return np.arange(first, first + node.size, dtype=np.uint64).view(float)

    def decode_scalar(self, element: float) -> Node | None:
        """`decode_elements` without array operations; None if `element` is a number."""
        (bits,) = struct.unpack("Q", struct.pack("d", element))
        if (source := self.sources.get((bits ^ _TAG) >> _INDEX_BITS)) is None:
            return None
        return source if source.size == 1 else gather_elements(source, np.array([bits & _INDEX_MASK], np.intp))

    def decode_elements(self, elements: Array) -> Node:
        """The node whose elements are `elements` in C order. The cost is independent of the size of the buffer."""
        check_size(elements.size)
        elements = elements.ravel()
        source_ids, indices = _get_source_ids(elements), (elements.view(np.uint64) & _INDEX_MASK).astype(np.intp)

        def gather_source(positions: Any) -> Node:
            if (source_id := int(source_ids[positions[0]])) == _CONCRETE:
                return Constant(elements[positions])
            if source_id not in self.sources:
                raise InputError("untraced code has copied elements that depend on x between arrays")
            return gather_elements(self.sources[source_id], indices[positions])

        order = np.argsort(source_ids, kind="stable")
        if source_ids[order[0]] == source_ids[order[-1]]:
            return gather_source(order)
        # Ordered by first use, so that the graph does not depend on the source ids.
        groups = sorted(np.split(order, np.flatnonzero(np.diff(source_ids[order])) + 1), key=lambda group: group[0])
        return gather_elements(Concatenate(*map(gather_source, groups)), np.argsort(np.concatenate(groups)))


def _get_source_ids(elements: Array) -> Array:
    bits = elements.view(np.uint64)
    return np.where(bits >> _PAYLOAD_BITS == _TAG >> _PAYLOAD_BITS, (bits ^ _TAG) >> _INDEX_BITS, _CONCRETE)


def split_components(storage: Array) -> tuple[Array, ...]:
    """Real views that cover `storage`."""
    return (storage.real, storage.imag) if storage.dtype.kind == "c" else (storage,)


def find_references(component: Array) -> Array:
    return _get_source_ids(component) != _CONCRETE


def contains_references(storage: Array) -> bool:
    return is_assignable(storage) and any(find_references(part).any() for part in split_components(storage))


def is_assignable(value: Any) -> bool:
    """Whether `value` is a plain array that can hold references."""
    return type(value) is np.ndarray and value.dtype.char in "dD" and value.dtype.isnative


def get_owner(storage: Array) -> Array:
    """The array that owns the memory of the view `storage`."""
    owner, base = storage, storage.base
    while base is not None:
        owner, base = base if isinstance(base, np.ndarray) else owner, getattr(base, "base", None)
    return owner


def find_buffer(storage: Array) -> Buffer | None:
    return _buffers_by_owner_id.get(id(get_owner(storage)))


def create_buffer(storage: Array) -> Buffer:
    owner = get_owner(storage)
    buffer = _buffers_by_owner_id[id(owner)] = Buffer()
    weakref.finalize(owner, _buffers_by_owner_id.pop, id(owner), None)
    return buffer


def release_buffer(storage: Array) -> None:
    _buffers_by_owner_id.pop(id(get_owner(storage)), None)
