"""Time a workload in new processes, on one thread."""

import os
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import cache
from multiprocessing import get_context
from time import perf_counter
from typing import Any, NamedTuple

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
REPEAT_SECONDS = 12  # no repeat starts once a workload has used this much time, including setup
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class UnavailableError(Exception):
    """An external package or dataset is not installed."""


class Outcome(NamedTuple):
    index: int | None = None
    bits_lost: float | None = None
    note: str = ""
    failure: str = ""  # why the measurement is invalid


TimedFunction = Callable[[], Outcome]


class Workload(NamedTuple):
    """prepare(*arguments) runs untimed, in an empty directory, and returns the function to time."""

    prepare: Callable[..., TimedFunction]
    arguments: tuple[Any, ...]


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int
    outcome: Outcome


def create_workload(prepare: Callable[..., TimedFunction], *arguments: Any) -> Workload:
    return Workload(prepare, arguments)


@cache
def measure_interleaved(repeat_count: int, *workloads: Workload) -> list[Measurement]:
    """Return each workload's fastest repeat, or a failed one. Repeats are interleaved because CPU speed drifts."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # BLAS reads these as the new process loads it
    repeats: dict[Workload, list[Measurement]] = {workload: [] for workload in workloads}
    elapsed_seconds = dict.fromkeys(workloads, 0.0)
    for workload in workloads * repeat_count:
        if elapsed_seconds[workload] < REPEAT_SECONDS:
            start = perf_counter()
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                repeats[workload].append(executor.submit(_measure_in_process, workload).result())
            elapsed_seconds[workload] += perf_counter() - start
    return [
        min(repeats[workload], key=lambda repeat: (not repeat.outcome.failure, repeat.seconds))
        for workload in workloads
    ]


def _measure_in_process(workload: Workload) -> Measurement:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        timed_function = workload.prepare(*workload.arguments)
        start = perf_counter()
        outcome = timed_function()
        seconds = perf_counter() - start
    return Measurement(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT, outcome)
