"""Raises the precision and refines the discretization until the run is proved or a limit is reached."""

from collections.abc import Sequence
from dataclasses import replace

from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.iteration.loop import IterationResult, run_iteration
from certlm.core.iteration.state import StateEnclosure, can_use_limbs
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.compiled import CompiledProblem
from certlm.deadline import DeadlineExceeded, suspend_deadline
from certlm.errors import LimitExceededError, UndecidedError
from certlm.memory import InsufficientMemory
from certlm.progress import Progress, report_residual
from certlm.search.step_search import StepSearch
from certlm.solver.memory_estimate import require_attempt_memory
from certlm.solver.precision_estimate import PrecisionEstimator
from certlm.solver.settings import Settings
from certlm.solver.truncation import estimate_truncation_bits, select_discretization
lazy from certlm.search.functions.step_search import FunctionStepSearch


class _Restart(UndecidedError):
    """An attempt is abandoned early, since its precision is estimated to be too low."""


def certify_run(instance: CompiledProblem, settings: Settings, progress: Progress | None = None) -> IterationResult:
    """Runs under the caller's deadline. Raises InsufficientMemory if the first attempt does not fit."""

    allows_limbs, limb_step_count = settings.arithmetic == "auto", -1

    def run_attempt(instance: CompiledProblem, bits: int) -> IterationResult:
        """A common exponent can lose what no precision restores, so FLINT takes over once limbs make no progress."""
        nonlocal allows_limbs, limb_step_count
        if allows_limbs and can_use_limbs(instance, bits):
            with use_limbs():
                result = search_run(instance, bits)
            is_progressing = len(result.steps) > max(limb_step_count, 0) or isinstance(result.undecided_error, _Restart)
            limb_step_count = len(result.steps)
            if not result.needs_precision or (is_progressing and bits < settings.max_precision):
                return result
            allows_limbs = False
        return search_run(instance, bits)

    def search_run(instance: CompiledProblem, bits: int) -> IterationResult:
        search = StepSearch() if instance.functions is None else FunctionStepSearch()

        def propose(steps: Sequence[ProvedStep], state: StateEnclosure) -> Candidate | None:
            if progress is not None:
                report_residual(steps, state)
                progress(len(steps), bits)
            if bits < settings.max_precision and instance.sequence is None and estimator.should_restart(steps):
                raise _Restart("the radius grows too fast")
            return search(state)

        return run_iteration(instance, bits, settings.relative_radius, propose)

    with suspend_deadline():
        require_attempt_memory(instance, min(settings.precision or 64, settings.max_precision))
    with use_limbs(allows_limbs and can_use_limbs(instance, 64)):
        estimator = PrecisionEstimator(instance, settings.relative_radius)
    bits = min(settings.precision or estimator.estimate_initial_precision(), settings.max_precision)
    with suspend_deadline():
        instance = select_discretization(instance, settings.relative_radius, estimator.residual_reduction_bits)
        require_attempt_memory(instance, bits)
    result = run_attempt(instance, bits)
    while result.needs_precision:
        # Truncation widens the step by between its error and the square of that, at every precision.
        with suspend_deadline():
            truncation_bits = estimate_truncation_bits(instance)
        truncation_dominates = 2 * truncation_bits + 32 < bits
        if not truncation_dominates and bits < settings.max_precision:
            bits = min(estimator.estimate_next_precision(result.steps, bits), settings.max_precision)
        elif truncation_dominates and not instance.discretization.can_refine:
            cause = instance.discretization.explain_refinement_limit()
            message = f"{result.undecided_error}: {cause}; a looser tightness, such as 1e-3, may do"
            return replace(result, undecided_error=LimitExceededError(message))
        elif truncation_bits >= bits or not instance.discretization.can_refine:
            return result
        try:
            if truncation_bits < bits:
                instance = instance.refine_discretization()
            require_attempt_memory(instance, bits)
            retry = run_attempt(instance, bits)
        except (DeadlineExceeded, InsufficientMemory) as reason:
            return replace(result, undecided_error=LimitExceededError(str(reason)))
        if retry.undecided_error is not None and not retry.needs_precision and len(retry.steps) < len(result.steps):
            return replace(result, undecided_error=retry.undecided_error)
        result = retry
    return result
