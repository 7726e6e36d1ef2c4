"""The cost of building a problem from a loop over scalars."""

import math
from typing import Any

import numpy as np

import certlm
from benchmarks.measure import Outcome, TimedFunction

_OPERATIONS_PER_STEP = 4


def prepare_tracing(operation_count: int) -> TimedFunction:
    def integrate_euler(x: Any) -> Any:
        u = np.zeros(operation_count // _OPERATIONS_PER_STEP)
        u[0] = x[0]
        for k in range(1, len(u)):
            u[k] = u[k - 1] + 0.001 * x[1] * math.sin(u[k - 1])
        return u[-1]

    def run_timed() -> Outcome:
        certlm.Problem(integrate_euler, x0=[1, 2], y_delta=0, delta=1)
        return Outcome()

    certlm.Problem(np.exp, x0=1, y_delta=0, delta=1)  # imports the tracer
    return run_timed
