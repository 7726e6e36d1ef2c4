"""Exact values of constant graphs. A short formula can produce very long rationals, so the work is bounded first."""

import numpy as np
from flint import fmpq

from certlm import limits
from certlm.core.arithmetic.vector import Array, to_rationals
from certlm.core.graph.constants import Constant
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.indexing import Concatenate, Gather
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, check_size, sort_topologically
from certlm.errors import InputError, NotRationalError, OutsideDomainError


def fold_constants(node: Node) -> Node:
    """Evaluate arithmetic on rational scalars eagerly, so that "1/3" is one exact constant."""
    if node.level != CONSTANT:
        return node
    is_small = all(isinstance(operand, Constant) and operand.size <= limits.EXACT_ENTRIES for operand in node.inputs)
    values = evaluate_rationals(node) if node.size == 1 and node.inputs and is_small else None
    return node if values is None else Constant(values)


def evaluate_rationals(root: Node) -> Array | None:
    """The elements of the constant `root`, or None if an intermediate value is irrational or too long."""
    context = EvaluationContext(Arithmetic.EXACT)
    try:
        for node in sort_topologically([root]):
            if node.inputs and _estimate_bits(node, [context[operand] for operand in node.inputs]) > limits.EXACT_BITS:
                raise InputError(f"an exact constant may need more than {limits.EXACT_BITS} bits, which is the limit")
            if _get_height_bits(context[node]) > limits.EXPONENT:
                return None
    except NotRationalError:
        return None
    except OutsideDomainError as reason:
        raise InputError(str(reason)) from None
    return context[root]


def _get_height_bits(values: Array) -> int:
    return max(map(fmpq.height_bits, values.tolist()))


def _estimate_bits(node: Node, inputs: list[Array]) -> int:
    bits = 2 * max(map(_get_height_bits, inputs))
    if not (node.is_elementwise or isinstance(node, Gather | Concatenate)):  # the denominators in a sum multiply
        bits += sum(q.bit_length() for values in inputs for q in {entry.q for entry in values})
    return bits * max(node.size, *map(len, inputs))


def concatenate_nodes(nodes: list[Node]) -> Node:
    check_size(sum(node.size for node in nodes))
    if len(nodes) == 1:
        return nodes[0]
    if len(constants := [node.values for node in nodes if isinstance(node, Constant)]) < len(nodes):
        return Concatenate(*nodes)
    exact = any(values.dtype == object for values in constants)
    return Constant(np.concatenate([to_rationals(values) if exact else values for values in constants]))
