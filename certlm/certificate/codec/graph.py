"""Graphs as lists of records, whose types are generated from the signatures of the primitives."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct, defstruct, structs

from certlm import limits
from certlm.certificate.codec.numbers import decode_array, decode_rational
from certlm.core.arithmetic.vector import Indices, create_object_array
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import Node, sort_topologically
from certlm.core.graph.primitive import Field
from certlm.core.graph.registry import PRIMITIVES
from certlm.core.spaces.functions.operations import FunctionOperation
from certlm.errors import InputError

Reference = Annotated[int, Meta(ge=0)]  # the index of an earlier node


class StrictStruct(Struct, forbid_unknown_fields=True):
    pass


class Term(StrictStruct):
    values: Reference
    rows: bytes
    columns: bytes


Terms = Annotated[list[Term], Meta(min_length=1)]


def encode_indices(indices: Indices) -> bytes:
    return indices.astype("<i4").tobytes()


def _decode_indices(data: bytes) -> Indices:
    return decode_array(data, "<i4").astype(np.intp)


class GraphWriter:
    def __init__(self) -> None:
        self.records: list[Operation] = []
        self._indices: dict[Node, int] = {}

    def add_node(self, root: Node) -> int:
        """Append the missing records of `root` and its dependencies, and return the index of `root`."""
        if root not in self._indices:
            for node in sort_topologically([root]):
                if node not in self._indices:
                    self.records.append(self._encode_node(node))
                    self._indices[node] = len(self.records) - 1
        return self._indices[root]

    def encode_terms(self, terms: Iterable[SparseTerm]) -> list[Term]:
        return [Term(self.add_node(values), encode_indices(i), encode_indices(j)) for values, i, j in terms]

    def _encode_node(self, node: Node) -> Operation:
        if type(node) not in _STORED_PRIMITIVES or node.tag not in node.signatures:
            raise InputError(f"a certificate has no tag for the operation {type(node).__name__}")
        fields = zip(node.signatures[node.tag].values(), node.get_field_values(), strict=True)
        return _RECORD_TYPES[node.tag](*(_CODECS[field].encode(self, value) for field, value in fields))


class GraphReader:
    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def __getitem__(self, index: int) -> Node:
        if index >= len(self._nodes):
            raise InputError(f"node {index} is used, but not defined before")
        return self._nodes[index]

    def add_record(self, record: Operation) -> Node:
        primitive = _PRIMITIVES_BY_TAG[tag := record.__struct_config__.tag]
        fields = zip(primitive.signatures[tag].values(), structs.astuple(record), strict=True)
        node = primitive.from_field_values(tag, *(_CODECS[field].decode(self, value) for field, value in fields))
        self._nodes.append(node)
        return node

    def decode_terms(self, terms: Iterable[Term]) -> tuple[SparseTerm, ...]:
        return tuple((self[term.values], _decode_indices(term.rows), _decode_indices(term.columns)) for term in terms)


class _FieldCodec(NamedTuple):
    stored_type: Any
    encode: Callable[[GraphWriter, Any], Any]
    decode: Callable[[GraphReader, Any], Any] = lambda _, value: value


_CODECS = {
    Field.NODE: _FieldCodec(Reference, GraphWriter.add_node, GraphReader.__getitem__),
    Field.NODES: _FieldCodec(
        list[Reference],
        lambda writer, nodes: list(map(writer.add_node, nodes)),
        lambda reader, indices: [reader[index] for index in indices],
    ),
    Field.INDICES: _FieldCodec(bytes, lambda _, array: encode_indices(array), lambda _, data: _decode_indices(data)),
    Field.SPARSE_TERMS: _FieldCodec(Terms, GraphWriter.encode_terms, GraphReader.decode_terms),
    Field.RATIONALS: _FieldCodec(
        list[str],
        lambda _, values: list(map(str, values.tolist())),
        lambda _, texts: create_object_array(map(decode_rational, texts)),
    ),
    Field.FLOATS: _FieldCodec(
        bytes, lambda _, values: values.astype("<f8").tobytes(), lambda _, data: decode_array(data, "<f8").astype(float)
    ),
    Field.SIZE: _FieldCodec(Annotated[int, Meta(ge=1, le=limits.ENTRIES)], lambda _, size: int(size)),
    Field.FLAG: _FieldCodec(bool, lambda _, flag: bool(flag)),
    Field.NAME: _FieldCodec(str, lambda _, name: name),
}


def _define_record_type(tag: str, signature: dict[str, Field]) -> type[Struct]:
    fields = [(key, _CODECS[field].stored_type) for key, field in signature.items()]
    return defstruct(tag, fields, bases=(StrictStruct,), tag_field="op", tag=tag)


_STORED_PRIMITIVES: tuple[type[Node], ...] = (*PRIMITIVES, FunctionOperation)
_PRIMITIVES_BY_TAG = {tag: primitive for primitive in _STORED_PRIMITIVES for tag in primitive.signatures}
_RECORD_TYPES = {tag: _define_record_type(tag, owner.signatures[tag]) for tag, owner in _PRIMITIVES_BY_TAG.items()}
Operation: Any = reduce(or_, _RECORD_TYPES.values())
