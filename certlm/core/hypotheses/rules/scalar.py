"""Cone constants of functions of one variable, one function and one interval for each element of a vector."""

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import ZERO, Array, Indices, create_object_array, map_elements
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, STATE, Arithmetic, Node, Variable, sort_topologically, substitute_nodes
from certlm.core.hypotheses.norms import INFINITY, bound_abs, bound_ratios
from certlm.errors import UndecidedError

_MAX_SUBINTERVALS = 256  # per element


class ScalarDerivativeBounds:
    """`outer` as an entrywise function g of `inner`, which stays in [low, high] with Lipschitz bounds `gradient_norms`.

    For each entry, `bounds` holds exact upper bounds on |g'|, 1 / |g'|, |g''| and |g'' / g'|.
    """

    def __init__(
        self, context: EvaluationContext, outer: Node, inner: Node, low: Array, high: Array, gradient_norms: Array
    ) -> None:
        self.t, size = Variable("t", outer.size, STATE), outer.size
        g = substitute_nodes(outer, {inner: self.t})
        self.first = build_tangent(g, self.t, ONE)
        self.second = build_tangent(self.first, self.t, ONE)
        self.nodes = sort_topologically(
            [g, self.first, self.second], lambda node: () if node.level == CONSTANT else node.inputs
        )
        self.constants = {node: context[node] for node in self.nodes if node.level == CONSTANT}
        self.low, self.high = np.broadcast_to(low, size), np.broadcast_to(high, size)
        self.gradient_norm_bounds = np.broadcast_to(gradient_norms, size)
        self.bounds = np.full((4, size), INFINITY)
        self._refine_bounds()
        if not self.bounds[0].max().is_finite():
            raise UndecidedError("an entrywise function is not proved smooth on the range of its argument")

    def bound_cone_constants(self) -> Array:
        """For each element, the cone constant of g times the gradient norm."""
        _, inverse_slope, curvature, L = self.bounds
        psi = np.minimum(map_elements(bound_abs, L * (self.high - self.low) / 12 + 0.5), create_object_array([arb(1)]))
        best = np.minimum(map_elements(bound_abs, L * psi), map_elements(bound_abs, curvature * inverse_slope / 2))
        is_zero = (curvature == ZERO) | (self.gradient_norm_bounds == ZERO)
        return np.where(is_zero, create_object_array([ZERO]), map_elements(bound_abs, best * self.gradient_norm_bounds))

    def bound_slope_ratio(self) -> arb:
        """The largest ratio between the bounds on one element's slope. Even a constant slope may be a ball around 0."""
        slope, inverse_slope, _, _ = self.bounds
        return max(map_elements(bound_abs, (slope * inverse_slope)[slope != ZERO]), default=arb(1))

    def _refine_bounds(self) -> None:
        """Subdivide the elements that decide the largest constant, as far as work in proportion to the size allows."""
        indices = np.arange(len(self.low))
        if len(indices) > 1 and all(len(values) == 1 for values in self.constants.values()):  # one g for all
            low, high = create_object_array([self.low.min()]), create_object_array([self.high.max()])
            self.bounds[:] = self._bound_on_subintervals(indices[:1], low, high, 64)
        box_count, worst = 1, np.zeros(0, np.intp)
        while len(indices) and box_count <= _MAX_SUBINTERVALS and len(indices) * box_count <= 16 * len(self.low) + 4096:
            self._tighten_bounds(indices, box_count)
            if self.bounds[2].max().is_zero():
                return
            if (max_index := self.bound_cone_constants().argmax()) not in worst:
                worst = np.append(worst, max_index)
                self._tighten_bounds(worst[-1:], _MAX_SUBINTERVALS)
            cone = self.bound_cone_constants()
            if not cone[worst].max().is_finite() and self.bounds[0].max().is_finite():
                return
            indices = np.flatnonzero((cone > cone[worst].max() * 1.03) | (self.bounds[0] == INFINITY))
            box_count *= 4

    def _tighten_bounds(self, indices: Indices, box_count: int) -> None:
        bounds = self._bound_on_subintervals(indices, self.low[indices], self.high[indices], box_count)
        self.bounds[:, indices] = np.minimum(self.bounds[:, indices], bounds)

    def _bound_on_subintervals(self, indices: Indices, low: Array, high: Array, box_count: int) -> Array:
        parts = create_object_array(arb(j + 0.5, 0.5) / box_count for j in range(box_count))
        values: dict[Node, Array] = {self.t: (low[:, None] + np.outer(high - low, parts)).ravel()}
        element_indices, smooth = np.repeat(indices, box_count), np.full(len(indices) * box_count, True)
        for node in self.nodes:
            if node in self.constants:
                values[node] = self.constants[node][element_indices % node.size]
            elif isinstance(node, ElementwiseFunction):  # one piece outside the domain must not stop the others
                argument = values[node.inputs[0]]
                smooth &= True if node.domain is None else node.domain.inside(argument, ZERO)
                values[node] = map_elements(node.function.on_ball, argument)
            elif node is not self.t:
                values[node] = node.evaluate(Arithmetic.BALL, *(values[operand] for operand in node.inputs))
        first, curvature = values[self.first], map_elements(bound_abs, values[self.second])
        min_slope = map_elements(arb.abs_lower, first)
        ratios = bound_ratios(curvature, min_slope)
        bounds = np.array([*(map_elements(bound_abs, slope) for slope in (first, 1 / min_slope)), curvature, ratios])
        bounds[:, ~smooth] = INFINITY
        return bounds.reshape(4, len(indices), box_count).max(axis=2)
