import numpy as np
import pytest

from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls, to_floats
from certlm.core.graph.constants import Constant, create_scalar
from certlm.core.graph.elementwise import Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Gather, Scatter
from certlm.core.graph.node import DIRECTION, STATE, Arithmetic, Variable
from certlm.core.graph.sparse_fusion import fuse_sparse_products


@pytest.mark.parametrize("storage", ["floats", "flint", "limbs"])
def test_fused_chain_has_the_same_value(storage):
    """Small integers make every product exact. The last rows of the result are empty."""
    rng, x, v = np.random.default_rng(0), Variable("x", 300, STATE), Variable("v", 200, DIRECTION)
    x_values, v_values, weights = (rng.integers(-9, 9, size).astype(float) for size in (300, 200, 1200))
    inner, outer, rows = rng.integers(0, 200, 300), rng.integers(0, 300, 1200), rng.integers(0, 140, 1200)
    scaled = Multiply(create_scalar(3), Negate(Multiply(Gather(v, inner), x)))
    fused = fuse_sparse_products(Scatter(Multiply(Constant(weights), Gather(scaled, outer)), rows, 150))
    expected = np.zeros(150)
    np.add.at(expected, rows, weights * (-3 * v_values[inner] * x_values)[outer])
    arithmetic, convert = (Arithmetic.FLOAT, np.array) if storage == "floats" else (Arithmetic.BALL, to_balls)
    with use_precision(64), use_limbs(storage == "limbs"):
        context = EvaluationContext(arithmetic).bind_variables({x: convert(x_values)})
        assert np.array_equal(to_floats(context.evaluate_direction(fused, v, convert(v_values))), expected)
    assert fused.inputs[1] is v


@pytest.mark.parametrize(("max_terms", "is_fused"), [(2, False), (3, True)])
def test_longest_row_must_fit_the_term_limit(monkeypatch, max_terms, is_fused):
    monkeypatch.setattr("certlm.core.graph.sparse_fusion._MIN_ENTRY_COUNT", 1)
    monkeypatch.setattr("certlm.core.graph.sparse_fusion.MAX_SPARSE_TERMS", max_terms)
    root = Scatter(Negate(Gather(Variable("v", 2, DIRECTION), np.array([0, 1, 1, 0]))), np.array([0, 0, 0, 1]), 2)
    assert (fuse_sparse_products(root) is not root) == is_fused
