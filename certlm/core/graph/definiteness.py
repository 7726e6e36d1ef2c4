"""The domain condition of a Cholesky solve."""

from collections.abc import Container
from typing import Any

import numpy as np

from certlm import limits
from certlm.core.arithmetic.vector import BallVector, to_balls, to_floats
from certlm.core.graph.constants import create_zeros
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.indexing import gather_elements
from certlm.core.graph.linear import Factorization, SparseTerm
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, PrintFormat
from certlm.errors import InputError, OutsideDomainError, UndecidedError


def mirror_terms(terms: tuple[SparseTerm, ...]) -> tuple[SparseTerm, ...]:
    """The symmetric matrix in which each off-diagonal entry of `terms` is also added at the transposed index."""
    mirrored = [
        (gather_elements(values, indices), columns[indices], rows[indices])
        for values, rows, columns in terms
        if len(indices := np.flatnonzero(rows != columns))
    ]
    return (*terms, *mirrored)


class RequirePositiveDefinite(Node):
    """The value is 0, and the domain is where `mirror_terms(terms)` is positive definite."""

    fingerprint_name = "RequirePositiveDefinite"
    signatures = frozendict(require_positive_definite={"size": Field.SIZE, "terms": Field.SPARSE_TERMS})

    def __init__(self, row_count: int, terms: tuple[SparseTerm, ...]) -> None:
        if any(len(rows) != len(columns) for _, rows, columns in terms):
            raise InputError("a sparse matrix needs one row and one column for each value")
        self.factorization = Factorization(row_count, mirror_terms(terms))
        super().__init__(1, *(term[0] for term in terms), operands=(self.factorization, self.factorization.entries))

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        matrix, entries = values
        if arithmetic is Arithmetic.BALL and not matrix.is_positive_definite():
            if not self._has_negative_direction(entries):
                raise UndecidedError("the matrix of a Cholesky solve is not proved positive definite")
        elif arithmetic is not Arithmetic.EXACT or all(value > 0 for value in (-matrix).charpoly().coeffs()):
            return arithmetic.create_zeros(1)
        raise OutsideDomainError("the matrix of a Cholesky solve is not positive definite")

    def _has_negative_direction(self, entries: BallVector) -> bool:
        """Whether v^t S v < 0 is proved for an approximate eigenvector v."""
        pattern = self.factorization.pattern
        if pattern.size > limits.DENSE_SOLVE:
            return False
        vector = to_balls(np.linalg.eigh(np.nan_to_num(pattern.to_dense(to_floats(entries), 0.0)))[1][:, 0])
        return bool(vector @ pattern.multiply_vector(entries, vector) < 0)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        """The value is 0. This node stays a factor, so that no rule sees an affine map and omits the condition."""
        return Multiply(self, gather_elements(tangent, np.array([0])))

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        return create_zeros(self.inputs[position].size)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"require_positive_definite(symmetric({self.arguments[1]}))")
