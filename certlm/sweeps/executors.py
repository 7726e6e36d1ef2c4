"""The executors of a sweep's jobs: local processes, or a Dask cluster."""

import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

import loky

from certlm.errors import InputError
from certlm.optional_dependencies import import_extra

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
MAX_ATTEMPTS = 2  # a worker crash may be unrelated to its job
CONNECT_SECONDS = 5


class LocalExecutor:
    """One pool per worker: a crash breaks its entire pool, which would hide the job that caused it."""

    def __init__(self, worker_count: int | None) -> None:
        self.capacity: int = worker_count or loky.cpu_count()
        self.pools: dict[Any, Future[Any] | None] = {}  # each with its latest job

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        pool = next((pool for pool, latest in self.pools.items() if latest is None or latest.done()), None)
        if pool is None:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_initialize_worker, initargs=(os.getpid(),), env=SINGLE_THREAD_ENVIRONMENT
            )
            self.pools[pool] = None
        try:
            with _block_sigint():
                future: Future[Any] = pool.submit(function, *arguments)
        except loky.BrokenProcessPool:
            pool.shutdown(kill_workers=True)
            del self.pools[pool]
            return self.submit(function, *arguments)
        self.pools[pool] = future
        return future

    def is_retryable(self, error: BaseException) -> bool:
        return isinstance(error, loky.BrokenProcessPool)

    def close(self) -> None:
        for pool in self.pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """A worker inherits the signal mask, so SIGINT cannot interrupt its imports before `_initialize_worker`."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # loky would start it later, and starting it unblocks SIGINT
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit if the parent is killed."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch_parent, daemon=True).start()


class DaskExecutor:
    def __init__(self, address: str) -> None:
        distributed = import_extra("distributed", "cluster")
        self.address = address
        if not (isinstance(address, str) and address.strip()):
            raise InputError("scheduler must be an address, such as tcp://127.0.0.1:8786")
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, OverflowError) as error:
            raise InputError(f"no Dask scheduler answers at {address:.200}: {error!s:.200}") from None
        self.executor = self.client.get_executor(pure=False)

    @property
    def capacity(self) -> int:
        """Not cached, since the worker count varies. The surplus jobs hide the scheduling latency."""
        try:
            return 1 + 2 * len(self.client.nthreads())
        except Exception:  # Dask has several errors for a closed connection
            raise InputError(f"the Dask scheduler at {self.address:.200} no longer answers") from None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self.executor.submit(function, *arguments)  # type: ignore[no-any-return]

    def is_retryable(self, error: BaseException) -> bool:
        return False  # Dask has moved the job to other workers already

    def close(self) -> None:
        self.client.close()


def run_jobs[Job](
    workers: LocalExecutor | DaskExecutor,
    jobs: Sequence[Job],
    submit_job: Callable[[Job], Future[Any]],
    report_progress: Callable[[], None],
) -> Iterator[tuple[Job, Any]]:
    """Submit `jobs` in order, and yield each with its result or exception on completion."""
    pending, attempts = deque(range(len(jobs))), Counter[int]()
    running: dict[Future[Any], int] = {}
    while pending or running:
        for _ in range(min(len(pending), workers.capacity - len(running))):
            index = pending.popleft()
            running[submit_job(jobs[index])] = index
        report_progress()
        for future in wait(running, 0.5, FIRST_COMPLETED).done:
            index = running.pop(future)
            attempts[index] += 1
            error = InputError("the job was cancelled") if future.cancelled() else future.exception()
            if error is not None and workers.is_retryable(error) and attempts[index] < MAX_ATTEMPTS:
                pending.appendleft(index)
            else:
                yield jobs[index], future.result() if error is None else error
