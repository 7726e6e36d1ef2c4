"""Heuristic estimates of the precision that a run needs. No verdict depends on them."""

import math
from collections.abc import Sequence

from flint import arb

from certlm.core.arithmetic.limbs.vector import USES_LIMBS
from certlm.core.arithmetic.linear_solvers import SingularValueSolver
from certlm.core.arithmetic.precision import round_up_to_words, use_precision
from certlm.core.arithmetic.rationals import get_magnitude_exponent
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear import has_variable_matrix
from certlm.core.graph.node import CONSTANT, Arithmetic, sort_topologically
from certlm.core.iteration.state import is_diffusion_problem, is_large_problem
from certlm.core.iteration.step_check import ProvedStep
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.functions.nodes import TwoPointSolve
from certlm.deadline import DeadlineExceeded, suspend_deadline
from certlm.errors import OutsideDomainError, UndecidedError

_MIN_DEEP_NODES, _COVERED_LOSS_BITS = 200, 24


def _to_bits(ratio: arb) -> float:
    return min(float(ratio.log()) / math.log(2), 1e6) if ratio > 1 else 0.0


class PrecisionEstimator:
    """Assumes that the radius grows by a constant number of bits per bit of residual reduction."""

    def __init__(self, instance: CompiledProblem, tightness: arb) -> None:
        with suspend_deadline():
            self.uses_dense_jacobian, self.is_large = instance.uses_dense_jacobian, is_large_problem(instance)
            self.has_edge_form = is_diffusion_problem(instance)
            has_solve = any(map(has_variable_matrix, sort_topologically([instance.forward])))
        self.loss_factor: float = 1.25 if has_solve and not USES_LIMBS.get() else 1  # FLINT has no guard limb
        self.tightness_bits = -get_magnitude_exponent(tightness)
        self.is_continuous = instance.functions is not None
        # A variable leading coefficient loses about twice as many bits in each step as other maps on functions.
        self.has_variable_diffusion = self.is_continuous and any(
            isinstance(node, TwoPointSolve) and node.inputs[0].level != CONSTANT
            for node in sort_topologically([instance.forward])
        )
        self.residual_reduction_bits = 0.0  # log2 of the ratio of the first residual to the last
        self.step_count = 0.0  # if each step reduces the residual by sigma
        self.wrapping_bits = 0  # lost in one evaluation of F, if that is many
        with use_precision(64):
            context = EvaluationContext(Arithmetic.BALL)
            try:
                residual = self._enclose_initial_residual(instance)
                threshold = context.evaluate_scalar(instance.tau) * context.evaluate_scalar(instance.delta)
                step_bits = _to_bits(1 / context.evaluate_scalar(instance.sigma))
                self.residual_reduction_bits = min(_to_bits(residual / threshold), instance.max_steps * step_bits)
                self.step_count = self.residual_reduction_bits / step_bits if step_bits else 0
            except OutsideDomainError, UndecidedError, DeadlineExceeded:
                pass

    def _enclose_initial_residual(self, instance: CompiledProblem) -> arb:
        """Also sets `wrapping_bits`. Only a deep graph of small nodes is evaluated again at a higher precision."""
        is_small = instance.discretization.is_exact and not self.is_large
        is_deep = is_small and len(sort_topologically([instance.forward])) >= _MIN_DEEP_NODES
        for bits in (256, 2048) if is_deep else (64,):
            with use_precision(bits):
                context = EvaluationContext(Arithmetic.BALL)
                state = context.bind_variables({instance.x: context[instance.x0]})
                instance.fused.evaluate_partials(state)
                residual = instance.y_space.norm(context, context[instance.y_delta] - state[instance.fused.forward])
            if is_deep and (accurate_bits := residual.rel_accuracy_bits()) > 16:
                self.wrapping_bits = max(0, bits - accurate_bits - _COVERED_LOSS_BITS)
                break
        if any(isinstance(value, SingularValueSolver) for value in state.values.values()):
            self.loss_factor = 2.25  # an indefinite matrix amplifies errors more
        return residual

    def estimate_initial_precision(self) -> int:
        """Use more guard bits with a dense Jacobian; otherwise every 45 bits cost one more refinement iteration."""
        if self.is_continuous:  # a restart costs more than the additional bits
            return (
                self.tightness_bits
                + 40
                + math.ceil((6.5 if self.has_variable_diffusion else 4) * self.residual_reduction_bits)
            )
        bits, loss_bits = self.tightness_bits + self.wrapping_bits, 2 * self.residual_reduction_bits
        if self.uses_dense_jacobian and not self.is_large:
            # A long run has more occasions to amplify errors.
            return round_up_to_words(bits + 128 + max(loss_bits, min(self.step_count / 8, 128)))
        if self.has_edge_form:  # each step loses about 5 bits, and the first solve its condition number
            return bits + 40 + math.ceil(4 * loss_bits)
        return bits + 24 + math.ceil(loss_bits * self.loss_factor)

    def estimate_missing_bits(self, steps: Sequence[ProvedStep], ignored_bits: float = 0) -> float:
        """Extrapolate the loss of guard bits in `steps`, and return the deficit at the end of the run."""
        first, last = steps[0], steps[-1]
        reduced_bits = _to_bits(first.residual / last.residual)
        if not reduced_bits or first.error.is_zero() or last.error.is_zero():
            return 0
        guard_bits = self._count_guard_bits(last)
        loss_rate = (self._count_guard_bits(first) - guard_bits - ignored_bits) / reduced_bits
        return loss_rate * max(self.residual_reduction_bits - reduced_bits, 0) - guard_bits

    def _count_guard_bits(self, step: ProvedStep) -> int:
        return get_magnitude_exponent(step.length) - get_magnitude_exponent(step.error) - self.tightness_bits

    def should_restart(self, steps: Sequence[ProvedStep]) -> bool:
        """Return True if, after 3 or 8 steps, the estimated precision deficit exceeds 8 bits."""
        if self.uses_dense_jacobian or len(steps) not in (3, 8):
            return False
        # Rounding errors add up linearly, which is no exponential growth. Only a large run is costly to repeat.
        return self.estimate_missing_bits(steps, math.log2(2 * len(steps)) * self.is_large) > 8

    def estimate_next_precision(self, steps: Sequence[ProvedStep], bits: int) -> int:
        """The precision of the next attempt."""
        with use_precision(64):
            missing_bits = self.estimate_missing_bits(steps) if steps else 0
        growth_factor = 2 if missing_bits <= 0 else 1.25
        if self.uses_dense_jacobian and not self.is_large:  # a loss comes in bursts, and 320 bits cost little
            growth_factor = min(3, max(2, 1 + 320 / bits))
        return math.ceil(min(max(growth_factor * bits, bits + 1.1 * missing_bits + 12), 4 * bits + 64))
