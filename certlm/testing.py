"""Assertions for pytest, or any runner. A failure shows the failing links, with both sides and the margin."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from certlm.api.solve import solve, verify
from certlm.core.iteration.loop import Status
from certlm.errors import InputError
from certlm.files.problem_file import load
from certlm.modeling.problem import Problem
from certlm.regression.runner import Regression, Source, regress
from certlm.results.failures import Failures
from certlm.results.run import Run
from certlm.results.verification import Verification
from certlm_lemmas import Verdict

__all__ = ["assert_index", "assert_no_regression", "assert_proved"]
__tracebackhide__ = True  # pytest then points at the caller's line


def assert_proved(problem: Source, *, allow_assumed: bool = False, **options: Any) -> Verification:
    """The run stops by discrepancy, and every hypothesis and lemma is proved. Options are those of `verify`."""
    result = verify(_load_problem(problem), **options)
    accepted_verdicts = (Verdict.PROVED, Verdict.CONDITIONAL) if allow_assumed else (Verdict.PROVED,)
    if result.run.status is not Status.DISCREPANCY or result.verdict not in accepted_verdicts:
        raise AssertionError(f"{result.run.status}, and the verdict is {result.verdict}\n\n{Failures(result)}")
    return result


def assert_index(problem: Source, index: int, *, status: str = "discrepancy", **options: Any) -> Run:
    """The exact run is proved to end at this index, with this status. Options are those of `solve`."""
    if status not in list(Status):
        raise InputError(f"{status!r:.40} is not a status; the statuses are {', '.join(Status)}")
    run = solve(_load_problem(problem), **options)
    if (run.status, run.index) != (status, index):
        raise AssertionError(f"expected {status} at index {index}, found {run.status} at index {run.index}\n\n{run}")
    return run


def assert_no_regression(
    problems: Source | Iterable[Source], baseline: str | os.PathLike[str], **options: Any
) -> Regression:
    """`certlm regress` would exit 0. Options are those of `regress`, but an assertion never writes the baseline."""
    if options.get("update"):
        raise InputError("an assertion never writes the baseline; use certlm.regress(..., update=True)")
    result = regress(problems, baseline, **options)
    if not result.passed:
        raise AssertionError(result.format_text(verbose=True))
    return result


def _load_problem(problem: Source) -> Problem:
    return load(Path(problem)) if isinstance(problem, str | os.PathLike) else problem
