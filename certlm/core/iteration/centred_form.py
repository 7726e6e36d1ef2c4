"""For large problems: the terms of the step check from products at the centre and bounds on their variation.

docs/theory/step-check.md derives the bounds. Only the products at the centre need the working precision.
"""

from functools import cached_property
from typing import Any, NamedTuple

from flint import arb

from certlm.core.arithmetic.linear_solvers import overestimates_boxes
from certlm.core.arithmetic.vector import (
    UNIT,
    BallVector,
    bound_max_abs,
    create_filled_vector,
    map_elements,
    sqrt_nonnegative,
)
from certlm.core.graph.autodiff import build_cotangent, build_tangent
from certlm.core.graph.edge_form import convert_to_edge_form, has_variable_couplings
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Cumsum
from certlm.core.graph.linear import MatrixProduct, has_variable_matrix
from certlm.core.graph.node import CONSTANT, DIRECTION, Node, Variable, sort_topologically, substitute_nodes
from certlm.core.graph.sparse_fusion import fuse_sparse_products
from certlm.core.iteration.norm_propagation import Ellipsoid, NormGraph, NormPropagator
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.diagonal import DiagonalSpace


class DerivativeGraphs:
    """The derivatives of F along d = instance.v, along the step g, and against the weights instance.w."""

    def __init__(self, instance: CompiledProblem) -> None:
        self.instance, self.g = instance, Variable("g", instance.x.size, DIRECTION)
        self._diagonal_weights: tuple[BallVector, BallVector] | None = None

    @cached_property
    def derivative(self) -> Node:
        return fuse_sparse_products(self.instance.derivative)

    @cached_property
    def transpose(self) -> Node:
        return fuse_sparse_products(self.instance.transpose)

    @cached_property
    def second_derivative(self) -> Node:
        return fuse_sparse_products(self.instance.second_derivative)

    @cached_property
    def mixed_derivative(self) -> Node:
        """F''[g, d]"""
        x = self.instance.x
        return fuse_sparse_products(build_tangent(build_tangent(self.instance.forward, x, self.g), x, self.instance.v))

    @cached_property
    def hessian_product(self) -> Node:
        """The matrix of w^t F''[., .], times d."""
        return fuse_sparse_products(build_tangent(self.instance.transpose, self.instance.x, self.instance.v))

    @cached_property
    def norm_graphs(self) -> NormGraphs | None:
        """None unless every node has a rule for ellipsoids."""
        x, d, w = self.instance.x, self.instance.v, self.instance.w
        nodes = [node for node in sort_topologically([self.instance.forward]) if node.level != CONSTANT]
        has_dense_map = any(isinstance(node, MatrixProduct | Cumsum) for node in nodes)  # whose box is narrower
        if has_dense_map and not self._has_edge_form:
            return None
        forward, originals = convert_to_edge_form(self.instance.forward)
        inner = build_tangent(forward, x, d), build_tangent(forward, x, self.g), build_cotangent(forward, x, w)
        roots = inner[0], *(build_tangent(node, x, d) for node in inner)
        graphs = NormGraphs(*(NormGraph(substitute_nodes(root, originals), d) for root in roots))
        return graphs if all(graph.is_supported for graph in graphs) else None

    @cached_property
    def _variable_solves(self) -> list[Node]:
        return list(filter(has_variable_matrix, sort_topologically([self.instance.forward])))

    @cached_property
    def _has_edge_form(self) -> bool:
        return any(map(has_variable_couplings, self._variable_solves))

    def create_variation(self, context: EvaluationContext, deviations: dict[Node, BallVector]) -> Variation:
        solvers: list[Any] = [context[solve.operands[0]] for solve in self._variable_solves]
        has_wide_boxes = self._has_edge_form or any(map(overestimates_boxes, solvers))
        if not has_wide_boxes or self.norm_graphs is None:
            return Variation(self, context, deviations)
        if self._diagonal_weights is None:
            X, Y, constants = self.instance.x_space, self.instance.y_space, context.constants
            row_sums = X.solve_gram(constants, create_filled_vector(X.size, UNIT))  # of |W_X^-1|
            self._diagonal_weights = map_elements(arb.abs_upper, row_sums), Y.bound_by_row_sums(constants)[1]
        return EllipsoidVariation(self, context, deviations, *self._diagonal_weights)


class NormGraphs(NamedTuple):
    derivative: NormGraph
    second_derivative: NormGraph
    mixed_derivative: NormGraph
    hessian_product: NormGraph


class Variation:
    """Enclosures of derivatives along every |d| <= 1, at every x of `context`."""

    def __init__(
        self, graphs: DerivativeGraphs, context: EvaluationContext, deviations: dict[Node, BallVector]
    ) -> None:
        self.graphs, self.context, instance = graphs, context, graphs.instance
        self.X, self.Y, self.unit_box = instance.x_space, instance.y_space, deviations[instance.x]
        # Schur's test needs the image of the whole box, which the narrower deviations of other nodes omit.
        self.has_schur_test = len(deviations) == 1 and self.X.is_diagonal and self.Y.is_diagonal
        self._bindings = {instance.tangents[node]: box for node, box in deviations.items() if node in instance.tangents}
        self._shared_context = context.bind_variables(dict(self._bindings))

    def _evaluate_with(self, node: Node, variable: Node, vector: BallVector) -> BallVector:
        return self.context.bind_variables({**self._shared_context.values, variable: vector})[node]

    def enclose_derivative(self) -> BallVector:
        """T d"""
        return self._shared_context[self.graphs.derivative]

    def bound_derivative(self) -> arb:
        return self.Y.norm(self.context, self.enclose_derivative()).abs_upper()

    def bound_curvature(self) -> arb:
        return self.Y.norm(self.context, self._shared_context[self.graphs.second_derivative]).abs_upper()

    def bound_image(self, at_centre: BallVector, g: BallVector, rho: arb) -> arb:
        """A bound on the norm in Y of at_centre - (T(x) - T(z)) g."""
        context, instance = self.context, self.graphs.instance
        change = self._evaluate_with(self.graphs.mixed_derivative, self.graphs.g, g)
        bound = self.Y.norm(context, at_centre - change * rho).abs_upper()
        if not self.has_schur_test:
            return bound
        bindings: dict[Node, BallVector] = {instance.v: g, instance.w: self.Y.apply_gram(context, change)}
        square = bound_max_abs(context.bind_variables(bindings)[self.graphs.hessian_product] * self.unit_box)
        return bound.min(self.Y.norm(context, at_centre) + sqrt_nonnegative(square) * rho).abs_upper()

    def bound_defect(self, at_centre: BallVector, weighted_s: BallVector, rho: arb) -> arb:
        """A bound on the dual norm in X of at_centre + (T(x) - T(z))^t weighted_s."""
        change = self._evaluate_with(self.graphs.hessian_product, self.graphs.instance.w, weighted_s)
        bound = self.X.dual_norm(self.context, at_centre + change * rho).abs_upper()
        if not self.has_schur_test:
            return bound
        hessian_norm = bound_max_abs(change * self.unit_box)
        return bound.min(self.X.dual_norm(self.context, at_centre) + hessian_norm * rho).abs_upper()


class EllipsoidVariation(Variation):
    """Its norm bounds come from ellipsoids. W_X^-1 <= diag(inverse_x_weights) and W_Y <= diag(y_weights)."""

    def __init__(
        self,
        graphs: DerivativeGraphs,
        context: EvaluationContext,
        deviations: dict[Node, BallVector],
        inverse_x_weights: BallVector,
        y_weights: BallVector,
    ) -> None:
        super().__init__(graphs, context, deviations)
        assert graphs.norm_graphs is not None
        self._graphs, self._propagator = graphs.norm_graphs, NormPropagator(context, Ellipsoid(inverse_x_weights))
        self._inverse_x_weights, self._y_weights = (
            weights[0] if isinstance(space, DiagonalSpace) and space.weights.size == 1 else weights
            for space, weights in ((self.X, inverse_x_weights), (self.Y, y_weights))
        )

    def bound_derivative(self) -> arb:
        return self._propagator.enclose_root(self._graphs.derivative, {}).bound_norm(self._y_weights)

    def bound_curvature(self) -> arb:
        return self._propagator.enclose_root(self._graphs.second_derivative, {}).bound_norm(self._y_weights)

    def bound_image(self, at_centre: BallVector, g: BallVector, rho: arb) -> arb:
        change = self._propagator.enclose_root(self._graphs.mixed_derivative, {self.graphs.g: g})
        return (self.Y.norm(self.context, at_centre) + change.bound_norm(self._y_weights) * rho).abs_upper()

    def bound_defect(self, at_centre: BallVector, weighted_s: BallVector, rho: arb) -> arb:
        change = self._propagator.enclose_root(self._graphs.hessian_product, {self.graphs.instance.w: weighted_s})
        norm = change.bound_norm(self._inverse_x_weights)
        return (self.X.dual_norm(self.context, at_centre) + norm * rho).abs_upper()
