"""The workloads that call certlm, on small problems."""

import pytest

from benchmarks import workloads
from benchmarks.problems import Coefficient, Dense, Small


@pytest.mark.parametrize(
    ("prepare", "arguments"),
    [
        (workloads.prepare_solve, [Small("0.95")]),
        (workloads.prepare_verify, [Coefficient(8, 1), True]),
        (workloads.prepare_theory_problem, ["decay", "solve"]),
        (workloads.prepare_load, [Dense(4), ".csv"]),
        (workloads.prepare_numpy_load, [Dense(4), ".npy"]),
        (workloads.prepare_audit, [Dense(4)]),
        (workloads.prepare_solve_command, [Dense(4)]),
        (workloads.prepare_sweep_command, [1, "1e-2"]),
    ],
)
def test_workload_runs_without_failure(prepare, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert prepare(*arguments)().failure == ""
