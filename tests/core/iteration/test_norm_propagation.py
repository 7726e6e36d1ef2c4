"""Ellipsoid bounds cover the operator norms of the derivatives, and exceed them by a small factor only."""

from collections import defaultdict

import numpy as np
import pytest
from flint import arb

import certlm
from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import UNIT, create_filled_vector, to_balls
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.edge_form import EdgeDifference, EdgeDivergence, convert_to_edge_form
from certlm.core.graph.elementwise import Add
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear import Solve
from certlm.core.graph.node import DIRECTION, STATE, Arithmetic, Variable
from certlm.core.iteration.centred_form import EllipsoidVariation
from certlm.core.iteration.norm_propagation import (
    Ellipsoid,
    EnergyNorm,
    NormGraph,
    NormPropagator,
    _apply_squared_entries,
    _bound_dual_norm,
    _bound_reciprocals,
    create_energy_norm,
)
from tests.support.limbs import treat_problems_as_large
from tests.support.stepping import create_state_enclosure

SIZE = 40
GRADIENT = SIZE * (np.eye(SIZE, SIZE - 1) - np.eye(SIZE, SIZE - 1, -1))
GRID = np.arange(1, SIZE) / SIZE
IDENTITY, UPWIND = np.eye(SIZE - 1), GRADIENT[:-1]


def build_stiffness(coefficients):
    return GRADIENT.T @ np.diag(coefficients) @ GRADIENT


def solve_unit_source(matrix):
    return np.linalg.solve(matrix, np.ones(SIZE - 1))


def solve_twice(x):
    return solve_unit_source(build_stiffness(x) + np.diag(50 * solve_unit_source(build_stiffness(x))))


MODELS = {  # each with the largest accepted overestimate
    "diffusion": (lambda x: solve_unit_source(build_stiffness(x)), 50),
    "negative definite": (lambda x: solve_unit_source(-build_stiffness(np.exp(x)))[::3], 200),
    "indefinite diffusion": (lambda x: solve_unit_source(build_stiffness(x) - np.diag(25 * x[1:])), 600),
    "convection": (lambda x: solve_unit_source(build_stiffness(x) + np.diag(x[1:]) @ UPWIND), 1000),
    "variable source": (lambda x: np.linalg.solve(build_stiffness(x), x[1:] * x[0]) ** 2, 150),
    "dense observation": (
        lambda x: np.cos(GRID[:5, None] * GRID) @ np.cumsum(solve_unit_source(build_stiffness(x))),
        64,
    ),
    "nested": (solve_twice, 700),
    "mixed signs": (
        lambda x: solve_unit_source(np.diag(x[1:]) @ (UPWIND / SIZE * np.sin(9 * GRID)) + 4 * IDENTITY),
        100,
    ),
    "helmholtz": (lambda x: solve_unit_source(GRADIENT.T @ GRADIENT + np.diag(x[1:] - 25)), 3),
    "nonlinear potential": (lambda x: solve_unit_source(GRADIENT.T @ GRADIENT + np.diag(x[1:] * x[:-1] - 60)), 8),
}
SPACES = {
    "euclidean": {},
    "weighted": {"x_weights": np.linspace(2e3, 3e3, SIZE), "y_weights": 1e-5},
    "gram": {"x_gram": 3 * np.eye(SIZE) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1)},
}


def compute_derivative_matrices(graphs, x, g, w):
    """T, F''[g, .] and the Hessian for w, in binary64, from the graphs that do not use the edge form."""
    instance = graphs.instance
    context = EvaluationContext(Arithmetic.FLOAT).bind_variables({instance.x: x})
    return [
        np.column_stack(
            [context.bind_variables({instance.v: d, graphs.g: g, instance.w: w})[node] for d in np.eye(SIZE)]
        )
        for node in (graphs.derivative, graphs.mixed_derivative, graphs.hessian_product, graphs.second_derivative)
    ]


@pytest.mark.parametrize("uses_limbs", [False, True], ids=["flint", "limbs"])
@pytest.mark.parametrize(
    ("model", "space"), [*((name, "euclidean") for name in MODELS), ("diffusion", "weighted"), ("diffusion", "gram")]
)
def test_bounds_cover_the_operator_norms(model, space, uses_limbs):
    (forward, max_ratio), options, x = MODELS[model], SPACES[space], 1 + np.sin(np.arange(SIZE) / 7) / 4
    y = forward(x)
    g, w = np.cos(np.arange(SIZE) / 9), np.sin(3 * np.linspace(0, 1, len(y)))
    with treat_problems_as_large(), use_limbs(uses_limbs), use_precision(128):
        state = create_state_enclosure({"forward": forward, "x0": x, "y_delta": y, "delta": 1, **options}, 2.0**-60)
        variation = state.on_ball.variation
        bounds = [
            variation.bound_derivative(),
            variation.bound_image(create_filled_vector(len(y)), to_balls(g), arb(2)) / 2,
            variation.bound_defect(create_filled_vector(SIZE), to_balls(w), arb(2)) / 2,
        ]
        curvature = variation.bound_curvature()
    gram = options.get("x_gram", np.eye(SIZE) * options.get("x_weights", 1))
    x_scale, y_scale = np.linalg.inv(np.linalg.cholesky(gram)).T, np.sqrt(options.get("y_weights", 1))
    jacobian, mixed, hessian, curvatures = compute_derivative_matrices(state.model.graphs, x, g, w)
    matrices = y_scale * jacobian @ x_scale, y_scale * mixed @ x_scale, x_scale.T @ hessian @ x_scale
    assert isinstance(variation, EllipsoidVariation)
    for bound, matrix in zip(bounds, matrices, strict=True):
        assert 1 <= float(bound) / np.linalg.norm(matrix, 2) < max_ratio
    max_curvature = (y_scale * np.linalg.norm(curvatures, axis=0) / gram.diagonal()).max()  # along coordinates
    assert 1 <= float(curvature) / max_curvature < 1000 * max_ratio


def test_edge_form_has_the_same_derivatives():
    x, rng = 1 + np.sin(np.arange(SIZE)) / 4, np.random.default_rng(0)
    for forward, _ in MODELS.values():
        arguments = {"forward": forward, "x0": x, "y_delta": forward(x), "delta": 1}
        with treat_problems_as_large(), use_precision(128):
            graphs = create_state_enclosure(arguments, 0).model.graphs
            instance = graphs.instance
            directions = {node: to_balls(rng.normal(size=node.size)) for node in (instance.v, instance.w, graphs.g)}
            context = EvaluationContext(Arithmetic.BALL).bind_variables({instance.x: to_balls(x)})
            context = context.bind_variables(directions)
            for name, graph in graphs.norm_graphs._asdict().items():
                difference = context[graph.root] - context[getattr(graphs, name)]
                assert all(ball.contains(0) and ball.rad() < 1e-15 for ball in difference)


def test_energy_norm_needs_weights_of_one_sign():
    with use_precision(64):
        row_sums = to_balls(np.array([-3.0, 0, 5]))
        assert create_energy_norm(to_balls(np.array([1.0, -1])), row_sums, arb(2)) is None
        norm = create_energy_norm(to_balls(np.array([1.0, 4])), row_sums, arb(2))
        assert 7.5 <= norm.gain < 7.501
        assert np.allclose(norm.inverse_row_sums.astype(float), [4, 1 / 3.25, 1 / 8.25])
        assert _bound_reciprocals(create_filled_vector(1, 4 + UNIT))[0] > 0.3333
        assert _bound_reciprocals(create_filled_vector(1, 4 + 3 * UNIT)) is None


def test_diffusion_run_loses_few_bits_and_is_audited(tmp_path):
    forward, x_true = MODELS["diffusion"][0], 1 + np.sin(np.linspace(0, np.pi, SIZE)) ** 2 / 2
    run = certlm.solve(certlm.Problem(forward, x0=np.ones(SIZE), y_delta=forward(x_true), delta=1e-3, sigma=0.5))
    steps = run.outcome.steps
    assert run.status == "discrepancy" and len(steps) > 3
    assert steps[-1].error < steps[1].error * 2 ** (8 * (len(steps) - 2))
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"


def create_path_solve():
    """A solve in edge form on the path 0 - 1 - 2, whose right side is a direction."""
    term = Variable("x", 2, STATE), np.array([0, 1]), np.array([1, 2])
    return convert_to_edge_form(Solve(Variable("v", 3, DIRECTION), False, (term,)))[0]


def test_norms_are_rounded_up():
    ones = create_filled_vector(1, arb(1))
    with use_precision(8):
        norms = [Ellipsoid(ones, scale).bound_norm().fmpq() for scale in (arb(3), arb(2, 1))]
        gain = create_energy_norm(ones, ones, arb(2, 1)).gain
    assert all(3 <= norm**2 < 4 for norm in norms)
    assert 2.5 <= gain < 3


@pytest.mark.parametrize(("constant", "expected"), [(0, True), (1, False)])
def test_sum_with_a_constant_has_an_ellipsoid_only_if_that_is_zero(constant, expected):
    direction = Variable("v", 1, DIRECTION)
    assert NormGraph(Add(direction, create_scalar(constant)), direction).is_supported == expected


def test_edge_difference_adds_the_squares_of_both_endpoints():
    solve = create_path_solve()
    squares, column_count = _apply_squared_entries(EdgeDifference(solve, solve.form), np.array([1, 2, 4]), None)
    assert (squares.tolist(), column_count) == ([3, 6], 2)


def test_dual_norm_adds_the_flux_and_the_source():
    solve, flux = create_path_solve(), Variable("flux", 2, DIRECTION)
    source, divergence = solve.inputs[0], EdgeDivergence(flux, solve.form)
    ellipsoids = {node: Ellipsoid(create_filled_vector(node.size, arb(1))) for node in (source, flux, divergence)}
    norm = EnergyNorm(create_filled_vector(2, arb(4)), create_filled_vector(3, arb(9)), arb(1))
    assert _bound_dual_norm(Add(divergence, source), solve.form, norm, ellipsoids) == 2 + 3


def test_energy_uses_the_upper_bounds_on_the_inverse_and_on_the_gain(monkeypatch):
    solve, ones, inverse_norms = create_path_solve(), create_filled_vector(3, arb(1)), []
    monkeypatch.setattr(NormPropagator, "_get_inverse_scales", lambda *_: (ones, 2 * ones))
    monkeypatch.setattr(
        "certlm.core.iteration.norm_propagation.create_energy_norm",
        lambda *arguments: inverse_norms.append(arguments[2]) or EnergyNorm(ones, ones, arb(2, 1)),
    )
    with use_precision(8):
        result = NormPropagator(defaultdict(int), None)._enclose_solution(solve, {solve.inputs[0]: Ellipsoid(ones)})
    assert 2 <= inverse_norms[0].fmpq() ** 2 < 3
    assert 9 <= result.scale.upper() < 10
