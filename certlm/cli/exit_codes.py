"""The exit codes of every command, and their mapping from statuses and verdicts."""

from collections.abc import Iterable
from enum import IntEnum

# Lazy, so that `main` has installed its exception handlers before FLINT and NumPy load.
lazy from certlm.core.iteration.loop import Status
lazy from certlm_lemmas import Verdict


class ExitCode(IntEnum):
    """Members are declared in order of increasing severity: a proved failure outranks a missing proof."""

    SUCCESS = 0
    NOT_PROVED = 3
    FAILURE = 1
    INPUT_OUTPUT_ERROR = 2
    INTERNAL_ERROR = 70  # EX_SOFTWARE of sysexits.h
    INTERRUPTED = 130  # 128 + SIGINT
    BROKEN_PIPE = 141  # 128 + SIGPIPE


def combine_exit_codes(codes: Iterable[int]) -> ExitCode:
    """Return the most severe code, or SUCCESS if `codes` is empty."""
    return max(map(ExitCode, codes), key=list(ExitCode).index, default=ExitCode.SUCCESS)


def get_status_exit_code(status: Status) -> ExitCode:
    if status is Status.SOLVE_UNVERIFIED:
        return ExitCode.NOT_PROVED
    return ExitCode.SUCCESS if status is Status.DISCREPANCY else ExitCode.FAILURE


def get_verdict_exit_code(verdict: Verdict, accepted_verdict: str | None = None) -> ExitCode:
    """Only `proved` and `accepted_verdict` (the value of --accept) give SUCCESS."""
    if verdict is Verdict.REFUTED:
        return ExitCode.FAILURE
    return ExitCode.SUCCESS if verdict in (Verdict.PROVED, accepted_verdict) else ExitCode.NOT_PROVED


def get_exit_code(status: Status, verdict: Verdict, accepted_verdict: str | None = None) -> ExitCode:
    return combine_exit_codes([get_status_exit_code(status), get_verdict_exit_code(verdict, accepted_verdict)])
