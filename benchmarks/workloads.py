"""Workloads. Each prepare_* function builds its input untimed and returns the function to time."""

import logging
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Callable
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import certlm
from benchmarks import ball_matrices, mpmath_nist, nist, theory_problems
from benchmarks.large_models import LargeModel
from benchmarks.measure import Outcome, TimedFunction, UnavailableError
from benchmarks.problems import SCALAR, Array, Coefficient, CurveFit, Dense, Small
from certlm.files.tables import read_array

CERTLM = Path(sysconfig.get_path("scripts")) / "certlm"
CERTIFICATE = Path("run.cert")


def prepare_solve(
    problem: Dense | Coefficient | CurveFit | Small | LargeModel, arithmetic: str = "auto"
) -> TimedFunction:
    arguments = problem.build_arguments()
    _warm_up(certlm.solve)
    return lambda: _summarize_run(certlm.solve(certlm.Problem(**arguments), arithmetic=arithmetic))


def prepare_verify(problem: Dense | Coefficient, must_prove: bool) -> TimedFunction:
    def run_timed() -> Outcome:
        result = certlm.verify(certlm.Problem(**arguments))
        outcome = _summarize_run(result.run)._replace(note=f"verdict {result.verdict}")
        return outcome._replace(failure="not proved") if must_prove and result.verdict != "proved" else outcome

    arguments = problem.build_arguments()
    _warm_up(certlm.verify)
    return run_timed


def prepare_theory_problem(name: str, entry_name: str) -> TimedFunction:
    """`entry_name` is "solve" or "verify". An undecided verification is a failure, since it could be faster."""

    def run_timed() -> Outcome:
        result = entry(certlm.Problem(**arguments))
        if entry_name == "solve":
            return _summarize_run(result)
        str(result)  # includes the advice
        failure = "" if result.verdict in ("proved", "refuted") else "not decided"
        return _summarize_run(result.run)._replace(note=f"verdict {result.verdict}", failure=failure)

    arguments, entry = theory_problems.MODELS[name](), getattr(certlm, entry_name)
    _warm_up(entry)
    return run_timed


def prepare_verify_nist(entry_name: str) -> TimedFunction:
    """All datasets from start 2, with x_true. `entry_name` is "solve" or "verify"; the output is rendered too."""

    def run_timed() -> Outcome:
        results = [entry(certlm.Problem(**arguments)) for arguments in problems]
        for result in results:
            str(result)
        if entry_name == "solve":
            return Outcome()
        decided_count = sum(result.verdict in ("proved", "refuted") for result in results)
        note = f"{decided_count} of {len(results)} decided"
        return Outcome(note=note, failure=note if decided_count < len(results) - 1 else "")

    datasets = sorted({row.dataset for row in _read_nist_rows()})
    problems, entry = list(map(nist.build_verify_arguments, datasets)), getattr(certlm, entry_name)
    _warm_up(entry)
    return run_timed


def prepare_solve_nist() -> TimedFunction:
    def get_index_and_status(row: nist.ExpectedRun) -> tuple[int, str]:
        run = certlm.solve(certlm.Problem(**arguments[row], sigma=row.sigma, tau=row.tau))
        return run.index, run.status

    arguments = {row: nist.build_problem_arguments(row.dataset, row.start) for row in _read_nist_rows()}
    _warm_up(certlm.solve)
    return lambda: _check_nist_rows(list(arguments), get_index_and_status)


def prepare_load(problem: Dense, suffix: str) -> TimedFunction:
    path = write_problem(problem, suffix)
    _warm_up(certlm.solve)
    Path("warm-up.csv").write_text("0.5")
    read_array("warm-up.csv")  # imports the table reader, which the problem of _warm_up does not use
    return _prepare_call(certlm.load, path)


def prepare_write_certificate(problem: Dense | Coefficient | Small) -> TimedFunction:
    def run_timed() -> Outcome:
        certlm.write_certificate(run, CERTIFICATE)
        return _summarize_run(run)._replace(note=f"{CERTIFICATE.stat().st_size / 1e6:.2g} MB")

    run = certlm.solve(certlm.Problem(**problem.build_arguments()))
    return run_timed


def prepare_audit(problem: Dense | Coefficient | Small) -> TimedFunction:
    prepare_audit_command(
        problem
    )()  # its exit status shows that the certificate is accepted; a rejection could be faster
    return _prepare_call(certlm.audit, CERTIFICATE)


def prepare_audit_command(problem: Dense | Coefficient | Small) -> TimedFunction:
    prepare_write_certificate(problem)()
    return prepare_command(CERTLM, "audit", CERTIFICATE)


def prepare_solve_command(problem: Dense) -> TimedFunction:
    return prepare_command(CERTLM, "solve", write_problem(problem, ".npy"))


def prepare_scalar_command() -> TimedFunction:
    return prepare_command(CERTLM, "solve", _write_toml(SCALAR))


def prepare_sweep_command(workers: int, deltas: str = "1e-2..1e-30") -> TimedFunction:
    problem = Path(certlm.__file__).parent / "catalog" / "problems" / "P7.toml"
    return prepare_command(CERTLM, "sweep", problem, f"--delta={deltas}", f"--workers={workers}")


def prepare_imports() -> TimedFunction:
    return prepare_command(sys.executable, "-c", "import numpy, flint")


def prepare_command(*command: str | Path) -> TimedFunction:
    def run_timed() -> Outcome:
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"{command} exits {process.returncode}:\n{process.stdout}{process.stderr}")
        return Outcome()

    return run_timed


def prepare_binary64(
    run: Callable[[Any], tuple[Array, int, str]], problem: Dense | Coefficient | LargeModel
) -> TimedFunction:
    problem.build_arguments()  # builds the data
    return lambda: _create_outcome(*run(problem)[1:])


def prepare_regpy(problem: Dense) -> TimedFunction:
    if not find_spec("regpy"):
        raise UnavailableError("regpy is not installed")
    from benchmarks import regpy_dense

    logging.disable(logging.WARNING)  # regpy logs every CG step, which would be timed
    return prepare_binary64(regpy_dense.run_baseline, problem)


def prepare_ball_matrices(problem: Dense) -> TimedFunction:
    def run_timed() -> Outcome:
        x, index, status = ball_matrices.run_baseline(problem, precision)
        return _create_outcome(index, status, precision, (precision - ball_matrices.compute_accuracy_bits(x)) / index)

    precision = ball_matrices.PRECISION[problem.n]
    problem.build_arguments()  # builds the data
    return run_timed


def prepare_mpmath_nist() -> TimedFunction:
    data = {row: nist.read_dataset(row.dataset, row.start) for row in _read_nist_rows()}
    return lambda: _check_nist_rows(
        list(data), lambda row: mpmath_nist.run_baseline(row, data[row], mpmath_nist.get_required_digits(row))[1:]
    )


def prepare_numpy_load(problem: Dense, suffix: str) -> TimedFunction:
    def read_arrays(path: Path) -> list[Array]:
        document = tomllib.loads(path.read_text())
        names = [entry["file"] for entry in (document["x0"], document["y_delta"], document["constants"]["A"])]
        return [np.load(name) if name.endswith(".npy") else np.loadtxt(name, delimiter=",") for name in names]

    return _prepare_call(read_arrays, write_problem(problem, suffix))


def write_problem(problem: Dense, suffix: str) -> Path:
    """A problem file with Euclidean norms, whose matrix is a .npy or a .csv file."""
    np.save("x0.npy", problem.data.x0)
    np.save("y.npy", problem.data.y_delta)
    if suffix == ".npy":
        np.save("A.npy", problem.matrix)
    else:
        np.savetxt("A.csv", problem.matrix, "%.17g", ",")
    return _write_toml(
        {"forward": "A @ x + sin(A @ x) / 4", "x0.file": "x0.npy", "y_delta.file": "y.npy"}
        | {"delta": str(Decimal(problem.data.delta)), "constants.A.file": f"A{suffix}"}
        | {"sigma": problem.sigma, "tau": problem.tau, "max_steps": problem.max_steps}
    )


def _write_toml(settings: dict[str, Any], name: str = "problem.toml") -> Path:
    path = Path(name)
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))
    return path


def _warm_up(entry: Callable[[Any], object]) -> None:
    """certlm imports its modules on first use; the baselines' imports are not timed either."""
    entry(certlm.load(_write_toml(SCALAR, "scalar.toml")))


def _prepare_call(function: Callable[[Path], object], path: Path) -> TimedFunction:
    def run_timed() -> Outcome:
        function(path)
        return Outcome()

    return run_timed


def _summarize_run(run: Any) -> Outcome:
    return _create_outcome(run.index, run.status, run.precision, run.bits_lost_per_step)


def _create_outcome(index: int, status: str, precision: int | None = None, bits_lost: float | None = None) -> Outcome:
    notes = [f"index {index}"]
    if precision is not None:
        notes.append(f"{precision} bits")
    if bits_lost is not None:
        notes.append(f"{bits_lost:.2g} lost a step")
    return Outcome(index, bits_lost, ", ".join(notes), "" if status == "discrepancy" else f"ended in {status}")


def _read_nist_rows() -> list[nist.ExpectedRun]:
    if not nist.get_data_directory().is_dir():
        raise UnavailableError("NIST's files are missing; set CERTLM_NIST")
    return nist.read_expected_runs()


def _check_nist_rows(
    rows: list[nist.ExpectedRun], get_index_and_status: Callable[[nist.ExpectedRun], tuple[int, str]]
) -> Outcome:
    mismatches = [
        f"{row.dataset} at {row.sigma}" for row in rows if get_index_and_status(row) != (row.index, row.status)
    ]
    note = f"{len(rows) - len(mismatches)} of {len(rows)} rows as expected"
    return Outcome(note=note, failure=f"wrong on {', '.join(mismatches)}" if mismatches else "")
