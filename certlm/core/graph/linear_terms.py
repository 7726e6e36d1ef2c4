"""Expands a chain of indexing, sums and scalings into sparse matrices whose repeated entries are merged.

Where the terms of one entry cancel, as in the row sums of a stiffness matrix, the merged entry has a narrow enclosure.
"""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from certlm.core.arithmetic.vector import Array, Indices
from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.indexing import Concatenate, Gather, Scatter, scatter_add
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import Node

_MAX_EXPANSION_COUNT = 64
_MAX_GROWTH = 3  # of the number of entries, in the expansion of one scatter
_MAX_ENTRY_COUNT = 1 << 23


class _Entries(NamedTuple):
    """Entry k adds weights[k] times each factor[indices[k]] times node[columns[k]] to row rows[k]."""

    node: Node
    rows: Indices
    columns: Indices
    weights: Array
    factors: tuple[tuple[Node, Indices], ...] = ()

    def select_entries(self, selection: Array, node: Node, columns: Indices) -> _Entries:
        factors = tuple((factor, indices[selection]) for factor, indices in self.factors)
        return _Entries(node, self.rows[selection], columns, self.weights[selection], factors)

    def move_to_operand(self, operand: Node) -> _Entries:
        return self._replace(node=operand, columns=self.columns % operand.size)  # an operand of size 1 broadcasts


def collect_linear_terms(node: Node, rows: Indices, columns: Indices, weights: Array) -> dict[Node, SparseTerm]:
    """Matrices M[b] with W node = sum(M[b] b) + c, where W has these entries. M[b] and c have a lower level."""
    pending, entries_by_base = deque([_Entries(node, rows, columns, weights)]), defaultdict[Node, list[_Entries]](list)
    expansion_count = 0
    while pending:
        entries = pending.popleft()
        if entries.node.level < node.level or not len(entries.rows):
            continue
        expansion_count += 1
        parts = _expand_entries(entries) if expansion_count <= _MAX_EXPANSION_COUNT else None
        if parts is None:
            entries_by_base[entries.node].append(entries)
        else:
            pending += parts
    return {base: _merge_entries(parts, base.size) for base, parts in entries_by_base.items()}


def _expand_entries(entries: _Entries) -> list[_Entries] | None:
    """The same sum in terms of the inputs of `entries.node`, or None if that is not expanded."""
    node, columns = entries.node, entries.columns
    match node:
        case Gather():
            return [entries._replace(node=node.inputs[0], columns=node.indices[columns])]
        case Negate():
            return [entries._replace(node=node.inputs[0], weights=-entries.weights)]
        case Add():
            return list(map(entries.move_to_operand, node.inputs))
        case Multiply() if node.inputs[0].level != node.inputs[1].level:
            factor, operand = sorted(node.inputs, key=lambda operand: operand.level)
            factors = (*entries.factors, (factor, columns % factor.size))
            return [entries.move_to_operand(operand)._replace(factors=factors)]
        case Concatenate():
            owners = np.searchsorted(node.offsets, columns, side="right") - 1
            return [
                entries.select_entries(mask := owners == index, node.inputs[index], columns[mask] - node.offsets[index])
                for index in np.unique(owners).tolist()
            ] if len(node.inputs) <= _MAX_EXPANSION_COUNT else None  # fmt: skip
        case Scatter():
            starts = np.searchsorted(node.indices[node.order], np.arange(node.size + 1))
            counts = np.diff(starts)[columns]
            if counts.sum() > min(_MAX_GROWTH * len(columns), _MAX_ENTRY_COUNT):
                return None
            selection = np.repeat(np.arange(len(columns)), counts)
            positions = np.arange(len(selection)) + (starts[columns] - np.cumsum(counts) + counts)[selection]
            return [entries.select_entries(selection, node.inputs[0], node.order[positions])]
    return None


def _multiply_factors(entries: _Entries) -> Node:
    product: Node = Constant(entries.weights)
    for factor, indices in entries.factors:
        product = Multiply(product, Gather(factor, indices))
    return product


def _merge_entries(parts: list[_Entries], column_count: int) -> SparseTerm:
    keys = np.concatenate([part.rows * column_count + part.columns for part in parts])
    unique_keys, positions = np.unique(keys, return_inverse=True)
    products = [_multiply_factors(part) for part in parts]
    values = scatter_add(products[0] if len(parts) == 1 else Concatenate(*products), positions, len(unique_keys))
    return values, *np.divmod(unique_keys, column_count)
