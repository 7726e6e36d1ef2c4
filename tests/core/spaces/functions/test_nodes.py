"""The values and derivatives of the primitives on functions."""

import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array
from certlm.core.graph.autodiff import build_cotangent, build_tangent
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import DIRECTION, Arithmetic, Variable
from certlm.core.spaces.functions import nodes
from certlm.core.spaces.functions.model import create_identity
from certlm.core.spaces.functions.operations import X
from tests.core.spaces.functions.rational_reference import THREE_PIECES, UNIT_INTERVAL, assert_contains

V = Variable("v", 1, DIRECTION)


@pytest.fixture(autouse=True)
def use_single_precision():
    with use_precision(32):
        yield


def evaluate_node(node, x=None, v=None):
    state = EvaluationContext(Arithmetic.BALL).bind_variables({X: create_object_array([x])})
    return state.evaluate_direction(node, V, create_object_array([v]))[0]


def test_indicator_is_one_on_its_pieces_only():
    indicator = evaluate_node(nodes.Indicator(THREE_PIECES, 1, 2))
    assert [float(indicator.enclose_value(point)) for point in (fmpq(0), fmpq(2, 5), fmpq(1))] == [0, 1, 0]


def test_minimum_encloses_the_smallest_value():
    minimum = evaluate_node(nodes.Minimum(THREE_PIECES, X), create_identity(THREE_PIECES))
    assert_contains(minimum, -1)
    assert minimum.rad() < 1e-3


@pytest.mark.parametrize(
    ("node_type", "position"),
    [(nodes.TwoPointSolve, position) for position in range(3)] + [(nodes.Convolution, 0), (nodes.Convolution, 1)],
)
def test_derivative_and_adjoint_match_a_central_difference(node_type, position):
    t, step = create_identity(UNIT_INTERVAL), 2.0**-6
    operands = [nodes.ExactElement(UNIT_INTERVAL, t + 2)] * (3 if node_type is nodes.TwoPointSolve else 2)
    operands[position] = X
    node = node_type(UNIT_INTERVAL, *operands, *[0, 0] * (node_type is nodes.TwoPointSolve))
    x, direction, weight = t * -1 + 2, t * t, t + 1
    change = evaluate_node(node, x + direction * step) - evaluate_node(node, x - direction * step)
    expected = float(change.enclose_inner_product(weight) / arb(2 * step))
    tangent = evaluate_node(build_tangent(node, X, V), x, direction)
    cotangent = evaluate_node(build_cotangent(node, X, V), x, weight)
    for ball in (tangent.enclose_inner_product(weight), cotangent.enclose_inner_product(direction)):
        assert float(ball) == pytest.approx(expected, rel=1e-3)
