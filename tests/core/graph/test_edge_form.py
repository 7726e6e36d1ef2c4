"""The edge form of a nonsymmetric solve has the same value and derivatives, in exact arithmetic."""

import numpy as np
import pytest
from flint import fmpq

from certlm.core.graph.autodiff import build_cotangent, build_tangent
from certlm.core.graph.constants import Constant
from certlm.core.graph.edge_form import EdgeSolve, convert_to_edge_form, has_variable_couplings
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear import Solve
from certlm.core.graph.node import DIRECTION, STATE, Arithmetic, Variable

X, V, INDICES = Variable("x", 4, STATE), Variable("v", 4, DIRECTION), np.arange(4)
RIGHT, ROWS, COLUMNS = Constant(np.array([1.0, 2, 3, 5])), np.array([0, 1, 3, 2]), np.array([1, 0, 1, 3])


@pytest.mark.parametrize("transposed", [False, True])
def test_edge_form_keeps_the_value_and_both_derivatives(transposed):
    root = Solve(RIGHT, transposed, ((RIGHT, INDICES, INDICES), (X, ROWS, COLUMNS)))
    converted, _ = convert_to_edge_form(root)
    assert isinstance(converted, EdgeSolve)
    assert (converted.form.first.tolist(), converted.form.second.tolist()) == ([0, 1, 2], [1, 3, 3])
    state = EvaluationContext(Arithmetic.EXACT).bind_variables({X: np.array([fmpq(1, n) for n in (2, 3, 5, 7)])})
    context = state.bind_variables({V: np.array([fmpq(n) for n in (3, -1, 4, 9)])})
    for build in (lambda node, *_: node, build_tangent, build_cotangent):
        assert context[build(converted, X, V)].tolist() == context[build(root, X, V)].tolist()


def test_variable_diagonal_is_no_variable_coupling():
    assert not has_variable_couplings(Solve(RIGHT, False, ((X, INDICES, INDICES), (RIGHT, ROWS, COLUMNS))))
