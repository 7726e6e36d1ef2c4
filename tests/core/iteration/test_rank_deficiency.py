"""Runs that end at a rank-deficient or badly scaled Jacobian, or at a tie of an affine map."""

from fractions import Fraction

import pytest

import certlm
from benchmarks import nist

GROWTH = {"y_delta": [120, 163, 214, 262, 318], "delta": 1, "sigma": "0.7", "tau": 2, "constants": {"t": "arange(5)"}}
TWO_EXPONENTIALS = "x[0] * exp(x[1] * t) + x[2] * exp(x[3] * t)"
RANK_DEFICIENT_PROBLEMS = {
    "redundant amplitude": (GROWTH | {"forward": "x[0] * exp(x[1] * t + x[2])", "x0": [100, "0.1", 0]}, 7),
    "symmetric start": (GROWTH | {"forward": TWO_EXPONENTIALS, "x0": [50, "0.1", 50, "0.1"]}, 7),
    "zero column": (
        {
            "forward": "sqrt((x[0] - [2, 2, -2])**2 + (x[1] - [2, -2, -2])**2 + (x[2] - [2.1, 2.1, 2.1])**2)",
            "x0": ["0.5", "-0.4", "2.1"],
            "y_delta": ["3.5"] * 3,
            "delta": "0.001",
            "sigma": "0.7",
            "tau": 2,
        },
        0,
    ),
}
TINY_COLUMNS = nist.get_data_directory().parent / "field-cases" / "tiny-columns.toml"


@pytest.mark.parametrize("name", RANK_DEFICIENT_PROBLEMS)
def test_missing_root_is_proved_and_audited(name, tmp_path):
    arguments, index = RANK_DEFICIENT_PROBLEMS[name]
    run = certlm.solve(certlm.Problem(**arguments))
    certlm.write_certificate(run, tmp_path / "run.cert")
    assert (run.status, run.index) == ("forcing-unavailable", index)
    assert run.precision < 512
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"


@pytest.mark.skipif(not TINY_COLUMNS.is_file(), reason="the outside data is absent; set CERTLM_NIST")
def test_missing_root_is_proved_with_tiny_columns():
    assert tuple(certlm.solve(certlm.load(TINY_COLUMNS)))[1:] == (3, "forcing-unavailable")


@pytest.mark.parametrize(
    "changes",
    [
        {"forward": "x[0] * exp(x[1] * t + x[2] * (1 + 1e-90 * t**2))", "x0": [100, "0.1", 0]},
        {"x0": [50, "0.1", 50, Fraction(1, 10) + Fraction(1, 10**90)]},
        {"x_weights": [1, 1, 1, 2]},
        {"forward": f"{TWO_EXPONENTIALS} + 1e-90 * x[3] * t**3"},
    ],
)
def test_nearly_dependent_columns_keep_their_root(changes):
    arguments = RANK_DEFICIENT_PROBLEMS["symmetric start"][0] | {"max_steps": 8} | changes
    assert certlm.solve(certlm.Problem(**arguments)).index == 8


@pytest.mark.parametrize(
    ("forward", "x0"),
    [
        ("x[0] * exp(x[1] * t) + x[2] * exp(x[1] * t / 2)**2", [100, "0.1", 0]),
        ("exp(outer(t, x[:2])) @ x[2:]", ["0.1", "0.1", 50, 50]),
    ],
)
def test_unproved_rank_deficiency_is_named(forward, x0):
    run = certlm.solve(certlm.Problem(forward, x0=x0, **GROWTH))
    assert (run.status, run.index) == ("solve-unverified", 7)
    assert "rank deficient (rank 2" in run.reason
    assert "precision" not in run.remedy
    assert run.precision < 1024


@pytest.mark.parametrize(("offset", "index"), [(0, 3), (Fraction(1, 10**2000), 3), (Fraction(-1, 10**2000), 4)])
def test_tie_of_affine_map_is_decided(offset, index):
    delta = Fraction(1, 16) + offset
    problem = certlm.Problem("[x[0], 2 * x[1]]", x0=[0, 0], y_delta=["0.6", "0.8"], sigma="1/2", tau=2, delta=delta)
    assert tuple(certlm.solve(problem))[1:] == (index, "discrepancy")
