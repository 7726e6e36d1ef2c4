"""The theorem's ball, and bounds on the graph's nodes and their derivatives on it."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from flint import arb

from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import (
    UNIT,
    ZERO,
    Array,
    bound_max_abs,
    is_all_finite,
    map_elements,
    sqrt_nonnegative,
    to_balls,
)
from certlm.core.graph.autodiff import build_cotangent, build_tangent, build_tangents, find_affine_nodes
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, DIRECTION, Arithmetic, Node, Variable, sort_topologically
from certlm.core.hypotheses import norms
from certlm.core.hypotheses.row_norms import bound_row_norms, build_dense_derivative
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.affine_bounds import bound_affine_deviations
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.errors import UndecidedError

_SCHUR_ROUNDS = 3


class ConeBounds(NamedTuple):
    """A node is smooth on the ball, and has these constants there. They are exact, and infinite where unknown."""

    M: arb
    c: arb
    rule: str


class HypothesisBall:
    """The closed ball around x0 whose radius, `extent`, is at least 2r."""

    def __init__(self, instance: CompiledProblem, extent: arb, is_exhaustive: bool = False) -> None:
        self.is_exhaustive = is_exhaustive  # whether rules that are slow or seldom better run too
        self.instance, self.extent, self.context = instance, extent, EvaluationContext(Arithmetic.BALL)
        self.roots = [instance.forward, *instance.constraints]
        self.centre = self.context.bind_variables({instance.x: self.context[instance.x0]})
        self.is_small = instance.x.size <= norms.SMALL_DIMENSION
        self._affine = {node for root in self.roots for node in find_affine_nodes(root, instance.x)}
        self._tangents = build_tangents(self.roots, instance.x, instance.v)
        self._directions: dict[EvaluationContext, list[EvaluationContext]] = {}

    def is_affine(self, node: Node) -> bool:
        return node.level == CONSTANT or node in self._affine

    @cached_property
    def enclosing_context(self) -> EvaluationContext:
        """A context for every x in the ball."""
        outer_nodes = sort_topologically(self.roots, lambda node: () if node in self._affine else node.inputs)
        inputs = {self.instance.x, *(node for node in outer_nodes if node in self._affine)}
        return self.context.bind_variables(
            {node: self.centre[node] + self.bound_gradient_norms(node) * (UNIT * self.extent) for node in inputs}
        )

    def bound_elements(self, node: Node) -> tuple[Array, Array]:
        """Return exact lower and upper bounds on each element of `node`."""
        centre, deviation = self.centre[node], self.bound_gradient_norms(node) * self.extent
        low, high = map_elements(arb.lower, centre - deviation), map_elements(arb.upper, centre + deviation)
        if not (is_all_finite(low) and is_all_finite(high)):
            raise UndecidedError("a value has no finite enclosure on the ball")
        if not self.is_affine(node) and is_all_finite(values := self.enclosing_context[node]):
            return np.maximum(low, map_elements(arb.lower, values)), np.minimum(high, map_elements(arb.upper, values))
        return low, high

    def bound_gradient_norms(self, node: Node) -> Array:
        """For each element, an exact bound on the norm of its gradient on the ball."""
        if self.is_small:
            columns = (map_elements(norms.bound_abs, column) for column in self._enclose_jacobian(node).T)
            row_norms: Array = np.sqrt(reduce(np.add, (column * column for column in columns)))
            return map_elements(norms.bound_abs, row_norms)
        boxes = (context[self._get_tangent(node)] for context in self._get_direction_contexts(node))
        return np.minimum.reduce([map_elements(norms.bound_abs, box) for box in boxes])

    def bound_derivative_norm(self, node: Node, weights: Array) -> arb:
        """A bound on the norm of the node's derivative on the ball, into the norm with these weights."""
        if node.level == CONSTANT:
            return ZERO
        if self.is_small:
            scale = map_elements(sqrt_nonnegative, weights)[:, None]
            return norms.bound_spectral_norm(self._enclose_jacobian(node) * scale)
        if node is self.instance.x and self.instance.x_space.is_diagonal:
            return norms.bound_abs(bound_max_abs(weights / self._lower_weights).sqrt())
        gradient_norms = self.bound_gradient_norms(node)
        frobenius_norm = sqrt_nonnegative(weights @ (gradient_norms * gradient_norms))
        return min(norms.bound_abs(frobenius_norm), self._bound_by_schur_test(node, weights))

    def _bound_by_schur_test(self, node: Node, weights: Array) -> arb:
        """Schur's test. A linear graph that is given the balls [-p, p] returns bounds on |A| p."""
        context, w = self._select_context(node), Variable("w", node.size, DIRECTION)
        transpose = build_cotangent(node, self.instance.x, w)
        p, best = np.full(len(self._lower_weights), arb(1)), norms.INFINITY
        for _ in range(_SCHUR_ROUNDS):
            image = context.evaluate_direction(self._get_tangent(node), self.instance.v, p * UNIT)
            product = context.evaluate_direction(transpose, w, image * weights * UNIT)
            product = map_elements(norms.bound_abs, product / self._lower_weights)
            best = min(best, norms.bound_abs(bound_max_abs(product / p).sqrt()))
            p = map_elements(norms.bound_abs, product + bound_max_abs(product) / 1024)
        return best

    def compute_covariance(self, node: Node) -> Array:
        """J W^-1 J^t, for the Jacobian J of `node` at x0 and the Gram matrix W of X."""
        x, space = self.instance.x, self.instance.x_space
        inverse = np.array([space.solve_gram(self.context, to_balls(unit)) for unit in np.eye(x.size)])
        if node is x:
            return inverse
        jacobian = to_arb_mat(build_dense_derivative(self.centre, node, x))
        return to_object_array(jacobian * to_arb_mat(inverse) * jacobian.transpose())

    @cached_property
    def basis(self) -> Array:
        """The columns enclose an orthonormal basis of a small X."""
        return norms.enclose_orthonormal_basis(norms.build_gram_matrix(self.context, self.instance.x_space))

    @cached_property
    def _lower_weights(self) -> Array:
        """Weights whose norm is at most that of X."""
        return norms.bound_gram_by_diagonals(self.context, self.instance.x_space)[0]

    @cached_property
    def _unit_directions(self) -> list[dict[Node, Array]]:
        """Values for the direction: a basis of a small X, or else enclosures that each hold the whole unit ball."""
        if self.is_small:
            return [{self.instance.v: column} for column in self.basis.T]
        spaces = [self.instance.x_space]
        if not spaces[0].is_diagonal:
            weights = Constant(map_elements(lambda weight: weight.lower().fmpq(), self._lower_weights))
            spaces.append(DiagonalSpace(spaces[0].size, weights))
        return [self._bound_deviations(space) for space in spaces]

    def _bound_deviations(self, space: HilbertSpace) -> dict[Node, Array]:
        parts = [bound_affine_deviations(self.context, root, self.instance.x, space) for root in self.roots]
        parts.append(bound_row_norms(self.context, self.roots, self.instance.x, space))
        return {self._get_tangent(node): box for part in parts for node, box in part.items()}

    def _get_direction_contexts(self, node: Node) -> list[EvaluationContext]:
        if (context := self._select_context(node)) not in self._directions:
            self._directions[context] = [context.bind_variables(dict(values)) for values in self._unit_directions]
        return self._directions[context]

    def _enclose_jacobian(self, node: Node) -> Array:
        return np.array([context[self._get_tangent(node)] for context in self._get_direction_contexts(node)]).T

    def _get_tangent(self, node: Node) -> Node:
        return self._tangents.get(node) or build_tangent(node, self.instance.x, self.instance.v)

    def _select_context(self, node: Node) -> EvaluationContext:
        return self.centre if self.is_affine(node) else self.enclosing_context
