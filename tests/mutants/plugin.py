"""A pytest plugin for the instrumented copy: it collects the tests once and forks for each mutant."""

import functools
import gc
import importlib
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.mutants import switch

MEMORY_LIMIT_BYTES = 4 << 30
MAX_TEST_SECONDS = 3600
RECENT_KILLER_COUNT = 2
PRELOADED_LIBRARIES = {"certlm", "certlm_lemmas", "mpmath", "numpy", "scipy"}
CACHE_TYPE = type(functools.cache(int))


class Baseline(NamedTuple):
    """The result of one test with no active mutant."""

    has_failed: bool
    cpu_seconds: float
    reached_mutants: set


def call_in_fork(function, *arguments):
    """Return the result of `function`, or None if the child process terminates abnormally."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function(*arguments)))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()


def run_test(item):
    """Return True if the test fails."""
    failure_count = item.session.testsfailed
    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return item.session.testsfailed > failure_count


def clear_caches():
    """A cache hit would hide from a test the mutants that it reaches when it runs alone."""
    for name, module in list(sys.modules.items()):
        if name.startswith("certlm"):
            for value in list(vars(module).values()):
                if isinstance(value, CACHE_TYPE):
                    value.cache_clear()


def measure_baselines(items, max_seconds):
    """Return the baselines and the names of the imported modules. A test is interrupted after `max_seconds`."""
    baselines = []
    signal.signal(signal.SIGVTALRM, lambda *_: pytest.skip("the test exceeds --slowest"))
    for item in items:
        clear_caches()
        switch.reached_mutants, start = set(), time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, min(max_seconds, MAX_TEST_SECONDS))
        has_failed = run_test(item)
        is_interrupted = not signal.setitimer(signal.ITIMER_VIRTUAL, 0)[0]
        reached_mutants = set() if is_interrupted else switch.reached_mutants
        baselines.append(Baseline(has_failed and not is_interrupted, time.process_time() - start, reached_mutants))
    return baselines, list(sys.modules)


def import_libraries(module_names):
    """Without this, each fork would repeat the lazy imports of its tests."""
    for name in module_names:
        if name not in sys.modules and name.partition(".")[0] in PRELOADED_LIBRARIES:
            importlib.import_module(name)


def find_killing_test(name, items, cpu_timeout):
    """Return the node id of the first test that fails with mutant `name`, or "" if all pass."""
    switch.active_mutant = name
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_timeout, cpu_timeout))
    return next((item.nodeid for item in items if run_test(item)), "")


class MutantRunner:
    def __init__(self, session):
        self.session, self.baselines, self.last_kill_times, self.items_by_path = session, {}, {}, {}

    def list_tests(self, test_path):
        """Return the tests under `test_path`. Their baselines are measured on first use."""
        if test_path in self.items_by_path:
            return self.items_by_path[test_path]
        items = [item for item in self.session.items if item.path.is_relative_to(Path.cwd() / test_path)]
        self.items_by_path[test_path] = items
        if new_items := [item for item in items if item not in self.baselines]:
            max_seconds = self.session.config.getoption("--slowest")
            baselines, module_names = call_in_fork(measure_baselines, new_items, max_seconds)
            import_libraries(module_names)
            for item, baseline in zip(new_items, baselines, strict=True):
                if baseline.has_failed:
                    raise pytest.UsageError(f"{item.nodeid} fails with no active mutant")
                self.baselines[item] = baseline
            gc.freeze()
        return items

    def schedule_tests(self, items):
        """Return the quickest `items` within --budget and the latest killing tests, which run first."""
        items = sorted(items, key=lambda item: self.baselines[item].cpu_seconds)
        start_times = accumulate((self.baselines[item].cpu_seconds for item in items[:-1]), initial=0)
        budget = self.session.config.getoption("--budget")
        quickest = [item for item, start_time in zip(items, start_times, strict=True) if start_time <= budget]
        killers = [item for item in items if item.nodeid in self.last_kill_times]
        killers.sort(key=lambda item: -self.last_kill_times[item.nodeid])
        return list(dict.fromkeys([*killers[:RECENT_KILLER_COUNT], *quickest]))

    def run_mutant(self, name, test_paths):
        passed_items = set()
        for test_path in test_paths:
            items = [item for item in self.list_tests(test_path) if name in self.baselines[item].reached_mutants]
            items = [item for item in items if item not in passed_items]
            if not items:
                continue
            items = self.schedule_tests(items)
            cpu_timeout = int(3 + 2 * sum(self.baselines[item].cpu_seconds for item in items))
            if (node_id := call_in_fork(find_killing_test, name, items, cpu_timeout)) is None:
                return "hung or crashed"
            if node_id:
                self.last_kill_times[node_id] = time.monotonic()
                return "killed"
            passed_items.update(items)
        return "survived" if passed_items else "not reached"

    def run_import_time_mutant(self, name, test_paths):
        """A fork keeps the values computed during import, so only a new interpreter mutates those."""
        items = [item for path in test_paths for item in self.schedule_tests(self.list_tests(path))]
        Path("node_ids.txt").write_text("\n".join(dict.fromkeys(item.nodeid for item in items)))
        command = [sys.executable, "-m", "pytest", "-x", "--assert=plain", "@node_ids.txt"]
        result = subprocess.run(command, env=os.environ | {"CERTLM_MUTANT": name}, capture_output=True)
        if result.returncode == pytest.ExitCode.USAGE_ERROR and b"not found" in result.stderr:
            raise pytest.UsageError(result.stderr.decode())
        return "killed" if result.returncode else "survived"


def pytest_collectreport(report):
    if report.failed:
        print(report.longreprtext, file=sys.stderr)


def pytest_runtest_logreport(report):
    if switch.active_mutant is None:
        pytest_collectreport(report)


def pytest_runtestloop(session):
    """Read plan.json, a list of [source path, mutant name, test paths], and write one outcome per line."""
    if session.testsfailed:
        raise pytest.UsageError("test collection failed")
    plan, runner = json.loads(Path("plan.json").read_text()), MutantRunner(session)
    for source_path, _, _ in plan:  # resolves lazy imports, so that every import-time mutant is detected
        importlib.import_module(".".join(Path(source_path.removeprefix("lemmas/")).with_suffix("").parts))
    import_time_mutants = set(switch.reached_mutants)
    gc.freeze()  # a collection in a forked child would copy every page of the heap
    for _, name, test_paths in plan:
        outcome = runner.run_mutant(name, test_paths)
        if name in import_time_mutants and outcome in ("survived", "not reached"):
            outcome = runner.run_import_time_mutant(name, test_paths)
        os.write(session.config.getoption("--outcomes"), f"{outcome}\n".encode())
    return True


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=int, help="the file descriptor to write the outcomes to")
    parser.addoption("--slowest", type=float)
    parser.addoption("--budget", type=float)
