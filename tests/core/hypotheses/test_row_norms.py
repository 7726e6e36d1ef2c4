import pytest

from certlm.core.hypotheses import row_norms
from certlm.errors import UndecidedError
from tests.core.hypotheses.rule_support import create_hypothesis_ball


def test_dense_derivative_is_built_only_within_the_size_limit(monkeypatch):
    ball = create_hypothesis_ball("cumsum(x)", [0, 0], 1, data_size=2)
    arguments = ball.context, ball.instance.forward, ball.instance.x
    assert [field.tolist() for field in row_norms.build_sparse_derivative(*arguments)] == [
        [0, 1, 1],
        [0, 0, 1],
        [1, 1, 1],
    ]
    monkeypatch.setattr(row_norms, "_MAX_NONZEROS", 3)
    with pytest.raises(UndecidedError, match="too many terms"):
        row_norms.build_sparse_derivative(*arguments)
