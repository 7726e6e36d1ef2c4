"""For few unknowns and no structure: derivatives on boxes that cover the ball."""

from collections.abc import Iterable, Iterator
from itertools import cycle

import numpy as np
from flint import arb, arb_mat

from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import (
    UNIT,
    ZERO,
    Array,
    BallVector,
    get_midpoints,
    is_all_finite,
    map_elements,
    sqrt_nonnegative,
)
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, sort_topologically
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.norms import INFINITY, bound_abs, bound_spectral_norm, enclose_orthonormal_basis
from certlm.errors import OutsideDomainError, UndecidedError

_MAX_BOXES = 256  # in one cover
_MAX_ELEMENTS = 100_000  # of second derivatives, in one cover
_MAX_WORK = 10_000_000  # graph elements evaluated in one cover, derivatives included
_QUICK_DIVISOR = 16  # divides the number of boxes in a quick derivation
_NODE_OVERHEAD = 16  # the fixed cost of evaluating a node, in elements


def generate_box_covers(ball: HypothesisBall, quick: bool = False) -> Iterator[Iterable[EvaluationContext]]:
    """Successively finer covers of the ball. Contexts are created lazily, so that memory holds one at a time."""
    yield [ball.enclosing_context]
    instance, n = ball.instance, ball.instance.x.size
    if not instance.uses_dense_jacobian:
        return
    graph_cost = sum(node.size + _NODE_OVERHEAD for node in sort_topologically(ball.roots) if node.level != CONSTANT)
    limit = min(_MAX_BOXES, _MAX_ELEMENTS // (instance.forward.size * n * n))
    if not ball.is_exhaustive:
        limit = min(limit, _MAX_WORK // (1 + graph_cost * (n + 1) ** 2))
    centres, widths = np.full((1, n), ZERO), np.full(n, arb(1))  # in the unit ball, in orthonormal coordinates
    for axis in cycle(range(n)):
        if 2 * len(centres) * (_QUICK_DIVISOR if quick else 1) > limit:
            return
        widths[axis] /= 2
        step = widths * (np.arange(n) == axis).astype(int)
        centres = np.concatenate([centres - step, centres + step])
        nearest = np.maximum(abs(centres), widths) - widths
        centres = centres[~((nearest * nearest).sum(axis=1) > arb(1))]
        boxes = ball.context[instance.x0] + (centres + widths * UNIT) @ ball.basis.T * ball.extent
        yield (ball.context.bind_variables({instance.x: box}) for box in boxes)


def bound_by_subdivision(ball: HypothesisBall, weights: Array, quick: bool = False) -> ConeBounds:
    derivatives, n = _Derivatives(ball, weights), ball.instance.x.size
    M, c, history = INFINITY, INFINITY, list[tuple[arb, arb]]()
    for contexts in generate_box_covers(ball, quick):
        try:
            slope, theta, omega = np.array([derivatives.bound_on_box(context) for context in contexts]).max(axis=0)
        except UndecidedError, OutsideDomainError:
            continue
        M = min(M, slope)
        c = min(c, bound_abs(omega * derivatives.z_norm / (2 - 2 * theta))) if theta < 1 else c
        history.append((c, theta))
        if len(history) > n:  # every side has been halved since then
            c_before, theta_before = history[-1 - n]
            if c >= c_before * 0.9 if c.is_finite() else not 3 * theta - 2 * theta_before < 1:
                break
    if not history:
        raise UndecidedError("F is not proved smooth on boxes that cover the ball")
    return ConeBounds(M, c, "derivatives on boxes")


class _Derivatives:
    """In orthonormal coordinates. B and Z are exact, with Z near F'(x0) B and nearly orthonormal where that can be."""

    def __init__(self, ball: HypothesisBall, weights: Array) -> None:
        self.instance, self.basis = ball.instance, to_arb_mat(ball.basis)
        self.scale = map_elements(sqrt_nonnegative, weights)
        jacobian = self._build_matrix(self.instance.evaluate_partials(ball.centre).compute_columns())
        B = enclose_orthonormal_basis(to_object_array(jacobian.transpose() * jacobian))
        self.injective = is_all_finite(B.ravel())
        self.B = to_arb_mat(get_midpoints(B.ravel()).reshape(B.shape))
        self.Z = (jacobian * self.B).mid().transpose()
        self.z_norm = bound_spectral_norm(to_object_array(self.Z))

    def _build_matrix(self, columns: list[BallVector]) -> arb_mat:
        return to_arb_mat(np.array([column * self.scale for column in columns]).T)

    def bound_on_box(self, context: EvaluationContext) -> tuple[arb, arb, arb]:
        """Bounds on |F'|, on theta = |Z F' B - I| and on omega, the norm of p -> F''[., B p]."""
        partials, n = self.instance.evaluate_partials(context), self.instance.x.size
        context[self.instance.forward]  # raises unless F is proved smooth
        jacobian = self._build_matrix(partials.compute_columns())
        slope = bound_spectral_norm(to_object_array(jacobian * self.basis))
        if not self.injective:
            return slope, INFINITY, INFINITY
        second = np.full((len(self.scale), n, n), ZERO)
        for (i, j), vector in partials.compute_second_partials().items():
            second[:, i, j] = second[:, j, i] = vector * self.scale
        hessian = (
            to_object_array(to_arb_mat(second.reshape(-1, n)) * self.basis).reshape(second.shape).transpose(0, 2, 1)
        )
        omega = bound_spectral_norm(to_object_array(to_arb_mat(hessian.reshape(-1, n)) * self.B))
        return slope, bound_spectral_norm(to_object_array(self.Z * jacobian * self.B - 1)), omega
