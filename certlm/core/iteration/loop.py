"""The specification's loop, at one precision. Candidates come from the caller: a search, or a certificate."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum

from flint import arb

from certlm.core.arithmetic.limbs.vector import USES_LIMBS, use_limbs
from certlm.core.arithmetic.precision import use_precision
from certlm.core.iteration.orbit import Orbit
from certlm.core.iteration.state import BallProblem, NormBall, StateEnclosure
from certlm.core.iteration.step_check import Candidate, ProvedStep
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.deadline import DeadlineExceeded, check_deadline, suspend_deadline
from certlm.errors import LimitExceededError, UndecidedError
from certlm.memory import InsufficientMemory

type Propose = Callable[[Sequence[ProvedStep], StateEnclosure], Candidate | None]  # receives the proved steps


class Status(StrEnum):
    DOMAIN_FAILURE = "domain-failure"
    DISCREPANCY = "discrepancy"
    BUDGET_EXHAUSTED = "budget-exhausted"
    FORCING_UNAVAILABLE = "forcing-unavailable"
    SOLVE_UNVERIFIED = "solve-unverified"


@dataclass(frozen=True, eq=False)
class IterationResult:
    """The exact run takes these steps and reaches a state in `final_state`. Unless solve-unverified, it ends there."""

    model: BallProblem
    status: Status
    steps: list[ProvedStep]
    final_state: NormBall
    residual: arb | None  # at the last state, if that is proved to lie in U
    precision: int
    tightness: arb
    undecided_error: UndecidedError | None = None
    uses_limbs: bool = False

    @property
    def instance(self) -> CompiledProblem:
        return self.model.instance

    @property
    def states(self) -> list[NormBall]:
        return [*(step.state for step in self.steps), self.final_state]

    @property
    def residuals(self) -> list[arb | None]:
        return [*(step.residual for step in self.steps), self.residual]

    def use_result_precision(self) -> AbstractContextManager[None]:
        return use_precision(max(self.precision, 64))

    @property
    def needs_precision(self) -> bool:
        return self.undecided_error is not None and not isinstance(self.undecided_error, LimitExceededError)


def run_iteration(instance: CompiledProblem, precision: int, tightness: arb, propose: Propose) -> IterationResult:
    orbit, undecided_error = None, None
    try:
        with use_precision(precision), suspend_deadline():
            orbit = Orbit(BallProblem(instance), tightness)
        status = _run_loop(orbit, instance.max_steps, propose)
    except UndecidedError as reason:
        status, undecided_error = Status.SOLVE_UNVERIFIED, type(reason)(str(reason))
    except (DeadlineExceeded, InsufficientMemory) as reason:
        if orbit is None or (isinstance(reason, InsufficientMemory) and not orbit.steps):
            raise
        status, undecided_error = Status.SOLVE_UNVERIFIED, LimitExceededError(str(reason))
    if orbit is None:  # the constants themselves need more bits
        with use_precision(INPUT_PRECISION), use_limbs(False), suspend_deadline():
            orbit = Orbit(BallProblem(instance), tightness)
    ending = orbit.enclosure, orbit.residual
    return IterationResult(
        orbit.model, status, orbit.steps, *ending, precision, tightness, undecided_error, USES_LIMBS.get()
    )


def _run_loop(orbit: Orbit, max_steps: int, propose: Propose) -> Status:
    while True:
        check_deadline()
        with use_precision(orbit.select_precision()):
            if not orbit.is_in_domain():
                return Status.DOMAIN_FAILURE
            if orbit.meets_discrepancy():
                return Status.DISCREPANCY
            if len(orbit.steps) == max_steps:
                return Status.BUDGET_EXHAUSTED
            if not orbit.take_step(propose(orbit.steps, orbit.state)):
                return Status.FORCING_UNAVAILABLE
