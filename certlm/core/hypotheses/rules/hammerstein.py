"""The rule for Q g(x), with Q linear and injective and g elementwise, where X has a Gram matrix such as that of H1."""

from typing import NamedTuple

import numpy as np
from flint import arb

from certlm import limits
from certlm.core.arithmetic.matrix import to_arb_mat, to_object_array
from certlm.core.arithmetic.vector import (
    ZERO,
    Array,
    Indices,
    bound_max_abs,
    create_object_array,
    map_elements,
    sqrt_nonnegative,
)
from certlm.core.graph.autodiff import build_tangent, find_affine_nodes
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Gather
from certlm.core.graph.node import CONSTANT, STATE, Node, Variable, rebuild_node, sort_topologically, substitute_nodes
from certlm.core.hypotheses.ball import ConeBounds, HypothesisBall
from certlm.core.hypotheses.eigenvalues import bound_generalized_eigenvalue
from certlm.core.hypotheses.norms import bound_abs, build_gram_matrix
from certlm.core.hypotheses.row_norms import build_dense_derivative
from certlm.core.hypotheses.rules.composition import DeriveBounds, get_nonconstant_inputs
from certlm.errors import UndecidedError

_SUBINTERVALS = 8
_MAX_ROWS = 4 * limits.DENSE_SOLVE


class _Edges(NamedTuple):
    """|v|^2 is at most N(v)^2 = sum s_i v_i^2 + sum weights (v[first] - v[second])^2, where s >= 0."""

    first: Indices
    second: Indices
    weights: Array
    norm_ratio: arb  # N(v) <= norm_ratio |v|

    def compute_seminorm(self, differences: Array) -> arb:
        return sqrt_nonnegative(sum(self.weights * differences * differences, ZERO))


def bound_hammerstein(ball: HypothesisBall, node: Node, weights: Array, _: DeriveBounds) -> ConeBounds | None:
    x = ball.instance.x
    if ball.instance.x_space.is_diagonal or x.size > limits.DENSE_SOLVE or node.size > _MAX_ROWS:
        return None
    if _is_scaling(node) or (structure := _match_structure(node, x)) is None:
        return None
    inner, argument = structure
    ball.enclosing_context[node]  # raises unless the node is proved smooth
    indices = argument.indices if isinstance(argument, Gather) else np.arange(x.size)
    multiplier_norm = _bound_multiplier(ball, inner, argument, indices)
    outer = build_dense_derivative(ball.context, node, inner)
    columns = np.flatnonzero([not all(map(arb.is_zero, column)) for column in outer.T])
    if not 0 < len(columns) <= node.size:
        raise UndecidedError("the outer matrix is not proved injective")
    gram = to_object_array(to_arb_mat(outer[:, columns].T * weights) * to_arb_mat(outer[:, columns]))
    covariance = ball.compute_covariance(x)[np.ix_(indices[columns], indices[columns])]
    c = sqrt_nonnegative(bound_generalized_eigenvalue(gram * covariance, gram)) * multiplier_norm
    return ConeBounds(ball.bound_derivative_norm(node, weights), bound_abs(c), "Hammerstein operator")


def _is_scaling(node: Node) -> bool:
    operands = get_nonconstant_inputs(node)
    return isinstance(node, Add | Multiply | Negate) and len(operands) == 1 and operands[0].size == node.size


def _match_structure(root: Node, x: Node) -> tuple[Node, Node] | None:
    """Return (g(u), u) if `root` is affine in g(u), g is elementwise, and u is x or distinct elements of x."""
    nodes = [node for node in sort_topologically([root]) if node.level != CONSTANT]
    argument, users = x, [node for node in nodes if x in node.inputs]
    if len(users) == 1 and isinstance(users[0], Gather) and len(np.unique(users[0].indices)) == users[0].size:
        argument = users[0]
    elementwise = {argument}
    for node in nodes:
        is_elementwise = isinstance(node, Add | Multiply | Negate | ElementwiseFunction) and node.size == argument.size
        if is_elementwise and elementwise.issuperset(get_nonconstant_inputs(node)):
            elementwise.add(node)
    inner_nodes = set()
    for operand in {operand for node in nodes if node not in elementwise for operand in node.inputs} & elementwise:
        inner = operand
        while _is_scaling(inner):
            (inner,) = get_nonconstant_inputs(inner)
        inner_nodes.add(inner)
    if len(inner_nodes) != 1 or root in elementwise:
        return None
    (inner,) = inner_nodes
    variable = Variable("inner", inner.size, STATE)
    outer = substitute_nodes(root, {inner: variable})
    is_affine = outer in find_affine_nodes(outer, variable) and x not in sort_topologically([outer])
    return (inner, argument) if is_affine else None


def _split_gram_matrix(ball: HypothesisBall, sup_norms: Array) -> _Edges:
    """v^t W v = sum (row sum i) v_i^2 - sum W_ij (v_i - v_j)^2 over i < j. N omits the negative terms."""
    gram = build_gram_matrix(ball.context, ball.instance.x_space)
    first, second = np.nonzero(np.triu(~(gram == ZERO), 1))
    if len(first) > 16 * len(gram):
        raise UndecidedError("the Gram matrix of X is too dense for the rule for Hammerstein operators")
    couplings, spans = gram[first, second], sup_norms[first] + sup_norms[second]
    omitted = sum(_get_positive_parts(-gram.sum(axis=1)) * sup_norms * sup_norms, ZERO)
    omitted += sum(_get_positive_parts(couplings) * spans * spans, ZERO)
    return _Edges(first, second, _get_positive_parts(-couplings), (1 + omitted).sqrt())


def _get_positive_parts(values: Array) -> Array:
    return map_elements(lambda value: value.max(ZERO), values)


def _bound_multiplier(ball: HypothesisBall, inner: Node, argument: Node, indices: Indices) -> arb:
    """A C with |mu| <= C |x - z| on the ball, where mu_i = 1 - g_i'(x_i) / (the mean of g_i' from x_i to z_i)."""
    x = ball.instance.x
    sup_norms = ball.bound_gradient_norms(x)
    edges = _split_gram_matrix(ball, sup_norms)
    L, lipschitz_bound, parameter_differences = _bound_log_derivative(ball, inner, argument, indices, edges)
    sup_norm, x0 = bound_max_abs(sup_norms), ball.centre[x]
    state_variation = edges.compute_seminorm(x0[edges.first] - x0[edges.second]) + 1.5 * edges.norm_ratio * ball.extent
    variation = lipschitz_bound * state_variation + edges.compute_seminorm(parameter_differences)
    exponent = 2 * L * sup_norm * ball.extent
    psi = (exponent / 12 + 0.5).min(arb(1))
    if not (bound := (1 + exponent * psi) * psi * (L * edges.norm_ratio + sup_norm * variation)).is_finite():
        raise UndecidedError("the derivative of an entrywise function may vanish on the ball")
    return bound


def _bound_log_derivative(
    ball: HypothesisBall, inner: Node, argument: Node, indices: Indices, edges: _Edges
) -> tuple[arb, arb, Array]:
    """Bounds on |l| and |l'| for l = g''/g', and for each edge on the change of l with the constants of g.

    They hold on the convex hull of both ends of each edge. An element of x that g omits gets the nearest constants.
    """
    size = ball.instance.x.size
    first, second = (np.concatenate([ends, np.arange(size)]) for ends in (edges.first, edges.second))
    low, high = ball.bound_elements(ball.instance.x)
    low, high = np.minimum(low[first], low[second]), np.maximum(high[first], high[second])
    nearest = np.abs(np.arange(size)[:, None] - indices).argmin(axis=1)
    nodes = sort_topologically([inner], lambda node: () if node is argument or node.level == CONSTANT else node.inputs)
    constants = [node for node in nodes if node.level == CONSTANT and node.size > 1]
    t = Variable("t", len(first), STATE)
    parameters = {node: Variable(f"p{index}", len(first), STATE) for index, node in enumerate(constants)}
    replacements: dict[Node, Node] = {argument: t, **parameters}
    for node in nodes:
        if node not in replacements and node.level != CONSTANT:
            replacements[node] = rebuild_node(node, replacements)
    slope = build_tangent(replacements[inner], t, ONE)
    curvature = build_tangent(slope, t, ONE)
    partials = [(build_tangent(slope, p, ONE), build_tangent(curvature, p, ONE)) for p in (t, *parameters.values())]
    ends = [(ball.context[node][nearest[first]], ball.context[node][nearest[second]]) for node in constants]
    hulls: dict[Node, Array] = {
        p: create_object_array(map(arb.union, *pair, strict=True))
        for p, pair in zip(parameters.values(), ends, strict=True)
    }
    bounds = np.full((1 + len(partials), len(first)), ZERO)
    for index in range(_SUBINTERVALS):
        context = ball.context.bind_variables(
            {t: low + (high - low) * (arb(index + 0.5, 0.5) / _SUBINTERVALS), **hulls}
        )
        context[replacements[inner]]  # raises unless g is proved smooth
        ratio = context[curvature] / context[slope]
        values = [ratio, *((context[b] - ratio * context[a]) / context[slope] for a, b in partials)]
        bounds = np.maximum(bounds, [np.broadcast_to(map_elements(bound_abs, row), len(first)) for row in values])
    changes = (row * abs(left - right) for row, (left, right) in zip(bounds[2:], ends, strict=True))
    return bounds[0].max(), bounds[1].max(), sum(changes, np.full(len(first), ZERO))[: len(edges.first)]
