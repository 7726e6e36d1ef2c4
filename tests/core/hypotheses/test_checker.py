"""Hypothesis verdicts, including ties, refutations and invalid witnesses."""

import numpy as np
import pytest
from flint import arb, fmpq

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import to_balls
from certlm.core.hypotheses import Witnesses, check_hypotheses
from certlm.files.problem_file import load
from certlm.modeling.problem import Problem
from tests.support.paths import CASES_DIRECTORY
from tests.support.problems import check_problem_hypotheses

BASE_ARGUMENTS = {"x0": [1], "x_true": [0], "y_delta": [0], "delta": "1e-6", "sigma": "0.5", "tau": 5}


def create_problem(forward="x", **changes):
    return Problem(forward, **BASE_ARGUMENTS | changes)


def get_verdicts(problem):
    return {key: finding.verdict for key, finding in check_problem_hypotheses(problem).findings.items()}


def create_point(*entries):
    return to_balls(np.array(entries, dtype=float))


@pytest.mark.parametrize("path", sorted(CASES_DIRECTORY.glob("theorem-*.toml")), ids=lambda path: path.stem)
def test_stored_theorems_are_proved(path):
    assert set(get_verdicts(load(path)).values()) == {"proved"}


def test_stored_tie_case_is_proved():
    assert set(get_verdicts(load(CASES_DIRECTORY / "tie-alpha.toml")).values()) == {"proved"}


@pytest.mark.parametrize(("name", "key"), [("cone", "cone"), ("norm", "derivative_bound"), ("noise", "noise")])
def test_stored_counterexamples_are_refuted(name, key):
    result = get_verdicts(load(CASES_DIRECTORY / f"refuted-{name}.toml"))
    assert [key for key, verdict in result.items() if verdict == "refuted"] == [key]


@pytest.mark.parametrize(("n", "c"), [(8, 3), (32, 13), (128, 50)])
def test_autoconvolution_refutes_cone_condition(n, c):
    spaces = {"x_weights": f"1/{n}", "y_weights": f"1/{n}"}
    problem = Problem(f"convolve(x, x)[:{n}] / {n}", x0=[1] * n, y_delta=[0] * n, delta=1, radius="1e-3", c=c, **spaces)
    assert get_verdicts(problem)["cone"] == "refuted"


@pytest.mark.parametrize("delta", ["1e-6", "1e-30", "1e-300"])
@pytest.mark.parametrize(("factor", "verdict"), [("0.999", "proved"), ("1", "proved"), ("1.001", "refuted")])
def test_noise_bound_is_decided_at_any_scale(delta, factor, verdict):
    size = f"{factor} * {delta}"
    assert (
        get_verdicts(create_problem("x / 3", x_true=["0.1"], y_delta=[f"1/30 + {size}"], delta=delta))["noise"]
        == verdict
    )
    noise = {"y_delta": None, "noise": f"{size} * [1, -1] / sqrt(2)", "delta": delta}
    assert get_verdicts(create_problem("exp(x * [1, 2])", x_true=["0.9"], **noise))["noise"] == verdict


def test_small_noise_on_irrational_data_is_proved():
    assert (
        get_verdicts(create_problem("exp(x)", x_true=[1], y_delta="[exp(1) + 9e-301]", delta="1e-300"))["noise"]
        == "proved"
    )


@pytest.mark.parametrize(
    ("forward", "n", "M"),
    [("[[0.6, 0.8], [0.4, -0.3]] @ x", 2, "1"), ("x / 3", 200, "1/3"), ("[x[0] + x[1], 0]", 2, "sqrt(2)")],
)
def test_rational_matrix_norm_is_decided_exactly(forward, n, M):
    sizes = {"x0": [1] * n, "x_true": [0] * n, "y_delta": [0] * n}
    assert get_verdicts(create_problem(forward, M=M, **sizes))["derivative_bound"] == "proved"
    assert get_verdicts(create_problem(forward, M=f"{M} * (1 - 1e-50)", **sizes))["derivative_bound"] == "refuted"


def test_nearly_sharp_declared_constants_are_decided():
    exp = {"x0": [0], "x_true": ["3/8"], "radius": "0.38"}  # the sharp constants are M = 2.1383 and c = 0.6220
    for M, c, verdict in (("2.14", "0.64", "proved"), ("2.13", "0.62", "refuted")):
        result = get_verdicts(create_problem("exp(x)", M=M, c=c, **exp))
        assert result["derivative_bound"] == result["cone"] == verdict
    assert get_verdicts(create_problem("exp(x)", c="0.623", **exp))["cone"] == "assumed"


def test_affine_map_has_zero_c_and_M_above_norm():
    result = check_problem_hypotheses(create_problem("2 * x + 1"))
    assert (result.affine, result.c, result.M, result.radius) == (True, 0, fmpq(2001, 1000), fmpq(101, 100))


@pytest.mark.parametrize(
    "changes",
    [
        {"domain": "x > -0.5"},
        {"domain": "(x - 0.5)**2 > 0.01"},
        {"domain": "x < 0.5"},
        {"domain": "x > 0"},
        {"forward": "log(x + 0.5)"},
        {"forward": "1 / (x - 0.25)"},
        {"forward": "sqrt(x + 0.7)"},
        {"forward": "sum(x)", "x0": [0] * 50, "x_true": [0.1] * 50, "domain": "sum(x) > -9"},
    ],
)
def test_ball_outside_domain_is_refuted(changes):
    assert get_verdicts(create_problem(**changes))["domain"] == "refuted"


def test_x0_or_x_true_outside_domain_is_refuted():
    result = check_problem_hypotheses(create_problem("log(x)", x_true=[-1]))
    assert result.findings["noise"].verdict == result.findings["domain"].verdict == "refuted"
    result = check_problem_hypotheses(create_problem("log(x)", x0=[-1], x_true=[1], M=1, c=1))
    assert "x0 is not in the domain" in result.findings["domain"].reason
    assert result.initial_misfit is None


def test_start_condition_verdicts():
    assert get_verdicts(create_problem(radius=1))["start"] == "refuted"  # e0 < radius is strict
    assert get_verdicts(create_problem(c="1/4"))["start"] == "refuted"
    assert get_verdicts(create_problem(c="1/4 - 1e-200"))["start"] == "proved"
    assert get_verdicts(create_problem("exp(x)"))["start"] == "refuted"  # by a witness, and not by the derived c


def test_verdicts_without_x_true():
    assert set(get_verdicts(create_problem(x_true=None)).values()) == {"not-applicable"}
    assert list(get_verdicts(create_problem(x_true=None, radius=1)).values()) == [
        "not-applicable",
        *["proved"] * 3,
        "not-applicable",
    ]
    result = check_problem_hypotheses(create_problem("exp(x)", x_true=None, y_delta=["exp(1.2)"], error_bound="0.3"))
    assert [finding.verdict for finding in result.findings.values()] == ["assumed", *["proved"] * 4]
    assert result.build_constants().e0_is_bound
    assert result.build_constants(exact=True).e0 == fmpq(3, 10)


def test_constants_use_working_precision():
    result = check_problem_hypotheses(create_problem(x0=["pi"]))
    with use_precision(1000):
        assert result.build_constants().e0.overlaps(arb.pi())
        assert result.build_constants().e0.rad() < 1e-290


def test_witnesses_are_validated():
    instance = create_problem("x**2", x0=[2], radius="0.5", c="0.1", M="5.9", domain="x > 1").instance

    def get_refuted_keys(**evidence):
        return [
            key
            for key, finding in check_hypotheses(instance, Witnesses(**evidence)).findings.items()
            if finding.verdict == "refuted"
        ]

    assert get_refuted_keys() == ["noise", "start"]
    assert "cone" in get_refuted_keys(cone_pair=(create_point(1.5), create_point(2.5)))
    assert "derivative_bound" in get_refuted_keys(norm_witness=(create_point(2.99), create_point(1)))
    on_boundary = {
        "cone_pair": (create_point(2), create_point(3)),
        "norm_witness": (create_point(3), create_point(1)),
        "outside_point": create_point(1),
    }
    non_refuting = {
        "cone_pair": (create_point(2), create_point(2)),
        "norm_witness": (create_point(2.99), create_point(0)),
        "outside_point": create_point(2),
    }
    malformed = {
        "cone_pair": (create_point(1.5, 2), create_point(2.5)),
        "outside_point": create_point("nan"),
        "radius": arb(-1),
    }
    for evidence in (on_boundary, non_refuting, malformed):
        assert get_refuted_keys(**evidence) == get_refuted_keys()
