"""Each term of the rule for Hammerstein operators, against its formula, on two unknowns."""

import math

import numpy as np
import pytest
from flint import arb

from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses.rules import hammerstein
from certlm.errors import UndecidedError
from tests.core.hypotheses.rule_support import apply_rule, create_hypothesis_ball

pytestmark = pytest.mark.usefixtures("rule_precision")
GRAM, SUP_NORM, EXTENT = [[3, -2], [-2, 3]], math.sqrt(0.6), 0.25


def create_ball(forward, x0, gram=GRAM):
    return create_hypothesis_ball(forward, x0, EXTENT, data_size=len(x0), x_gram=gram)


def bound_log_derivative(forward, x0):
    ball = create_ball(forward, x0)
    edges = hammerstein._split_gram_matrix(ball, to_balls(np.ones(2)))
    return hammerstein._bound_log_derivative(ball, ball.instance.forward, ball.instance.x, np.arange(2), edges)


@pytest.mark.parametrize(("gram", "omitted"), [(GRAM, 0), ([[3, 1], [1, 3]], 9), ([[1, -2], [-2, 5]], 1)])
def test_norm_ratio_covers_positive_couplings_and_negative_row_sums(gram, omitted):
    edges = hammerstein._split_gram_matrix(create_ball("x", [0, 0], gram), to_balls(np.array([1.0, 2])))
    assert float(edges.norm_ratio) == pytest.approx(math.sqrt(1 + omitted))


def test_multiplier_bound_has_every_term(monkeypatch):
    monkeypatch.setattr(hammerstein, "_bound_log_derivative", lambda *_: (arb(1), arb(3), np.array([arb(5)])))
    variation = 3 * (math.sqrt(2) + 1.5 * EXTENT) + 5 * math.sqrt(2)
    exponent = 2 * SUP_NORM * EXTENT
    psi = 0.5 + exponent / 12
    bound = hammerstein._bound_multiplier(create_ball("x", [1, 2]), None, None, None)
    assert float(bound) == pytest.approx((1 + exponent * psi) * psi * (1 + SUP_NORM * variation))


@pytest.mark.parametrize("x0", [[1, 2], [-2, -1]])
def test_log_derivative_bounds_are_attained_at_an_endpoint(x0):
    """For g = u**2, l = 1 / u."""
    expected = 1 / (1 - SUP_NORM * EXTENT)
    L, lipschitz_bound, _ = bound_log_derivative("x**2", x0)
    assert expected <= L < 1.01 * expected
    assert expected**2 <= lipschitz_bound < 1.1 * expected**2


def test_log_derivative_bounds_cover_the_hull_of_an_edge():
    """For g = u + u**3 / 3, l = 2 u / (1 + u**2) has its maximum 1 at u = 1, and l'(0) = 2."""
    assert 1 <= bound_log_derivative("x + x**3 / 3", [0.1, 4])[0] < 3
    assert 2 <= bound_log_derivative("x + x**3 / 3", [0, 0])[1] < 2.2


@pytest.mark.parametrize(
    ("forward", "x0", "gram", "message"),
    [
        ("cumsum(x**2)", [0, 0], GRAM, "may vanish"),
        ("[[0, 0], [0, 0]] @ exp(x)", [0, 0], GRAM, "not proved injective"),
        ("cumsum(exp(x))", [0] * 34, 40 * np.eye(34) + 1, "too dense"),
    ],
)
def test_unmet_condition_is_undecided(forward, x0, gram, message):
    with pytest.raises(UndecidedError, match=message):
        apply_rule(hammerstein.bound_hammerstein, create_ball(forward, x0, gram))


def test_rule_applies_to_an_injective_matrix_with_more_rows_than_columns():
    ball = create_hypothesis_ball("[[1, 0], [1, 1], [0, 2]] @ exp(x)", [0, 0], EXTENT, data_size=3, x_gram=GRAM)
    assert SUP_NORM / 2 < apply_rule(hammerstein.bound_hammerstein, ball).c < 1
