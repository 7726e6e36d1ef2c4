"""Comparison of the catalog with a baseline."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from certlm import catalog
from certlm.catalog.cases import CASES, Case
from certlm.core.iteration.loop import Status
from certlm.errors import InputError
from certlm.regression.rounding import RoundedResult
from certlm.regression.runner import Policy, Regression, compare_with_baseline, compute_record


def regress_catalog(
    baseline: Path, policy: Policy, progress: Callable[[str], None] = lambda name: None, **options: Any
) -> Regression:
    """The options of `verify` apply to P1 to P16. The other cases fix their own settings."""
    if policy.prune:  # an empty file list, as from a shell variable, must not delete the user's records
        raise InputError(f"--prune needs problem files: with none, the catalogue would replace all of {baseline}")

    def run_case(case: Case) -> RoundedResult:
        progress(case.name)
        if case.name in catalog.NAMES:
            return compute_record(catalog.load_problem(case.name), **options)
        return RoundedResult(case.result())

    expected_unverified = [case.name for case in CASES if case.expected.get("status") == Status.SOLVE_UNVERIFIED]
    jobs = {case.name: partial(run_case, case) for case in CASES}
    return compare_with_baseline(jobs, baseline, policy, expected_unverified)
