"""The run replayed in rational arithmetic, which decides ties that balls cannot."""

from collections.abc import Iterable, Sequence

from flint import arb, fmpq

from certlm import limits
from certlm.core.arithmetic.vector import Array
from certlm.core.graph.autodiff import find_affine_nodes
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.exact_state import ExactState, compute_exact_squares
from certlm.errors import NotRationalError, OutsideDomainError


class ExactOrbit:
    """Replays the run in rationals, up to the requested index."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance, self.constants = instance, EvaluationContext(Arithmetic.EXACT)
        self.states: list[ExactState] = []
        self.steps: list[tuple[fmpq, Array]] = []

    def compute_state(self, alphas: Sequence[arb]) -> ExactState:
        """The state after as many steps as there are enclosures of their forcing roots."""
        if not self.states:
            self.states.append(ExactState(self.instance, self.constants, self.constants[self.instance.x0]))
        for alpha in alphas[len(self.steps) :]:
            self.steps.append(step := self.states[-1].compute_step(alpha))
            self.states.append(ExactState(self.instance, self.constants, self.states[-1].x + step[1]))
        return self.states[len(alphas)]

    def meets_affine_discrepancy(self, index: int) -> bool:
        """For affine F the forcing rule gives R_n = sigma^n R_0, whose square may be rational though no alpha is."""
        instance = self.instance
        if not instance.discretization.is_exact or instance.forward not in find_affine_nodes(
            instance.forward, instance.x
        ):
            raise NotRationalError
        sigma_square = compute_exact_squares(self.constants, instance.sigma)[0]
        if index * sigma_square.height_bits() > limits.EXACT_STATE_BITS:
            raise NotRationalError
        threshold_square = compute_exact_squares(self.constants, Multiply(instance.tau, instance.delta))[0]
        return bool(sigma_square**index * self.compute_state([]).squared_residual <= threshold_square)


class OffsetExactOrbit(ExactOrbit):
    """The rational run from a later state. `earlier_alphas` are untrusted intervals: each root is confirmed exactly."""

    def __init__(self, instance: CompiledProblem, earlier_alphas: Iterable[tuple[arb | fmpq, arb | fmpq]]) -> None:
        super().__init__(instance)
        self._earlier_alphas = earlier_alphas

    def compute_state(self, alphas: Sequence[arb]) -> ExactState:
        try:
            if not self.states:
                state = ExactState(self.instance, self.constants, self.constants[self.instance.x0])
                for lower, upper in self._earlier_alphas:
                    _, h = state.compute_step(arb(lower).union(arb(upper)))
                    state = ExactState(self.instance, self.constants, state.x + h)
                self.states.append(state)
            state = super().compute_state(alphas)
            state.residual  # noqa: B018 (raises OutsideDomainError if the assumed enclosure is false)
        except OutsideDomainError, OverflowError:
            raise NotRationalError from None
        return state
