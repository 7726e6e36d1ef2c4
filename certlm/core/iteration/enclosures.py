"""Enclosures of the quantities that are derived from a proved run and shown to users."""

from flint import arb

from certlm.core.arithmetic.vector import UNIT, BallVector
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.iteration.loop import IterationResult
from certlm.core.iteration.state import BallProblem, NormBall
from certlm.core.iteration.step_check import ProvedStep


def widen_norm(norm: arb, error: arb) -> arb:
    """Enclose the norms of all vectors within `error` of a vector with this `norm`."""
    return (norm + UNIT * error).nonnegative_part()


def enclose_distance(model: BallProblem, point: BallVector, state: NormBall) -> arb:
    return widen_norm(model.X.norm(model.context, point - state.centre), state.radius)


def enclose_state(outcome: IterationResult, state: NormBall) -> BallVector:
    with outcome.use_result_precision():
        return outcome.model.enclose_elements(state.centre, state.radius)


def enclose_step(outcome: IterationResult, step: ProvedStep) -> BallVector:
    with outcome.use_result_precision():
        return outcome.model.enclose_elements(step.next_state.centre - step.state.centre, step.error)


def enclose_step_length(outcome: IterationResult, step: ProvedStep) -> arb:
    with outcome.use_result_precision():
        return (step.length - step.error).union(step.length + step.error)


def enclose_final_error(outcome: IterationResult) -> arb | None:
    """Enclose |x - x_true| at the final state, or return None without x_true."""
    instance, state, context = outcome.instance, outcome.final_state, EvaluationContext(Arithmetic.BALL)
    if instance.x_true is None:
        return None
    with outcome.use_result_precision():
        return instance.x_space.norm(context, state.centre - context[instance.x_true]) + UNIT * state.radius
