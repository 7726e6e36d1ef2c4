"""Collects like terms in the linear parts of a graph, in exact rationals.

Ball arithmetic adds the radii of u and dt * (L @ u) in u - dt * (L @ u), so over many time steps they grow by powers
of |1| + dt |L|. The fused node (1 - dt L) @ u has the same value, and its radii grow by powers of |1 - dt L|.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from flint import fmpq

from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.constants import ONE, Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate, add_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate, Gather, Scatter, gather_elements, scatter_add
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, rebuild_node, sort_topologically
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError

type Element = tuple[Node, int]
# A sum of terms coefficient * element, or coefficient * element * parameter, where the parameter is an element too.
type Row = dict[tuple[Element, Element | None], fmpq]
type Coefficient = dict[Element | None, fmpq]  # the terms of one element, by parameter
type Term = tuple[fmpq, Row]

_ONE = fmpq(1)
_MIN_NODE_COUNT, _MAX_ELEMENT_COUNT = 60, 5_000_000  # a shorter graph loses few bits
_MAX_ROW_TERMS, _MAX_COEFFICIENT_BITS, _MAX_MATRIX_ENTRIES = 64, 1024, 100_000
_MAX_DENSE_ENTRIES_PER_TERM = 16
_MIN_PARAMETER_USES = 8  # a node with that many uses is taken for a parameter of a loop


def fuse_linear_updates(root: Node) -> Node:
    """A graph with the same value and the same domain. Only sums in which coefficients cancel are rewritten."""
    nodes = [node for node in sort_topologically([root]) if node.level != CONSTANT]
    if len(nodes) < _MIN_NODE_COUNT or sum(node.size for node in nodes) > _MAX_ELEMENT_COUNT:
        return root
    use_counts = Counter(operand for node in nodes for operand in node.inputs)
    expander = _Expander({node for node, count in use_counts.items() if count >= _MIN_PARAMETER_USES})
    for node in nodes:
        expander.expand_node(node)
        for operand in node.inputs:
            use_counts[operand] -= 1
            if not use_counts[operand]:
                expander.rows.pop(operand, None)
    fused = expander.replacements.get(root, root)
    # A node none of whose elements is used drops out of a fused sum, but it may restrict the domain.
    return fused if expander.opaque_nodes <= set(sort_topologically([fused])) else root


class _Expander:
    def __init__(self, parameters: set[Node]) -> None:
        self.parameters = parameters
        self.constants = EvaluationContext(Arithmetic.EXACT)
        self.replacements: dict[Node, Node] = {}
        self.rows: dict[Node, list[Row]] = {}  # of the original nodes, in terms of the rewritten ones
        self.opaque_nodes: set[Node] = set()  # the rewritten nodes that are not linear operations
        self._matrix_rows: dict[tuple[Node, int, bool], list[list[tuple[int, fmpq]]]] = {}

    def expand_node(self, node: Node) -> None:
        rebuilt, rows, has_cancellation = rebuild_node(node, self.replacements), None, False
        with suppress(NotRationalError, OutsideDomainError, UndecidedError):
            if isinstance(node, Gather):
                rows = list(map(self._get_rows(node.inputs[0]).__getitem__, node.indices.tolist()))
            elif isinstance(node, Concatenate):
                rows = [row for part in node.inputs for row in self._get_rows(part)]
            elif (sums := self._list_terms(node)) is not None:
                rows, has_cancellation = _collect_terms(sums)
        if rows is None:
            self.opaque_nodes.add(rebuilt)
        elif has_cancellation:
            rebuilt = _build_linear_map(rows)
        else:
            self.rows[node] = rows
        if rebuilt is not node:
            self.replacements[node] = rebuilt

    def _get_rows(self, node: Node, size: int = 1) -> list[Row]:
        """The elements of `node`, which is broadcast to `size` if it has only one."""
        if node not in self.rows:
            source = self.replacements.get(node, node)
            if node.level == CONSTANT and not isinstance(node, Constant):
                self.opaque_nodes.add(node)
            self.rows[node] = [{((source, index), None): _ONE} for index in range(node.size)]
        return self.rows[node] * (size if node.size == 1 else 1)

    def _list_terms(self, node: Node) -> Iterable[Iterable[Term]] | None:
        """For each element of a linear node, its terms. None for any other node."""
        match node, sorted(node.inputs, key=lambda operand: operand.level):
            case Add(), (left, right):
                pairs = zip(self._get_rows(left, node.size), self._get_rows(right, node.size), strict=True)
                return (((_ONE, first), (_ONE, second)) for first, second in pairs)
            case Negate(), (operand,):
                return (((-_ONE, row),) for row in self._get_rows(operand))
            case Multiply(), (factor, operand) if factor.level == CONSTANT:
                factors = np.broadcast_to(self.constants[factor], node.size).tolist()
                return ((term,) for term in zip(factors, self._get_rows(operand, node.size), strict=True))
            case Multiply(), (left, right):
                return self._list_parameter_terms(left, right) or self._list_parameter_terms(right, left)
            case Scatter(indices=indices), (operand,):
                sums: list[list[Term]] = [[] for _ in range(node.size)]
                for index, row in zip(indices.tolist(), self._get_rows(operand), strict=True):
                    sums[index].append((_ONE, row))
                return sums
            case MatrixProduct(inputs=(matrix, vector)) as product, _:
                if matrix.level == CONSTANT and matrix.size <= _MAX_MATRIX_ENTRIES:
                    rows = self._get_rows(vector)
                    return (((value, rows[j]) for j, value in entries) for entries in self._get_matrix_rows(product))
        return None

    def _list_parameter_terms(self, parameter: Node, operand: Node) -> list[list[Term]] | None:
        """Of a product such as a * (D @ u). A product q * u is not expanded, since it is cheaper as it is."""
        if parameter not in self.parameters or operand not in self.rows:
            return None
        rows, source = self._get_rows(operand, parameter.size), self.replacements.get(parameter, parameter)
        if max(map(len, rows)) < 2 or any(factor is not None for row in rows for _, factor in row):
            return None
        return [
            [(_ONE, {(element, (source, index % source.size)): value for (element, _), value in row.items()})]
            for index, row in enumerate(rows)
        ]

    def _get_matrix_rows(self, product: MatrixProduct) -> list[list[tuple[int, fmpq]]]:
        """The nonzero entries of each row, with their columns."""
        if (key := (product.inputs[0], product.size, product.transposed)) not in self._matrix_rows:
            matrix = self.constants[product.inputs[0]].reshape(product.shape)
            rows = (matrix.T if product.transposed else matrix).tolist()
            self._matrix_rows[key] = [[(j, value) for j, value in enumerate(row) if value != 0] for row in rows]
        return self._matrix_rows[key]


def _collect_terms(sums: Iterable[Iterable[Term]]) -> tuple[list[Row] | None, bool]:
    """The sums, or None if one is too long, and whether an element has coefficients of opposite signs."""
    rows, has_cancellation = [], False
    for terms in sums:
        total: Row = {}
        first_values: dict[Element, fmpq] = {}
        for factor, row in terms:
            for key, coefficient in row.items():
                value = coefficient if factor is _ONE else factor * coefficient
                if (first_value := first_values.setdefault(key[0], value)) is not value:
                    has_cancellation = has_cancellation or first_value * value < 0
                total[key] = total[key] + value if key in total else value
            if len(total) > _MAX_ROW_TERMS:
                return None, False
        if max(map(fmpq.height_bits, total.values()), default=0) > _MAX_COEFFICIENT_BITS:
            return None, False
        rows.append(total)
    return rows, has_cancellation


def _build_linear_map(rows: list[Row]) -> Node:
    """One matrix product for each node whose elements occur in `rows`."""
    matrices: dict[Node, dict[tuple[int, int], Coefficient]] = defaultdict(lambda: defaultdict(dict))
    for row_index, row in enumerate(rows):
        for ((source, column_index), parameter), value in row.items():
            matrices[source][row_index, column_index][parameter] = value
    return add_nodes([_build_product(source, len(rows), entries) for source, entries in matrices.items()])


def _build_product(source: Node, size: int, entries: dict[tuple[int, int], Coefficient]) -> Node:
    rows, columns = (np.array(indices, np.intp) for indices in zip(*entries, strict=True))
    product = gather_elements(source, columns)
    if any(any(coefficient) for coefficient in entries.values()):  # some key is a parameter, not None
        # Every time step builds the same node for these entries, so they are computed once.
        entry_rows: list[Row] = [
            {(parameter or (ONE, 0), None): value for parameter, value in coefficient.items()}
            for coefficient in entries.values()
        ]
        return scatter_add(Multiply(_build_linear_map(entry_rows), product), rows, size)
    values = create_object_array(coefficient[None] for coefficient in entries.values())
    if len(values) > size and size * source.size <= _MAX_DENSE_ENTRIES_PER_TERM * len(values):
        matrix = np.full((size, source.size), fmpq(0))
        matrix[rows, columns] = values
        return MatrixProduct(Constant(matrix.ravel()), source, False)
    return scatter_add(product if (values == _ONE).all() else Multiply(Constant(values), product), rows, size)
