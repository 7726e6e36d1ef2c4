"""Derived constants are close to the closed forms and bound the samples of an independent reference."""

import math

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.linear_solvers import SparsityPattern
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses.rules.linear_solve import _bound_inverse_columns
from certlm.modeling.problem import Problem
from certlm.search.witness_search import WitnessSearch
from tests.reference import Model, OutsideDomain, Unresolved
from tests.reference.random_problems import random_problem, random_structured_problem
from tests.support.problems import check_problem_hypotheses


def check_arguments(**arguments):
    return check_problem_hypotheses(Problem(**arguments))


def psi(z):
    return 1 / (1 - math.exp(-z)) - 1 / z


def create_arguments(forward, x0, x_true, data_size, radius, **options):
    noise = ["1e-8"] + [0] * (data_size - 1)
    common = {"delta": "1e-6", "sigma": "0.5", "tau": 5}
    return {"forward": forward, "x0": x0, "x_true": x_true, "noise": noise, "radius": radius, **common, **options}


def create_mesh_arguments(forward, x0, x_true, n, radius, weights, **constants):
    return create_arguments(forward, x0, x_true, n, radius, x_weights=weights, y_weights=weights, constants=constants)


def generate_closed_form_cases():
    yield "P1", create_arguments("exp(x)", [0], ["3/8"], 1, "0.38"), psi(1.52)
    yield "P2", create_arguments("x**2", [1], ["0.76"], 1, "0.245", domain="x > 0"), 1 / 1.02
    yield "P3", create_arguments("x[0] / x[1]", [1, 1], ["1.09", "0.88"], 1, "0.16", domain="x[1] > 0"), 1 / 0.68
    yield "P4", create_arguments("[x[0], x[1], x[0] * x[1]]", [0, 0], ["0.36", "0.27"], 3, "1/2"), 0.5
    for n in (8, 32, 200):
        k, t, w = f"arange(1, {n + 1})", f"(arange({n}) + 0.5) / {n}", f"1/{n}"
        P5 = create_arguments("x / k + 0.6 * sin(x / k)", "2 * k", "2 * k + 0.38 / k", n, "1/2", constants={"k": k})
        yield f"P5-{n}", P5, 0.75 * psi(1.5)
        A = f"1 / ({n} * (1 + outer(t, ones({n})) + t))"
        P6 = create_mesh_arguments(
            "1 / (1 + exp(-(A @ x)))", f"4 * ones({n})", "4 - 0.9 * (1 - t)", n, "0.53", w, t=t, A=A
        )
        yield f"P6-{n}", P6, psi(2.12 / 2**0.5) / 2**0.5
        forward = f"solve(laplacian({n}) + diag(x), 10 * ones({n - 1}))"
        P7 = create_mesh_arguments(forward, "0 * t", "6 * t * (1 - t)", n - 1, "1.1", w, t=f"arange(1, {n}) / {n}")
        yield f"P7-{n}", P7, 0.147 / 0.6766
        yield (
            f"P9-{n}",
            create_mesh_arguments(f"exp(cumsum(x) / {n})", "0 * t", "0.64 * (1 - t)", n, "0.38", w, t=t),
            psi(1.52),
        )
    for m in (8, 24):
        forward = f"solve(laplacian({m}, {m}) + diag(x), 20 * ones({(m - 1) ** 2}))"
        t, bump = f"arange(1, {m}) / {m}", "ravel(outer(t * (1 - t), t * (1 - t)))"
        P8 = create_mesh_arguments(forward, "0 * b", "32 * b", (m - 1) ** 2, "1.1", f"1/{m * m}", t=t, b=bump)
        yield f"P8-{m}", P8, 0.147 / 0.6766


@pytest.mark.parametrize("is_radius_automatic", [False, True])
@pytest.mark.parametrize(
    ("arguments", "c"), [pytest.param(*row[1:], id=row[0]) for row in generate_closed_form_cases()]
)
def test_all_hypotheses_are_proved_with_nearly_sharp_c(arguments, c, is_radius_automatic):
    result = check_arguments(**arguments | ({"radius": None} if is_radius_automatic else {}))
    assert {key: finding.verdict for key, finding in result.findings.items()} == dict.fromkeys(
        result.findings, "proved"
    )
    assert len(result.findings) == 5
    assert 0 < float(result.derived_c) <= 1.1 * c


@pytest.mark.parametrize("row", list(generate_closed_form_cases())[:4], ids=lambda row: row[0])
def test_derived_c_is_at_least_sharp_constant(row):
    assert float(check_arguments(**row[1]).derived_c) >= row[2]


@pytest.mark.parametrize("x_gram", ["h1_matrix", "mass_matrix"])
def test_constants_are_mesh_independent_in_gram_spaces(x_gram):
    def derive_constants(n):
        spaces = {"x_gram": f"{x_gram}(t)", "y_gram": "mass_matrix(t)", "constants": {"t": f"linspace(0, 1, {n})"}}
        result = check_arguments(**create_arguments(f"exp(cumsum(x) / {n})", "0 * t", "t / 20", n, "0.1", **spaces))
        return np.array([float(result.derived_M), float(result.derived_c)])

    assert (derive_constants(400) < 1.05 * derive_constants(40)).all()
    assert (derive_constants(400) < 2).all()


def test_constants_are_independent_of_working_precision():
    def derive_constants(bits):
        with use_precision(bits):
            result = check_arguments(
                **create_arguments("x[0] * exp(-x[1] * [0, 1, 2])", [1, 1], ["1.045", "0.94"], 3, None)
            )
        return result.radius, result.derived_M, result.derived_c

    assert derive_constants(20) == derive_constants(3000)
    assert all(isinstance(value, fmpq) for value in derive_constants(20))


@pytest.mark.parametrize("grid_shape", [(40,), (6, 7), (3, 4, 5)])
def test_inverse_column_norms_are_bounded(grid_shape):
    rng, n = np.random.default_rng(1), math.prod(grid_shape)
    grid_indices = np.indices(grid_shape).reshape(len(grid_shape), n).T
    neighbours = np.abs(grid_indices[:, None] - grid_indices).sum(axis=2) == 1
    matrix = np.diag(2 * len(grid_shape) + rng.uniform(0, 0.02, n)) - neighbours * rng.uniform(0.99, 1, (n, n))
    weights, (rows, columns) = rng.uniform(0.9, 1, n), np.nonzero(matrix)
    expected = weights @ np.linalg.inv(matrix) ** 2
    with use_precision(128):
        bounds = _bound_inverse_columns(
            SparsityPattern(n, rows, columns), to_balls(matrix[rows, columns]), to_balls(weights)
        ).astype(float)
    assert (bounds >= expected * (1 - 1e-9)).all()
    assert bounds.max() < 4 * expected.max()


def assert_constants_bound_samples(arguments, result, pair_count):
    model, rng = Model(arguments, 160), np.random.default_rng(0)
    to_mpf = lambda value: model.mp.mpf(int(value.p)) / int(value.q)  # noqa: E731

    def sample_point():
        direction = model.to_vector(list(rng.standard_normal(len(model.x0)) ** rng.choice([1, 3])))
        return model.x0 + direction * (
            2 * to_mpf(result.radius) * rng.choice([0.999, rng.random()]) / model.compute_x_norm(direction)
        )

    for pair in range(pair_count):
        x, z = sample_point(), sample_point()
        try:
            jacobian = model.evaluate(x)[1]
            ratio = model.compute_cone_ratio(x, z if pair % 2 else x + (z - x) / 100)
        except OutsideDomain, Unresolved:
            assert result.findings["domain"].verdict != "proved"
            continue
        if result.derived_M is not None and pair < 2:
            assert model.compute_operator_norm(jacobian) <= to_mpf(result.derived_M)
        if result.derived_c is not None:
            assert (
                ratio * to_mpf(result.radius) <= to_mpf(result.derived_c * result.radius) + 1e-25
            )  # the oracle's rounding


@pytest.mark.parametrize(
    ("create_random_arguments", "min_count"), [(random_structured_problem, 50), (random_problem, 15)]
)
def test_derived_constants_bound_sampled_pairs(create_random_arguments, min_count):
    derived_count = 0
    for seed in range(60):
        result = check_arguments(**(arguments := create_random_arguments(seed)))
        assert_constants_bound_samples(arguments, result, pair_count=4)
        derived_count += result.derived_c is not None
    assert derived_count >= min_count


@pytest.mark.parametrize(
    "forward",
    ["tanh(A @ x)", "exp(convolve(k, x)[:26] / 9)", "x / (3 + cumsum(x) / 9)", "solve(laplacian(27) + diag(k * x), k)"],
)
@pytest.mark.parametrize("gram", [False, True])
def test_derived_constants_bound_samples_in_high_dimension(forward, gram):
    rng, n = np.random.default_rng(2), 26
    band = (4 * np.eye(n) + np.eye(n, k=1) - np.eye(n, k=2)) / 8
    spaces = {"x_gram": (band + band.T).tolist(), "y_gram": (abs(band) + abs(band.T)).tolist()}
    arguments = {
        "forward": forward,
        "constants": {"A": (rng.standard_normal((n, n)) / 5).tolist(), "k": rng.uniform(0.5, 1, n).tolist()},
        "x0": [0.25] * n,
        "y_delta": [0] * n,
        "delta": 1,
        "radius": "0.2",
        **(spaces if gram else {"x_weights": rng.uniform(0.5, 2, n).tolist(), "y_weights": [3] * n}),
    }
    result = check_arguments(**arguments)
    assert result.derived_c is not None
    assert_constants_bound_samples(arguments, result, pair_count=1)


@pytest.mark.parametrize(
    ("forward", "rule"),
    [
        ("solve(4 * laplacian(14) / 196 + B @ diag(x) @ A, x)", "affine matrix"),
        ("cumsum(exp(x) + x**2)", "Hammerstein"),
    ],
)
def test_multiplier_rules_bound_samples(forward, rule):
    differences = np.diff(np.eye(13), axis=0)
    arguments = {
        "forward": forward,
        "constants": {"A": (np.eye(13) - np.eye(13, k=1)).tolist(), "B": (np.eye(13) - np.eye(13, k=-1)).tolist()},
        "x0": [1] * 13,
        "y_delta": [0] * 13,
        "delta": 1,
        "radius": "0.05",
        "x_gram": (16 * differences.T @ differences + np.eye(13) / 16).tolist(),
    }
    result = check_arguments(**arguments)
    assert rule in result.findings["cone"].reason
    assert_constants_bound_samples(arguments, result, pair_count=4)


@pytest.mark.parametrize("seed", range(60, 72))
def test_witness_search_cannot_refute_derived_constants(seed):
    result = check_arguments(**random_structured_problem(seed))
    with use_precision(128):
        search = WitnessSearch(result.instance, arb(2 * result.radius).lower())
        search.trials = 100
        assert search.find_norm_witness(arb(result.derived_M)) is None
        assert search.find_norm_witness(arb(result.derived_M) / 10) is not None
        assert result.affine or search.find_cone_pair(arb(result.derived_c)) is None
