"""The step check with factored partial derivatives, and with Lipschitz constants from a region."""

import random
from unittest.mock import Mock

import numpy as np
import pytest
from flint import arb, arb_mat, fmpq

import certlm
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import UNIT
from certlm.core.iteration import regions
from certlm.core.iteration.dense_form import FactoredLinearization, MomentLinearization, RegionBounds
from certlm.core.iteration.ellipsoid import enclose_step_jacobian
from certlm.core.iteration.regions import EvaluationPlan, PartialGraphs, Region
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import check_step
from certlm.errors import OutsideDomainError, UndecidedError
from tests import reference
from tests.core.iteration.test_ellipsoid import compute_difference_quotient
from tests.core.iteration.test_step_check import assert_step_encloses
from tests.soundness.containment import contains_value, get_midpoints, to_exact_ball, to_exact_balls
from tests.support.stepping import (
    COMMON_ARGUMENTS,
    PROBLEMS,
    compute_reference_step,
    create_candidate,
    create_state_enclosure,
    sample_points,
)

FIT = COMMON_ARGUMENTS | {
    "forward": "x[0] * exp(-x[1] * t) / (1 + x[2] * t)",
    "constants": {"t": [0, "0.5", 1, 2, 3]},
    "x0": [1, "0.5", "0.25"],
    "y_delta": [2, "1.2", "0.75", "0.3", "0.125"],
    "y_weights": [1, 2, 3, 4, 5],
}
CUBE = COMMON_ARGUMENTS | {"forward": "x**3", "x0": [2], "y_delta": [-1], "x_weights": ["0.25"]}
MOMENT_DATA = FIT | {
    "constants": {"t": [0, "0.125", "0.25", "0.375", "0.5", "0.625", "0.75"]},
    "x0": [1, "0.5", "0.25", "0.5", "0.125"],
    "y_delta": ["1.5", "1.55", "1.6", "1.7", "1.75", "1.85", 2],
    "y_weights": ["0.1", "0.2", "0.3", "0.1", "0.2", "0.3", "0.4"],
}
MOMENT_PROBLEMS = {
    "rational": MOMENT_DATA | {"forward": "(x[0] + x[1] * t + x[2] * t**2) / (1 + x[3] * t + x[4] * t**2)"},
    "polynomial": MOMENT_DATA | {"forward": "x[0] + x[1] * t + x[2] * t**2 + x[3] * t**3 + x[4] * t**4"},
}
ALL_PROBLEMS = PROBLEMS | {"fit": FIT} | MOMENT_PROBLEMS
parametrize_problems = pytest.mark.parametrize("arguments", ALL_PROBLEMS.values(), ids=ALL_PROBLEMS)
parametrize_forms = pytest.mark.parametrize("has_region", [True, False])


def create_planned_state(arguments, radius, width):
    """The region has the half-width `width` in each element. There is none if `width` is None."""
    state = create_state_enclosure(arguments, radius)
    graphs, centre = PartialGraphs(state.model.fused), state.enclosure.centre
    region = None if width is None else Region(state.model, graphs, centre + UNIT * width, arb("inf"))
    return linearize_state(state.model, state.enclosure, EvaluationPlan(graphs, region))


@parametrize_problems
@parametrize_forms
@pytest.mark.parametrize(("bits", "radius"), [(30, 1e-5), (400, 1e-80)])
def test_steps_enclose_sampled_points(arguments, has_region, bits, radius):
    rng = random.Random(0)
    with use_precision(bits):
        state = create_planned_state(arguments, radius, 0.05 if has_region else None)
        assert isinstance(state.on_ball.bounds, RegionBounds if has_region else FactoredLinearization)
        step = check_step(state, create_candidate(arguments, state, rng, radius), 0)
        points = list(sample_points(state.enclosure, reference.Model(arguments, 512), rng, 1))
        assert_step_encloses(arguments, step, points)
        assert step.next_state.radius < 1000 * radius


@parametrize_problems
@parametrize_forms
@pytest.mark.parametrize("bits", [24, 200])
def test_bounds_hold_at_the_edge_of_a_wide_ball(arguments, has_region, bits):
    with use_precision(bits):
        state = create_planned_state(arguments, 0.02, 0.07 if has_region else None)
        assert isinstance(state.on_ball.bounds, RegionBounds) == has_region
        h = to_exact_balls(compute_reference_step(arguments, get_midpoints(state.enclosure.centre)).h)
        actual, curvature = state.on_ball.bounds.enclose_second_order_terms(h), state.on_ball.bound_curvature()
    with use_precision(400):
        for x in sample_points(state.enclosure, reference.Model(arguments, 512), random.Random(1), 2):
            point, centre = (create_state_enclosure(arguments, 0, z).on_ball for z in (to_exact_balls(x), None))
            expected, Y = point.enclose_second_order_terms(h), point.model.Y
            assert actual.pairs == expected.pairs
            assert actual.products.contains(expected.products.mid())
            assert actual.second_products.contains(expected.second_products.mid())
            assert all(ball.contains(value.mid()) for ball, value in zip(actual.along_s, expected.along_s, strict=True))
            assert not Y.norm(point.context, point.residual - centre.residual) > state.on_ball.moved
            change = Y.norm(point.context, point.apply(h) - centre.apply(h)) / point.model.X.norm(point.context, h)
            assert not change > curvature.abs_upper() * state.enclosure.radius
    assert all(entry.rad() < 20 for entry in actual.products.entries())


@pytest.mark.parametrize("bits", [16, 64])
def test_constants_of_a_cube_are_attained_at_the_edge(bits):
    """On [2 - 1/64, 2 + 1/64], where a unit vector has the element 2: r = -1 - x^3, T = 3 x^2 and F'' = 6 x."""
    with use_precision(bits):
        region = create_planned_state(CUBE, 1e-9, 1 / 64).on_ball.bounds.region
    x = fmpq(129, 64)
    norms, slopes = [3 * x**2, 1 + x**3, 6 * x], [12 * x, 6 * x**2, fmpq(12)]
    products = [[slopes[i] * norms[j] + norms[i] * slopes[j] for j in range(3)] for i in range(2)]
    rows = [
        left + right for left, right in zip(region.variation.tolist(), region.second_variation.tolist(), strict=True)
    ]
    actual = [region.slope, region.curvature, *arb_mat(rows).entries()]
    for ball, expected in zip(actual, [slopes[1], 2 * slopes[0], *products[0], *products[1]], strict=True):
        assert expected <= ball.abs_upper().fmpq() < expected * fmpq(101, 100)


@parametrize_problems
@parametrize_forms
def test_step_jacobian_contains_difference_quotient(arguments, has_region):
    with use_precision(200):
        state = create_planned_state(arguments, 1e-20, 0.05 if has_region else None)
        alpha, h, _ = compute_reference_step(arguments, point := get_midpoints(state.enclosure.centre))
        actual = enclose_step_jacobian(state.on_ball.bounds, to_exact_balls(h), to_exact_ball(alpha) + UNIT * 1e-20)
    for ball, expected in zip(actual.entries(), compute_difference_quotient(arguments, point).flat, strict=True):
        assert contains_value(ball, expected) and ball.rad() < 1e-12


@pytest.mark.parametrize("arguments", MOMENT_PROBLEMS.values(), ids=MOMENT_PROBLEMS)
def test_moments_equal_the_products_of_the_basis_matrices(arguments):
    with use_precision(200):
        actual = create_planned_state(arguments, 1e-40, None).at_centre
        assert isinstance(actual, MomentLinearization)
        expected = FactoredLinearization(actual.model, actual.context, PartialGraphs(actual.instance))
        differences = [
            *(actual.products - expected.products).entries(),
            *(actual.compute_second_products() - expected.compute_second_products()).entries(),
            actual.bound_curvature() - expected.bound_curvature(),
        ]
    assert all(abs(difference) < 1e-45 for difference in differences)


@pytest.mark.parametrize("bits", [16, 64])
@pytest.mark.parametrize(("forward", "expected"), [("x**3", 24 * 2.125), ("exp(x) * x", 4 * 4.125 * np.exp(2.125))])
def test_factored_curvature_is_attained_at_the_edge(bits, forward, expected):
    """The ball is [2 - 1/8, 2 + 1/8], and a unit vector has the element 2, so K is 4 F''(2.125)."""
    with use_precision(bits):
        actual = create_planned_state(CUBE | {"forward": forward}, 1 / 16, None).on_ball.bound_curvature().abs_upper()
    assert expected <= actual < 1.02 * expected


def test_region_that_does_not_contain_the_ball_is_ignored():
    with use_precision(64):
        assert isinstance(create_planned_state(CUBE, 0.03, 0.061).on_ball.bounds, RegionBounds)
        assert isinstance(create_planned_state(CUBE, 0.03, 0.059).on_ball.bounds, FactoredLinearization)


@pytest.mark.parametrize("change", [{"forward": "1 / (x - 1.5)"}, {"domain": "x > 1.5"}])
def test_region_that_leaves_the_domain_is_rejected(change):
    with use_precision(64):
        assert isinstance(create_planned_state(CUBE | change, 1e-9, 0.25).on_ball.bounds, RegionBounds)
        with pytest.raises((UndecidedError, OutsideDomainError)):
            create_planned_state(CUBE | change, 1e-9, 0.75)


def test_long_run_shares_few_regions_and_passes_its_audit(monkeypatch, tmp_path):
    boxes = []
    monkeypatch.setattr(regions, "Region", lambda *values: boxes.append(values[2]) or Region(*values))
    arguments = FIT | {"sigma": "0.99", "max_steps": 100}
    run = certlm.solve(certlm.Problem(**arguments))
    assert run.index == 100 and 1 <= len(boxes) <= 10
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"


def test_rough_region_does_not_prevent_a_proof(monkeypatch):
    """A box around the position of this narrow peak overestimates F by thousands of bits."""
    t = np.arange(440, 460)
    y_delta = 2 * np.exp(-((t - 451) ** 2) / 4)
    formula = "x[0] * exp(-((t - x[1]) / x[2])**2)"
    problem = certlm.Problem(
        formula, x0=[1, 450, "2.5"], y_delta=y_delta, delta=0.01, sigma="0.8", tau=2, constants={"t": t}
    )
    assert certlm.solve(problem, max_precision=256).status == "discrepancy"
    monkeypatch.setattr(regions, "_MAX_NORM_RATIO", arb((1, 2**40)))
    monkeypatch.setattr(regions, "_MAX_THIRD_ORDER_RATIO", arb((1, 2**40)))
    assert certlm.solve(problem, max_precision=256).status == "solve-unverified"


def test_region_bounds_follow_their_formulas():
    """On [0, 1], every derivative of exp is at most e, and the residual 10 - exp(x) is at most 9."""
    e, arguments = np.e, COMMON_ARGUMENTS | {"forward": "exp(x)", "x0": ["0.5"], "y_delta": [10]}
    with use_precision(64):
        state = create_state_enclosure(arguments, 0)
        model, box = state.model, np.array([arb(0.5, 0.5)])
        region = Region(model, graphs := PartialGraphs(model.fused), box, arb(3))
        centre = FactoredLinearization(model, state.at_centre.context, graphs)
        terms = RegionBounds(centre, region, arb(0.25)).enclose_second_order_terms(np.array([arb(0)]))
        with pytest.raises(UndecidedError, match="varies too much"):
            Region(model, graphs, box, arb(2))
    balls = terms.products.entries() + terms.second_products.entries()
    column, residual, mixed_variation = e**0.5, 10 - e**0.5, e * (9 + e)
    midpoints = [e, column * residual, column * residual, residual**2, e, column * residual]
    variations = [2 * e * e, mixed_variation, mixed_variation, 18 * e, 2 * e * e, mixed_variation]
    assert list(map(float, balls)) == pytest.approx(midpoints)
    assert [4 * float(ball.rad()) for ball in balls] == pytest.approx(variations, rel=1e-3)
    assert [float(region.slope), float(region.curvature)] == pytest.approx([e, e], rel=1e-3)


def test_factored_second_partials_match_their_closed_form():
    """The mixed partial t exp(x[1] t) is a multiple of a column of T, and x[0] t**2 exp(x[1] t) is not."""
    t = np.array([1.0, 2, 3])
    arguments = {"forward": "x[0] * exp(x[1] * t)", "constants": {"t": t}, "x0": [5, 0], "y_delta": [1, 2, 4]}
    with use_precision(64):
        state = create_state_enclosure(COMMON_ARGUMENTS | arguments, 0)
        point = FactoredLinearization(state.model, state.at_centre.context, PartialGraphs(state.model.fused))
        products, curvature = point.compute_second_products(), point.enclose_curvature()
    expected = np.array([np.ones(3), 5 * t, [-4, -3, -1]]) @ np.array([t, 5 * t * t]).T
    assert np.array(products.tolist(), float) == pytest.approx(expected)
    assert [float(ball.rad()) for ball in curvature] == pytest.approx(2 * t + 5 * t * t)


def test_factored_curvature_uses_the_upper_endpoints_of_the_squared_norms():
    point = Mock(_first_count=0, _second_coefficients=(arb_mat(0, 1), arb_mat([[3]])))
    point.model.unit_box, point._graphs.pairs = [UNIT], [(0, 0)]
    point._compute_additional_squares.return_value = [arb(2, 2)]
    assert 6 <= FactoredLinearization.bound_curvature(point) < 6.01
