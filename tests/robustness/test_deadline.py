"""The deadline, with a fake clock that advances one second at each reading."""

from itertools import count
from types import SimpleNamespace

import pytest

import certlm
from certlm.cli.main import main
from certlm.core.hypotheses import Witnesses
from certlm.core.iteration.exact_orbit import ExactOrbit
from certlm.core.verdicts.lemma_checks import RunChecker
from certlm.deadline import Deadline
from certlm.errors import NotRationalError
from certlm.reports.formats.json import serialize_verification


@pytest.fixture
def clock(monkeypatch):
    fake_time = SimpleNamespace(monotonic=count().__next__)
    monkeypatch.setattr("certlm.deadline.time", fake_time)
    return fake_time


def build_problem():
    return certlm.Problem("exp(x)", x0=0, x_true="1/20", noise=0, delta="1/500", sigma="1/2", tau=4)


@pytest.mark.parametrize("fraction", [1e-9, *(k / 12 for k in range(1, 12))])
def test_a_timeout_is_undecided_and_its_certificate_passes_the_audit(clock, tmp_path, fraction):
    problem = build_problem()
    assert certlm.verify(problem, time_limit=1e9).verdict == "proved"
    problem = build_problem()
    result = certlm.verify(problem, time_limit=fraction * clock.monotonic() * 0.7)
    assert result.verdict == "undecided"
    assert "time limit" in str(result)
    assert serialize_verification(result)["verdict"] == "undecided"
    certlm.write_certificate(result, tmp_path / "run.json")
    assert certlm.audit(tmp_path / "run.json").verdict == "proved"
    assert certlm.verify(problem, time_limit=1e9).verdict == "proved"  # no cache holds the interrupted result


def test_lazy_advice_gets_the_remaining_time_only(clock):
    problem = certlm.Problem("exp(x)", x0=0, x_true=2, noise=0, delta="1/10", sigma="1/2", tau=4)
    deadline = Deadline(10**6)
    result = certlm.verify(problem, deadline=deadline)
    clock.monotonic = count(10**9).__next__  # idle time does not count
    assert "would meet" in result.advice[-1]
    result = certlm.verify(problem, deadline=deadline)
    deadline.remaining_seconds = 1
    assert result.advice == ["No advice was computed: the time limit of 1e+06 seconds has passed."]


def test_exact_evaluation_stops_at_the_work_bound():
    def evaluate_exactly(step_count):
        def forward(x):
            state = x
            for _ in range(step_count):
                state = state * x + 1
            return state

        instance = certlm.Problem(forward, x0=[0.9] * 30, y_delta=[0] * 30, delta=1).instance
        return ExactOrbit(instance).compute_state([]).residual

    assert len(evaluate_exactly(20)) == 30
    with pytest.raises(NotRationalError):
        evaluate_exactly(400)  # each number is below limits.EXPONENT bits


def test_loading_counts_towards_the_time_limit(clock, tmp_path, capsys):
    path = tmp_path / "problem.toml"
    path.write_text('forward = "exp(x)"\nx0 = [0]\ny_delta = [2]\ndelta = 0.1\n')
    output_path = str(tmp_path / "output.json")
    commands = (["solve"], ["verify"], ["regress", "--update", "--baseline", output_path], ["sweep", "-o", output_path])
    for command in commands:
        assert main([*command, str(path), "--time-limit", "2"]) == 2
        assert "the time limit of 2 seconds has passed during loading" in capsys.readouterr().err


def test_a_timeout_does_not_refute_the_premises_of_an_inapplicable_lemma(clock, monkeypatch):
    problem = certlm.Problem("x + x**3", x0=0, y_delta=1, error_bound=1, delta="1/8", sigma="1/2", tau=2)
    assert certlm.verify(problem, time_limit=1e9).lemmas["fejer_decrease"].premises == "not-applicable"
    check_step = RunChecker._check_step

    def check_step_and_expire(checker, index):
        checks = check_step(checker, index)
        clock.monotonic = lambda: 2e9
        return checks

    monkeypatch.setattr(RunChecker, "_check_step", check_step_and_expire)
    assert certlm.verify(problem, time_limit=1e9).lemmas["fejer_decrease"].premises == "undecided"


def expire_in_witness_search(clock, monkeypatch):
    def expire_deadline(*arguments):
        clock.monotonic = lambda: 2e9
        return Witnesses()

    monkeypatch.setattr("certlm.api.solve.find_witnesses", expire_deadline)


def test_timeout_in_hypotheses_keeps_noise_bound_and_run_constants(clock, monkeypatch, tmp_path):
    expire_in_witness_search(clock, monkeypatch)
    result = certlm.verify(build_problem(), time_limit=1e9)
    assert [finding.verdict for finding in result.hypotheses.findings.values()] == ["proved", *["undecided"] * 4]
    assert result.run.status == "discrepancy" and result.summary[0].startswith("The error falls at every step")
    certlm.write_certificate(result, tmp_path / "run.json")
    assert certlm.audit(tmp_path / "run.json").verdict == "proved"


@pytest.mark.parametrize("update", [False, True])
def test_regress_neither_compares_nor_stores_verdicts_after_timeout(clock, monkeypatch, tmp_path, update):
    certlm.regress(build_problem(), path := tmp_path / "baseline.json", update=True, time_limit=1e9)
    stored = path.read_bytes()
    expire_in_witness_search(clock, monkeypatch)
    result = certlm.regress(build_problem(), path, update=update, time_limit=1e9)
    assert not result.passed and not result.alarms and "the time limit" in result.doubts[0]
    assert path.read_bytes() == stored


def test_time_limit_covers_compiling_each_value_of_a_swept_constant(clock):
    problem = certlm.Problem("exp(a * x)", x0=0, y_delta=2, delta="0.1", constants={"a": 1})
    with pytest.raises(certlm.InputError, match="the time limit of 2 seconds has passed"):
        certlm.sweep(problem, constants={"a": [2, 3]}, time_limit=2)
