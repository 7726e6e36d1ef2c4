"""Workloads on L2 and H1: the cases of tests/cases/functions, certified and by the spectral method."""

import json
import math
import tomllib
from pathlib import Path

import certlm
from benchmarks.measure import Outcome, TimedFunction
from benchmarks.spectral import Collocation, run_spectral

CASES_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "cases" / "functions"
NAMES = sorted(path.stem for path in CASES_DIRECTORY.glob("*.toml"))
_SPECTRAL_FORMULAS = {
    "fredholm": "1 / (1 + exp(-fredholm(lambda t, s, sign: 1 / (1 + s + t), x)))",
    "moment-data": "moments(exp(cumulative_integral(x)), 4)",
}
_BREAKPOINTS = {"point-data": [0, 0.2, 0.4, 0.6, 0.8, 1]}


def prepare_solve(name: str) -> TimedFunction:
    def run_timed() -> Outcome:
        run = certlm.solve(certlm.load(CASES_DIRECTORY / f"{name}.toml"))
        failure = "" if run.status == "discrepancy" else run.status
        return Outcome(run.index, run.bits_lost_per_step, f"{run.precision} bits", failure)

    certlm.solve(certlm.Problem("x", space="functions", x0=0, y_delta=1, delta="0.5"))  # loads the modules
    return run_timed


def prepare_spectral(name: str) -> TimedFunction:
    """Uses the fewest nodes, from a short list, that give the last alpha to ten digits. That search is not timed."""
    fields = tomllib.loads((CASES_DIRECTORY / f"{name}.toml").read_text())
    fields["forward"] = _SPECTRAL_FORMULAS.get(name, fields["forward"])
    last_alpha = float(json.loads((CASES_DIRECTORY / f"{name}.expected.json").read_text())["last_alpha"])

    def compute_alphas(node_count: int) -> list[float]:
        return run_spectral(fields, Collocation(_BREAKPOINTS.get(name, [0, 1]), node_count)).alphas

    node_counts = (16, 24) if name.endswith("-data") else (48, 64, 80, 96, 128)
    node_count = next(n for n in node_counts if math.isclose(compute_alphas(n)[-1], last_alpha, rel_tol=1e-10))
    return lambda: Outcome(len(compute_alphas(node_count)), note=f"{node_count} nodes")
