"""Bounds a derivative along every |d| <= 1 by an ellipsoid at each node, which a solve widens far less than a box.

docs/theory/linear-solves.md derives the rules.
"""

from typing import Any, NamedTuple

import numpy as np
from flint import arb

from certlm.core.arithmetic.linear_solvers import bound_inverse_scales
from certlm.core.arithmetic.vector import (
    ZERO,
    BallVector,
    bound_max_abs,
    concatenate_vectors,
    create_filled_vector,
    is_all_positive,
    map_elements,
    to_balls,
    to_floats,
)
from certlm.core.graph.constants import Constant
from certlm.core.graph.edge_form import EdgeDifference, EdgeDivergence, EdgeForm, EdgeSolve
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import square_node
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import MatrixProduct, Solve
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, find_dependents, sort_topologically
from certlm.deadline import check_deadline

_ONE = arb(1)
_MAX_SPLIT_COUNT = 32
_SUPPORTED_TYPES = Add, Multiply, Negate, Gather, Scatter, Concatenate, Cumsum, Solve, EdgeDifference, EdgeDivergence


class Ellipsoid(NamedTuple):
    """The vectors v with v_i = sqrt(scale squares_i) u_i and |u| <= 1. Both factors enclose nonnegative numbers."""

    squares: BallVector
    scale: arb = _ONE

    def bound_norm(self, weights: BallVector | arb = _ONE) -> arb:
        """An upper bound on sqrt(sum(weights v**2)), for nonnegative weights."""
        if isinstance(weights, arb):
            square = bound_max_abs(self.squares) * weights
        else:
            square = bound_max_abs(self.squares * weights)
        return (square * self.scale).abs_upper().sqrt().abs_upper()

    def broadcast_to(self, size: int) -> Ellipsoid:
        if len(self.squares) == size:
            return self
        return Ellipsoid(create_filled_vector(size, self.squares[0]), self.scale * size)


class EnergyNorm(NamedTuple):
    """sqrt(sum(w (G u)**2) + sum(c u**2)), for the weights w and the shifted row sums c of an edge form."""

    inverse_weights: BallVector  # at least 1 / w
    inverse_row_sums: BallVector  # at least 1 / c
    gain: arb  # at least the norm of a solution, over the dual norm of its right side


class NormGraph:
    """The nodes of `root` that depend on `direction`, in evaluation order."""

    def __init__(self, root: Node, direction: Node) -> None:
        dependents = find_dependents([root], direction)
        self.root, self.direction = root, direction
        self.nodes = [node for node in sort_topologically([root]) if node in dependents and node is not direction]
        self.is_supported = root in dependents and all(_has_rule(node, dependents) for node in self.nodes)


def _has_rule(node: Node, dependents: set[Node]) -> bool:
    """A term that does not depend on the direction has no ellipsoid, unless it is the constant 0."""
    if isinstance(node, Add | Concatenate):
        return all(operand in dependents or _is_zero_constant(operand) for operand in node.inputs)
    if isinstance(node, MatrixProduct):
        return node.inputs[0].level == CONSTANT
    return isinstance(node, _SUPPORTED_TYPES) and not (isinstance(node, Solve) and dependents & set(node.inputs[1:]))


def _is_zero_constant(node: Node) -> bool:
    return isinstance(node, Constant) and bool((node.values == 0).all())


class NormPropagator:
    """For every x of `context`, and every direction in `unit_ball`."""

    def __init__(self, context: EvaluationContext, unit_ball: Ellipsoid) -> None:
        self._context, self._unit_ball = context, unit_ball
        self._energy_norms: dict[EdgeForm, EnergyNorm | None] = {}
        self._inverse_scales: dict[Node, tuple[BallVector, BallVector]] = {}
        self._shared: dict[Node, Ellipsoid] = {}  # of the first graph with no other direction
        self._energies: dict[Node, arb] = {}

    def enclose_root(self, graph: NormGraph, bindings: dict[Node, BallVector]) -> Ellipsoid:
        """`bindings` has the values of the other directions."""
        context, ellipsoids = (
            self._context.bind_variables(dict(bindings)),
            self._shared | {graph.direction: self._unit_ball},
        )
        for node in graph.nodes:
            if node not in ellipsoids:
                check_deadline()
                ellipsoids[node] = self._enclose_node(node, ellipsoids, context)
        if not (bindings or self._shared):
            self._shared = ellipsoids
        return ellipsoids[graph.root]

    def _enclose_node(self, node: Node, ellipsoids: dict[Node, Ellipsoid], context: EvaluationContext) -> Ellipsoid:
        operands = [ellipsoids[operand] for operand in node.inputs if operand in ellipsoids]
        squares, scale = operands[0]
        if not isinstance(node, Solve) and all(operand.scale.is_zero() for operand in operands):
            return Ellipsoid(create_filled_vector(node.size), ZERO)
        match node:
            case Negate():
                return operands[0]
            case Add():
                return _add_ellipsoids([operand.broadcast_to(node.size) for operand in operands])
            case Multiply() if len(operands) == 2:
                return Ellipsoid(squares * operands[1].squares, scale * operands[1].scale)
            case Multiply():
                factor = node.inputs[node.inputs[0] in ellipsoids]
                factor_squares = context[square_node(factor)]
                squares, scale = operands[0].broadcast_to(node.size)
                if factor.size == 1:
                    return Ellipsoid(squares, scale * factor_squares[0])
                is_zero = factor.level == CONSTANT and bound_max_abs(factor_squares).is_zero()
                return Ellipsoid(squares * factor_squares, ZERO if is_zero else scale)
            case Concatenate():
                parts = [
                    ellipsoids[part].squares * ellipsoids[part].scale
                    if part in ellipsoids
                    else create_filled_vector(part.size)
                    for part in node.inputs
                ]
                return Ellipsoid(concatenate_vectors(parts), arb(len(operands)))
            case Solve():
                return self._enclose_solution(node, ellipsoids)
            case EdgeDifference(form=form, inputs=(EdgeSolve() as solve,)) if solve.form is form and (
                energy_norm := self._get_energy_norm(form)
            ):
                return Ellipsoid(energy_norm.inverse_weights, self._energies[solve] * self._energies[solve])
        image, column_count = _apply_squared_entries(node, squares, context)
        return Ellipsoid(image, scale * column_count)

    def _enclose_solution(self, node: Solve, ellipsoids: dict[Node, Ellipsoid]) -> Ellipsoid:
        if isinstance(node, EdgeSolve) and (energy_norm := self._get_energy_norm(node.form)):
            dual_norm = _bound_dual_norm(node.inputs[0], node.form, energy_norm, ellipsoids)
            self._energies[node] = energy = (energy_norm.gain * dual_norm).abs_upper()
            return Ellipsoid(energy_norm.inverse_row_sums, energy * energy)
        left, right = self._get_inverse_scales(node.operands[0])[:: -1 if node.transposed else 1]
        norm = ellipsoids[node.inputs[0]].bound_norm(right)
        return Ellipsoid(left, norm * norm)

    def _get_inverse_scales(self, factorization: Any) -> tuple[BallVector, BallVector]:
        if factorization not in self._inverse_scales:
            solver: Any = self._context[factorization]
            entries = self._context[factorization.entries]
            self._inverse_scales[factorization] = bound_inverse_scales(solver, factorization.pattern, entries)
        return self._inverse_scales[factorization]

    def _get_energy_norm(self, form: EdgeForm) -> EnergyNorm | None:
        if form not in self._energy_norms:
            left, right = map(bound_max_abs, self._get_inverse_scales(form.factorization))
            weights, row_sums = self._context[form.weights], self._context[form.row_sums]
            self._energy_norms[form] = create_energy_norm(weights, row_sums, (left * right).sqrt().abs_upper())
        return self._energy_norms[form]


def create_energy_norm(weights: BallVector, row_sums: BallVector, inverse_norm: arb) -> EnergyNorm | None:
    """None unless all `weights` have one sign. `inverse_norm` is at least the norm of the inverse matrix."""
    if weights[0] < 0:
        weights, row_sums = -weights, -row_sums
    negative_part = bound_max_abs(map_elements(arb.abs_upper, row_sums) - row_sums) / 2
    shift = (negative_part + 0.5 / inverse_norm).abs_upper()
    inverse_weights, inverse_row_sums = _bound_reciprocals(weights), _bound_reciprocals(row_sums + shift)
    if inverse_weights is None or inverse_row_sums is None:
        return None
    return EnergyNorm(inverse_weights, inverse_row_sums, (1 + shift * inverse_norm).abs_upper())


def _bound_reciprocals(values: BallVector) -> BallVector | None:
    """Upper bounds on 1 / values, or None unless all are proved positive. Unlike a division, it stays in limbs."""
    if not is_all_positive(values):
        return None
    with np.errstate(all="ignore"):
        estimates = to_balls(1 / to_floats(values))
    error = bound_max_abs(estimates * values - 1)
    return estimates * (1 / (1 - error)) if error < 0.5 else None


def _bound_dual_norm(right: Node, form: EdgeForm, norm: EnergyNorm, ellipsoids: dict[Node, Ellipsoid]) -> arb:
    pending, total = [right], ZERO
    for _ in range(_MAX_SPLIT_COUNT):
        if not pending:
            break
        node = pending.pop()
        if isinstance(node, Negate | Add) and all(part.size == node.size for part in node.inputs):
            pending += [part for part in node.inputs if part in ellipsoids]
        elif isinstance(node, EdgeDivergence) and node.form is form:
            total += ellipsoids[node.inputs[0]].bound_norm(norm.inverse_weights)
        else:
            total += ellipsoids[node].bound_norm(norm.inverse_row_sums)
    return sum((ellipsoids[node].bound_norm(norm.inverse_row_sums) for node in pending), total)


def _add_ellipsoids(terms: list[Ellipsoid]) -> Ellipsoid:
    norms = [term.bound_norm() for term in terms]
    if len(terms) == 1 or norms[1].is_zero():
        return terms[0]
    if norms[0].is_zero():
        return terms[1]
    first, second = (term.squares * (term.scale / norm) for term, norm in zip(terms, norms, strict=True))
    return Ellipsoid(first + second, norms[0] + norms[1])


def _apply_squared_entries(node: Node, squares: BallVector, context: EvaluationContext) -> tuple[BallVector, int]:
    """For a linear node: the product of its squared entries with `squares`, and the most entries in a column."""
    match node:
        case Gather():
            return node.evaluate(Arithmetic.BALL, squares), int(np.bincount(node.indices).max())
        case Scatter() | Cumsum():
            return node.evaluate(Arithmetic.BALL, squares), 1 if isinstance(node, Scatter) else node.size
        case EdgeDifference(form=form):
            return squares[form.first] + squares[form.second], int(np.bincount(form.endpoints).max())
        case EdgeDivergence():
            return node.scatter.evaluate(Arithmetic.BALL, concatenate_vectors([squares, squares])), 2
    assert isinstance(node, MatrixProduct)
    product = MatrixProduct(square_node(node.inputs[0]), node.inputs[1], node.transposed)
    return product.evaluate(Arithmetic.BALL, context[product.operands[0]], squares), node.size
