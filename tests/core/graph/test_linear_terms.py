import numpy as np
from flint import fmpq

from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate, Gather, Scatter
from certlm.core.graph.linear import multiply_sparse
from certlm.core.graph.linear_terms import collect_linear_terms
from certlm.core.graph.node import STATE, Arithmetic, Variable

X = Variable("x", 4, STATE)


def test_merged_matrices_reproduce_the_weighted_node_up_to_a_constant():
    square, scale = Multiply(X, X), Constant(np.array([2.0, 3, 5, 7]))
    parts = Concatenate(Negate(Gather(X, np.array([3, 0, 1]))), Add(Multiply(scale, X), scale), square)
    node = Scatter(parts, np.array([2, 0, 1, 3, 3, 0, 2, 1, 1, 4, 0]), 5)
    term = Constant(np.array([1.0, -2, 4, 8, 16])), np.array([0, 0, 1, 1, 2]), np.array([3, 1, 0, 2, 1])
    terms = collect_linear_terms(node, *term[1:], term[0].values)
    assert set(terms) == {X, square}

    def evaluate_difference(*elements):
        context = EvaluationContext(Arithmetic.EXACT).bind_variables({X: np.array(list(map(fmpq, elements)))})
        merged = sum(context[multiply_sparse(matrix, base, 3)] for base, matrix in terms.items())
        return (context[multiply_sparse(term, node, 3)] - merged).tolist()

    assert evaluate_difference(11, -13, 17, 29) == evaluate_difference(0, 0, 0, 0)
