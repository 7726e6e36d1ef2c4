import numpy as np
import pytest

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.modeling.compilation.field_values import parse_constant_vector
from certlm.results.interval import Intervals
from certlm.sweeps.noise import TERMS, generate_direction, generate_noise

GRAM = np.array([[4, -1, 0], [-1, 3, 1], [0, 1, 900]])
FINITE = {"x0": [0, 0, 0], "x_true": ["0.1", "0.2", "0.3"], "noise": [0, 0, 0]}
SPACES = {
    "euclidean": (FINITE, np.eye(3, dtype=int)),
    "one weight": (FINITE | {"y_weights": 7}, 7 * np.eye(3, dtype=int)),
    "weights": (FINITE | {"y_weights": [1, 10**9, 5], "x_weights": 3}, np.diag([1, 10**9, 5])),
    "gram": (FINITE | {"y_gram": GRAM}, GRAM),
    "l2": ({"space": "l2", "x0": "0", "x_true": "4**-k", "noise": [0]}, np.eye(TERMS, dtype=int)),
}


def build_problem(space):
    return certlm.Problem("x + sin(x) / 8", delta=1, **SPACES[space][0])


@pytest.mark.parametrize("space", SPACES)
def test_noise_norm_is_nine_tenths_of_delta(space):
    noise = generate_noise(build_problem(space).instance.y_space, parse_constant_vector("delta", "1e-30"), 5)
    with use_precision(200):
        entries = Intervals(EvaluationContext(Arithmetic.BALL)[noise.node])
    for end in ("lower", "upper"):
        vector = np.array([getattr(entry, end) * 10**31 for entry in entries])
        assert abs(vector @ SPACES[space][1].astype(object) @ vector - 81) < 1e-50


@pytest.mark.parametrize("space", SPACES)
def test_the_noise_bound_is_proved(space, submitted_futures):
    points = certlm.sweep(build_problem(space), delta="1e-2,1e-30,1e-200", max_steps=0).points
    assert [point.hypotheses.get("noise", point.failure) for point in points] == ["proved"] * 3


def test_seed_determines_direction():
    first, second = (EvaluationContext(Arithmetic.FLOAT)[generate_direction(seed, 1000)] for seed in (0, 1))
    assert list(first[:2]) == [0.5454533097799867, 0.44122989452444017]  # stored sweeps depend on these values
    assert abs(first).max() < 1
    assert abs(first.mean()) < 0.1
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
