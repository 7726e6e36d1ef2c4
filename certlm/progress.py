"""The progress of a run: the public callback, and the residuals, which its signature does not carry."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from flint import arb

from certlm.core.iteration.state import StateEnclosure
from certlm.core.iteration.step_check import ProvedStep

type Progress = Callable[[int, int], None]  # receives the step index and the precision

# Receives the initial residual, the current residual and tau delta.
RESIDUAL_OBSERVER: ContextVar[Callable[[arb, arb, arb], None] | None] = ContextVar("residual_observer", default=None)


def report_residual(steps: Sequence[ProvedStep], state: StateEnclosure) -> None:
    if (observer := RESIDUAL_OBSERVER.get()) is not None:
        residual = state.on_ball.residual_norm
        observer(steps[0].residual if steps else residual, residual, state.model.threshold)
