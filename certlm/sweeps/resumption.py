"""Which stored sweep can be resumed, and which of its points are reused."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from certlm import __version__
from certlm.core.iteration.loop import Status
from certlm.errors import InputError
from certlm.files.fingerprint import compute_fingerprint
from certlm.modeling.compilation.function_tracing import UninterceptedFunction
from certlm.modeling.problem import Problem
from certlm.solver.settings import Settings
from certlm.sweeps.planning import hash_problem
from certlm.sweeps.sweep_file import Header, SweepPoint, read_points
from certlm_lemmas import Verdict


@dataclass(frozen=True)
class Configuration:
    """The inputs that all the points of a sweep file share. `time_limit` is not one of them."""

    problem_identity: str
    max_steps: int
    settings: Settings

    def compute_fingerprint(self) -> str:
        return compute_fingerprint(self.problem_identity, self.max_steps, self._list_settings())

    def matches_header(self, header: Header) -> bool:
        if header.certlm_version is not None:
            return header.fingerprint == self.compute_fingerprint()
        shared_inputs = ("0.1.0", self.problem_identity, self.max_steps)
        candidates = ([*self._list_settings(), float(limit)] for limit in _generate_time_limits(self.settings))
        return any(header.fingerprint == compute_fingerprint(*shared_inputs, settings) for settings in candidates)

    def _list_settings(self) -> list[object]:
        return [str(self.settings.tightness), self.settings.precision, self.settings.max_precision]


def select_stored_graph(problem: Problem, max_steps: int, settings: Settings, path: str | Path) -> Problem:
    """`problem`, with its functions traced as by certlm 0.1.0 if the sweep at `path` was written for that graph."""
    functions = {name: UninterceptedFunction(value) for name, value in vars(problem).items() if callable(value)}
    with suppress(InputError):  # `open_sweep_file` reports a file that cannot be resumed
        if functions and (header := read_points(path)[0]).certlm_version is None:
            retraced = problem.replace(**functions)
            if Configuration(hash_problem(retraced), max_steps, settings).matches_header(header):
                return retraced
    return problem


def _generate_time_limits(settings: Settings) -> Iterator[float]:
    """Candidates for the time_limit that certlm 0.1.0 hashed into the fingerprint but did not store."""
    yield from (settings.time_limit, 3600, float("inf"))
    yield from range(1, 3600)
    yield from range(3600, 7 * 24 * 3600 + 1, 300)
    yield from (float(f"{mantissa}e{exponent}") for exponent in range(-12, 10) for mantissa in range(1, 100))


def is_reusable(point: SweepPoint, time_limit: float) -> bool:
    if point.failure is not None or (point.timeout is not None and point.timeout < time_limit):
        return False
    # The rules for these results depend on the version, and 0.1.0 recorded a timeout only as solve-unverified.
    is_negative = point.verdict is Verdict.REFUTED or point.status in (Status.DOMAIN_FAILURE, Status.SOLVE_UNVERIFIED)
    return point.certlm_version == __version__ or not is_negative
