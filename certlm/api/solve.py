"""solve and verify: the two entry points that search."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from certlm.core.hypotheses import Hypotheses
from certlm.core.problem.compiled import CompiledProblem
from certlm.deadline import Deadline, DeadlineExceeded, check_deadline
from certlm.errors import InputError
from certlm.memory import InsufficientMemory
from certlm.modeling.compilation.branch_tracer import BranchTracer
from certlm.modeling.problem import Problem
from certlm.progress import Progress
from certlm.results.run import Run
from certlm.results.verification import Verification
from certlm.search.witness_search import find_witnesses
from certlm.solver.adaptive_precision import certify_run
from certlm.solver.branch_crossing import certify_across_branches
from certlm.solver.domain_failure import confirm_domain_failure
from certlm.solver.settings import Settings
from certlm.solver.suggestions import suggest_parameters

_PROBLEM_OPTIONS = ("sigma", "tau", "max_steps")


def solve(
    problem: Problem, *, progress: Progress | None = None, deadline: Deadline | None = None, **options: Any
) -> Run:
    """The certified run.

    Options: sigma, tau and max_steps, which replace the problem's; and the settings tightness, precision,
    max_precision and time_limit. `progress(step, bits)` is called before each step. `deadline` continues
    a time limit that started earlier, such as before loading.
    """
    instance, settings = resolve_options(problem, options)
    with (deadline or Deadline(settings.time_limit)).enforce_limit():
        return create_run(instance, settings, progress, problem.create_branch_tracer(instance), problem)


def verify(
    problem: Problem, *, progress: Progress | None = None, deadline: Deadline | None = None, **options: Any
) -> Verification:
    """The certified run, the theorem's hypotheses and the five lemmas. It takes the options of `solve`."""
    instance, settings = resolve_options(problem, options)
    deadline = deadline or Deadline(settings.time_limit)
    advise_lazily = partial(_advise_within_deadline, deadline)
    branch_tracer = problem.create_branch_tracer(instance)
    with deadline.enforce_limit():
        result = Verification(create_run(instance, settings, progress, branch_tracer, problem), advise_lazily)
        with suppress(DeadlineExceeded, InsufficientMemory):  # an interrupted retry leaves `result` unchanged
            # A margin that is undecided on FLINT at four times the precision is most likely a tie.
            for arithmetic in (settings.arithmetic, "flint"):
                can_improve = result.run.precision < settings.max_precision or result.run.outcome.uses_limbs
                if not (result.needs_precision and can_improve):
                    break
                check_deadline()
                precision = min(2 * result.run.precision, settings.max_precision)
                retry_settings = replace(settings, precision=precision, arithmetic=arithmetic)
                retry_run = create_run(instance, retry_settings, progress, branch_tracer, problem)
                if retry_run.index >= result.run.index:
                    retry = Verification(retry_run, advise_lazily)
                    check_deadline()
                    result = retry
    return result


def _advise_within_deadline(
    deadline: Deadline, hypotheses: Hypotheses, run_contradicts: Callable[[Hypotheses], bool]
) -> list[str]:
    try:
        with deadline.enforce_limit():
            advice = suggest_parameters(hypotheses, run_contradicts)
            check_deadline()  # an interrupted lemma check may have left a suggestion unconfirmed
            return advice
    except (DeadlineExceeded, InsufficientMemory) as reason:
        return [f"No advice was computed: {reason}."]


def create_run(
    instance: CompiledProblem,
    settings: Settings,
    progress: Progress | None = None,
    branch_tracer: BranchTracer | None = None,
    problem: Problem | None = None,
) -> Run:
    outcome = (
        certify_run(instance, settings, progress)
        if branch_tracer is None
        else certify_across_branches(branch_tracer, settings, progress)
    )
    if problem is not None:
        outcome = confirm_domain_failure(problem, outcome)
    return Run(outcome, lambda: find_witnesses(outcome.instance, [state.centre for state in outcome.states]))


def resolve_options(problem: Problem, options: dict[str, Any]) -> tuple[CompiledProblem, Settings]:
    if not isinstance(problem, Problem):
        raise InputError("a certlm.Problem is needed; certlm.load(path) reads one from a file")
    option_names = (*_PROBLEM_OPTIONS, *Settings.__dataclass_fields__)
    if unknown := [name for name in options if name not in option_names]:
        raise InputError(f"unknown option {unknown[0]!r}; the options are {', '.join(option_names)}")
    explicit_options = {name: value for name, value in options.items() if value is not None}
    overrides = {name: explicit_options.pop(name) for name in _PROBLEM_OPTIONS if name in explicit_options}
    settings = Settings(**explicit_options)
    return problem.compile_with(**overrides), settings
