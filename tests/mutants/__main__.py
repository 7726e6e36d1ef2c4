"""The mutation test of the trusted core: python -m tests.mutants [path filter ...]"""

import argparse
import contextlib
import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

from tests.mutants.mutations import instrument_source
from tests.mutants.targets import ROOT, find_source_paths, find_test_paths

COLUMNS = ["mutants", "killed", "hung or crashed", "explained", "unexplained", "not run"]
SURVIVALS = ("survived", "not reached")


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(
        description="Inject one fault at a time into a copy of the core and run its tests."
    )
    parser.add_argument("paths", nargs="*", default=[""], help="only files whose path contains one of these strings")
    parser.add_argument("--match", nargs="+", default=[""], help="only mutants whose name contains one of these")
    parser.add_argument("--sample", type=int, metavar="N", help="only a random sample of N mutants")
    parser.add_argument("--seed", type=int, default=0, help="the random seed of --sample (default: 0)")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop after this wall-clock time")
    parser.add_argument("--slowest", type=float, default="inf", help="skip tests that exceed this many CPU seconds")
    parser.add_argument("--nearest-tests", action="store_true", help="run only the tests of each file's own package")
    parser.add_argument("--budget", type=float, default="inf", help="the CPU seconds of tests per mutant and test path")
    parser.add_argument("--results", type=Path, metavar="FILE", help="append each outcome to FILE, and resume from it")
    options = parser.parse_args(arguments)
    if any(value is not None and not value > 0 for value in (options.sample, options.time_limit)):
        parser.error("--sample and --time-limit must be positive")
    return options


def select_mutants(mutants, options):
    selected = [
        mutant
        for mutant in mutants
        if any(part in mutant.path for part in options.paths) and any(part in mutant.name for part in options.match)
    ]
    if options.sample is None or options.sample >= len(selected):
        return selected
    return sorted(random.Random(options.seed).sample(selected, options.sample))


def find_stale_keys(reasons, mutants):
    """Return the (path, description) keys of survivors.toml that match no mutant."""
    keys = {(path, description) for path, entries in reasons.items() for description in entries}
    return sorted(keys - {(mutant.path, mutant.description) for mutant in mutants})


def create_instrumented_copy(directory, mutants):
    for name in ("benchmarks", "certlm", "docs", "lemmas", "tests"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", directory)
    for path in {mutant.path for mutant in mutants}:
        (directory / path).write_text(instrument_source(path, (ROOT / path).read_text())[0])


def run_mutants(directory, mutants, explained_mutants, options):
    """Yield each mutant with its outcome, which is "not run" once `options.time_limit` has expired."""
    # A known survivor runs only its most specific tests: the shared tests take minutes.
    plan = []
    for mutant in mutants:
        test_paths = find_test_paths(mutant.path, nearest_only=options.nearest_tests)
        plan.append((mutant.path, mutant.name, test_paths[:1] if mutant in explained_mutants else test_paths))
    (directory / "plan.json").write_text(json.dumps(plan))
    read_descriptor, write_descriptor = os.pipe()
    command = [sys.executable, "-m", "pytest", "-p", "tests.mutants.plugin", "-p", "no:faulthandler"]
    command += ["--tb=native", "--assert=plain"]
    command += ["-W", "ignore:It looks like `register_random`"]  # gc.freeze hides a referrer from Hypothesis
    command += [f"--outcomes={write_descriptor}", f"--slowest={options.slowest}", f"--budget={options.budget}"]
    command += sorted({path for _, _, test_paths in plan for path in test_paths})
    python_path = os.pathsep.join(map(str, [directory, directory / "lemmas"]))
    start = time.monotonic()
    process = subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | {"PYTHONPATH": python_path, "OPENBLAS_NUM_THREADS": "1"},
        pass_fds=[write_descriptor],
        stdout=subprocess.DEVNULL,
        process_group=0,
    )
    os.close(write_descriptor)
    try:
        with open(read_descriptor, "rb", buffering=0) as pipe:
            for index, mutant in enumerate(mutants):
                timeout = options.time_limit and max(0, start + options.time_limit - time.monotonic())
                if not select.select([pipe], [], [], timeout)[0]:
                    yield from ((remaining, "not run") for remaining in mutants[index:])
                    return
                yield mutant, pipe.readline().decode().strip() or sys.exit(f"pytest exited at {mutant.name}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the process group includes the forked test runs
        process.wait()


def read_results(path):
    """Return the last outcome of each mutant name in the JSON Lines file `path`."""
    return dict(map(json.loads, path.read_text().splitlines())) if path and path.exists() else {}


def generate_outcomes(mutants, explained_mutants, options):
    """Yield each mutant with its outcome. Of the mutants in `options.results`, only unexplained survivors run again."""
    results, pending = read_results(options.results), []
    for mutant in mutants:
        if mutant.name not in results or (results[mutant.name] in SURVIVALS and mutant not in explained_mutants):
            pending.append(mutant)
        else:
            yield mutant, results[mutant.name]
    if not pending:
        return
    with tempfile.TemporaryDirectory() as directory, open(options.results or os.devnull, "a") as results_file:
        create_instrumented_copy(Path(directory), pending)
        for mutant, outcome in run_mutants(Path(directory), pending, explained_mutants, options):
            if outcome != "not run":
                print(json.dumps([mutant.name, outcome]), file=results_file, flush=True)
            yield mutant, outcome


def main():
    options = parse_options()
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    all_mutants = [
        mutant for path in find_source_paths() for mutant in instrument_source(path, (ROOT / path).read_text())[1]
    ]
    for path, description in find_stale_keys(reasons, all_mutants):
        print(f"{path} stale key in survivors.toml: {description}", flush=True)
    if not (mutants := select_mutants(all_mutants, options)):
        sys.exit("no mutant matches the path filters and --match")
    explained_mutants = {mutant for mutant in mutants if mutant.description in reasons.get(mutant.path, {})}
    counts = defaultdict(Counter)
    for mutant, outcome in generate_outcomes(mutants, explained_mutants, options):
        if outcome == "hung or crashed" or (outcome in SURVIVALS and mutant not in explained_mutants):
            print(f"{mutant.path}:{mutant.line} {outcome}: {mutant.description}", flush=True)
        if outcome in SURVIVALS:
            outcome = "explained" if mutant in explained_mutants else "unexplained"
        for row in (mutant.path, "total"):
            counts[row].update(["mutants", outcome])
    print(f"| File | {' | '.join(COLUMNS)} |\n|---|{'---:|' * len(COLUMNS)}")
    for row in sorted(counts):
        print(f"| {row} | {' | '.join(str(counts[row][column]) for column in COLUMNS)} |")
    if counts["total"]["not run"] == len(mutants):
        sys.exit(f"--time-limit {options.time_limit:g} expired before the first mutant finished")
    return int(counts["total"]["unexplained"] > 0)


if __name__ == "__main__":
    sys.exit(main())
