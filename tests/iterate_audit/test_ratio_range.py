import json
from fractions import Fraction

import numpy as np
import pytest

import certlm
from certlm.cli.main import main
from certlm.errors import InputError

A, WEIGHTS, X_TRUE = np.array([[1, 0.5], [0.25, 0.75], [0.5, -0.25]]), np.array([1, 4]), np.array([0.02, -0.01])
Y_DELTA, RATIO_RANGE = np.exp(A @ X_TRUE), ("0.4", "0.8")


def create_problem(**fields):
    constants = {"delta": "1e-4", "sigma": "0.5", "tau": 8, "x_true": X_TRUE, "c": 3, "M": 2, "radius": "0.04"}
    return certlm.Problem(lambda x: np.exp(A @ x), x0=[0, 0], y_delta=Y_DELTA, x_weights=WEIGHTS, **constants | fields)


def run_halving(jacobian_error=0, weights=WEIGHTS, max_ratio=0.8):
    """Return the iterates and alphas of a code that halves alpha until its ratio is at most `max_ratio`."""
    rows, alphas = [np.zeros(2)], []
    while np.linalg.norm(r := Y_DELTA - np.exp(A @ rows[-1])) > 8e-4:
        T = np.exp(A @ rows[-1])[:, None] * A * [1, 1 + jacobian_error]
        for alpha in 64 / 2.0 ** np.arange(40):
            h = np.linalg.solve(T.T @ T + alpha * np.diag(weights), T.T @ r)
            if np.linalg.norm(r - T @ h) <= max_ratio * np.linalg.norm(r):
                break
        rows.append(rows[-1] + h)
        alphas.append(alpha)
    return np.array(rows), np.array(alphas)


@pytest.mark.parametrize("has_alphas", [False, True])
def test_halving_code_is_proved_only_with_a_range(has_alphas):
    rows, alphas = run_halving()
    arguments = create_problem(), rows, alphas if has_alphas else None
    assert certlm.audit_iterates(*arguments).accurate == "refuted"
    audit = certlm.audit_iterates(*arguments, ratio_range=RATIO_RANGE, fraction="1e-10")
    assert (audit.verdict, audit.in_range, audit.same_index, audit.unchecked_lemmas) == (
        "proved",
        "proved",
        "refuted",
        [],
    )
    assert [float(step.alpha) for step in audit.steps] == pytest.approx(alphas, rel=1e-10)


@pytest.mark.parametrize("has_alphas", [False, True])
@pytest.mark.parametrize("fault", [{"jacobian_error": 0.2}, {"weights": np.ones(2)}], ids=["jacobian", "adjoint"])
def test_wrong_derivative_is_refuted_although_ratios_are_in_range(fault, has_alphas):
    rows, alphas = run_halving(**fault)
    audit = certlm.audit_iterates(create_problem(), rows, alphas if has_alphas else None, ratio_range=("0.3", "0.9"))
    assert (audit.verdict, audit.accurate, audit.in_range) == ("refuted", "refuted", "proved")


def test_wrong_alphas_are_refuted():
    rows, alphas = run_halving()
    assert certlm.audit_iterates(create_problem(), rows, alphas / 2, ratio_range=RATIO_RANGE).accurate == "refuted"


@pytest.mark.parametrize("max_ratio", [0.3, 0.95])
def test_accurate_steps_outside_the_range_are_refuted(max_ratio):
    rows, _ = run_halving(max_ratio=max_ratio)
    audit = certlm.audit_iterates(create_problem(), rows, ratio_range=RATIO_RANGE, steps=0)
    assert (audit.verdict, audit.accurate, audit.in_range) == ("refuted", "proved", "refuted")
    assert "is proved not to lie" in str(audit)


@pytest.mark.parametrize(
    ("gamma", "x_true", "expected"), [(2, 1, "proved"), (2, "0.85", "proved"), (4, "0.85", "refuted")]
)
def test_fejer_decrease_uses_the_attained_ratio(gamma, x_true, expected):
    # With ratio 3/4, F6 is equivalent to |1 - x_true| <= sigma / gamma, so the verdict changes at gamma = 10/3.
    problem = certlm.Problem("x", x0=[0], y_delta=[1], delta="0.2", sigma="0.5", tau=4, x_true=[x_true], gamma=gamma)
    audit = certlm.audit_iterates(problem, [0, 0.25], ratio_range=RATIO_RANGE)
    assert audit.lemmas["fejer_decrease"].conclusion == expected
    left_side = audit.steps[0].checks["fejer_decrease"].conclusions[0].left
    assert float(left_side) == pytest.approx(1 / 16 + 2 * 0.75 * (0.75 - 0.5 / gamma) / 3)


@pytest.mark.parametrize("precision", [24, 200])
def test_encloses_alpha_and_decides_a_ratio_on_the_boundary(precision):
    problem = certlm.Problem("3 * x", x0=[0], y_delta=[1], delta="0.2", sigma="0.5", tau=4)
    audit = certlm.audit_iterates(problem, ["0", "0.1"], ratio_range=("0.4", "0.7"), precision=precision)
    alpha = audit.steps[0].alpha  # 9 ratio / (1 - ratio)
    assert audit.verdict == "proved"
    assert 21 - Fraction(1, 1000) < alpha.lower <= 21 <= alpha.upper < 21 + Fraction(1, 1000)


@pytest.mark.parametrize("next_point", [0, -1, 1, 1.5, 3])
def test_step_that_is_no_minimizer_is_refuted(next_point):
    problem = certlm.Problem("x", x0=[0], y_delta=[1], delta="0.2", sigma="0.5", tau=4)
    assert certlm.audit_iterates(problem, [0, next_point], ratio_range=RATIO_RANGE).verdict == "refuted"


def test_run_that_does_not_stop_is_undecided():
    audit = certlm.audit_iterates(create_problem(), run_halving()[0][:3], ratio_range=RATIO_RANGE)
    assert (audit.verdict, audit.accurate, audit.stops) == ("undecided", "proved", "undecided")


@pytest.mark.parametrize("ratio_range", [0.5, (0, 0.5), (0.5, 1), (0.8, 0.4), (0.1, 0.2, 0.3)])
def test_rejects_invalid_range(ratio_range):
    with pytest.raises(InputError, match="ratio_range"):
        certlm.audit_iterates(create_problem(), [[0, 0]], ratio_range=ratio_range)


@pytest.mark.parametrize(
    ("ratio_range", "exit_code", "in_range"), [("0.4:0.8", 0, "proved"), ("1/3:0.7", 1, "refuted")]
)
def test_command_takes_range_and_named_arrays(tmp_path, monkeypatch, capsys, ratio_range, exit_code, in_range):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_text('forward = "x"\nx0 = [0]\ny_delta = [1]\ndelta = 0.1\nsigma = 0.5\ntau = 4')
    np.savez("run.npz", x=[0, 0.25, 0.625], alpha=[3, 1])
    options = ["--iterates", "run.npz:x", "--alphas", "run.npz:alpha", "--ratio-range", ratio_range, "--json"]
    assert main(["audit", "p.toml", *options]) == exit_code
    result = json.loads(capsys.readouterr().out)
    assert (result["in_range"], result["steps"][0]["in_range"], result["stops"]) == (in_range, in_range, "proved")
