from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import certlm
from certlm.sweeps.grid import expand_decades, expand_integers, parse_axis, parse_seeds
from tests.sweeps.support import build_scalar_problem, load_catalog_problem

pytestmark = pytest.mark.usefixtures("submitted_futures")


def test_parse_axis_expands_lists_and_ranges():
    assert parse_axis("delta", "1e-2..1e-30", expand_decades) == [Decimal(10) ** -k for k in range(2, 31)]
    assert parse_axis("delta", "0.025..2.5, 1/3", expand_decades) == [
        Decimal("0.025"),
        Decimal("0.25"),
        Decimal("2.5"),
        "1/3",
    ]
    assert parse_axis("a", "[1, 2],max(3, 4),7..5", expand_integers) == ["[1, 2]", "max(3, 4)", 7, 6, 5]
    assert parse_axis("sigma", Fraction(1, 2), expand_decades) == [Fraction(1, 2)]
    assert parse_seeds(np.arange(2)) == parse_seeds("0..1") == parse_seeds(range(2)) == [0, 1]


def test_every_combination_runs_once_and_is_listed_in_order(submitted_futures):
    points = certlm.sweep(build_scalar_problem(), delta="1e-2,0.1,1/100", sigma=["0.6", "0.5"], seed=[1, 0]).points
    expected = [(sigma, seed, delta) for sigma in ("0.5", "0.6") for seed in (0, 1) for delta in ("0.1", "1e-2")]
    assert [(point.sigma, point.seed, point.delta) for point in points] == expected
    assert len(submitted_futures) == 8


def test_default_tau_is_computed_from_sigma():
    points = certlm.sweep(build_scalar_problem(tau=None), delta="0.1", sigma="0.5,0.7").points
    assert [point.tau for point in points] == ["2.8", "2"]


def test_the_index_grows_like_log_delta_and_stays_below_the_bound():
    points = certlm.sweep(build_scalar_problem(), delta="1e-2,1e-16,1e-30").points
    assert [(point.index, point.verdict, point.bound_verdict) for point in points] == [
        (index, "proved", "proved") for index in (3, 50, 96)
    ]
    low, middle, high = bounds = [float(point.bound[0]) for point in points]
    assert all(point.index < bound for point, bound in zip(points, bounds, strict=True))
    assert high - middle == pytest.approx(middle - low)
    assert all(Decimal(point.residual[1]) <= 5 * Decimal(point.delta) for point in points)
    assert 0 < Decimal(points[-1].error[0]) <= Decimal(points[-1].error[1]) < Decimal("1e-29")


def test_invalid_mesh_size_fails_only_its_point():
    result = certlm.sweep(load_catalog_problem("P7"), delta="1e-3", constants={"m": "16,1,8"})
    assert [(point.constants["m"], point.verdict) for point in result.points] == [
        ("1", None),
        ("8", "proved"),
        ("16", "proved"),
    ]
    assert result.points[1].bound != result.points[2].bound
    assert result.points[0].failure in result.format_text(width=200)
    assert result.statement == "3 points: 2 proved, 1 failed."


def test_bound_is_none_if_hypothesis_is_refuted():
    (point,) = (result := certlm.sweep(build_scalar_problem(M="0.1"), delta="1e-2")).points
    assert (point.verdict, point.bound, point.bound_verdict) == ("refuted", None, None)
    assert "derivative_bound is refuted" in str(result)


def test_rejects_function_mutated_after_tracing():
    slope = [1]
    problem = build_scalar_problem(lambda x: slope[0] * x)
    slope[0] = 2
    with pytest.raises(certlm.InputError, match="has changed since it was made"):
        certlm.sweep(problem, delta="0.1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 0}, "delta must be positive"),
        ({"delta": float("nan")}, "delta"),
        ({"delta": []}, "no value"),
        ({"delta": "1e-2,,1e-3"}, "a value is empty"),
        ({"delta": "1e-2..3e-5"}, "factors of ten"),
        ({"delta": "1e-2...1e-5"}, "two dots"),
        ({"delta": "1e-2..0"}, "positive"),
        ({"delta": "1e-2.."}, "delta"),
        ({"delta": "1/100..1/1000"}, "delta"),
        ({"delta": "a..b"}, "delta"),
        ({"sigma": "0.5,1"}, "between 0 and 1"),
        ({"tau": 1}, "greater than 1"),
        ({"seed": -1}, "integer"),
        ({"seed": 0.5}, "integer"),
        ({"seed": "0..999999999999"}, "more than 10000 points"),
        ({"seed": "0..999", "delta": "1e-1..1e-11"}, "more than 10000 points"),
        ({"constants": {"n": [1]}}, "no constant 'n'"),
        ({"constants": [1]}, "must map names"),
        ({"workers": 0}, "workers must be"),
        ({"workers": 2, "scheduler": "unused"}, "not both"),
        ({"deltas": 1}, "unknown option 'deltas'"),
        ({"max_precision": 1}, "max_precision"),
        ({"output": 1}, "name of a file"),
    ],
)
def test_invalid_input_is_rejected_before_any_job(options, message, tmp_path, submitted_futures):
    with pytest.raises(certlm.InputError, match=message):
        certlm.sweep(build_scalar_problem(), **{"output": tmp_path / "out"} | options)
    assert not submitted_futures
    assert not list(tmp_path.iterdir())


def test_noise_needs_x_true_and_sigma_does_not():
    problem = certlm.Problem("x", x0=0, y_delta=1, delta="0.1")
    with pytest.raises(certlm.InputError, match="x_true"):
        certlm.sweep(problem, delta="0.01")
    (point,) = certlm.sweep(problem, sigma="0.5", tau=2).points
    assert (point.seed, point.index, point.error) == (None, 3, None)
