import numpy as np
import pytest
from flint import arb_mat

from certlm.core.arithmetic.limbs.dense_matrices import MAX_DENSE_TERMS
from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.matrix import LazyMatrix, LimbMatrix, multiply_matrices
from certlm.core.arithmetic.vector import to_balls
from tests.support.limbs import treat_problems_as_large


@pytest.mark.parametrize(
    ("row_count", "column_count", "expected"),
    [(1, 1, False), (2, MAX_DENSE_TERMS, True), (2, MAX_DENSE_TERMS + 1, False), (MAX_DENSE_TERMS + 1, 2, False)],
)
def test_limbs_are_used_only_for_large_matrices_within_the_term_limit(row_count, column_count, expected):
    with use_limbs():
        assert LimbMatrix.is_suitable(row_count * column_count, row_count) == expected


@pytest.mark.parametrize(("max_inner_size", "uses_limbs"), [(1, False), (2, True)])
def test_matrix_product_uses_limbs_only_within_the_inner_size_limit(monkeypatch, max_inner_size, uses_limbs):
    monkeypatch.setattr("certlm.core.arithmetic.matrix.MAX_INNER_SIZE", max_inner_size)
    with treat_problems_as_large(), use_limbs():
        matrix = LazyMatrix(lambda: arb_mat([[0, 1], [2, 3]]), lambda: to_balls(np.arange(4.0)))
        product = multiply_matrices(matrix, matrix, 2)
    assert list(map(float, product)) == pytest.approx([2, 3, 6, 11])
    assert ("matrix" not in vars(matrix)) == uses_limbs  # whether the FLINT matrix was never built
