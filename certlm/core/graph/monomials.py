"""Vector nodes as linear combinations, with scalar coefficients, of elementwise products of other nodes."""

from functools import reduce
from itertools import product

from certlm.core.graph.constants import ONE, Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate, multiply_nodes
from certlm.core.graph.functions import ElementwiseFunction, invert_elements
from certlm.core.graph.indexing import Gather, broadcast_node
from certlm.core.graph.node import Node, rebuild_node, sort_topologically

type Monomial = tuple[int, ...]  # the sorted indices of its factors; () is the vector of ones

_MAX_TERMS, _MAX_DEGREE = 16, 32


class MonomialExpander:
    """Equal monomials are equal vectors, which proves linear dependence for every value of the scalars."""

    def __init__(self) -> None:
        self._factors: list[Node] = []
        self._indices: dict[Node, int] = {}
        self._expansions: dict[Node, frozenset[Monomial]] = {}

    def expand_node(self, root: Node) -> frozenset[Monomial]:
        """Monomials whose span contains `root`."""
        for node in sort_topologically([root], lambda node: () if node in self._expansions else node.inputs):
            if node not in self._expansions:
                terms = self._expand_operation(node)
                is_short = len(terms) <= _MAX_TERMS and all(len(term) <= _MAX_DEGREE for term in terms)
                self._expansions[node] = frozenset(terms if is_short else {self._register_factor(node)})
        return self._expansions[root]

    def build_node(self, monomial: Monomial, size: int) -> Node:
        factors: list[Node] = [ONE, *(self._factors[index] for index in monomial)]
        return broadcast_node(reduce(multiply_nodes, factors), size)

    def _register_factor(self, node: Node) -> Monomial:
        if node not in self._indices:
            self._indices[node] = len(self._factors)
            self._factors.append(node)
        return (self._indices[node],)

    def _expand_operation(self, node: Node) -> set[Monomial]:
        is_uniform = isinstance(node, Constant) and bool((node.values == node.values[0]).all())
        if node.size == 1 or is_uniform or (isinstance(node, Gather) and node.inputs[0].size == 1):
            return {()}
        operands = [self._expansions[operand] for operand in node.inputs]
        if isinstance(node, Add | Negate):
            return set().union(*operands)
        if isinstance(node, Multiply):
            return {tuple(sorted(left + right)) for left, right in product(*operands)}
        is_reciprocal = isinstance(node, ElementwiseFunction) and node.name == "reciprocal"
        if len(operands) == 1 and (node.is_linear or (is_reciprocal and len(operands[0]) == 1)):
            (operand,) = node.inputs
            parts = [self.build_node(term, operand.size) for term in sorted(operands[0])]
            images = (invert_elements(part) if is_reciprocal else rebuild_node(node, {operand: part}) for part in parts)
            return set(map(self._register_factor, images))
        return {self._register_factor(node)}


def find_spanning_nodes(vectors: list[Node]) -> list[Node]:
    """Nodes whose span contains `vectors`. Multiples of one monomial, and sums of such monomials, are merged."""
    expander = MonomialExpander()
    expansions = list(map(expander.expand_node, vectors))
    singles = {term for terms in expansions if len(terms) == 1 for term in terms}
    others = [(vector, terms) for vector, terms in zip(vectors, expansions, strict=True) if not terms <= singles]
    remaining = {term for _, terms in others for term in terms} - singles
    if len(remaining) < len(others):
        singles, others = singles | remaining, []
    return [*(expander.build_node(term, vectors[0].size) for term in sorted(singles)), *(pair[0] for pair in others)]
