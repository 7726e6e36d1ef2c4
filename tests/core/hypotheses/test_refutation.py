"""Refutation for every c and r, the bounds on c, and the domain and noise cases that need an argument of their own."""

import json
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from flint import arb, fmpq

import certlm
from benchmarks import nist, theory_problems
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.hypotheses import check_hypotheses
from certlm.core.hypotheses.witnesses import bound_cone_ratio, validate_witness
from certlm.search.witness_search import find_witnesses
from tests.support.problems import check_problem_hypotheses

SETTINGS = {"delta": "1e-6", "sigma": "0.5", "tau": 5}  # c_limit = 1 / (4 e0)
EXP = SETTINGS | {"forward": "exp(x)", "x0": 0, "x_true": 1, "noise": 0}
SEQUENCE = SETTINGS | {"forward": "2**-k * (exp(x) - 1)", "space": "l2", "x0": "0", "x_true": "0.29 / k", "noise": "0"}
requires_nist = pytest.mark.skipif(not nist.get_data_directory().is_dir(), reason="set CERTLM_NIST to NIST's files")


def check_arguments(arguments, **changes):
    return check_problem_hypotheses(certlm.Problem(**arguments | changes))


def create_point(*elements):
    return to_balls(np.array(elements, dtype=float))


def compute_reference_ratio(forward, pair):
    """The cone ratio in Euclidean norms, with mpmath's numerical derivative. Call at 100 digits."""
    x, z = (mpmath.matrix([mpmath.ldexp(*map(int, value.man_exp())) for value in point]) for point in pair)
    d, step = x - z, mpmath.mpf("1e-30")
    change, linear = forward(x) - forward(z), (forward(x + step * d) - forward(x - step * d)) / (2 * step)
    return mpmath.norm(change - linear) / (mpmath.norm(d) * mpmath.norm(change))


def evaluate_decay(x):
    return mpmath.matrix([x[0] * mpmath.exp(-x[1] * t) for t in (0, 1, 2)])


@pytest.mark.parametrize("precision", [8, 24, 128])
@pytest.mark.parametrize("distance", [0.5, 1e-3])
def test_cone_ratio_bound_is_below_reference(precision, distance):
    instance = certlm.Problem("x[0] * exp(-x[1] * [0, 1, 2])", x0=[1, 1], y_delta=[0] * 3, delta=1).instance
    pair = create_point(1, 1), create_point(1 + distance, 1 - distance)
    with use_precision(precision):
        points = (validate_witness(instance, point) for point in pair)
        bound = bound_cone_ratio(instance, *points, EvaluationContext(Arithmetic.BALL))
    with mpmath.workdps(100):
        reference = compute_reference_ratio(evaluate_decay, pair)
        assert reference * (0.999 if precision > 8 else 0) <= mpmath.mpf(int(bound.p)) / int(bound.q) <= reference


@pytest.mark.parametrize("name", ["decay", "hammerstein_trapezoid", "autoconvolution", "tomography"])
def test_classical_problem_is_refuted(name):
    hypotheses = check_arguments(theory_problems.MODELS[name]())
    assert (hypotheses.findings["start"].verdict, hypotheses.is_cone_refuted) == ("refuted", True)
    assert hypotheses.c_limit < hypotheses.c_lower <= (hypotheses.c_upper or hypotheses.c_lower)


@requires_nist
@pytest.mark.parametrize("dataset", ["Chwirut2", "DanWood", "Eckerle4", "Misra1a", "Roszman1"])
def test_nist_problem_is_refuted(dataset):
    result = certlm.verify(certlm.Problem(**nist.build_verify_arguments(dataset)))
    assert (result.verdict, result.hypotheses.findings["noise"].verdict) == ("refuted", "proved")
    assert result.hypotheses.is_cone_refuted


@requires_nist
def test_narrow_nist_refutation_matches_reference():
    data, run = (
        nist.read_dataset("Roszman1", 2),
        certlm.solve(certlm.Problem(**nist.build_verify_arguments("Roszman1"))),
    )

    def evaluate_model(x):
        times = map(mpmath.mpf, data.predictors[0])
        return mpmath.matrix([x[0] - x[1] * t - mpmath.atan(x[2] / (t - x[3])) / mpmath.pi for t in times])

    with mpmath.workdps(100):
        ratio = compute_reference_ratio(evaluate_model, run.witnesses.lower_bound_pair)
        c_limit = mpmath.mpf("0.02") / mpmath.norm(mpmath.matrix(data.x0) - mpmath.matrix(data.certified_values))
    assert c_limit < float(run.hypotheses.c_lower) <= ratio


@pytest.mark.parametrize(("x_true", "verdict"), [("0.39", "proved"), ("0.41", "refuted")])
def test_bounds_enclose_sharp_constant(x_true, verdict):
    hypotheses, length = check_arguments(EXP, x_true=x_true), 4 * float(x_true)
    sharp_c = 1 / -np.expm1(-length) - 1 / length  # attained at the ends of the closed ball of radius 2 e0
    assert 0.8 * sharp_c < float(hypotheses.c_lower) <= sharp_c <= float(hypotheses.c_upper)
    assert float(hypotheses.c_limit) == pytest.approx(1 / length)
    assert hypotheses.findings["start"].verdict == verdict


def test_null_direction_refutes_close_start():
    arguments = {"forward": "[x[0] * x[1]]", "x0": [1, 1], "x_true": ["1.0001", "1.0001"]}
    assert check_arguments(EXP | arguments).c_lower > 10**6


@pytest.mark.parametrize("scale", ["1e-400", "1e-100", "1e100", "1e400"])
def test_extreme_scale_is_not_falsely_refuted(scale):
    arguments = {"forward": f"exp(x / {scale})", "x_true": f"0.3 * {scale}"}
    assert certlm.verify(certlm.Problem(**EXP | arguments)).verdict == "proved"


@pytest.mark.parametrize(("point", "is_accepted"), [(2, True), (2.001, False), ("nan", False)])
def test_pair_must_lie_within_twice_e0(point, is_accepted):
    instance = certlm.Problem(**EXP).instance
    evidence = replace(find_witnesses(instance), lower_bound_pair=(create_point(point), create_point(0)))
    hypotheses = check_hypotheses(instance, evidence)
    assert hypotheses.is_cone_refuted == (hypotheses.c_lower > 0) == is_accepted
    assert hypotheses.findings["start"].verdict == ("refuted" if is_accepted else "undecided")


def test_declared_radius_limits_refutation():
    hypotheses = check_arguments(EXP, x_true="0.3", radius=5)
    assert "for the declared radius" in hypotheses.findings["start"].reason
    assert not check_arguments(EXP, x_true="0.3").is_cone_refuted


@pytest.mark.parametrize(("y_delta", "error_bound"), [("1.1", 1), ("1.3", 3)])
def test_large_error_bound_does_not_refute(y_delta, error_bound):
    hypotheses = check_arguments(EXP, x_true=None, noise=None, y_delta=y_delta, error_bound=error_bound)
    assert hypotheses.c_lower > hypotheses.c_limit
    assert (hypotheses.findings["start"].verdict, hypotheses.is_cone_refuted) == ("undecided", False)


def test_residual_refutes_without_x_true():
    arguments = {"forward": "atan(10 * x)", "x_true": None, "noise": None, "y_delta": "1.4", "error_bound": 1}
    assert check_arguments(EXP | arguments).findings["start"].verdict == "refuted"


@pytest.mark.parametrize("arguments", [EXP, SEQUENCE | {"x_true": [1], "delta": "1e-2"}], ids=["finite", "l2"])
def test_audit_confirms_stored_pair(arguments, tmp_path):
    result, path = certlm.verify(certlm.Problem(**arguments)), tmp_path / "run.cert"
    certlm.write_certificate(result, path)
    audit = certlm.audit(path)
    assert (audit.verdict, audit.verification.verdict) == ("proved", "refuted")
    assert audit.verification.hypotheses.c_lower == result.hypotheses.c_lower
    document = json.loads(path.read_text())
    del document["theory"]["evidence"]["lower_bound_pair"]
    path.write_text(json.dumps(document))
    assert certlm.audit(path).verdict == "undecided"


@pytest.mark.parametrize(("M", "c", "verdict"), [("0.8", "0.55", "refuted"), ("1.1", "0.7", "proved")])
def test_declared_constants_on_l2(M, c, verdict):
    findings = check_arguments(SEQUENCE, radius="0.38", M=M, c=c).findings
    assert findings["derivative_bound"].verdict == findings["cone"].verdict == verdict


def test_witness_on_l2_has_zero_tail():
    instance = certlm.Problem(**SEQUENCE).instance
    assert validate_witness(instance, create_point(*[1] * instance.head, 0)) is not None
    assert validate_witness(instance, create_point(*[1] * instance.head, 1)) is None


@pytest.mark.parametrize(
    ("noise", "verdict"), [(["1e-6"], "proved"), (["6e-7", "8e-7"], "proved"), (["1e-6", "1e-900"], "refuted")]
)
def test_noise_list_on_l2_is_exact(noise, verdict):
    assert check_arguments(SEQUENCE, noise=noise).findings["noise"].verdict == verdict


@pytest.mark.parametrize(("x_true", "verdict"), [("0.2", "refuted"), ("0.5", "refuted"), ("0.16", "proved")])
def test_divisor_sign_change_refutes_domain(x_true, verdict):
    assert check_arguments(EXP, forward="1 / (x - 1/3)", x_true=x_true).findings["domain"].verdict == verdict


def test_divisor_that_jumps_over_zero_does_not_refute():
    def forward(x):  # equal to x, which is smooth everywhere
        sign = np.where(x > 0.25, 1.0, -1.0)
        return x * sign / sign

    assert check_arguments(EXP, forward=forward, x0=[0], x_true=[1]).findings["domain"].verdict != "refuted"


@pytest.mark.parametrize(
    ("changes", "is_proved"),
    [
        ({}, True),
        ({"radius": "0.5 + 1e-60"}, False),
        ({"domain": ["x > 0", "x**2 < 5"]}, True),
        ({"domain": ["x > 0", "x**2 < 3"]}, False),
        ({"x0": [1, 1], "x_true": [1, 1], "noise": [0, 0], "domain": "x[0] + x[1] > 0", "radius": "sqrt(2) / 2"}, True),
        ({"x_weights": 4, "radius": 1}, True),
        ({"x_weights": "1/4"}, False),
    ],
)
def test_affine_constraint_on_open_ball(changes, is_proved):
    arguments = EXP | {"x0": 1, "x_true": "1.1", "domain": "x > 0", "radius": "0.5"}
    assert (check_arguments(arguments | changes).findings["domain"].verdict == "proved") == is_proved


def test_affine_map_has_zero_bounds():
    hypotheses = check_arguments(EXP, forward="2 * x")
    assert (hypotheses.c_lower, hypotheses.c_upper) == (0, 0)
    assert hypotheses.c_limit.contains(arb(fmpq(1, 4)))
