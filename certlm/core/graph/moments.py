"""The inner products of factored vectors as moments: constant vectors against products of the other factors.

In a rational fit, most inner products are equal moments of a few such products, so no basis vector is formed.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from certlm.core.graph.elementwise import multiply_nodes
from certlm.core.graph.factoring import VectorFactorizer
from certlm.core.graph.indexing import Concatenate, Gather, broadcast_node
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.node import STATE, Node, Variable

_ROW_COST = 6  # of forming one vector and converting it to a matrix, in terms of an inner product


class Moments(NamedTuple):
    """Graphs in x and `residual`. B has the rows `residual` and the first basis, and S the additional basis."""

    residual: Variable
    gram: Node  # B W B^t, row by row
    mixed: Node | None  # B W S^t; None if S is empty
    squares: Node | None  # the diagonal of S W S^t


def build_moments(
    factorizer: VectorFactorizer, first: list[Node], additional: list[Node], weights: Node
) -> Moments | None:
    """W is diag(`weights`). Return None if products of the basis matrices are estimated to cost less."""
    residual = Variable("residual", first[0].size, STATE)
    rows = [residual, *first]
    gram, gram_cost = _build_inner_products(factorizer, [(u, v) for u in rows for v in rows], weights)
    if not additional:
        return Moments(residual, gram, None, None) if gram_cost < len(rows) * (_ROW_COST + len(rows)) else None
    mixed, mixed_cost = _build_inner_products(factorizer, [(u, v) for u in rows for v in additional], weights)
    if gram_cost + mixed_cost >= (len(rows) + len(additional)) * (_ROW_COST + len(rows)):
        return None
    return Moments(residual, gram, mixed, _build_inner_products(factorizer, [(v, v) for v in additional], weights)[0])


def _build_inner_products(
    factorizer: VectorFactorizer, pairs: list[tuple[Node, Node]], weights: Node
) -> tuple[Node, int]:
    """A node with one element for each pair, and its cost for each element of the vectors."""
    size, splits = pairs[0][0].size, [factorizer.split_product(*pair) for pair in pairs]
    constants_by_vector = defaultdict[Node, list[Node]](list)
    for vector, constant in dict.fromkeys(splits):
        constants_by_vector[vector].append(constant)
    products, indices = [], dict[tuple[Node, Node], int]()
    for vector, constants in constants_by_vector.items():
        matrix = Concatenate(*(broadcast_node(multiply_nodes(constant, weights), size) for constant in constants))
        products.append(MatrixProduct(matrix, broadcast_node(vector, size), False))
        for constant in constants:
            indices[vector, constant] = len(indices)
    node = Gather(Concatenate(*products), np.array([indices[split] for split in splits], np.intp))
    return node, _ROW_COST * len(products) + len(indices)
