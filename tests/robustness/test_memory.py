"""Problems that exceed the available memory, and the memory of box subdivision."""

import weakref

import numpy as np
import pytest
from flint import arb

import certlm
from certlm import memory
from certlm.core.hypotheses.ball import HypothesisBall
from certlm.core.hypotheses.rules.subdivision import generate_box_covers


def set_available_bytes(monkeypatch, byte_count):
    monkeypatch.setattr(memory, "measure_available_bytes", lambda: byte_count)


def build_outer_problem(size):
    return certlm.Problem(lambda x: np.exp(np.outer(x, x)) @ x, x0=np.zeros(size), y_delta=np.ones(size), delta=0.1)


def test_insufficient_memory_is_reported_before_run(monkeypatch):
    problem = build_outer_problem(400)
    set_available_bytes(monkeypatch, 40_000_000)
    with pytest.raises(certlm.InputError, match=r"a run at .* of memory, but 0\.04 GB is available"):
        certlm.solve(problem)


def test_large_constant_is_rejected_before_evaluation(monkeypatch):
    set_available_bytes(monkeypatch, 1_000_000)
    with pytest.raises(certlm.InputError, match="the evaluation at 512 bits needs"):
        certlm.Problem(
            lambda x: np.exp(np.outer(x, x)) @ x, x0=np.zeros(400), x_true=np.ones(400), noise=np.zeros(400), delta=1
        )


def test_retry_with_insufficient_memory_keeps_proved_steps(monkeypatch):
    problem = certlm.Problem("x", x0="pi", y_delta=0, delta="pi / 8", sigma="1/2", tau=2)
    monkeypatch.setattr("certlm.solver.memory_estimate.estimate_ball_bytes", lambda bits: 10**15 * (bits > 300))
    run = certlm.solve(problem, precision=256)
    assert (run.status, run.index, run.precision) == ("solve-unverified", 2, 256)
    assert "GB of memory" in run.reason


def test_the_limit_of_a_parent_cgroup_applies(monkeypatch, tmp_path):
    (tmp_path / "cgroup").write_text("0::/parent/child\n")
    for name, limit in (("parent", "5000"), ("parent/child", "max")):
        (directory := tmp_path / name).mkdir()
        (directory / "memory.max").write_text(limit)
        (directory / "memory.current").write_text("3000")
        (directory / "memory.stat").write_text("anon 2500\ninactive_file 500\n")
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory._read_cgroup_available_bytes() == [2500]


def build_euler_covers(step_count):
    def forward(x):
        state = 1.0
        for _ in range(step_count):
            state = state + (x[0] * state - x[1] * state * state) / step_count
        return state * np.ones(1)

    return generate_box_covers(
        HypothesisBall(certlm.Problem(forward, x0=[1, 1], y_delta=[2], delta=0.1).instance, arb(0.125))
    )


def test_cover_retains_no_context_and_is_coarser_for_larger_graph():
    *_, small_graph_cover = build_euler_covers(2)
    *_, large_graph_cover = build_euler_covers(200)
    references = [weakref.ref(context) for context in small_graph_cover]
    assert not any(reference() for reference in references)
    assert 1 < len(list(large_graph_cover)) < len(references) / 2


@pytest.mark.parametrize(
    ("target", "expected_verdicts"),
    [
        ("certlm.core.hypotheses.rules.registry.HypothesisBall", ["proved", *["undecided"] * 3, "refuted"]),
        ("certlm.search.witness_search.ConeSearch", [*["proved"] * 4, "undecided"]),
        ("certlm.core.hypotheses.checker.HypothesisChecker.check_domain", ["proved", *["undecided"] * 4]),
    ],
)
def test_memory_error_in_hypotheses_keeps_other_results(monkeypatch, tmp_path, target, expected_verdicts):
    def fail_allocation(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(target, fail_allocation)
        result = certlm.verify(certlm.Problem("exp(x)", x0=0, x_true=1, noise=0, delta="0.01"))
    assert [finding.verdict for finding in result.hypotheses.findings.values()] == expected_verdicts
    assert result.run.status == "discrepancy" and result.lemmas["alpha_bound"].conclusion == "proved"
    certlm.write_certificate(result, tmp_path / "run.json")
    assert certlm.audit(tmp_path / "run.json").verdict != "refuted"


def test_memory_error_in_lemma_check_does_not_confirm_advice(monkeypatch):
    def fail_allocation(*arguments):
        raise MemoryError

    problem = certlm.Problem("exp(x)", x0=0, y_delta="1.1", error_bound=2, delta="1e-6", sigma="0.5", tau=5)
    result = certlm.verify(problem)
    monkeypatch.setattr("certlm.core.verdicts.lemma_checks.check_with_exact_retry", fail_allocation)
    assert result.advice == ["No advice was computed: an allocation exceeded the available memory."]
