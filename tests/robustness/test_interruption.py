"""SIGINT during a file write, and concurrent tracing in two threads."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mpmath
import numpy as np
from flint import ctx

import certlm

PROBLEM = Path(__file__).parents[1] / "cases/decimal-input.toml"
PAUSED_WHILE_WRITING = """
import os, signal, sys, time
from certlm.cli.main import main
def pause(descriptor):
    print("writing", file=sys.stderr, flush=True)
    time.sleep(60)
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = pause
sys.exit(main(sys.argv[1:]))
"""


def test_sigint_during_write_preserves_existing_certificate(tmp_path):
    certlm.write_certificate(certlm.solve(certlm.load(PROBLEM), max_steps=0), path := tmp_path / "run.json")
    original_bytes = path.read_bytes()
    command = [sys.executable, "-c", PAUSED_WHILE_WRITING, "solve", PROBLEM, "--certificate", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "writing\n" in process.stderr
        assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".lock", ".tmp"]
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("certlm: interrupted\n", 130)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], original_bytes)


def test_tracing_error_affects_neither_other_thread_nor_global_precision():
    def solve_to_text(function):
        try:
            return str(certlm.solve(certlm.Problem(lambda x: function(x[0]), x0=0, y_delta=2, delta="0.1")))
        except certlm.InputError as error:
            return str(error)

    functions = [np.exp, np.spacing] * 8
    with ctx.workprec(77), mpmath.workprec(99), ThreadPoolExecutor(2) as pool:
        sequential_results = [solve_to_text(function) for function in functions]
        assert list(pool.map(solve_to_text, functions)) == sequential_results
        assert (ctx.prec, mpmath.mp.prec) == (77, 99)
    assert "discrepancy" in sequential_results[0] and "spacing is not a supported operation" in sequential_results[1]


def test_sigint_while_command_line_module_loads_exits_130():
    script = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, names: event == "import" and names[0] == "argparse" and signal.raise_signal(2))
runpy.run_module("certlm", run_name="__main__")
"""
    process = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, text=True, check=False)
    assert (process.stderr, process.returncode) == ("certlm: interrupted\n", 130)
