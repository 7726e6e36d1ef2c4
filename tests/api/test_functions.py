"""Problems on L2 and H1, through the public interface."""

import json

import numpy as np
import pytest

import certlm
from certlm import limits
from certlm.cli.main import main
from tests.support.paths import CASES_DIRECTORY

VOLTERRA = {
    "forward": "exp(cumulative_integral(x))",
    "space": "functions",
    "x0": 0,
    "x_true": "0.64 * (1 - t)",
    "noise": "0.01 * sin(2 * pi * t)",
    "delta": "0.01",
    "sigma": "0.5",
    "tau": 5,
}
MEASURED = {"x_true": None, "noise": None}


def create_problem(**changes):
    return certlm.Problem(**VOLTERRA | changes)


def solve_problem(**changes):
    return certlm.solve(create_problem(**changes), tightness="1e-4")


def get_verdicts(**changes):
    result = certlm.verify(create_problem(**changes), tightness="1e-4")
    return {name: finding.verdict for name, finding in result.hypotheses.findings.items()}


@pytest.mark.parametrize("path", sorted((CASES_DIRECTORY / "functions").glob("*.toml")), ids=lambda path: path.stem)
def test_case_gives_its_expected_results(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    result = (certlm.verify if "verdict" in expected else certlm.solve)(certlm.load(path), tightness="1e-11")
    run = result.run if "verdict" in expected else result
    assert (run.status, run.index) == (expected["status"], expected["index"])
    balls = {"first_alpha": run.steps[0].alpha, "last_alpha": run.steps[-1].alpha, "final_residual_norm": run.residual}
    for name, interval in balls.items():
        assert float(interval.ball) == pytest.approx(float(expected[name]), rel=1e-10, abs=0)
    assert "verdict" not in expected or result.verdict == expected["verdict"]
    assert "the continuous problem" in str(result)


def test_cell_means_enclose_a_known_iterate():
    """For F(x) = x each step halves the error, so x_2 = 3/4 t**2."""
    run = solve_problem(forward="x", y_delta="t**2", delta="0.025", interval=[0, 1], **MEASURED)
    assert (run.status, run.index) == ("discrepancy", 2)
    means = 0.75 * np.diff(np.linspace(0, 1, 129) ** 3) * 128 / 3
    assert [float(ball) for ball in run.x.balls] == pytest.approx(means, rel=1e-12)
    assert all(ball.rad() < 1e-9 for ball in run.x.balls)


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("exp(cumulative_integral(x))", lambda x: np.exp(certlm.cumulative_integral(x))),
        ("solve_dirichlet(1 + t, x, sin(t))", lambda x, t: certlm.solve_dirichlet(1 + t, x, np.sin(t))),
        ("fredholm(exp(-abs(t - s)), x)", lambda x: certlm.fredholm(lambda t, s: np.exp(-abs(t - s)), x)),
        ("convolve(x, x) + integral(x)", lambda x: certlm.convolve(x, x) + certlm.integral(x)),
        ("convolve(x, exp(t))", lambda x, t: np.convolve(x, np.exp(t))),
    ],
)
def test_python_function_compiles_to_the_graph_of_its_formula(formula, function):
    traced = create_problem(forward=function, x_true=lambda t: 1 - t).instance
    expected = create_problem(forward=formula, x_true="1 - t").instance
    assert traced.forward is expected.forward
    assert traced.x_true is expected.x_true


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forward": "exp(x)"}, 'exp of x is not differentiable on L2.*x_norm = "H1"'),
        ({"forward": "cumulative_integral(x**2)"}, "H1"),
        ({"forward": "solve_dirichlet(x, 0, 1)"}, "H1"),
        ({"forward": "evaluate(x, [0.5])", "noise": [0]}, "H1"),
        ({"domain": "x > -1"}, "H1"),
        ({"forward": "abs(cumulative_integral(x))"}, "abs and comparisons apply only"),
        ({"forward": "sum(x)"}, "use integral"),
        ({"forward": lambda x: x - np.mean(x)}, "use integral"),
        ({"forward": "s * x"}, "in the kernel of fredholm"),
        ({"forward": "fredholm(x * s, x)"}, "a kernel must be one elementary formula"),
        ({"forward": "fredholm(1 / (t - s), x)"}, "a kernel must be analytic"),
        ({"forward": "[x, t * x]"}, "not a list of functions"),
        ({"forward": "t"}, "must depend on x"),
        ({"forward": "evaluate(cumulative_integral(x), [2])", "noise": [0]}, "outside the interval"),
        ({"forward": "evaluate(cumulative_integral(x), [1 / pi])", "noise": [0]}, "must be rational"),
        ({"forward": "integral([1, t] * x)"}, "noise: forward gives 2 numbers"),
        ({"forward": "convolve(x, x)", "interval": [1, 2]}, "starts at 0"),
        ({"noise": [1, 2]}, "noise: one formula in t"),
        ({"x_true": "sqrt(t)"}, "x_true must be defined and piecewise analytic"),
        ({"x0": "1 / (t - 0.3)"}, "x0 must be defined"),
        ({"x0": "where(t < 0.5, 0, 1)", "x_norm": "H1"}, "no jumps"),
        ({"x0": "x"}, "unknown name 'x'"),
        ({"x_norm": "H2"}, 'x_norm must be "L2" or "H1"'),
        ({"interval": [1, 0]}, "the smaller one first"),
        ({"interval": [0, "pi"]}, "must be rational"),
        ({"x_weights": 2}, "no weights"),
        ({"y_weights": 2}, "Y is L2"),
        ({"constants": {"t": 1}}, "'t' cannot be the name"),
        ({"space": "finite", "x_norm": "H1"}, 'need space = "functions"'),
        ({"space": "finite", "x_true": 0, "noise": 0}, 'only in a Problem with space = "functions"'),
    ],
)
def test_invalid_problem_names_its_cause(changes, message):
    with pytest.raises(certlm.InputError, match=message):
        create_problem(**changes)


@pytest.mark.parametrize(
    ("changes", "status", "index"),
    [
        ({"forward": "sqrt(x)", "x_norm": "H1", "y_delta": 1, **MEASURED}, "solve-unverified", 0),
        ({"max_steps": 1}, "budget-exhausted", 1),
        ({"forward": "log(1 + cumulative_integral(x))", "y_delta": "-5 * t", **MEASURED}, "domain-failure", 1),
        ({"x_norm": "H1", "domain": "x < 0.01"}, "domain-failure", 1),
        ({"forward": "convolve(x, x)"}, "forcing-unavailable", 0),
        ({"forward": "t * integral(x)", "y_delta": "1 - t", **MEASURED}, "forcing-unavailable", 0),
        (
            {"forward": "evaluate(cumulative_integral(x), [0.5, 0.5])", "y_delta": [3, 1], **MEASURED},
            "forcing-unavailable",
            1,
        ),
        # The range of this kernel is a line too, but the graph does not show that.
        ({"forward": "fredholm(t * s, x)", "y_delta": "1 - t", **MEASURED}, "solve-unverified", 0),
    ],
)
def test_status(changes, status, index):
    run = solve_problem(**changes)
    assert (run.status, run.index) == (status, index)


def test_severely_ill_posed_problem_reaches_a_tiny_alpha():
    run = solve_problem(forward="fredholm(exp(-t * s), x)", x_true="sin(3 * t)", noise=0, delta="1e-9", sigma="0.25")
    assert run.status == "discrepancy"
    assert run.steps[-1].alpha.ball < 1e-12


def test_degree_limit_keeps_the_proved_steps(monkeypatch):
    monkeypatch.setattr(limits, "BASIS_SIZE", 40)
    run = solve_problem(forward="cumulative_integral(x)", x_true=1, noise=0, delta="1e-9")
    assert run.status == "solve-unverified"
    assert run.index >= 2
    assert "a degree above 40, which is the limit" in run.reason


def test_breakpoints_follow_jumps_and_singularities():
    breakpoints = create_problem(x_true="where(t < 1/3, 1, 0) + 1 / (1.001 - t)").instance.functions.breakpoints
    assert float(breakpoints[1]) == pytest.approx(1 / 3)
    assert 0.9 < float(breakpoints[-2]) < 1
    assert len(breakpoints) < 16


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"noise": "0.02 * sin(2 * pi * t)"}, "noise"),
        ({"M": "0.7"}, "derivative_bound"),
        ({"c": "0.2"}, "cone"),
        ({"forward": "log(1 + cumulative_integral(x))", "radius": 2}, "domain"),
        ({"forward": "convolve(x, x)", "x0": 1, "x_true": "1.1"}, "start"),
    ],
)
def test_false_hypothesis_is_refuted(changes, name):
    assert get_verdicts(**changes)[name] == "refuted"


def test_measured_point_data_from_a_file(tmp_path):
    points = np.arange(1, 9) / 8
    rows = "".join(f"{point},{np.exp(0.2 * point):.3f}\n" for point in points)
    (tmp_path / "data.csv").write_text(f"time,value\n{rows}")
    (path := tmp_path / "growth.toml").write_text(
        'space = "functions"\nforward = "evaluate(exp(cumulative_integral(x)), points)"\nx0 = 0\n'
        'y_delta = { file = "data.csv", column = "value" }\ny_weights = "1/8"\ndelta = 0.005\nerror_bound = 0.21\n'
        'sigma = 0.5\ntau = 5\n[constants]\npoints = { file = "data.csv", column = "time" }\n'
    )
    result = certlm.verify(certlm.load(path), tightness="1e-4")
    assert (result.run.status, result.verdict) == ("discrepancy", "conditional")
    assert "to 8 numbers" in result.run.scope


@pytest.fixture(params=[{"c": "0.2"}, {"x_norm": "H1", "forward": "evaluate(exp(x), [0, 1/3])", "noise": [0, 0]}])
def certificate_path(request, tmp_path):
    result = certlm.verify(create_problem(**request.param), tightness="1e-4")
    certlm.write_certificate(result, path := tmp_path / "run.cert")
    return path


def test_certificate_is_confirmed_until_it_is_changed(certificate_path):
    assert certlm.audit(certificate_path).verdict == "proved"
    assert certlm.audit(certificate_path, 1).verdict == "conditional"
    text = certificate_path.read_text()

    def audit_changed(change):
        change(document := json.loads(text))
        certificate_path.write_text(json.dumps(document))
        return certlm.audit(certificate_path).verdict

    assert audit_changed(lambda document: document["steps"][0].update(alpha=["100", "101"])) == "refuted"
    assert (
        audit_changed(lambda document: document["steps"][0]["following"]["centre"].__setitem__(-1, "0")) == "undecided"
    )
    with pytest.raises(certlm.InputError, match="hexadecimal"):
        audit_changed(lambda document: document["start"]["centre"].__setitem__(-1, "1 +2"))
    with pytest.raises(certlm.InputError, match="strictly increasing"):
        audit_changed(lambda document: document["problem"]["equation"]["breakpoints"].reverse())


def test_certificate_without_the_breakpoint_of_a_jump_is_rejected(tmp_path):
    certlm.write_certificate(solve_problem(x_true="where(t < 1/3, 1, 0)", max_steps=0), path := tmp_path / "run.cert")
    document = json.loads(path.read_text())
    document["problem"]["equation"]["breakpoints"][1] = "1/2"
    path.write_text(json.dumps(document))
    with pytest.raises(certlm.InputError, match="the jump at t = 1/3 is not a breakpoint"):
        certlm.audit(path)


def test_sweep_generates_noise_that_meets_the_bound():
    problem = create_problem(forward=lambda x: np.exp(certlm.cumulative_integral(x)), interval=[0, "1/2"])
    sweep = certlm.sweep(problem, delta=["0.01"], seed=[1], workers=1, tightness="1e-4")
    assert [(point.status, point.verdict) for point in sweep.points] == [("discrepancy", "proved")]


def test_other_commands_name_the_continuous_problem(tmp_path, capsys):
    run = solve_problem()
    certlm.report(run, path := tmp_path / "run.html")
    assert "the continuous problem from L2(0, 1)" in path.read_text()
    assert "over 128 equal cells" in path.read_text()
    assert certlm.cross_check(run.steps[0]).agrees is None
    with pytest.raises(certlm.InputError, match=r"iterates on L2\(0, 1\) cannot be audited"):
        certlm.audit_iterates(create_problem(), [[0], [1]])
    assert main(["solve", str(CASES_DIRECTORY / "functions" / "volterra-coarse.toml"), "--json"]) == 0
    assert "continuous" in json.loads(capsys.readouterr().out)["about"]


def test_null_direction_of_moments_refutes_the_cone_condition(tmp_path):
    forward = "integral([1, t, t * t, t**3] * exp(cumulative_integral(x)))"
    problem = certlm.Problem(forward, space="functions", x0=0, x_true="0.1 * t", noise=[0] * 4, delta="0.01")
    result = certlm.verify(problem)
    assert result.verdict == "refuted" and result.hypotheses.is_cone_refuted
    certlm.write_certificate(result, tmp_path / "run.cert")
    assert certlm.audit(tmp_path / "run.cert").verdict == "proved"
