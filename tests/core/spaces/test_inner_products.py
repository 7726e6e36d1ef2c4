import numpy as np
import pytest
from flint import arb, fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_object_array, to_balls
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from tests.soundness.containment import contains_value, get_midpoints, get_radius, is_narrow, mp

DENSE = [[5, 2, -1], [2, 3, 1], [-1, 1, 4]]
BANDED = (6 * np.eye(40) - np.eye(40, k=3) - np.eye(40, k=-3) + np.eye(40, k=1) + np.eye(40, k=-1)).tolist()
SPACES = {
    "euclidean": ({}, np.eye(3)),
    "one weight": ({"x_weights": 3}, 3 * np.eye(3)),
    "weights": ({"x_weights": [3, 1, 7]}, np.diag([3, 1, 7])),
    "tridiagonal": ({"x_gram": (gram := [[2, -1, 0], [-1, 2, -1], [0, -1, 2]])}, gram),
    "dense": ({"x_gram": DENSE}, DENSE),
    "dominant": ({"x_gram": BANDED}, BANDED),
}


def create_space(size, **inner_product):
    return certlm.Problem("x", x0=[0] * size, y_delta=[1] * size, delta=1, **inner_product).instance.x_space


@pytest.mark.parametrize(("inner_product", "gram"), SPACES.values(), ids=SPACES)
def test_norms_and_unit_ball_box_enclose_reference(inner_product, gram):
    X, gram = create_space(len(gram), **inner_product), np.array(gram, float)
    inverse = np.linalg.inv(gram)
    solution = create_object_array(fmpq(i * i - 3, 7) for i in range(len(gram)))
    image = gram.astype(int).astype(object) @ solution
    norm = mp.sqrt(get_midpoints(solution) @ get_midpoints(image))
    for bits in (8, 20, 128):
        with use_precision(bits):
            context = EvaluationContext(Arithmetic.BALL)
            actual = [X.norm(context, to_balls(solution)), X.dual_norm(context, to_balls(image))]
            assert contains_value(actual, [norm, norm]) and is_narrow(actual, bits - 12)
            assert contains_value(X.apply_gram(context, to_balls(solution)), image) and contains_value(
                X.solve_gram(context, to_balls(image)), solution
            )
            for ball, expected_radius in zip(X.enclose_unit_ball(context), np.sqrt(inverse.diagonal()), strict=True):
                assert ball.mid() == 0 and 1 - 1e-12 <= get_radius(ball) / expected_radius < 2
    assert X.dot(EvaluationContext(Arithmetic.EXACT), solution, solution) == solution @ image


@pytest.mark.parametrize(
    "inner_product",
    [
        *({"x_weights": [1, weight]} for weight in (0, -1, "pi - pi")),
        *({"x_gram": gram} for gram in ([[1, 1], [1, 1]], [[1, 2], [2, 1]], [[-2, 1], [1, -2]], [[0, 1], [1, 0]])),
        *({"x_gram": [[2, upper], [lower, 2]]} for upper, lower in [(1, 0), (0, 1), (1, "1 + 1e-300"), (0.1, "0.1")]),
    ],
)
def test_invalid_inner_product_is_rejected(inner_product):
    with pytest.raises(certlm.InputError, match=r"positive|symmetric"):
        create_space(2, **inner_product)


def test_split_midpoint_returns_midpoint_and_remainder():
    with use_precision(64):
        (s,), (remainder,) = create_space(1).split_midpoint(create_object_array([arb(3, 0.5)]))
    assert s == 3 and remainder.mid() == 0 and 0.5 <= get_radius(remainder) < 0.501


def test_row_sum_bounds_are_the_gershgorin_intervals():
    lower, upper = create_space(3, x_gram=DENSE).bound_by_row_sums(EvaluationContext(Arithmetic.BALL))
    assert (lower.tolist(), upper.tolist()) == ([2, 0, 2], [8, 6, 6])
