"""The three decisions of the method at one state: domain, discrepancy and step.

Each returns a proved answer or raises UndecidedError. Where balls do not decide, it calls `compute_exact_state`,
which returns the state in rationals or raises NotRationalError.
"""

from collections.abc import Callable
from contextlib import suppress

from flint import arb

from certlm import limits
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import bound_max_abs
from certlm.core.iteration.regions import EvaluationPlan
from certlm.core.iteration.root_exclusion import prove_no_forcing_root, prove_no_root_at_rational_state
from certlm.core.iteration.state import BallProblem, NormBall, StateEnclosure
from certlm.core.iteration.state_factory import linearize_state
from certlm.core.iteration.step_check import Candidate, ProvedStep, check_step
from certlm.core.problem.exact_state import ExactState
from certlm.errors import LimitExceededError, NotRationalError, UndecidedError

type ExactStateFactory = Callable[[], ExactState]


def decide_domain(
    model: BallProblem, enclosure: NormBall, compute_exact_state: ExactStateFactory, plan: EvaluationPlan | None = None
) -> StateEnclosure:
    """Prove that the state lies in U, or raise OutsideDomainError if it is proved not to."""
    try:
        return linearize_state(model, enclosure, plan)
    except UndecidedError as error:
        with suppress(NotRationalError):
            compute_exact_state().residual  # noqa: B018 (raises OutsideDomainError)
        raise type(error)(f"the domain test is undecided: {error}") from None


def decide_discrepancy(state: StateEnclosure, compute_exact_state: ExactStateFactory) -> bool:
    """Return whether |r| <= tau delta."""
    if state.on_ball.residual_norm <= state.model.threshold:
        return True
    if state.on_ball.residual_norm > state.model.threshold:
        return False
    with suppress(NotRationalError):
        return compute_exact_state().meets_discrepancy()
    raise UndecidedError("the discrepancy test is undecided")


def decide_step(
    state: StateEnclosure,
    propose: Callable[[], Candidate | None],
    index: int,
    compute_exact_state: ExactStateFactory,
    tightness: arb | None = None,
) -> ProvedStep | None:
    """Enclose the exact step, to the relative radius `tightness`. Return None if no forcing root exists."""
    try:
        if (candidate := propose()) is None:
            raise UndecidedError("no forcing root was found, and none is proved not to exist")
        require_magnitude("alpha", candidate.alpha)
        require_magnitude("the state", bound_max_abs(candidate.centre))
        step = check_step(state, candidate, index)
    except UndecidedError:
        with suppress(NotRationalError):
            if prove_no_forcing_root(state.on_ball) or _has_no_exact_root(state.model, compute_exact_state()):
                return None
        raise
    if tightness is not None and not step.meets_tolerance(tightness):
        raise UndecidedError("the enclosures of the minimizer and the forcing root are not tight enough")
    return step


def _has_no_exact_root(model: BallProblem, state: ExactState) -> bool:
    with suppress(NotRationalError):
        return not state.has_root()
    return prove_no_root_at_rational_state(model, state)


def require_magnitude(name: str, value: arb) -> None:
    if not value.is_finite():
        raise UndecidedError(f"{name} has no finite enclosure")
    if not is_within_magnitude_limit(value):
        # A wide ball may be out of range where its value is not, and more precision then helps.
        error_type = UndecidedError if value.contains(0) else LimitExceededError
        raise error_type(f"{name} is past the limit of 2**±{limits.EXPONENT} on magnitudes")
