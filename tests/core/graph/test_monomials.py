"""The spanning nodes span their vectors, by an exact rank computation, and are as few as expected."""

import numpy as np
import pytest
from flint import fmpq_mat

from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import invert_elements
from certlm.core.graph.indexing import Cumsum, Gather, broadcast_node
from certlm.core.graph.monomials import find_spanning_nodes
from certlm.core.graph.piecewise import build_unit_step
from tests.core.graph.curve_nodes import T_SQUARED, A, B, S, T, evaluate_exactly

SUM = Add(T, T_SQUARED)
CASES = {
    "multiples": ([Multiply(A, T), Negate(Multiply(T, B))], 1),
    "products": ([Multiply(T, S), T, S, Multiply(S, Multiply(A, T))], 3),
    "sum of singles": ([Add(Multiply(A, T), T_SQUARED), T, T_SQUARED], 2),
    "multiples of a sum": ([Multiply(A, SUM), Multiply(B, SUM), SUM], 2),
    "one long sum": ([Add(SUM, S)], 1),
    "sums with a single": ([T, Add(T, Multiply(A, S)), Add(T, Multiply(B, S))], 2),
    "uniform": ([Constant(np.full(6, 2.0)), broadcast_node(B, 6)], 1),
    "permutation": ([T, Gather(T, np.arange(6)[::-1])], 2),
    "reciprocal": ([invert_elements(Multiply(A, T)), invert_elements(T)], 1),
    "reciprocal of a sum": ([*map(invert_elements, (SUM, T, T_SQUARED))], 3),
    "linear map": ([Cumsum(Add(Multiply(A, T), S)), Cumsum(T), Cumsum(S)], 2),
    "nonlinear function": ([build_unit_step(Multiply(A, T)), invert_elements(T)], 2),
}


def compute_rank(nodes):
    return fmpq_mat([evaluate_exactly(node).tolist() for node in nodes]).rank()


@pytest.mark.parametrize(("vectors", "expected_count"), CASES.values(), ids=CASES)
def test_nodes_span_the_vectors(vectors, expected_count):
    nodes = find_spanning_nodes(vectors)
    assert compute_rank([*nodes, *vectors]) == compute_rank(nodes) == len(nodes) == expected_count
