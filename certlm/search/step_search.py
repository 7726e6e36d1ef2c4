"""Proposes each step. The step check verifies every candidate."""

from contextlib import suppress

import numpy as np
from flint import arb, ctx

from certlm.core.arithmetic.limbs.vector import LimbVector
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import ZERO, BallVector, get_midpoints, map_elements, to_floats
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.iteration.dense_form import DenseLinearization
from certlm.core.iteration.root_exclusion import prove_no_forcing_root
from certlm.core.iteration.state import StateEnclosure
from certlm.core.iteration.step_check import Candidate
from certlm.errors import UndecidedError
from certlm.search.dense import ColumnLinearization, solve_dense_step
from certlm.search.diagonal import is_diagonal, solve_diagonal_step
from certlm.search.krylov import JacobianOperator
from certlm.search.refinement import solve_refined_step

_BITS_PER_PRODUCT = 16  # that refinement gains in the time of one product with T
_MAX_MATRIX_SIZE = 64  # above it, the factorizations dominate


class StepSearch:
    """The search of one run."""

    def __init__(self) -> None:
        self.float_context = EvaluationContext(Arithmetic.FLOAT)
        self.alphas: list[arb] = []

    def __call__(self, state: StateEnclosure) -> Candidate | None:
        instance = state.model.instance
        is_direct = instance.uses_dense_jacobian or is_diagonal(instance) or _prefers_matrix(state)
        step = None if is_direct else self._search_in_floats(state)
        is_from_floats = step is not None
        if (step := step or self._search_in_multiprecision(state)) is None:
            return None
        centre = get_midpoints(state.enclosure.centre + step[0])
        if not (is_from_floats or isinstance(centre, LimbVector)):
            centre = map_elements(_flush_underflow, centre)
        self.alphas = [*self.alphas[-1:], step[1]]
        return Candidate(centre, step[1])

    @property
    def _initial_alpha(self) -> arb | None:
        if not self.alphas:
            return None
        return self.alphas[-1] * (self.alphas[-1] / self.alphas[0]).max(0.25).min(4)

    def _search_in_floats(self, state: StateEnclosure) -> tuple[BallVector, arb] | None:
        instance = state.model.instance
        context = self.float_context.bind_variables({instance.x: to_floats(state.enclosure.centre)})
        with np.errstate(all="ignore"), suppress(ArithmeticError, UndecidedError):
            step = solve_refined_step(state, JacobianOperator(state.model.graphs, context), self._initial_alpha)
            return step if step and np.isfinite(to_floats(step[0])).all() else None
        return None

    def _search_in_multiprecision(self, state: StateEnclosure) -> tuple[BallVector, arb] | None:
        point = state.at_centre
        if isinstance(point, DenseLinearization):
            return solve_dense_step(point, self._initial_alpha)
        if is_diagonal(point.instance):
            return solve_diagonal_step(point, self._initial_alpha)
        if _prefers_matrix(state):
            return solve_dense_step(ColumnLinearization(point), self._initial_alpha)
        if prove_no_forcing_root(state.on_ball):  # a Krylov space would need full dimension to detect that
            return None
        return solve_refined_step(state, JacobianOperator(state.model.graphs, point.context), self._initial_alpha)


def _prefers_matrix(state: StateEnclosure) -> bool:
    """Whether the columns of T cost less than refinement from binary64, whose cost grows with the precision."""
    model = state.model
    is_small = model.instance.discretization.is_exact and not model.uses_centred_form
    return is_small and model.X.size <= min(_MAX_MATRIX_SIZE, ctx.prec // _BITS_PER_PRODUCT)


def _flush_underflow(element: arb) -> arb:
    """A certificate cannot store an element such as exp(-10**9), and 0 is as good a candidate."""
    return element.mid() if is_within_magnitude_limit(element.mid()) or not abs(element) < 1 else ZERO
