"""A factorization reproduces its vectors in exact arithmetic."""

import numpy as np

from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.factoring import VectorFactorizer
from certlm.core.graph.indexing import Gather, broadcast_node
from tests.core.graph.curve_nodes import T_SQUARED, A, B, S, T, evaluate_exactly

VECTORS = [
    Multiply(Add(Multiply(A, T), S), Negate(T)),
    Multiply(broadcast_node(B, 6), T_SQUARED),
    Multiply(A, Gather(S, np.arange(6)[::-1])),
    Multiply(Multiply(B, S), T),
]


def assert_reproduces_vectors(factorization):
    totals = [0] * len(VECTORS)
    for (i, j), coefficient in factorization.coefficients.items():
        assert coefficient.size == 1
        totals[i] += evaluate_exactly(Multiply(coefficient, factorization.basis[j]))
    assert [total.tolist() for total in totals] == [evaluate_exactly(vector).tolist() for vector in VECTORS]


def test_vectors_share_their_products():
    factorization = VectorFactorizer(T).factor_vectors(VECTORS)
    assert_reproduces_vectors(factorization)
    assert len(factorization.basis) == 3


def test_distinct_monomials_with_one_node_are_not_merged(monkeypatch):
    monkeypatch.setattr(VectorFactorizer, "_build_product", lambda *_: T)
    assert_reproduces_vectors(VectorFactorizer(T).factor_vectors(VECTORS))
