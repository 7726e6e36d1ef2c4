"""Runs `verify` at every point of a parameter grid."""

import numbers
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

import msgspec

from certlm import __version__, limits
from certlm.api.solve import resolve_options
from certlm.errors import InputError
from certlm.modeling.problem import Problem
from certlm.results.table import escape_control_characters
from certlm.sweeps.executors import MAX_ATTEMPTS, DaskExecutor, LocalExecutor, run_jobs
from certlm.sweeps.job import run_point
from certlm.sweeps.planning import Job, hash_problem, plan_jobs
from certlm.sweeps.result import Sweep
from certlm.sweeps.resumption import Configuration, is_reusable, select_stored_graph
from certlm.sweeps.serialization import pickle_job
from certlm.sweeps.sweep_file import Header, Store, SweepPoint, open_sweep_file


def sweep(
    problem: Problem,
    *,
    delta: Any = None,
    sigma: Any = None,
    tau: Any = None,
    seed: Any = None,
    constants: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """`verify` for every combination of the values given, with the other options of `verify`.

    An axis is a value, a list, or text such as "0.5,0.7" or "1e-2..1e-30". Where delta or seed is given, the data are
    made from x_true. Each point is added to the file `output` as it ends, and points found there are not run again
    unless they failed or timed out under a smaller time_limit.
    `progress(done, total)` is called at least twice a second.
    """
    instance, settings = resolve_options(problem, options)
    _check_workers(workers, scheduler)
    if not isinstance(constants, Mapping | None):
        raise InputError('constants must map names to values, as in {"n": [16, 32]}')
    if isinstance(output, str | Path):
        problem = select_stored_graph(problem, instance.max_steps, settings, output)
    jobs = plan_jobs(problem, {"delta": delta, "sigma": sigma, "tau": tau}, seed, constants or {}, settings.time_limit)
    configuration = Configuration(hash_problem(problem), instance.max_steps, settings)
    header = Header(
        name=escape_control_characters(instance.name),
        title=escape_control_characters(instance.title),
        dimension=instance.x_space.dimension,
        fingerprint=configuration.compute_fingerprint(),
        certlm_version=__version__,
    )
    points: dict[str, SweepPoint] = {}

    def record_point(point: SweepPoint) -> None:
        points[point.key] = point
        store(point)

    def submit_job(job: Job) -> Future[Any]:
        return pool.submit(run_point, __version__, pickle_job((job.point, job.build_arguments(), options)))

    def report_progress() -> None:
        if progress is not None:
            progress(len(points), len(jobs))

    with (
        closing(LocalExecutor(workers) if scheduler is None else DaskExecutor(scheduler)) as pool,
        _open_output(output, header, jobs, configuration) as (stored, store),
    ):
        reusable = {point.key: point for point in stored if is_reusable(point, settings.time_limit)}
        for job in jobs:
            if job.point.key in reusable:
                points[job.point.key] = reusable[job.point.key]
            elif job.point.failure is not None:
                record_point(job.point)
        pending = sorted((job for job in jobs if job.point.key not in points), key=lambda job: -job.estimated_cost)
        for job, result in run_jobs(pool, pending, submit_job, report_progress):
            record_point(
                result
                if isinstance(result, SweepPoint)
                else msgspec.structs.replace(job.point, failure=_describe_error(result))
            )
    report_progress()
    return Sweep(header.name, header.title, points.values(), header.dimension)


def _open_output(
    output: Any, header: Header, jobs: list[Job], configuration: Configuration
) -> AbstractContextManager[tuple[list[SweepPoint], Store]]:
    if output is None:
        return nullcontext(([], lambda point: None))
    if not isinstance(output, str | Path) or output == "":
        raise InputError("output must be the name of a file")
    return open_sweep_file(output, header, [job.point for job in jobs], configuration.matches_header)


def _check_workers(workers: Any, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise InputError("give workers or scheduler, not both: a cluster has its own workers")
    if workers is not None and not (isinstance(workers, numbers.Integral) and 1 <= int(workers) <= limits.WORKERS):
        raise InputError(f"workers must be an integer from 1 to {limits.WORKERS}")


def _describe_error(error: BaseException) -> str:
    if isinstance(error, BrokenExecutor):
        return f"its worker died {MAX_ATTEMPTS} times, perhaps for lack of memory"
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return escape_control_characters(" ".join(text.split())[:500])
