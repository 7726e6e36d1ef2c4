"""The regularity, the jumps and the limits of a lowered graph."""

import numpy as np
import pytest
from flint import fmpq

from certlm import limits
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Scatter
from certlm.core.graph.piecewise import build_unit_step
from certlm.core.spaces.functions.lowering import GraphLowering, Regularity
from certlm.core.spaces.functions.operations import FunctionOperation, T, X
from certlm.core.spaces.functions.polynomial import Partition
from certlm.errors import InputError
from tests.core.spaces.functions.rational_reference import LONG_INTERVAL, THREE_PIECES


def lower_graph(root, partition=THREE_PIECES):
    return GraphLowering(partition, is_sobolev=False).lower_graph(root)


def build_step(location, slope=1):
    return build_unit_step(Multiply(create_scalar(slope), Add(T, create_scalar(-location))))


@pytest.mark.parametrize(
    ("location", "expected"),
    [(-2, [1, 1, 1]), (-1, [1, 1, 1]), (fmpq(1, 2), [0, 0, 1]), (2, [0, 0, 0]), (3, [0, 0, 0])],
)
@pytest.mark.parametrize("slope", [-2, 2])
def test_jump_becomes_an_indicator(location, expected, slope):
    (function,) = lower_graph(build_step(location, slope))
    assert function.node.heights == [height if slope > 0 else 1 - height for height in expected]


def test_sum_has_the_lowest_regularity_of_its_terms():
    scattered = lower_graph(Scatter(Concatenate(T, X, T), np.array([0, 0, 1]), 2))
    assert [function.regularity for function in (*lower_graph(Multiply(T, X)), *scattered)] == [
        Regularity.SQUARE_INTEGRABLE,
        Regularity.SQUARE_INTEGRABLE,
        Regularity.CONTINUOUS,
    ]


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (build_step(1), "not a breakpoint"),
        (ElementwiseFunction("reciprocal", X), "a quotient by x"),
        (ElementwiseFunction("gamma", FunctionOperation("cumulative_integral", X)), "gamma applies to a formula in t"),
        (Multiply(X, X), "a product or power of x"),
        (FunctionOperation("convolve", X, X), "starts at 0"),
    ],
)
def test_nonsmooth_graph_is_rejected(root, message):
    with pytest.raises(InputError, match=message):
        lower_graph(root)


def test_autoconvolution_needs_one_piece():
    root = FunctionOperation("convolve", X, X)
    assert lower_graph(root, LONG_INTERVAL)[0].regularity is Regularity.BOUNDED
    with pytest.raises(InputError, match="with interior points or jumps"):
        lower_graph(root, Partition(map(fmpq, range(3))))


def test_function_count_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "FUNCTION_OPERATIONS", 3)
    with pytest.raises(InputError, match="more than 3 operands"):
        lower_graph(Add(Add(T, X), T))
