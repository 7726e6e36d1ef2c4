import numpy as np
import pytest
from flint import fmpq

from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import STATE, Arithmetic, Variable
from certlm.errors import OutsideDomainError, UndecidedError

X = Variable("x", 3, STATE)
CONDITION = RequirePositiveDefinite(2, ((X, np.array([0, 1, 1]), np.array([0, 0, 1])),))


def evaluate_condition(arithmetic, *entries):
    return EvaluationContext(arithmetic).bind_variables({X: np.array(list(map(arithmetic.value, entries)))})[CONDITION]


@pytest.mark.parametrize("arithmetic", [Arithmetic.BALL, Arithmetic.EXACT])
def test_definite_matrix_is_accepted_and_indefinite_one_is_rejected(arithmetic):
    assert evaluate_condition(arithmetic, 2, 1, 2)[0] == fmpq(0)
    with pytest.raises(OutsideDomainError):
        evaluate_condition(arithmetic, 2, 3, 2)


def test_matrix_without_a_proved_negative_direction_is_undecided(monkeypatch):
    monkeypatch.setattr(RequirePositiveDefinite, "_has_negative_direction", lambda *_: False)
    with pytest.raises(UndecidedError, match="not proved positive definite"):
        evaluate_condition(Arithmetic.BALL, 2, 3, 2)
