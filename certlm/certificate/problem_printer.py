"""A problem in readable formulas, made from its graphs alone, so that it cannot differ from what was proved."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal, Inexact
from string.templatelib import Interpolation
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from certlm.certificate.codec.graph import encode_indices
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rounding import format_enclosure
from certlm.core.arithmetic.vector import Array, Indices
from certlm.core.graph.elementwise import Add
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically, substitute_nodes
from certlm.core.graph.primitive import Precedence
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.core.problem.source import NamedConstant
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.core.spaces.gram import GramSpace
from certlm.core.spaces.l2.space import SequenceSpace
from certlm.errors import OutsideDomainError, UndecidedError
from certlm.results.table import Renderable, Table

_MAX_ELEMENTS, _MAX_WIDTH, _MAX_ROWS = 12, 80, 200
_SCALARS = ("delta", "sigma", "tau", "radius", "M", "c", "error_bound", "gamma")


class _Formula(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM


def _format_rational(value: fmpq) -> str | None:
    """An exact decimal or fraction, or None if it is too long."""
    if value.height_bits() > 2000:
        return None
    context = Context(prec=40)
    decimal = context.divide(Decimal(int(value.p)), Decimal(int(value.q)))
    text = str(value) if context.flags[Inexact] else f"{decimal:g}"
    return text if len(text) <= 48 else None


def _is_long_binary64(value: fmpq) -> bool:
    """Whether `value` is a binary64 number that would be printed as a long fraction."""
    if not 40 < value.height_bits() < 1000 or "/" not in (_format_rational(value) or "/"):
        return False
    return bool(value == fmpq(*float(value).as_integer_ratio()))


def _format_digest(data: bytes) -> str:
    return f"SHA-256 {hashlib.sha256(data).hexdigest()}"


class _GraphPrinter:
    """Names long and repeated subexpressions, so that the text is linear in the size of the graph."""

    def __init__(self, roots: list[Node]) -> None:
        self.definitions: dict[str, str] = {}
        self.formulas: dict[Node, _Formula] = {}
        self.inlined: set[Node] = set()
        nodes = sort_topologically(roots)
        use_counts = Counter([*roots, *(operand for node in nodes for operand in node.inputs)])
        for node in nodes:
            formula = self.format_node(node)
            if len(formula.text) > (_MAX_WIDTH if use_counts[node] == 1 else 16):
                formula = self.define_name(formula.text)
            else:
                self.inlined.add(node)
            self.formulas[node] = formula

    def define_name(self, text: str) -> _Formula:
        return _Formula(self.definitions.setdefault(text, f"t{len(self.definitions) + 1}"))

    def format_constant(self, values: Array) -> _Formula:
        size, is_binary64, prefix = len(values), values.dtype != object, values[:_MAX_ELEMENTS].tolist()
        texts = [_format_rational(fmpq(*value.as_integer_ratio()) if is_binary64 else value) for value in prefix]
        exact = [text for text in texts if text is not None]
        if size == 1 and not is_binary64 and _is_long_binary64(values[0]):
            return _Formula(f"binary64({float(values[0])!r})")
        if len(exact) == size == 1:
            return _Formula(exact[0], Precedence.PRODUCT if "/" in exact[0] or exact[0][0] == "-" else Precedence.ATOM)
        if len(exact) == size:
            return _Formula(f"[{', '.join(exact)}]")
        if exact and texts[0] and (values == values[0]).all():
            return _Formula(f"full({size}, {texts[0]})")
        if is_binary64 and size <= _MAX_ELEMENTS:
            return _Formula(f"binary64({prefix})")
        data = values.astype("<f8").tobytes() if is_binary64 else ",".join(map(str, values)).encode()
        start = ", ".join(f"{value:.6g}" if is_binary64 else format_enclosure(value) for value in prefix[:3])
        type_name = "binary64 values" if is_binary64 else "rationals"
        return self.define_name(f"{size} {type_name}, near {start}...; {_format_digest(data)}")

    def format_indices(self, indices: Indices) -> str:
        if len(indices) > 1 and (np.diff(indices) == 1).all():
            return f"arange({indices[0]}, {indices[-1] + 1})"
        if len(indices) <= _MAX_ELEMENTS:
            return str(indices.tolist())
        start = ", ".join(map(str, indices[:3]))
        return self.define_name(f"{len(indices)} indices, {start}...; {_format_digest(encode_indices(indices))}").text

    def format_matrix(self, terms: Sequence[SparseTerm]) -> str:
        parts = (
            f"sparse({self.formulas[v].text}, {self.format_indices(i)}, {self.format_indices(j)})" for v, i, j in terms
        )
        return " + ".join(parts)

    def format_node(self, node: Node) -> _Formula:
        template, precedence = node.get_print_format(self.inlined)
        parts = [_Formula(part) if isinstance(part, str) else self.format_interpolation(part) for part in template]
        return parts[0] if len(parts) == 1 else _Formula("".join(part.text for part in parts), precedence)

    def format_interpolation(self, interpolation: Interpolation[Any]) -> _Formula:
        formula = self.format_value(interpolation.value)
        is_parenthesized = formula.precedence < Precedence[interpolation.format_spec or "SUM"]
        return _Formula(f"({formula.text})") if is_parenthesized else formula

    def format_value(self, value: Any) -> _Formula:
        match value:
            case Node():
                return self.formulas[value]
            case list():
                return _Formula(", ".join(self.format_value(item).text for item in value))
            case tuple():
                return self.define_name(self.format_matrix(value))
            case np.ndarray():
                return _Formula(self.format_indices(value)) if value.dtype == np.intp else self.format_constant(value)
        return _Formula(str(value))

    def format_space(self, space: HilbertSpace) -> str:
        if isinstance(space, SequenceSpace | FunctionSpace):
            return str(space)
        if isinstance(space, GramSpace):
            return f"R^{space.size} with the Gram matrix {self.format_matrix(space.terms)}"
        if space.is_euclidean or not isinstance(space, DiagonalSpace):
            return f"R^{space.size}, Euclidean"
        return f"R^{space.size} with the weights {self.formulas[space.weights].text}"


def format_named_constant(constant: NamedConstant) -> str:
    """The exact value if it is short, and otherwise the shape with rounded entries."""
    shape = " by ".join(map(str, constant.shape))
    if constant.terms:
        return f"a sparse {shape} matrix with {sum(node.size for node in constant.nodes)} stored entries"
    printer = _GraphPrinter(list(constant.components))
    texts = [printer.formulas[node].text for node in constant.components]
    if len(texts) == 1 and len(constant.shape) <= 1 and not printer.definitions and len(texts[0]) <= _MAX_WIDTH:
        return texts[0]
    with use_precision(INPUT_PRECISION):
        context, size = EvaluationContext(Arithmetic.BALL), constant.components[0].size
        try:
            components = [context[node] for node in constant.components]
        except OutsideDomainError, UndecidedError:  # the formula may use only the entries that are defined
            return f"{shape or 1} values, not all of which are proved defined"
        entries = [
            " + ".join(format_enclosure(values[index]) for values in components).replace("+ -", "- ")
            + "j" * (len(components) == 2)
            for index in sorted({*range(size)[:3], size - 1})
        ]
    if size > len(entries):
        entries.insert(-1, "...")
    return f"{shape} values, near {', '.join(entries)}" if constant.shape else f"near {entries[0]}"


def _list_space_nodes(space: HilbertSpace) -> list[Node]:
    if isinstance(space, GramSpace):
        return [term[0] for term in space.terms]
    return [space.weights] if isinstance(space, DiagonalSpace) else []


def _find_noise(instance: CompiledProblem) -> Node | None:
    """The second term of y_delta, if the first is the graph of F(x_true)."""
    if not (instance.discretization.is_exact and instance.x_true and isinstance(instance.y_delta, Add)):
        return None
    exact_data, noise = instance.y_delta.inputs
    return noise if exact_data is substitute_nodes(instance.forward, {instance.x: instance.x_true}) else None


def _find_branch_mask(forward: Node) -> Node | None:
    """The node that is 1 on the traced branches, if the function branches on x."""
    for node in forward.inputs:
        if isinstance(node, ElementwiseFunction) and node.name == "require_branch":
            return node.inputs[0]
    return None


class ProblemDescription(Renderable):
    """`parts` states the problem, in terms of the names in `definitions`."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance, source = instance, instance.equation
        constraints = (instance.functions or instance).constraints
        vectors = {name: node for name in ("x0", "y_delta", "noise", "x_true") if (node := getattr(source, name, None))}
        if (noise := _find_noise(instance)) is not None:
            vectors = {"x0": instance.x0, "noise": noise, "x_true": vectors["x_true"]}
        scalars = {name: node for name in _SCALARS if (node := getattr(instance, name))}
        spaces = [*_list_space_nodes(instance.x_space), *_list_space_nodes(instance.y_space)]
        printer = _GraphPrinter([source.forward, *constraints, *vectors.values(), *scalars.values(), *spaces])
        texts = {node: formula.text for node, formula in printer.formulas.items()}

        branch_mask = _find_branch_mask(source.forward)

        def format_vector(node: Node) -> str:
            if instance.sequence is None:
                return texts[node]
            return f"{texts[node]}, then zeros" if node.level == CONSTANT else f"{texts[node]}, for k = 1, 2, ..."

        self.parts = {
            "F(x)" if instance.sequence is None else "F(x)_k": texts[source.forward],
            "X": printer.format_space(instance.x_space),
            "Y": printer.format_space(instance.y_space),
            "domain": " and ".join(["where F is smooth", *(f"{texts[node]} > 0" for node in constraints)]),
            **({"branches": f"those of the Python function with {texts[branch_mask]} = 1"} if branch_mask else {}),
            **({"y_delta": "F(x_true) + noise"} if "noise" in vectors else {}),
            **{name: format_vector(node) for name, node in vectors.items()},
            **{name: texts[node] for name, node in scalars.items()},
            "max_steps": str(instance.max_steps),
        }
        self.definitions = {name: text for text, name in printer.definitions.items()}

    def render_blocks(self) -> Iterator[str | Table]:
        label = self.instance.title or self.instance.name
        yield f"The problem, read from the stored graph. Its label, {label!r}, is not checked."
        yield Table(("part", "definition"), [*self.parts.items(), *self.definitions.items()]).truncate_rows(_MAX_ROWS)
        if len(self.parts) + len(self.definitions) > _MAX_ROWS:
            yield "Definitions are left out above; --json lists them all."
