"""The optional record of the user's formulas, names and coordinates. Decoding checks sizes, and parses no formula."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from certlm import limits
from certlm.certificate.codec.graph import GraphReader, GraphWriter, Reference, StrictStruct, Term
from certlm.certificate.codec.numbers import decode_array
from certlm.core.graph.node import CONSTANT
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.source import Coordinates, NamedConstant, ProblemSource, find_grid_shape
from certlm.errors import InputError

StoredShape = Annotated[tuple[Annotated[int, Meta(ge=1, le=limits.ENTRIES)], ...], Meta(max_length=64)]
StoredCoordinates = Annotated[dict[str, bytes], Meta(max_length=2)]


class StoredConstant(StrictStruct):
    name: str
    shape: StoredShape
    components: Annotated[list[Reference], Meta(max_length=2)]
    terms: list[Term]


class StoredSource(StrictStruct):
    formula: str | None
    function_name: str | None
    domain: tuple[str, ...]
    constants: list[StoredConstant]
    x0_shape: StoredShape
    y_shape: StoredShape
    has_complex_data: bool
    x_coordinates: StoredCoordinates
    y_coordinates: StoredCoordinates


def encode_source(source: ProblemSource, graph: GraphWriter) -> StoredSource:
    def encode_constant(constant: NamedConstant) -> StoredConstant:
        components, shape = list(map(graph.add_node, constant.components)), tuple(map(int, constant.shape))
        return StoredConstant(constant.name, shape, components, graph.encode_terms(constant.terms))

    def encode_coordinates(coordinates: Coordinates) -> dict[str, bytes]:
        return {label: values.astype("<f8").tobytes() for label, values in coordinates.items()}

    return StoredSource(
        source.formula,
        source.function_name,
        source.domain,
        list(map(encode_constant, source.constants)),
        tuple(map(int, source.x0_shape)),
        tuple(map(int, source.y_shape)),
        source.has_complex_data,
        encode_coordinates(source.x_coordinates),
        encode_coordinates(source.y_coordinates),
    )


def decode_source(stored: StoredSource, graph: GraphReader, instance: CompiledProblem) -> ProblemSource:
    sizes = math.prod(stored.x0_shape), math.prod(stored.y_shape) * (1 + stored.has_complex_data)
    for space, size in zip((instance.x_space, instance.y_space), sizes, strict=True):
        if space.dimension == "finite" and size != space.size:
            raise InputError(f"a shape has {size} real entries, where the problem has {space.size}")
    return ProblemSource(
        stored.formula,
        stored.function_name,
        stored.domain,
        tuple(_decode_constant(constant, graph) for constant in stored.constants),
        stored.x0_shape,
        stored.y_shape,
        stored.has_complex_data,
        _decode_coordinates(stored.x_coordinates, stored.x0_shape),
        _decode_coordinates(stored.y_coordinates, stored.y_shape),
    )


def _decode_constant(stored: StoredConstant, graph: GraphReader) -> NamedConstant:
    components, terms = tuple(graph[index] for index in stored.components), graph.decode_terms(stored.terms)
    constant = NamedConstant(stored.name, stored.shape, components, terms)
    if terms:
        matches_shape = len(stored.shape) == 2 and all(
            len(indices) == values.size and ((indices >= 0) & (indices < length)).all()
            for values, *positions in terms
            for indices, length in zip(positions, stored.shape, strict=True)
        )
    else:
        matches_shape = all(node.size == math.prod(stored.shape) for node in components)
    if bool(components) == bool(terms) or not matches_shape or any(node.level != CONSTANT for node in constant.nodes):
        raise InputError(f"{stored.name!r:.40} is not a constant of the shape {stored.shape}")
    return constant


def _decode_coordinates(stored: dict[str, bytes], shape: tuple[int, ...]) -> Coordinates:
    coordinates = {label: decode_array(data, "<f8").astype(float) for label, data in stored.items()}
    if find_grid_shape(coordinates, shape) is None or not all(np.isfinite(v).all() for v in coordinates.values()):
        raise InputError(f"the coordinates are not finite, or do not match the shape {shape}")
    return coordinates
