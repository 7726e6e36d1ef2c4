import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from scipy import sparse

import certlm
from certlm.sweeps.executors import LocalExecutor, run_jobs
from certlm.sweeps.job import add_results
from certlm.sweeps.planning import hash_problem
from tests.sweeps.support import (
    TIMEOUT_SECONDS,
    build_scalar_problem,
    get_catalog_path,
    load_catalog_problem,
    wait_until,
)

KERNEL = sparse.csr_array(np.array([[1, 0.5], [0, 1]]))


def find_workers(pid):
    workers = []
    for child in psutil.Process(pid).children():
        try:
            workers += [child] * ("popen_loky" in " ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return workers


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "problem",
    [
        build_scalar_problem(
            lambda x: np.exp(KERNEL @ x), x0=[0, 0], x_true=[0.1, 0.2], noise=[0, 0], y_gram=KERNEL @ KERNEL.T
        ),
        build_scalar_problem(lambda x, k: x + np.sin(x) / 8, space="l2", x0="0", x_true=lambda k: 4.0**-k),
    ],
    ids=["gram", "l2"],
)
def test_worker_results_match_verify(problem):
    problem = problem.replace(delta="1e-2")
    points = certlm.sweep(problem, sigma="0.5,0.6", workers=2).points
    assert [point.status for point in points] == ["discrepancy"] * 2
    assert points == [add_results(point, certlm.verify(problem, sigma=point.sigma)) for point in points]
    assert not find_workers(os.getpid())


def test_script_needs_no_main_guard_and_fingerprints_are_stable(tmp_path):
    names = [f"P{number}" for number in range(1, 11)]
    (script := tmp_path / "script.py").write_text(f"""
import certlm, numpy as np
from certlm.sweeps.planning import hash_problem
def forward(x):
    return np.exp(x)
problem = certlm.Problem(forward, x0=0, x_true="3/8", noise=0, delta=1, sigma="0.5", tau=5)
print(*(point.index for point in certlm.sweep(problem, delta="1e-2,1e-16", workers=1).points))
print(*(hash_problem(certlm.load(path)) for path in {list(map(get_catalog_path, names))!r}))
""")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert process.stderr == ""
    assert process.stdout.split() == ["3", "50", *(hash_problem(load_catalog_problem(name)) for name in names)]


def test_worker_crash_fails_only_its_job_and_blas_has_one_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    pool, jobs = LocalExecutor(1), [(os._exit, 9), (os.getenv, "OPENBLAS_NUM_THREADS")]
    try:
        (_, worker_error), (_, threads) = run_jobs(pool, jobs, lambda job: pool.submit(*job), lambda: None)
    finally:
        pool.close()
    assert pool.is_retryable(worker_error)
    assert threads == "1"


def test_point_of_killed_worker_is_retried():
    killed = []

    def kill_once(done, total):
        if done == 1 and not killed:
            killed.extend(find_workers(os.getpid()))
            killed[0].kill()

    result = certlm.sweep(build_scalar_problem(), delta="1e-2..1e-5", workers=1, progress=kill_once)
    assert killed
    assert result.statement == "4 points: 4 proved."


@pytest.fixture
def start_sweep(tmp_path):
    """Return a function that starts `certlm sweep` in its own process group, as a shell does."""
    processes = []

    def start(*argv):
        argv = [sys.executable, "-m", "certlm", "sweep", get_catalog_path("P1"), "--workers=1", "--delta=1e-3", *argv]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(argv, cwd=tmp_path, start_new_session=True, **pipes))
        return processes[-1]

    # A child process inherits an ignored SIGINT, whereas a handler is reset to the default disposition.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, previous_handler)
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize("stop_method", ["ctrl-c", "kill"])
def test_interrupted_sweep_leaves_no_worker_and_resumes(stop_method, start_sweep, tmp_path):
    path, process = tmp_path / "P1.sweep.jsonl", start_sweep("--seed=0..999")
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") > 2)
    (worker,) = find_workers(process.pid)
    os.killpg(process.pid, signal.SIGINT) if stop_method == "ctrl-c" else process.kill()
    _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    wait_until(lambda: has_exited(worker))
    if stop_method == "ctrl-c":
        assert process.returncode == 130
        assert errors.endswith("run the same command to go on.\ncertlm: interrupted\n")
        assert "Traceback" not in errors

    before, stored_count = path.read_bytes(), len(certlm.read_sweep(path).points)
    process = start_sweep(f"--seed=0..{stored_count + 1}")
    assert f"{stored_count + 2} points: {stored_count + 2} proved." in process.communicate(timeout=TIMEOUT_SECONDS)[0]
    assert path.read_bytes().startswith(before)
    assert path.read_bytes().count(b"\n") == 1 + stored_count + 2


def test_sigint_during_worker_startup_prints_no_traceback(start_sweep):
    process = start_sweep("--seed=0..999")
    (worker,) = wait_until(lambda: find_workers(process.pid))
    wait_until(lambda: sum(worker.cpu_times()[:2]) > 0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == 130
