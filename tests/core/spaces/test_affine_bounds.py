import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.iteration.state import BallProblem
from certlm.core.spaces.affine_bounds import bound_affine_deviations
from tests import reference
from tests.soundness.containment import contains_value, get_midpoints, get_radius, mp

TIGHT = ["cumsum(a * x + 1)", "sum(-x * 3)", "convolve(a[:3], x)", "convolve(x - a, a)", "A @ (a * x)", "x @ B"]
# A rule for distinct entries of x would understate these.
REPEATING = ["sum(x + x)", "cumsum(x[0] + 0 * a)", "A @ (x[0] * a)", "sum(cumsum(x))", "sum(x[[0, 0, 0]])"]


def enclose_on_unit_ball(formula, size, bits, inner_product):
    """Return the enclosure of F on the unit ball around 0, F(0), and the dual norm of each Jacobian row."""
    rng = np.random.default_rng(size)
    constants = {"a": rng.normal(size=size), "A": rng.normal(size=(3, size)), "B": rng.normal(size=(size, 2))}
    arguments = {"forward": formula, "constants": constants, "x0": [0] * size, "y_delta": [0], "delta": 1}
    image, jacobian = reference.evaluate(arguments, arguments["x0"], 512)
    arguments |= inner_product | {"y_delta": [0] * len(image)}
    rows = get_midpoints(reference.Model(arguments, 512).orthonormalize_map(jacobian))
    with use_precision(bits):
        model = BallProblem(instance := certlm.Problem(**arguments).instance)
        enclosure = model.create_contexts(model.enclose_start().centre, arb(1))[1][instance.forward]
    return enclosure, get_midpoints(image), np.array([mp.norm(row) for row in rows])


@pytest.mark.parametrize("bits", [3, 64])
@pytest.mark.parametrize("inner_product", [{}, {"x_weights": "0.01"}, {"x_weights": ["0.1", 2, 30, 1]}])
@pytest.mark.parametrize("formula", TIGHT + REPEATING)
def test_enclosure_radius_matches_row_norms(formula, inner_product, bits):
    enclosure, centre, row_norms = enclose_on_unit_ball(formula, 4, bits, inner_product)
    assert contains_value(enclosure, centre + row_norms) and contains_value(enclosure, centre - row_norms)
    assert formula in REPEATING or bits == 3 or (np.array([*map(get_radius, enclosure)]) < 1.001 * row_norms).all()


@pytest.mark.parametrize("formula", ["A @ (a * x)", "x @ B", "cumsum(x)"])
def test_overestimation_is_below_sqrt_dimension(formula):
    enclosure, centre, row_norms = enclose_on_unit_ball(formula, 45, 64, {"x_weights": [1 + i % 3 for i in range(45)]})
    assert contains_value(enclosure, centre + row_norms) and contains_value(enclosure, centre - row_norms)
    assert all(get_radius(ball) < 2.5 * row_norm for ball, row_norm in zip(enclosure, row_norms, strict=True))


@pytest.mark.parametrize("formula", TIGHT)
def test_enclosure_accounts_for_gram_matrix(formula):
    enclosure, centre, row_norms = enclose_on_unit_ball(formula, 4, 64, {"x_gram": (np.eye(4) - 0.24).tolist()})
    assert contains_value(enclosure, centre + row_norms) and contains_value(enclosure, centre - row_norms)


@pytest.mark.parametrize("weights", [[4], [4] + [1] * 39])
def test_deviation_of_a_large_matrix_is_its_weighted_row_norm(weights):
    problem = certlm.Problem(lambda x: np.ones((1, 40)) @ x, x0=[0] * 40, y_delta=[0], delta=1, x_weights=weights)
    instance, context = problem.instance, EvaluationContext(Arithmetic.BALL)
    (ball,) = bound_affine_deviations(context, instance.forward, instance.x, instance.x_space)[instance.forward]
    assert float(ball.rad()) ** 2 == pytest.approx(sum(1 / np.broadcast_to(weights, 40)))
