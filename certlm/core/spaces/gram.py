"""Finite-dimensional spaces whose inner product is given by a Gram matrix."""

from typing import Any

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import Array, to_element_array
from certlm.core.graph.elementwise import add_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear import Factorization, Solve, SparseTerm, multiply_sparse
from certlm.core.graph.node import Arithmetic
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import InputError, NotRationalError, UndecidedError


class GramSpace(HilbertSpace):
    """W is a symmetric positive definite matrix."""

    def __init__(self, size: int, terms: tuple[SparseTerm, ...]) -> None:
        super().__init__(size)
        self.terms, self.factorization = terms, Factorization(size, terms)
        self.gram_product = add_nodes([multiply_sparse(term, self.vector, size) for term in terms])
        self.gram_solution = Solve(self.vector, False, terms)

    def check_inner_product(self, context: EvaluationContext) -> None:
        try:
            entries = EvaluationContext(Arithmetic.EXACT)[self.factorization.entries]
        except NotRationalError:
            raise InputError("a Gram matrix must have rational entries, so that its symmetry can be proved") from None
        pattern, is_nonzero = self.factorization.pattern, entries != 0
        rows, columns, entries = pattern.rows[is_nonzero], pattern.columns[is_nonzero], entries[is_nonzero]
        order = np.lexsort((rows, columns))
        if not ((columns[order] == rows) & (rows[order] == columns) & (entries[order] == entries)).all():
            raise InputError("a Gram matrix must be exactly symmetric; use (W + W.T) / 2")
        try:
            proved = self._get_solver(context).is_positive_definite()
        except UndecidedError as reason:
            raise InputError(f"the Gram matrix is not proved positive definite: {reason}") from None
        if not proved:
            raise InputError("the Gram matrix is not proved positive definite")

    def bound_inverse_diagonal(self, context: EvaluationContext) -> Any:
        return self._get_solver(context).bound_inverse_diagonal()

    def bound_by_row_sums(self, context: EvaluationContext) -> tuple[Array, Array]:
        pattern, entries = self.factorization.pattern, context[self.factorization.entries]
        upper = to_element_array(pattern.multiply_vector(abs(entries), np.full(self.size, arb(1))))
        return 2 * to_element_array(pattern.get_band(entries, 0)) - upper, upper

    def _get_solver(self, context: EvaluationContext) -> Any:
        return context[self.factorization]
