"""The code path of large problems: the centred form, on FLINT and on limbs."""

import random

import numpy as np
import pytest
import scipy.sparse
from flint import arb

import certlm
from certlm.cli.main import main
from certlm.core.arithmetic.limbs.vector import LimbVector, use_limbs
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import create_filled_vector, to_balls
from certlm.core.iteration.state import CentredLinearization, can_use_limbs
from certlm.core.iteration.step_check import check_step
from certlm.errors import UndecidedError
from tests import reference
from tests.core.iteration.test_step_check import assert_step_encloses, parametrize_problems
from tests.soundness.campaign import check_seed
from tests.soundness.containment import contains_value, get_midpoints
from tests.support.limbs import treat_problems_as_large
from tests.support.stepping import create_candidate, create_state_enclosure, sample_points


@pytest.fixture(params=[False, True], ids=["flint", "limbs"])
def centred_form(request):
    with treat_problems_as_large(), use_limbs(request.param), use_precision(128):
        yield


@parametrize_problems
@pytest.mark.parametrize(("rho", "candidate_error"), [(1e-4, 0), (1e-30, 1e-3)])
def test_step_encloses_all_points_of_wide_enclosure(centred_form, arguments, rho, candidate_error):
    rng, model = random.Random(1), reference.Model(arguments, 512)
    state = create_state_enclosure(arguments, rho)
    step = check_step(state, create_candidate(arguments, state, rng, candidate_error, candidate_error), 0)
    points = list(sample_points(state.enclosure, model, rng, 2))
    assert isinstance(state.on_ball, CentredLinearization)
    assert step.meets_tolerance(arb(0.25))
    assert_step_encloses(arguments, step, points)
    for point in points:
        residual = model.to_vector(arguments["y_delta"]) - model.evaluate(point)[0]
        assert contains_value(step.residual, model.compute_y_norm(residual))
        assert contains_value(list(state.on_ball.residual), residual)


@parametrize_problems
def test_distant_candidate_is_rejected(centred_form, arguments):
    state = create_state_enclosure(arguments, 1e-20)
    candidate = create_candidate(arguments, state, random.Random(1))
    with pytest.raises(UndecidedError):
        check_step(state, candidate._replace(alpha=(candidate.alpha * 3).mid()), 0)


@pytest.mark.parametrize("seed", range(4))
def test_schur_test_bounds_the_operator_norms(centred_form, seed):
    """F = A (x * x) / 2 has the constant second derivative F''[g, d] = A (g * d)."""
    rng, size = np.random.default_rng(seed), 30
    matrix = np.eye(size) + 0.1 * np.eye(size, k=1) * rng.choice([-1, 1], size)
    x_weights, y_weights, g, s = rng.uniform(0.9, 1.1, (4, size)) * 10.0 ** rng.integers(-3, 4, (4, 1))
    arguments = {"x0": np.ones(size), "y_delta": np.zeros(size), "x_weights": x_weights, "y_weights": y_weights}
    state = create_state_enclosure({"forward": lambda x: matrix @ (x * x) / 2, "delta": 1, **arguments}, 2.0**-20)
    variation, zeros = state.on_ball.variation, create_filled_vector(size)
    image_norm = np.linalg.norm(np.sqrt(y_weights)[:, None] * matrix * g / np.sqrt(x_weights), 2)
    hessian_norm = np.abs(s @ matrix / x_weights).max()
    assert 1 - 1e-12 < variation.bound_image(zeros, to_balls(g), arb(2)) / (2 * image_norm) < 1.3
    assert 1 - 1e-12 < variation.bound_defect(zeros, to_balls(s), arb(2)) / (2 * hessian_norm) < 1.3


@pytest.mark.parametrize("seed", [2, 4, 5])
def test_run_in_limbs_matches_reference(seed):
    with treat_problems_as_large(is_matrix_free=seed % 5 > 0):
        assert check_seed(seed)["default settings: steps compared"]


SIZE = 400
GRID = (np.arange(SIZE) + 0.5) / SIZE
STENCIL = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIZE, SIZE)) * SIZE**2
KERNEL = np.minimum(GRID[::4, None], GRID) / SIZE
LARGE_PROBLEMS = {
    "dense": (lambda x: np.sin(KERNEL @ x), np.zeros(SIZE)),
    "sparse": (lambda x: np.exp(abs(STENCIL) @ x / SIZE**2), np.zeros(SIZE)),
    "solve": (lambda x: np.linalg.solve(STENCIL.toarray() + np.diag(x), np.ones(SIZE)), np.zeros(SIZE)),
    "long data": (lambda x: x[0] / (2 + x[1] * GRID), np.array([1.0, 0.5])),
}


@pytest.fixture
def always_limbs(monkeypatch):
    monkeypatch.setattr("certlm.core.graph.limb_cost._MIN_SAVING", -(10**9))


def test_limbs_are_chosen_only_where_conversions_do_not_dominate():
    def create_instance(forward, size):
        return certlm.Problem(forward=forward, x0=np.ones(size), y_delta=forward(np.ones(size)), delta=1).instance

    assert can_use_limbs(create_instance(np.exp, 5000), 100)
    assert not can_use_limbs(create_instance(np.exp, 5000), 1000)
    assert not can_use_limbs(create_instance(np.exp, 500), 100)
    assert not can_use_limbs(create_instance(np.arctan, 5000), 100)


def create_large_problem(name):
    forward, x0 = LARGE_PROBLEMS[name]
    return certlm.Problem(forward=forward, x0=x0, y_delta=forward(x0 + 0.125), delta=1e-9, max_steps=3)


@pytest.mark.parametrize("name", LARGE_PROBLEMS)
def test_certificate_from_limbs_is_proved_on_flint(always_limbs, name, tmp_path):
    run = certlm.solve(create_large_problem(name))
    certlm.write_certificate(run, tmp_path / "run.cert")
    audit = certlm.audit(tmp_path / "run.cert")
    assert run.outcome.uses_limbs and run.index == 3
    assert audit.verdict == "proved" and not audit.run.outcome.uses_limbs
    assert not isinstance(audit.run.outcome.model.y_delta, LimbVector)


def test_arithmetic_option_selects_the_storage(always_limbs, tmp_path, capsys):
    problem, path = create_large_problem("dense"), str(tmp_path / "run.cert")
    run, flint_run = certlm.solve(problem), certlm.solve(problem, arithmetic="flint")
    assert not flint_run.outcome.uses_limbs
    assert all(first.overlaps(second) for first, second in zip(run.x.balls, flint_run.x.balls, strict=True))
    assert np.allclose(get_midpoints(list(run.x.balls)).astype(float), np.asarray(flint_run.x), rtol=1e-14, atol=0)
    certlm.write_certificate(run, path)
    audit = certlm.audit(path, arithmetic="auto")
    assert audit.verdict == "proved" and audit.run.outcome.uses_limbs
    assert main(["audit", path, "--arithmetic", "limb"]) == 2
    assert "arithmetic must be 'auto' or 'flint'" in capsys.readouterr().err


def test_flint_decides_what_a_common_exponent_cannot(always_limbs):
    scales = np.ldexp(1.0, -1000 * (np.arange(SIZE) % 2))
    problem = certlm.Problem(
        forward=lambda x: np.log(scales * x), x0=np.ones(SIZE), y_delta=np.log(scales * 1.1), delta=1e-9, max_steps=2
    )
    for settings in ({}, {"precision": 100, "max_precision": 100}):
        run = certlm.solve(problem, **settings)
        assert (run.status, run.outcome.uses_limbs) == ("budget-exhausted", False)
