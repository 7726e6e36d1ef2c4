"""The one deadline behind `time_limit`. Long loops call `check_deadline`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from certlm.errors import InputError

_ACTIVE: ContextVar[tuple[float, float] | None] = ContextVar("deadline", default=None)  # expiry time, time_limit


class DeadlineExceeded(BaseException):
    """Cancels a computation. No handler of Undecided or Exception catches it, so no partial result is cached."""


class Deadline:
    """A budget of `time_limit` seconds. Only time inside `enforce_limit` counts, so lazy work gets the remainder."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = self.remaining_seconds = float(time_limit)

    @contextmanager
    def enforce_limit(self) -> Iterator[None]:
        expiry_time = time.monotonic() + self.remaining_seconds
        try:
            with _ACTIVE.set((expiry_time, self.time_limit)):
                yield
        finally:
            self.remaining_seconds = expiry_time - time.monotonic()


@contextmanager
def suspend_deadline() -> Iterator[None]:
    """For work without which there is no result to return. Its duration still counts."""
    with _ACTIVE.set(None):
        yield


def check_deadline() -> None:
    if (active := _ACTIVE.get()) is not None and time.monotonic() > active[0]:
        raise DeadlineExceeded(f"the time limit of {active[1]:g} seconds has passed")


def load_within_deadline[T](load_file: Callable[[str], T], path: str, deadline: Deadline) -> T:
    """A timeout during loading leaves no result to return, so it is an InputError."""
    try:
        with deadline.enforce_limit():
            return load_file(path)
    except DeadlineExceeded as reason:
        raise InputError(f"{path}: {reason} during loading; raise --time-limit") from None
