"""A benchmark case: two measurements, their ratio and its verdict."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.measure import Measurement, UnavailableError, Workload, measure_interleaved


class Quantity(NamedTuple):
    extract: Callable[[Measurement], float]
    unit: str


TIME = Quantity(lambda measured: measured.seconds, "s")
MEMORY = Quantity(lambda measured: measured.peak_bytes / 1e9, "GB")
BITS_LOST = Quantity(lambda measured: measured.outcome.bits_lost, "bits")


@dataclass(frozen=True)
class BenchmarkCase:
    name: str
    title: str
    workload: Workload
    baseline_title: str
    baseline: Workload
    quantity: Quantity = TIME
    max_ratio: float | None = None  # the target for certlm's value divided by the baseline's
    max_value: float | None = None  # the target for certlm's value, an exclusive bound
    same_index: bool = True
    allowance: float = 0  # subtracted from certlm's value before max_ratio applies

    @property
    def target(self) -> str:
        parts = [] if self.max_ratio is None else [f"at most {_format_ratio(self.max_ratio)}"]
        if self.allowance:
            parts[0] += f", plus {self.allowance:g} {self.quantity.unit}"
        if self.max_value is not None:
            parts.append(f"under {self.max_value:g} {self.quantity.unit}")
        return "; ".join(parts) or "none"


class Result(NamedTuple):
    verdict: str  # met, missed, failed or skipped; for a case with no target, better or worse
    note: str
    value: str = ""
    baseline: str = ""
    ratio: str = ""


def run_case(case: BenchmarkCase, repeat_count: int = 1) -> Result:
    try:
        # The baseline runs first because it may be unavailable.
        baseline, measured = measure_interleaved(repeat_count, case.baseline, case.workload)
        return compare_measurements(case, measured, baseline)
    except UnavailableError as error:
        return Result("skipped", str(error))
    except Exception as error:  # a failing case must not abort the remaining cases
        traceback.print_exception(error)
        return Result("failed", type(error).__name__)


def compare_measurements(case: BenchmarkCase, measured: Measurement, baseline: Measurement) -> Result:
    value, baseline_value = case.quantity.extract(measured), case.quantity.extract(baseline)
    ratio = value / baseline_value
    notes = [measured.outcome.note, _format_baseline_note(measured, baseline)]
    failures = [measured.outcome.failure, baseline.outcome.failure and f"baseline {baseline.outcome.failure}"]
    if case.same_index and measured.outcome.index != baseline.outcome.index:
        failures.append("the indices differ")
    targets_met = [(value - case.allowance) / baseline_value <= case.max_ratio] if case.max_ratio is not None else []
    targets_met += [value < case.max_value] if case.max_value is not None else []
    if any(failures):
        verdict = "failed"
    elif targets_met:
        verdict = "met" if all(targets_met) else "missed"
    else:
        verdict = "better" if ratio < 1 else "worse"
    formatted_values = (f"{_format_number(number)} {case.quantity.unit}" for number in (value, baseline_value))
    return Result(verdict, "; ".join(filter(None, failures + notes)), *formatted_values, _format_ratio(ratio))


def _format_baseline_note(measured: Measurement, baseline: Measurement) -> str:
    """Return the baseline's note, or an empty string if certlm's note starts with it."""
    is_redundant = f"{measured.outcome.note},".startswith(f"{baseline.outcome.note},")
    return f"against {baseline.outcome.note}" if baseline.outcome.note and not is_redundant else ""


def _format_number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def _format_ratio(value: float) -> str:
    return f"1/{_format_number(1 / value)}" if 0 < value < 0.1 else _format_number(value)
