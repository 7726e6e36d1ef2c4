"""Derivatives of a solve with the matrix G^t diag(w) G + R, where G takes differences along the edges of its graph.

In this form, the derivatives of a diffusion problem keep the differences that make them small.
docs/theory/linear-solves.md derives it.
"""

from typing import Any

import numpy as np

from certlm.core.arithmetic.vector import Array, Indices, concatenate_vectors
from certlm.core.graph.constants import Constant, create_zeros
from certlm.core.graph.elementwise import Multiply, Negate, add_nodes
from certlm.core.graph.indexing import Concatenate, Gather, Scatter
from certlm.core.graph.linear import Factorization, Solve, SparseTerm, multiply_sparse
from certlm.core.graph.linear_terms import collect_linear_terms
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, rebuild_node, sort_topologically

_MAX_MEAN_DEGREE = 32


class EdgeForm:
    """Edge e joins the indices first[e] < second[e]. Its weight is minus the mean of its two entries of the matrix."""

    def __init__(self, factorization: Factorization) -> None:
        self.factorization, self.size = factorization, factorization.size
        rows, columns = factorization.pattern.rows, factorization.pattern.columns
        self._off_diagonal = np.flatnonzero(rows != columns)
        keys = (np.minimum(rows, columns) * self.size + np.maximum(rows, columns))[self._off_diagonal]
        unique_keys, self._edges = np.unique(keys, return_inverse=True)
        self.first, self.second = np.divmod(unique_keys, self.size)
        self.endpoints, self.edge_count = np.concatenate([self.first, self.second]), len(unique_keys)
        halves = Multiply(Constant(np.full(1, 0.5)), factorization.entries)
        self.weights = Negate(Scatter(Gather(halves, self._off_diagonal), self._edges, self.edge_count))
        self.row_sums = Scatter(Concatenate(halves, halves), np.concatenate([rows, columns]), self.size)  # of (S+S^t)/2

    def build_parts(self, entries: Node) -> tuple[Node, tuple[SparseTerm, ...]]:
        """The weights and the terms of R for these entries, up to constants."""
        rows, columns = self.factorization.pattern.rows, self.factorization.pattern.columns
        off_diagonal, edges, all_entries = self._off_diagonal, self._edges, np.arange(len(rows))
        signs = np.where(rows < columns, 0.5, -0.5)[off_diagonal]
        weights = _apply_merged(entries, edges, off_diagonal, np.full(len(edges), -0.5), self.edge_count)
        row_sums = _apply_merged(
            entries, np.concatenate([rows, columns]), np.tile(all_entries, 2), np.full(2 * len(rows), 0.5), self.size
        )
        skew, diagonal = _apply_merged(entries, edges, off_diagonal, signs, self.edge_count), np.arange(self.size)
        skew_terms = (skew, self.first, self.second), (Negate(skew), self.second, self.first)
        return weights, ((row_sums, diagonal, diagonal), *skew_terms)


def _apply_merged(vector: Node, rows: Indices, columns: Indices, weights: Array, size: int) -> Node:
    terms = collect_linear_terms(vector, rows, columns, weights)
    return add_nodes([multiply_sparse(term, base, size) for base, term in terms.items()] or [create_zeros(size)])


class EdgeDifference(Node):
    """G vector"""

    is_linear = True

    def __init__(self, vector: Node, form: EdgeForm) -> None:
        super().__init__(form.edge_count, vector)
        self.form = form

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return values[0][self.form.first] - values[0][self.form.second]

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return EdgeDivergence(cotangent, self.form)


class EdgeDivergence(Node):
    """G^t flux"""

    is_linear = True

    def __init__(self, flux: Node, form: EdgeForm) -> None:
        super().__init__(form.size, flux)
        self.form, self.scatter = form, Scatter(Concatenate(flux, flux), form.endpoints, form.size)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return self.scatter.evaluate(arithmetic, concatenate_vectors([values[0], -values[0]]))

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return EdgeDifference(cotangent, self.form)


class EdgeSolve(Solve):
    """A solve with `form.factorization`. `weights` and `terms`, which holds R, determine only its derivatives."""

    def __init__(
        self, right: Node, transposed: bool, terms: tuple[SparseTerm, ...], weights: Node, form: EdgeForm
    ) -> None:
        Node.__init__(
            self, right.size, right, *(term[0] for term in terms), weights, operands=(form.factorization, right)
        )
        self.transposed, self.terms, self.form = transposed, terms, form

    def replace_right(self, right: Node, transposed: bool) -> Solve:
        return EdgeSolve(right, transposed, self.terms, self.inputs[-1], self.form)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        if position <= len(self.terms):
            return super().build_jvp(position, tangent)
        flux = Multiply(tangent, EdgeDifference(self, self.form))
        return self.replace_right(Negate(EdgeDivergence(flux, self.form)), self.transposed)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        if position <= len(self.terms):
            return super().build_vjp(position, cotangent)
        adjoint = self.replace_right(cotangent, not self.transposed)
        return Negate(Multiply(EdgeDifference(adjoint, self.form), EdgeDifference(self, self.form)))


def has_variable_couplings(node: Node) -> bool:
    """Whether `node` is a solve with a sparse matrix in which an off-diagonal entry depends on x."""
    return (
        isinstance(node, Solve)
        and any(values.level != CONSTANT and (rows != columns).any() for values, rows, columns in node.terms)
        and node.operands[0].inputs[0].size <= _MAX_MEAN_DEGREE * node.size
    )


def convert_to_edge_form(root: Node) -> tuple[Node, dict[Node, Node]]:
    """A graph with the same value and derivatives, and for each of its changed nodes the original one."""
    replacements: dict[Node, Node] = {}
    forms: dict[Node, EdgeForm] = {}
    for node in sort_topologically([root]):
        rebuilt = rebuild_node(node, replacements)
        if has_variable_couplings(node):
            factorization = node.operands[0]
            assert isinstance(rebuilt, Solve) and isinstance(factorization, Factorization)
            form = forms[factorization] = forms.get(factorization) or EdgeForm(factorization)
            weights, remainder = form.build_parts(rebuilt.operands[0].inputs[0])
            rebuilt = EdgeSolve(rebuilt.inputs[0], rebuilt.transposed, remainder, weights, form)
        if rebuilt is not node:
            replacements[node] = rebuilt
    return replacements.get(root, root), {rebuilt: node for node, rebuilt in replacements.items()}
