"""Constant propagation per entry: the entries of a node that have one rational value wherever the node is defined."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq
lazy from scipy import sparse

from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import Array, Indices, create_object_array, map_elements
from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve
from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError

_MAX_HEIGHT_BITS = 4096  # a longer rational counts as unknown, which bounds the cost


class EntryFacts(NamedTuple):
    is_known: Array
    values: Array  # exact floats or rationals; meaningful where is_known
    value_numbers: Indices  # equal numbers imply equal entries, and opposite numbers opposite entries

    def find_equal(self, value: int) -> Array:
        mask = self.is_known.copy()
        mask[mask] = self.values[mask] == value
        return mask

    def get_rationals(self, selection: Array) -> Array:
        return map_elements(
            lambda v: fmpq(*v.as_integer_ratio()) if isinstance(v, float) else v, self.values[selection]
        )

    def broadcast_to(self, size: int) -> EntryFacts:
        return self if len(self.values) == size else EntryFacts(*(np.broadcast_to(part, size) for part in self))


class ConstantAnalysis:
    """Computes EntryFacts on demand. It may miss a constant entry, but each value that it reports is exact."""

    def __init__(self) -> None:
        self.constants = EvaluationContext(Arithmetic.BALL)
        self._facts: dict[Node, EntryFacts] = {}
        self._next_value_number = 1

    def get_facts(self, root: Node) -> EntryFacts:
        for node in sort_topologically([root], lambda node: () if node in self._facts else node.inputs):
            if node not in self._facts:
                self._facts[node] = self._derive_facts(node, [self._facts[operand] for operand in node.inputs])
        return self._facts[root]

    def _derive_facts(self, node: Node, inputs: list[EntryFacts]) -> EntryFacts:
        match node:
            case Gather():
                return EntryFacts(*(part[node.indices] for part in inputs[0]))
            case Concatenate():
                return EntryFacts(*map(np.concatenate, zip(*inputs, strict=True)))
            case Negate():
                return EntryFacts(inputs[0].is_known, -inputs[0].values, -inputs[0].value_numbers)
        value_numbers = self._next_value_number + np.arange(node.size)
        self._next_value_number += node.size
        if isinstance(node, Constant):
            return EntryFacts(np.ones(node.size, bool), node.values, value_numbers)
        is_known, values = _find_zero_entries(node, inputs), np.zeros(node.size)
        indices, results = self._evaluate_entries(node, inputs)
        if len(indices):
            values = values.astype(object)
            for index, result in zip(indices, results, strict=True):
                if result is not None and result.height_bits() <= _MAX_HEIGHT_BITS:
                    is_known[index], values[index] = True, result
        return EntryFacts(is_known, values, value_numbers)

    def _evaluate_entries(self, node: Node, inputs: list[EntryFacts]) -> tuple[Indices, Any]:
        """The indices of the entries whose operands are all known, and for each a rational or None."""
        match node:
            case Add() | Multiply():
                left, right = (facts.broadcast_to(node.size) for facts in inputs)
                indices = np.flatnonzero(left.is_known & right.is_known)
                operands = left.get_rationals(indices), right.get_rationals(indices)
                return indices, node.evaluate(Arithmetic.EXACT, *operands)
            case ElementwiseFunction():
                indices = np.flatnonzero(inputs[0].is_known)
                return indices, map_elements(_make_exact_function(node), inputs[0].get_rationals(indices))
            case Cumsum():
                indices = np.flatnonzero(np.logical_and.accumulate(inputs[0].is_known))
                return indices, np.cumsum(inputs[0].get_rationals(indices))
            case Scatter():
                is_known = np.bincount(node.indices[~inputs[0].is_known], minlength=node.size) == 0
                sums, is_summand = Arithmetic.EXACT.create_zeros(node.size), is_known[node.indices]
                np.add.at(sums, node.indices[is_summand], inputs[0].get_rationals(is_summand))
                return np.flatnonzero(is_known), sums[is_known]
        if node.level == CONSTANT:
            with suppress(OutsideDomainError, UndecidedError):
                balls = self.constants[node]
                return np.arange(node.size), [
                    b.fmpq() if b.is_exact() and is_within_magnitude_limit(b) else None for b in balls
                ]
        return np.arange(0), ()


def _make_exact_function(node: ElementwiseFunction) -> Callable[[fmpq], fmpq | None]:
    def evaluate_entry(value: fmpq) -> fmpq | None:
        with suppress(NotRationalError, OutsideDomainError, UndecidedError):
            return node.evaluate(Arithmetic.EXACT, create_object_array([value]))[0]  # type: ignore[no-any-return]
        return None

    return evaluate_entry


def _find_zero_entries(node: Node, inputs: list[EntryFacts]) -> Array:
    """The mask of the entries that are 0 whatever the unknown operands are."""
    mask = np.zeros(node.size, bool)
    match node:
        case Add():
            mask |= inputs[0].value_numbers == -inputs[1].value_numbers
        case Multiply():
            mask |= inputs[0].find_equal(0) | inputs[1].find_equal(0)
        case MatrixProduct():
            matrix, vector = (~facts.find_equal(0) for facts in inputs)
            mask |= ~node.evaluate(Arithmetic.FLOAT, matrix.reshape(node.shape), vector)
        case MatrixMultiply():
            left, right = (1.0 - facts.find_equal(0) for facts in inputs)
            mask |= (left.reshape(-1, node.inner_size) @ right.reshape(node.inner_size, -1)).ravel() == 0
        case Convolve():
            left, right = (1.0 - facts.find_equal(0) for facts in inputs)
            mask |= np.convolve(left, right) == 0
        case Solve() if (is_zero := inputs[0].find_equal(0)).any():
            mask |= _find_zero_unknowns(node, is_zero, inputs[1:])
    return mask


def _find_zero_unknowns(node: Solve, is_zero_right_side: Array, term_facts: list[EntryFacts]) -> Array:
    """Unknowns that no nonzero right side reaches form an invertible diagonal block with right side 0."""
    edges = [
        np.stack([rows, columns] if node.transposed else [columns, rows])[:, ~facts.find_equal(0)]
        for (_, rows, columns), facts in zip(node.terms, term_facts, strict=True)
    ]
    sources, targets = np.hstack(edges)
    influence = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(node.size, node.size))
    distances = sparse.csgraph.dijkstra(influence, indices=np.flatnonzero(~is_zero_right_side), min_only=True)
    return np.isinf(distances)  # type: ignore[no-any-return]
