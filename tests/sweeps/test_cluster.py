"""Against a real Dask scheduler and two workers, each a process on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

import certlm
from certlm.cli.main import main
from tests.sweeps.support import TIMEOUT_SECONDS, build_scalar_problem, get_catalog_path, wait_until

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:

        def start_process(module, *argv):
            argv = [sys.executable, "-m", f"distributed.cli.{module}", *LOOPBACK, *argv]
            process = stack.enter_context(subprocess.Popen(argv, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        scheduler_file = tmp_path / "scheduler.json"
        scheduler = start_process("dask_scheduler", "--port=0", f"--scheduler-file={scheduler_file}")
        options = (f"--scheduler-file={scheduler_file}", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}")
        workers = [start_process("dask_worker", *options) for _ in range(2)]
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        with distributed.Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(2, TIMEOUT_SECONDS)
        yield address, scheduler, workers


def test_cluster_matches_local_results_and_handles_killed_processes(cluster, tmp_path, capsys, submitted_futures):
    address, scheduler, workers = cluster
    argv = ["sweep", get_catalog_path("P1"), "--delta=1e-2..1e-5", "--json"]
    assert main([*argv, "-o", str(tmp_path / "remote"), "--scheduler", address]) == 0
    remote = capsys.readouterr().out
    assert not submitted_futures
    assert main([*argv, "-o", str(tmp_path / "local")]) == 0
    assert capsys.readouterr().out == remote

    grid = {"delta": "1e-4", "scheduler": address, "output": tmp_path / "out"}
    result = certlm.sweep(
        build_scalar_problem(), seed=range(8), progress=lambda done, _: done and workers[0].kill(), **grid
    )
    assert workers[0].wait(TIMEOUT_SECONDS) < 0
    assert result.statement == "8 points: 8 proved."

    with pytest.raises(certlm.InputError, match="no longer answers"):
        certlm.sweep(
            build_scalar_problem(), seed=range(99), progress=lambda done, _: done > 8 and scheduler.kill(), **grid
        )
    assert sum(point.verdict == "proved" for point in certlm.read_sweep(tmp_path / "out").points) > 8


def test_unreachable_scheduler_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr("certlm.sweeps.executors.CONNECT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(certlm.InputError, match="no Dask scheduler answers"):
            certlm.sweep(
                build_scalar_problem(), scheduler=f"127.0.0.1:{bound_socket.getsockname()[1]}", output=tmp_path / "out"
            )
    assert not list(tmp_path.iterdir())
