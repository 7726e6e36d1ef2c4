"""Proofs that no forcing root exists for a problem on functions, where T has a range of known finite dimension."""

from flint import arb_mat

from certlm.core.arithmetic.matrix import solve_verified
from certlm.core.arithmetic.vector import ZERO
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import create_unit_vector
from certlm.core.graph.node import CONSTANT, Node, sort_topologically
from certlm.core.iteration.state import Linearization
from certlm.core.spaces.functions.nodes import Integral, PointValues

_MAX_SPAN_SIZE = 64


def _list_observations(root: Node, x: Node) -> list[Node] | None:
    """The last integrals and point values, if `root` depends on x only through them."""

    def is_observation(node: Node) -> bool:
        return node.level != CONSTANT and isinstance(node, Integral | PointValues)

    nodes = sort_topologically([root], lambda node: () if is_observation(node) else node.inputs)
    return None if x in nodes else list(filter(is_observation, nodes))


def exclude_root_on_functions(point: Linearization) -> bool:
    """Whether T is zero, or its range lies in a span whose distance from r is at least sigma |r|."""
    instance, Y, context = point.instance, point.model.Y, point.context
    if Y.norm(context, point.apply(point.model.unit_box)).is_zero():
        return True
    observations = _list_observations(instance.forward, instance.x)
    if not observations or sum(node.size for node in observations) > _MAX_SPAN_SIZE:
        return False
    # An observation may depend on an earlier one. That changes the derivatives triangularly, and so not their span.
    vectors = [
        context[build_tangent(instance.forward, node, create_unit_vector(node.size, index))]
        for node in observations
        for index in range(node.size)
    ]
    vectors = [vector for vector in vectors if not Y.norm(context, vector).is_zero()]
    products = arb_mat(len(vectors), 1, [Y.dot(context, vector, point.residual) for vector in vectors])
    gram = arb_mat([[Y.dot(context, left, right) for right in vectors] for left in vectors])
    if not vectors or (solution := solve_verified(gram, products)) is None:
        return False
    sigma, norm = point.model.sigma, point.residual_norm
    return bool((1 - sigma * sigma) * norm * norm - (products.transpose() * solution)[0, 0] >= ZERO)
