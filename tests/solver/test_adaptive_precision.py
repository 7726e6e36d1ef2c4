import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import ctx

import certlm
from benchmarks.binary64 import run_svd
from benchmarks.problems import Coefficient, Convolution, Dense
from certlm import catalog
from certlm.reports.formats.json import serialize_verification
from tests.reference import compute_converged_orbit, to_fraction

CUBIC = {"forward": "x**3 - 3 * x", "x0": [5], "y_delta": [-3], "delta": "1e-6", "sigma": "0.5", "tau": 5}


def test_precision_increases_until_chaotic_run_is_proved():
    precisions = set()
    run = certlm.solve(certlm.Problem(**CUBIC), precision=8, progress=lambda step, bits: precisions.add(bits))
    assert (run.status, run.index) == ("discrepancy", compute_converged_orbit({**CUBIC, "max_steps": 1000}).index)
    assert min(precisions) < 64 < max(precisions) == run.precision


def test_tightness_bounds_step_and_alpha_radii():
    for problem in (certlm.Problem(**CUBIC), catalog.load_problem("P9")):
        run = certlm.solve(problem, tightness="1e-100")
        assert run.status == "discrepancy"
        for step in run.steps:
            for interval in (step.alpha, step.length):
                assert interval.upper - interval.lower <= 3 * interval.lower / 10**100


def test_timeout_preserves_verified_steps(monkeypatch):
    steps = [0]
    monkeypatch.setattr("certlm.deadline.time.monotonic", lambda: steps[-1])
    run = certlm.solve(certlm.Problem(**CUBIC), time_limit=10, progress=lambda step, bits: steps.append(step + 1))
    assert run.status == "solve-unverified" and run.index in (10, 11)
    assert "time limit of 10 seconds" in run.reason


def test_irrational_tie_is_undecided():
    run = certlm.solve(certlm.Problem("x", x0="pi", y_delta=0, delta="pi / 8", sigma="1/2", tau=2), max_precision=512)
    assert (run.status, run.index) == ("solve-unverified", 2)
    assert "discrepancy test is undecided" in run.reason


@pytest.mark.parametrize(
    ("changes", "status", "index"),
    [
        ({"sigma": "3/5", "tau": 3, "delta": "81/3125"}, "discrepancy", 5),
        ({"forward": "[x[0], x[0]]", "y_delta": [0, 0], "sigma": "1/3", "delta": "sqrt(2) / 45"}, "discrepancy", 2),
        ({"forward": "1 / x", "x0": "1/3", "y_delta": 9, "domain": "x > 0"}, "domain-failure", 1),
        ({"forward": "[x[0], 0]", "y_delta": ["1.3", "0.4"], "sigma": "4/5"}, "forcing-unavailable", 0),
    ],
)
def test_rational_ties_are_decided(changes, status, index):
    arguments = {"forward": "x", "x0": 1, "y_delta": 0, "delta": "1e-6", "sigma": "1/2", "tau": 5} | changes
    assert tuple(certlm.solve(certlm.Problem(**arguments)))[1:] == (index, status)


@pytest.mark.parametrize(
    "problem",
    [
        Dense(40),
        Dense(40, "gaussian", noise=1e-6),
        Dense(40, data_per_unknown=2),
        Dense(40, weighted=True),
        Convolution(40),
    ],
    ids=str,
)
def test_stable_runs_agree_with_binary64(problem):
    x, index, _ = certlm.solve(certlm.Problem(**problem.build_arguments()))
    float_result = run_svd(problem)
    assert index == float_result[1]
    assert np.allclose(x, float_result[0], atol=1e-8)


@pytest.mark.parametrize("scale", ["1", "1e-400", "1e400"])
def test_search_uses_multiprecision_when_binary64_is_insufficient(scale):
    size = 14
    arguments = {
        "forward": f"{scale} * (A @ x + sin(A @ x) / 4)",
        "constants": {"A": [[Fraction(1, i + j + 1) for j in range(size)] for i in range(size)]},
        "x0": [0] * size,
        "y_delta": [f"{scale} / {i + 2}**2" for i in range(size)],
        "delta": f"1e-24 * {scale}",
        "sigma": "1/100",
        "tau": 200,
        "max_steps": 6,
    }
    run, reference = certlm.solve(certlm.Problem(**arguments)), compute_converged_orbit(arguments)
    assert (run.status, run.index) == (reference.status, reference.index)
    assert run.steps[-1].alpha.upper < Fraction(scale) ** 2 / 10**16
    for step, alpha in zip(run.steps, reference.alphas, strict=True):
        assert abs(step.alpha.lower - to_fraction(alpha)) <= to_fraction(alpha) / 10**15


def test_sparse_problem_allocates_no_dense_matrix(monkeypatch):
    monkeypatch.setattr("certlm.core.arithmetic.matrix.arb_mat", lambda *_: pytest.fail("dense matrix allocated"))
    with pytest.raises(pytest.fail.Exception, match="dense matrix"):  # shows that the patch is effective
        certlm.solve(certlm.Problem(**CUBIC))
    assert certlm.solve(certlm.Problem(**Coefficient(700, 1).build_arguments())).index == 15
    assert certlm.solve(certlm.Problem(**Coefficient(12, 2).build_arguments())).index == 14


def test_threads_match_serial_results_and_preserve_precision():
    def verify_and_serialize(name):
        barrier.wait()
        return serialize_verification(certlm.verify(catalog.load_problem(name)))

    names, barrier = ["P1", "P9"], threading.Barrier(1)
    with ctx.workprec(77), mpmath.workprec(99):
        serial_results = list(map(verify_and_serialize, names))
        barrier = threading.Barrier(2)
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(verify_and_serialize, names)) == serial_results
        assert (ctx.prec, mpmath.mp.prec) == (77, 99)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_precision": 1}, "max_precision must be"),
        ({"precision": 10**9}, "precision must be"),
        ({"tightness": 0}, "tightness must lie"),
        ({"tightness": "tight"}, "tightness: unknown name"),
        ({"time_limit": float("nan")}, "time_limit must be"),
        ({"sigma": 1}, "sigma must lie"),
        ({"sigmas": 1}, "unknown option 'sigmas'"),
    ],
)
def test_invalid_options_are_rejected(options, cause):
    with pytest.raises(certlm.InputError, match=cause):
        certlm.solve(certlm.Problem(**CUBIC), **options)


def test_two_bit_precision_with_gram_matrix_gives_finite_enclosure():
    problem = certlm.Problem("x", x0=["0.1"], y_delta=[1], delta="0.01", x_gram=[["5/3"]])
    x, index, status = certlm.solve(problem, precision=2, max_precision=2)
    assert (index, status) == (0, "solve-unverified")
    assert "0.1" in x[0] and x[0].upper - x[0].lower < 1e-18


def test_ill_conditioned_diagonal_map_matches_reference():
    w = [Fraction(1, 32**k) for k in range(14)]
    arguments = {"forward": "w * (exp(x) - 1)", "constants": {"w": w}, "x0": [0] * 14, "y_delta": [v / 8 for v in w]}
    arguments |= {"delta": "1e-22", "sigma": "0.1", "tau": 20, "max_steps": 99, "x_weights": list(range(1, 15))}
    x, index, status = certlm.solve(certlm.Problem(**arguments))
    exact = compute_converged_orbit(arguments)
    assert (index, status) == (exact.index, "discrepancy")
    assert all(abs(entry.lower - to_fraction(value)) < 1e-17 for entry, value in zip(x, exact.states[-1], strict=True))
