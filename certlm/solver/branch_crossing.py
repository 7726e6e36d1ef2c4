"""Certifies a run whose forward map branches on x in Python."""

from contextlib import suppress
from dataclasses import replace

from certlm.core.graph.domains import BoundaryError
from certlm.core.iteration.loop import IterationResult
from certlm.deadline import DeadlineExceeded
from certlm.errors import InputError, LimitExceededError
from certlm.memory import InsufficientMemory
from certlm.modeling.compilation.branch_tracer import BranchTracer
from certlm.progress import Progress
from certlm.solver.adaptive_precision import certify_run
from certlm.solver.settings import Settings


def certify_across_branches(tracer: BranchTracer, settings: Settings, progress: Progress | None) -> IterationResult:
    """Restart the run with a larger graph while it reaches a branch that is not traced."""
    result = certify_run(tracer.instance, settings, progress)
    try:
        while isinstance(result.undecided_error, BoundaryError):
            tracer.cover_point(result.final_state.centre)
            with suppress(InputError):  # if the certified run reaches that point, the line above reports the error
                _discover_paths(tracer, result, settings)
            if not tracer.merge_new_paths():
                break
            result = certify_run(tracer.instance, settings, progress)
    except (InputError, DeadlineExceeded, InsufficientMemory) as reason:
        message = f"the branch of forward at the last state was not traced: {reason}"
        return replace(result, undecided_error=LimitExceededError(message))
    return result


def _discover_paths(tracer: BranchTracer, result: IterationResult, settings: Settings) -> None:
    """Continue from centre to centre, on one path at a time. This proves nothing, but saves a restart for each path."""
    step_count = result.instance.max_steps - len(result.steps)
    while result.steps and isinstance(result.undecided_error, BoundaryError):
        result = certify_run(tracer.create_continuation(result.final_state.centre, step_count), settings)
        step_count -= len(result.steps)
