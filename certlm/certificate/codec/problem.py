"""The problem record of a certificate, and the limit on its evaluation cost."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from certlm import limits
from certlm.certificate.codec.graph import GraphReader, GraphWriter, Operation, Reference, StrictStruct, Terms
from certlm.certificate.codec.numbers import decode_rational
from certlm.certificate.codec.source import StoredSource, decode_source, encode_source
from certlm.core.graph.linear import Factorization
from certlm.core.graph.matrix_functions import MatrixExponential, MatrixInverse, MatrixMultiply
from certlm.core.graph.node import CONSTANT, Node
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.functions.discretization import FunctionProblem
from certlm.core.spaces.gram import GramSpace
from certlm.core.spaces.l2.discretization import SequenceProblem
from certlm.errors import InputError
from certlm.files.paths import prefix_errors

_LABEL_CHARACTERS = 200
Label = Annotated[str, Meta(max_length=_LABEL_CHARACTERS)]
Dimension = Annotated[int, Meta(ge=1, le=limits.DIMENSION)]


class Weighted(StrictStruct, tag_field="product", tag="weights"):
    size: Dimension
    weights: Reference


class Gram(StrictStruct, tag_field="product", tag="gram"):
    size: Dimension
    terms: Terms


class Finite(StrictStruct, tag_field="space", tag="finite"):
    x_space: Weighted | Gram
    y_space: Weighted | Gram
    constraints: list[Reference]
    forward: Reference
    x0: Reference
    y_delta: Reference
    x_true: Reference | None


class Sequences(StrictStruct, tag_field="space", tag="l2"):
    head: Annotated[int, Meta(ge=2, le=limits.HEAD)]
    forward: Reference
    x0: Reference
    y_delta: Reference | None
    noise: Reference | None
    x_true: Reference | None


class Functions(StrictStruct, tag_field="space", tag="functions"):
    x_norm: Literal["L2", "H1"]
    breakpoints: Annotated[list[str], Meta(min_length=2, max_length=limits.PIECES + 1)]
    y_space: Weighted | Gram | None  # None for L2
    constraints: list[Reference]
    forward: Reference
    x0: Reference
    y_delta: Reference | None
    noise: Reference | None
    x_true: Reference | None


type Equation = Finite | Sequences | Functions


class Scalars(StrictStruct, omit_defaults=True):
    delta: Reference
    sigma: Reference
    tau: Reference
    radius: Reference | None
    M: Reference | None
    c: Reference | None
    error_bound: Reference | None
    gamma: Reference | None = None


class StoredProblem(StrictStruct):
    name: Label
    title: Label
    nodes: Annotated[list[Operation], Meta(max_length=limits.CERTIFICATE_NODES)]
    equation: Equation
    scalars: Scalars
    max_steps: Annotated[int, Meta(ge=0, le=limits.STEPS)]
    x_shape: Annotated[tuple[Annotated[int, Meta(ge=1, le=limits.DIMENSION)], ...], Meta(max_length=32)] | None = None
    source: StoredSource | None = None


class WorkBudget:
    """Rejects a graph whose evaluation cost exceeds the limit for `file_bytes`."""

    def __init__(self, file_bytes: int, precision: int, equation: Equation) -> None:
        self._remaining_work: float = limits.AUDIT_WORK + limits.AUDIT_WORK_PER_BYTE * file_bytes
        self._element_cost = max(precision, 256) * (1 + precision / 4096)  # multiplication is superlinear
        self._head = equation.head if isinstance(equation, Sequences) else 1
        self._charged_nodes: set[Node] = set()

    def charge_node(self, node: Node) -> None:
        for part in {node, *node.operands} - self._charged_nodes:
            self._charged_nodes.add(part)
            is_inverted = (
                isinstance(part, Factorization) and part.pattern.bandwidth > 1 and part.size <= limits.DENSE_SOLVE
            )
            element_count = part.size * (part.size if is_inverted else 1 if part.level == CONSTANT else self._head)
            if isinstance(part, MatrixMultiply):
                element_count *= 1 + part.inner_size // 64
            elif isinstance(part, MatrixInverse | MatrixExponential):
                element_count *= part.row_count if isinstance(part, MatrixExponential) else 1 + part.row_count // 64
            self._remaining_work -= element_count * self._element_cost
        if self._remaining_work < 0:
            raise InputError("the graph and the precision ask for more work than the limit for a file of this size")


def encode_problem(instance: CompiledProblem) -> StoredProblem:
    graph = GraphWriter()

    def encode_references(source: object, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: None if (node := getattr(source, name)) is None else graph.add_node(node) for name in names}

    def encode_space(space: HilbertSpace) -> Weighted | Gram:
        if isinstance(space, GramSpace):
            return Gram(int(space.size), graph.encode_terms(space.terms))
        assert isinstance(space, DiagonalSpace)
        return Weighted(int(space.size), graph.add_node(space.weights))

    equation: Equation
    vectors = ("forward", "x0", "y_delta", "x_true")
    if (functions := instance.functions) is not None:
        equation = Functions(
            "H1" if functions.x_norm == "H1" else "L2",
            list(map(str, functions.breakpoints)),
            encode_space(instance.y_space) if instance.y_space.dimension == "finite" else None,
            list(map(graph.add_node, functions.constraints)),
            **encode_references(functions, (*vectors, "noise")),
        )
    elif instance.sequence is None:
        references, constraints = encode_references(instance, vectors), list(map(graph.add_node, instance.constraints))
        equation = Finite(encode_space(instance.x_space), encode_space(instance.y_space), constraints, **references)
    else:
        equation = Sequences(int(instance.head), **encode_references(instance.sequence, (*vectors, "noise")))
    scalars = Scalars(**encode_references(instance, Scalars.__struct_fields__))
    name, title = instance.name[:_LABEL_CHARACTERS], instance.title[:_LABEL_CHARACTERS]
    source = encode_source(instance.source, graph) if instance.source else None
    return StoredProblem(name, title, graph.records, equation, scalars, instance.max_steps, instance.x_shape, source)


def decode_problem(problem: StoredProblem, budget: WorkBudget) -> CompiledProblem:
    """The problem's graphs, with nothing evaluated yet."""
    graph, equation = GraphReader(), problem.equation
    for index, record in enumerate(problem.nodes):
        with prefix_errors(f"node {index}"):
            budget.charge_node(graph.add_record(record))

    def decode_nodes(record: StrictStruct, *excluded: str) -> dict[str, Any]:
        references = {name: value for name, value in structs.asdict(record).items() if name not in excluded}
        return {name: None if index is None else graph[index] for name, index in references.items()}

    def decode_space(stored: Weighted | Gram) -> HilbertSpace:
        terms = graph.decode_terms(stored.terms) if isinstance(stored, Gram) else ()
        parts = [graph[stored.weights]] if isinstance(stored, Weighted) else [term[0] for term in terms]
        if any(node.level != CONSTANT for node in parts):
            raise InputError("an inner product must be constant")
        result = GramSpace(stored.size, terms) if terms else DiagonalSpace(stored.size, *parts)
        budget.charge_node(result.gram_solution)
        return result

    if isinstance(equation, Sequences):
        fields = SequenceProblem(**decode_nodes(equation, "head")).build_fields(equation.head)
    elif isinstance(equation, Functions):
        fields = FunctionProblem(
            equation.x_norm,
            tuple(map(decode_rational, equation.breakpoints)),
            tuple(graph[index] for index in equation.constraints),
            **decode_nodes(equation, "x_norm", "breakpoints", "y_space", "constraints"),
        ).build_fields()
        if ("y_space" in fields) != (equation.y_space is None):
            raise InputError("y_space must be null exactly if forward gives a function")
        if equation.y_space is not None:
            fields["y_space"] = decode_space(equation.y_space)
    else:
        fields = decode_nodes(equation, "x_space", "y_space", "constraints") | {
            "constraints": tuple(graph[index] for index in equation.constraints),
            "x_space": decode_space(equation.x_space),
            "y_space": decode_space(equation.y_space),
        }
    if problem.x_shape is not None and (
        not isinstance(equation, Finite) or math.prod(problem.x_shape) != equation.x_space.size
    ):
        raise InputError("x_shape does not match the number of unknowns")
    instance = CompiledProblem(
        x_shape=problem.x_shape,
        max_steps=problem.max_steps,
        name=problem.name,
        title=problem.title,
        **fields | decode_nodes(problem.scalars),
    )
    with prefix_errors("source"):
        return replace(instance, source=decode_source(problem.source, graph, instance) if problem.source else None)
