import numpy as np
import pytest

from certlm.core.graph.linear import Convolve, Factorization
from certlm.core.graph.node import STATE, Arithmetic, Variable


def test_pattern_of_a_factorization_includes_the_diagonal():
    pattern = Factorization(2, ((Variable("x", 1, STATE), np.array([0]), np.array([1])),)).pattern
    assert (pattern.rows.tolist(), pattern.columns.tolist()) == ([0, 0, 1], [0, 1, 1])


@pytest.mark.parametrize(("max_products", "expected"), [(5, False), (6, True)])
def test_convolution_uses_limbs_only_within_the_product_limit(monkeypatch, max_products, expected):
    monkeypatch.setattr("certlm.core.graph.linear.MAX_CONVOLUTION_PRODUCTS", max_products)
    left, right = (Variable(f"factor {max_products}", size, STATE) for size in (2, 3))
    assert Convolve(left, right).has_limb_implementation == expected


@pytest.mark.parametrize("dtype", [float, complex])
def test_float_convolution_by_fft_matches_the_direct_sum(monkeypatch, dtype):
    monkeypatch.setattr("certlm.core.graph.linear._MIN_FFT_SIZE", 2)
    left, right = np.arange(1.0, 5), np.arange(3, 9, dtype=dtype)
    node = Convolve(Variable("left", 4, STATE), Variable("right", 6, STATE))
    assert node.evaluate(Arithmetic.FLOAT, left, right) == pytest.approx(np.convolve(left, right))
