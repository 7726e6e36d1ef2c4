"""Progress output on standard error: a bar on a terminal, and occasional lines elsewhere."""

import math
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import ExitStack

lazy from flint import arb
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
lazy from rich.table import Column

from certlm.core.arithmetic.rounding import format_enclosure
from certlm.progress import RESIDUAL_OBSERVER
from certlm.results.table import escape_control_characters
lazy from certlm.results.terminal import PIPE_WIDTH, create_console, get_width, supports_color

_MAX_NAME_LENGTH = 24


class ProgressLine:
    """Shows rate-limited status updates after an initial delay, so that a short run prints nothing."""

    def __init__(self) -> None:
        self.is_terminal, self.start_time = sys.stderr.isatty(), time.monotonic()
        self.next_update_time = self.start_time + (0.5 if self.is_terminal else 3)
        self._exit_stack = ExitStack()
        self._bar: Progress | None = None
        self._residuals: tuple[arb, arb, arb] | None = None  # the initial and latest residual, and tau delta

    def update_status(self, text: str, fraction: float | None = None) -> None:
        """`fraction` is the completed part of the work, if known."""
        if time.monotonic() < self.next_update_time:
            return
        self.next_update_time = time.monotonic() + (0.1 if self.is_terminal else 5)
        text = escape_control_characters(text)
        if not self.is_terminal:
            print(textwrap.fill(text, PIPE_WIDTH), file=sys.stderr, flush=True)
            return
        bar = self._bar = self._bar or self._create_bar()
        bar.tasks[0].total = None if fraction is None else 1  # update() cannot reset the total to None
        bar.update(bar.task_ids[0], description=text, completed=fraction or 0, refresh=True)

    def _create_bar(self) -> Progress:
        bar = Progress(
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            TimeElapsedColumn(),
            console=create_console(sys.stderr, get_width(sys.stderr), supports_color(sys.stderr), is_terminal=True),
            get_time=time.monotonic,
            refresh_per_second=2,
            transient=True,
            expand=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", total=None)
        bar.tasks[0].start_time = self.start_time
        return self._exit_stack.enter_context(bar)

    def create_step_callback(self, name: str) -> Callable[[int, int], None]:
        def report_step(step: int, bits: int) -> None:
            residuals, self._residuals = self._residuals, None
            if time.monotonic() < self.next_update_time:
                return
            label = f"{name:.{_MAX_NAME_LENGTH}}: step {step}"
            if residuals is None:
                self.update_status(f"{label}, {bits} bits")
            else:
                residual, threshold = (format_enclosure(ball.mid(), 2) for ball in residuals[1:])
                text = f"{label}, residual {residual} > tau delta {threshold}"
                self.update_status(text if self.is_terminal else f"{text}, {bits} bits", estimate_fraction(*residuals))

        return report_step

    def _store_residuals(self, initial_residual: arb, residual: arb, threshold: arb) -> None:
        self._residuals = initial_residual, residual, threshold

    def __enter__(self) -> ProgressLine:
        self._exit_stack.enter_context(RESIDUAL_OBSERVER.set(self._store_residuals))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()


def estimate_fraction(initial_residual: arb, residual: arb, threshold: arb) -> float | None:
    """The completed part of a run on a logarithmic scale, as the residual falls about geometrically."""
    fraction = float((initial_residual / residual).log() / (initial_residual / threshold).log())
    return min(max(fraction, 0), 1) if math.isfinite(fraction) else None
