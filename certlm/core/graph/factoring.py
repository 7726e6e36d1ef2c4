"""Writes vector nodes as linear combinations, with scalar coefficients, of a few elementwise products.

The partial derivatives of a curve fit differ mostly by scalar factors. In this form a scalar never multiplies a vector,
and each product is computed once.
"""

from collections import Counter
from functools import reduce
from typing import NamedTuple

from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate, multiply_nodes
from certlm.core.graph.indexing import Gather, broadcast_node
from certlm.core.graph.monomials import Monomial
from certlm.core.graph.node import CONSTANT, Node, sort_topologically

type Expansion = dict[Monomial, Node]  # the coefficient of each monomial, a node of size 1

_MAX_TERMS, _MAX_DEGREE = 4, 16


class FactoredVectors(NamedTuple):
    """Vector i is the sum of coefficients[i, j] * basis[j] over the keys (i, j). No rewrite checks a domain."""

    basis: list[Node]
    coefficients: dict[tuple[int, int], Node]


class VectorFactorizer:
    """Factors vectors of the size of `evaluated_root`, whose graph is evaluated anyway, so its sums are kept."""

    def __init__(self, evaluated_root: Node) -> None:
        self._size = evaluated_root.size
        self._evaluated_nodes = set(sort_topologically([evaluated_root]))
        self._factors: list[Node] = []
        self._expansions: dict[Node, Expansion] = {}
        self._products: dict[Monomial, Node] = {}
        self._basis: dict[Node, int] = {}
        self._monomials: dict[Node, Monomial] = {}  # each equals its node
        self._expand_node(evaluated_root)

    def factor_vectors(self, vectors: list[Node]) -> FactoredVectors:
        """The basis starts with that of the previous call."""
        expansions = list(map(self._expand_node, vectors))
        monomials = sorted({monomial for expansion in expansions for monomial in expansion}, key=lambda m: (len(m), m))
        nodes = {monomial: broadcast_node(self._build_product(monomial), self._size) for monomial in monomials}
        rows = [{nodes[monomial]: factor for monomial, factor in expansion.items()} for expansion in expansions]
        self._monomials |= {node: monomial for monomial, node in nodes.items()}
        has_collision = len(set(nodes.values())) < len(nodes)
        if has_collision or len(nodes.values() - self._basis.keys()) > len(vectors) + 1:
            rows = [{vector: ONE} for vector in vectors]
        coefficients = {
            (row_index, self._basis.setdefault(node, len(self._basis))): coefficient
            for row_index, row in enumerate(rows)
            for node, coefficient in row.items()
        }
        return FactoredVectors(list(self._basis), coefficients)

    def split_product(self, left: Node, right: Node) -> tuple[Node, Node]:
        """Return a node and a constant node whose elementwise product is that of two vectors."""
        indices = sorted(self._get_monomial(left) + self._get_monomial(right))
        constant = tuple(index for index in indices if self._factors[index].level == CONSTANT)
        rest = tuple(index for index in indices if index not in constant)
        return self._build_product(rest), self._build_product(constant)

    def _get_monomial(self, vector: Node) -> Monomial:
        if vector not in self._monomials:
            self._monomials[vector] = self._register_factor(vector)
        return self._monomials[vector]

    def _register_factor(self, node: Node) -> Monomial:
        monomial = (len(self._factors),)
        self._factors.append(node)
        self._products[monomial] = node
        return monomial

    def _get_expanded_inputs(self, node: Node) -> tuple[Node, ...]:
        is_kept_sum = isinstance(node, Add) and node in self._evaluated_nodes
        is_expandable = isinstance(node, Add | Multiply | Negate) and node.size > 1 and not is_kept_sum
        return node.inputs if is_expandable and node not in self._expansions else ()

    def _expand_node(self, root: Node) -> Expansion:
        for node in sort_topologically([root], self._get_expanded_inputs):
            if node in self._expansions:
                continue
            terms = self._expand_operation(node)
            if not 0 < len(terms) <= _MAX_TERMS or max(map(len, terms)) > _MAX_DEGREE:
                terms = {self._register_factor(node): ONE}
            self._expansions[node] = terms
            if list(terms.values()) == [ONE] and node in self._evaluated_nodes:
                self._products.setdefault(next(iter(terms)), node)
        return self._expansions[root]

    def _expand_operation(self, node: Node) -> Expansion:
        """Return no terms for a node that is a factor itself."""
        if node.size == 1:
            return {(): node}
        if isinstance(node, Gather) and node.inputs[0].size == 1:
            return {(): node.inputs[0]}
        operands = [self._expansions[operand].items() for operand in self._get_expanded_inputs(node)]
        if not operands or isinstance(node, Add):
            terms = [term for operand in operands for term in operand]
        elif isinstance(node, Negate):
            terms = [(monomial, _negate_node(coefficient)) for monomial, coefficient in operands[0]]
        else:
            terms = [(tuple(sorted(u + v)), _multiply_scalars(a, b)) for u, a in operands[0] for v, b in operands[1]]
        expansion: Expansion = {}
        for monomial, coefficient in terms:
            expansion[monomial] = Add(expansion[monomial], coefficient) if monomial in expansion else coefficient
        return expansion

    def _build_product(self, monomial: Monomial) -> Node:
        if self._is_constant(monomial):
            factors: list[Node] = [ONE, *(self._factors[index] for index in monomial)]
            return reduce(multiply_nodes, factors)
        if monomial not in self._products:
            self._products[monomial] = Multiply(*map(self._build_product, self._split_monomial(monomial)))
        return self._products[monomial]

    def _is_constant(self, monomial: Monomial) -> bool:
        return all(self._factors[index].level == CONSTANT for index in monomial)

    def _split_monomial(self, monomial: Monomial) -> tuple[Monomial, Monomial]:
        """Return two divisors whose product is `monomial`, if possible both available at no cost."""
        counts, splits = Counter(monomial), []
        for divisor in self._products:
            if divisor and Counter(divisor) < counts:
                rest = tuple(sorted((counts - Counter(divisor)).elements()))
                splits.append((rest in self._products or self._is_constant(rest), len(divisor), divisor, rest))
        return max(splits)[2:]


def _negate_node(node: Node) -> Node:
    return node.inputs[0] if isinstance(node, Negate) else Negate(node)


def _multiply_scalars(left: Node, right: Node) -> Node:
    """Signs are moved to the outside, where they cancel."""
    if isinstance(left, Negate):
        return _negate_node(_multiply_scalars(left.inputs[0], right))
    if isinstance(right, Negate):
        return _negate_node(_multiply_scalars(left, right.inputs[0]))
    return multiply_nodes(left, right)
