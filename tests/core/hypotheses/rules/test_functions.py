"""Each term of the rules on H1(0, 1), against its formula, on the ball of radius 1/2 around x0 = 1 + t."""

import math

import pytest
from flint import arb

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.hypotheses.ball import ConeBounds
from certlm.core.hypotheses.norms import INFINITY
from certlm.core.hypotheses.rules.functions import FunctionRules, ScalarBounds, bound_weighted_mean
from certlm.core.spaces.functions.nodes import Embedding

EXTENT, KAPPA = 0.5, math.tanh(1) ** -0.5
MINIMUM, MAXIMUM, STATE_SLOPE = 1 - KAPPA * EXTENT, 2 + KAPPA * EXTENT, 1 + EXTENT


@pytest.fixture(autouse=True)
def use_single_precision():
    with use_precision(32):
        yield


def create_rules(forward, x0="1 + t"):
    problem = certlm.Problem(forward, space="functions", x_norm="H1", x0=x0, y_delta=0, delta=1)
    return FunctionRules(problem.instance, arb(EXTENT))


def bound_scalar_function(forward):
    rules = create_rules(forward)
    return rules.bound_scalar_function(rules.instance.forward, Embedding(rules.partition, rules.instance.x))


def compute_weighted_mean(y):
    return 1 / (1 - math.exp(-y)) - 1 / y


def test_weighted_mean_is_bounded_tightly():
    assert 1 <= bound_weighted_mean(arb(2)) / compute_weighted_mean(2) < 1.001


@pytest.mark.parametrize("power", [2, 3])
def test_scalar_bounds_are_attained_at_the_ends_of_the_range(power):
    bounds = bound_scalar_function(f"x**{power}")
    expected = power * MAXIMUM ** (power - 1), (power - 1) / MINIMUM, (power - 1) / MINIMUM**2
    assert all(value <= bound < 1.2 * value for bound, value in zip(bounds, expected, strict=True))


@pytest.mark.parametrize("forward", ["(1 + t) * x", "(t - 2) * x"])
def test_function_of_t_is_replaced_by_its_range(forward):
    bounds = bound_scalar_function(forward)
    assert 2 <= bounds.slope < 2.01
    assert bounds.log_curvature == INFINITY


def test_hammerstein_constant_has_every_term(monkeypatch):
    monkeypatch.setattr(FunctionRules, "bound_scalar_function", lambda *_: ScalarBounds(arb(1), arb(2), arb(3)))
    exponent = 2 * KAPPA * 2 * EXTENT
    mean = compute_weighted_mean(exponent)
    expected = mean * (2 * KAPPA + (1 + exponent * mean) * (2 + 3 * KAPPA * STATE_SLOPE))
    assert float(create_rules("3 * cumulative_integral(x**2)").bound_hammerstein().c) == pytest.approx(expected)
    assert create_rules("t * cumulative_integral(x**2)").bound_hammerstein() is None


@pytest.mark.parametrize("x0", ["1 + t", "-1 - t"])
def test_groundwater_constant_has_every_term(monkeypatch, x0):
    monkeypatch.setattr(FunctionRules, "bound_green_norm", lambda _, __, row: arb((2, 3)[row]))
    monkeypatch.setattr(FunctionRules, "bound_derivative", lambda *_: arb(1))
    monkeypatch.setattr("certlm.core.spaces.functions.nodes.solve_two_point", lambda b, *_: b)
    expected = (3 * (1 + KAPPA * STATE_SLOPE / MINIMUM) + KAPPA * (1 + 5 * 2)) / MINIMUM
    assert 1 <= create_rules("solve_dirichlet(x, 5, 1)", x0).bound_groundwater().c / expected < 1.001


@pytest.mark.parametrize(
    "forward", ["solve_dirichlet(x, x, 1)", "solve_dirichlet(x, 1, x)", "solve_dirichlet(x, x, x)"]
)
def test_groundwater_rule_needs_a_constant_potential_and_source(forward):
    assert create_rules(forward).bound_groundwater() is None


@pytest.mark.parametrize(
    ("arguments", "expected"), [("1, x, 1", True), ("x, x, 1", False), ("1, x, x", False), ("x, x, x", False)]
)
def test_potential_rule_needs_a_constant_coefficient_and_source(monkeypatch, arguments, expected):
    monkeypatch.setattr(FunctionRules, "bound_green_norm", lambda *_: arb(1))
    monkeypatch.setattr(FunctionRules, "bound_by_enclosure", lambda _: ConeBounds(arb(1), INFINITY, ""))
    assert (create_rules(f"solve_dirichlet({arguments})").bound_potential() is not None) == expected
