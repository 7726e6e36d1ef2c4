import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.iteration import state
from certlm.errors import UndecidedError


def create_instance(data_size):
    return certlm.Problem(f"x * ones({data_size})", x0=[0], y_delta=[1] * data_size, delta=1).instance


def test_larger_space_decides_whether_a_problem_is_large(monkeypatch):
    monkeypatch.setattr(state, "_MIN_LARGE_SIZE", 3)
    assert [state.is_large_problem(create_instance(size)) for size in (2, 3)] == [False, True]


def test_unbounded_unit_ball_is_undecided(monkeypatch):
    instance = create_instance(2)
    monkeypatch.setattr(state, "bound_affine_deviations", lambda *_, **__: {instance.x: np.array([arb(0, "inf")])})
    with pytest.raises(UndecidedError, match="inner product of X"):
        state.BallProblem(instance)
