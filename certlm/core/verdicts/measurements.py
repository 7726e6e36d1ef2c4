"""The norms and inner products of each step of a run. They depend on no hypothesis, and are computed once."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from certlm.core.arithmetic.limbs.vector import use_limbs
from certlm.core.arithmetic.vector import BallVector
from certlm.core.graph.autodiff import find_affine_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.iteration.dense_form import DenseLinearization
from certlm.core.iteration.enclosures import enclose_step
from certlm.core.iteration.loop import IterationResult, Status
from certlm.core.iteration.state import BallProblem, Linearization, NormBall
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.verdicts.adapters import OperatorAdapter
from certlm.core.verdicts.run_constants import RunConstants, enclose_step_constants
from certlm.deadline import check_deadline
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError
from certlm_lemmas import Step
from certlm_lemmas.numbers import Number, Term

_PRODUCTS_PER_STEP = 4  # with T or T*; for at most this many unknowns, evaluating the columns of T costs less


class StepMeasurement(NamedTuple):
    quantities: dict[str, Term]
    distance_to_start: Number


def linearize(model: BallProblem, enclosure: NormBall) -> Linearization:
    has_program = model.allows_centred_form and model.instance.scalar_program is not None
    is_dense = model.instance.uses_dense_jacobian and model.X.size <= _PRODUCTS_PER_STEP
    return (DenseLinearization if is_dense or has_program else Linearization)(
        model, model.create_contexts(enclosure.centre, enclosure.radius)[1]
    )


def evaluate_solution_and_noise(
    instance: CompiledProblem, constants: EvaluationContext
) -> tuple[BallVector | None, BallVector | None]:
    x_true = noise = None
    if instance.x_true is not None:
        with suppress(OutsideDomainError, UndecidedError, NotRationalError):
            x_true = constants[instance.x_true]
            y = instance.evaluate_forward(constants.bind_variables({instance.x: x_true}))
            noise = constants[instance.y_delta] - y
    return x_true, noise


class RunMeasurements:
    """Only scalars are cached, so memory does not grow with the product of the steps and the unknowns."""

    def __init__(self, outcome: IterationResult) -> None:
        self._outcome, self._model = outcome, outcome.model
        self._steps: dict[int, StepMeasurement] = {}
        self._last_linearization: tuple[NormBall, Linearization] | None = None

    @cached_property
    def solution_and_noise(self) -> tuple[BallVector | None, BallVector | None]:
        return evaluate_solution_and_noise(self._model.fused, self._model.context)

    def has_next_residual(self, n: int) -> bool:
        return n + 1 < len(self._outcome.steps) or self._outcome.residual is not None

    def _linearize(self, enclosure: NormBall) -> Linearization:
        """The end of one step is the start of the next, so the last result is cached."""
        if self._last_linearization is None or self._last_linearization[0] is not enclosure:
            self._last_linearization = enclosure, linearize(self._model, enclosure)
        return self._last_linearization[1]

    def measure_step(self, n: int) -> StepMeasurement:
        """Step n, or the final state if n is the number of steps."""
        if n not in self._steps:
            check_deadline()
            with self._outcome.use_result_precision(), use_limbs(self._outcome.uses_limbs):
                self._steps[n] = self._compute_measurement(n)
        return self._steps[n]

    def _compute_measurement(self, n: int) -> StepMeasurement:
        steps, (x_true, noise) = self._outcome.steps, self.solution_and_noise
        state = steps[n].state if n < len(steps) else self._outcome.final_state
        derivative = OperatorAdapter(self._linearize(state))
        x = self._model.enclose_elements(state.centre, state.radius)
        vectors, alpha = {"e": None if x_true is None else x - x_true, "noise": noise}, None
        if n < len(steps):
            step = steps[n]
            vectors["h"], alpha = enclose_step(self._outcome, step), step.alpha
            vectors["r_next"] = self._linearize(step.next_state).residual if self.has_next_residual(n) else None
        quantities = derivative.build_step(vectors, alpha=alpha).evaluate_quantities()
        return StepMeasurement(quantities, derivative.compute_distance_to_start(x))

    @cached_property
    def constants(self) -> RunConstants:
        """Over the steps taken, and the final state if it has no forcing root. Raises DeadlineExceeded."""
        outcome, instance = self._outcome, self._outcome.instance
        state_count = len(outcome.steps) + (outcome.status is Status.FORCING_UNAVAILABLE)
        is_affine = instance.forward in find_affine_nodes(instance.forward, instance.x)
        steps = [
            Step.from_quantities(self.measure_step(n).quantities, no_root=n == len(outcome.steps))
            for n in range(state_count)
        ]
        with outcome.use_result_precision():
            sigma = self._model.sigma
            return RunConstants.from_steps([enclose_step_constants(step, sigma, is_affine) for step in steps])
