"""Formulas and functions of k, as the term graphs of a problem on l2."""

from collections.abc import Mapping

from certlm.core.graph.node import CONSTANT, STATE, Node, Variable, substitute_nodes
from certlm.core.spaces.l2.asymptotics import K, X
from certlm.core.spaces.l2.space import require_elementwise
from certlm.errors import InputError
from certlm.modeling.tracing.traced_array import TracedArray, get_exact_values

# With two entries, sum(x) and x[0] differ from x, so that they can be rejected.
_PAIRS: dict[Node, Node] = {Variable(single.name, 2, STATE): single for single in (X, K)}


def create_term_variables(*names: str) -> Mapping[str, TracedArray]:
    return {name: TracedArray(pair, (2,)) for name, pair in zip("xk", _PAIRS, strict=True) if name in names}


def to_term_graph(value: TracedArray) -> Node:
    """A formula in k as a term graph, and a list as it is."""
    if value.node.level == CONSTANT:
        if not value.ndim and ((exact := get_exact_values(value)) is None or exact[0] != 0):
            raise InputError("a constant sequence is not square-summable; give a formula in k, or a list of terms")
        return value.node
    require_elementwise(value.node, tuple(_PAIRS))
    return substitute_nodes(value.node, _PAIRS)
