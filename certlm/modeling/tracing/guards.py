"""Conditional evaluation. An argument that a mask does not select is replaced by a point of its domain."""

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np
from flint import fmpq

from certlm.core.graph.complex_functions import ComplexFunction
from certlm.core.graph.constants import ONE, Constant, create_scalar
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import (
    Concatenate,
    Cumsum,
    Gather,
    Scatter,
    broadcast_node,
    gather_elements,
    scatter_add,
    sum_elements,
)
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve, SparseTerm
from certlm.core.graph.matrix_functions import MatrixInverse, MatrixMultiply
from certlm.core.graph.node import CONSTANT, Node, rebuild_node, sort_topologically
from certlm.core.graph.piecewise import blend_nodes, build_unit_step, complement_mask, is_unit_step, unite_masks
from certlm.core.graph.pruning import UndefinedEntryError, prune_domain
from certlm.core.spaces.functions.formulas import is_formula
from certlm.core.spaces.functions.operations import FunctionOperation, S, T, is_function_valued
from certlm.modeling.tracing.trace_context import get_trace_context

# Guarding copies nodes. Without this bound, a loop with a `where` in each iteration would double the graph each time.
MAX_GUARDED_NODES = 500

_IS_RESTRICTED: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()


class GuardLimitError(Exception):
    """More than MAX_GUARDED_NODES nodes would have to be copied."""


def build_nonzero_mask(counts: Node) -> Node:
    """For a node of nonnegative integers. The margin is never 0, so this adds no kink."""
    return build_unit_step(Add(counts, create_scalar(fmpq(-1, 2))))


def _has_domain(node: Node) -> bool:
    if is_unit_step(node) and get_trace_context().on_functions and is_formula(node, T, S):
        return False  # a jump in t or s restricts no x
    if isinstance(node, ElementwiseFunction):
        return node.domain is not None
    if isinstance(node, ComplexFunction):
        return node.name == "loggamma"
    return isinstance(node, Solve | MatrixInverse | RequirePositiveDefinite)


def is_defined_off_kinks(root: Node) -> bool:
    """Whether no dependency of `root` has a domain, other than the unit steps."""
    nodes = sort_topologically([root], lambda node: node.inputs if is_restricted(node) else ())
    return all(is_unit_step(node) or node.level == CONSTANT or not _has_domain(node) for node in nodes)


def is_restricted(root: Node) -> bool:
    """Whether `root` or one of its dependencies is undefined for some x."""
    if root not in _IS_RESTRICTED:
        for node in sort_topologically([root], lambda node: () if node in _IS_RESTRICTED else node.inputs):
            if node not in _IS_RESTRICTED:
                has_restriction = _has_domain(node) or any(_IS_RESTRICTED[operand] for operand in node.inputs)
                _IS_RESTRICTED[node] = node.level != CONSTANT and has_restriction
    return _IS_RESTRICTED[root]


def _guard_node(node: Node, mask: Node) -> Node:
    if mask is ONE or node.level == CONSTANT or not _has_domain(node):
        return node
    if isinstance(node, Solve):
        return Solve(node.inputs[0], node.transposed, _guard_matrix(node.size, node.terms, mask))
    if isinstance(node, RequirePositiveDefinite):
        row_count, terms = node.arguments
        return RequirePositiveDefinite(row_count, _guard_matrix(row_count, terms, mask))
    if isinstance(node, MatrixInverse):
        argument = blend_nodes(_reduce_mask(mask), node.inputs[0], Constant(np.eye(node.row_count).ravel()))
    elif isinstance(node, ElementwiseFunction) and node.domain is not None:
        argument = blend_nodes(mask, node.inputs[0], create_scalar(node.domain.interior_point))
    else:
        argument = blend_nodes(_reduce_mask(mask), node.inputs[0], ONE)
    return rebuild_node(node, {node.inputs[0]: argument})


def _guard_matrix(row_count: int, terms: tuple[SparseTerm, ...], mask: Node) -> tuple[SparseTerm, ...]:
    """The identity matrix if no element of `mask` is 1."""
    mask, diagonal = _reduce_mask(mask), np.arange(row_count)
    identity = (broadcast_node(complement_mask(mask), row_count), diagonal, diagonal)
    return (*((Multiply(mask, values), rows, columns) for values, rows, columns in terms), identity)


def guard_graph(root: Node, mask: Node, replacements: dict[Node, Node]) -> Node:
    """`root` where the scalar `mask` is 1. Nodes in `replacements` are already guarded; new ones are added."""
    for node in sort_topologically([root], lambda node: () if node in replacements else node.inputs):
        if node not in replacements:
            replacements[node] = _guard_node(rebuild_node(node, replacements), mask)
    return replacements[root]


def guard_elements(root: Node, mask: Node, record_domain: Callable[[Node], bool]) -> Node:
    """A node that equals `root` where `mask` is 1, and is defined elsewhere. Their sizes are equal, or one is 1.

    `record_domain(mask)` returns whether every dependency of `mask` is defined in full on the current path.
    """
    if not is_restricted(root):
        return root
    if len(_find_nearest_nodes(root, lambda _: True)) <= MAX_GUARDED_NODES:
        with suppress(UndefinedEntryError):  # first, since a guard would hide the constant elements
            root = prune_domain(root)
    guarded = _find_exclusive_nodes(root, set(_find_nearest_nodes(mask, lambda node: node.is_elementwise)))
    if len(guarded) > MAX_GUARDED_NODES and record_domain(mask):  # arrays that `mask` reads in part need no guard then
        guarded = _find_exclusive_nodes(root, set(_find_nearest_nodes(mask, lambda _: True)))
    if len(guarded) > MAX_GUARDED_NODES:
        raise GuardLimitError
    order = [node for node in sort_topologically([root], lambda n: n.inputs if n in guarded else ()) if node in guarded]
    uses: dict[Node, list[Node]] = defaultdict(list, {root: [mask if mask.size == root.size else _reduce_mask(mask)]})
    masks = {}
    for node in reversed(order):
        masks[node] = reduce(unite_masks, uses[node])
        for position, operand in enumerate(node.inputs):
            if operand in guarded:
                uses[operand].append(_propagate_mask(node, position, masks[node]))
    replacements: dict[Node, Node] = {}
    for node in order:
        replacements[node] = _guard_node(rebuild_node(node, replacements), masks[node])
    return replacements.get(root, root)


def _find_exclusive_nodes(root: Node, required: set[Node]) -> set[Node]:
    """The restricted dependencies of `root` above `required`. Past MAX_GUARDED_NODES, only some of them."""
    exclusive, stack = set[Node](), [root]
    while stack and len(exclusive) <= MAX_GUARDED_NODES:
        if (node := stack.pop()) not in exclusive and node not in required and is_restricted(node):
            exclusive.add(node)
            stack.extend(node.inputs)
    return exclusive


def _find_nearest_nodes(root: Node, should_expand: Callable[[Node], bool]) -> list[Node]:
    """The restricted dependencies in breadth-first order, up to just over MAX_GUARDED_NODES."""
    visited, queue = {root: None}, deque([root])
    while queue and len(visited) <= MAX_GUARDED_NODES:
        if should_expand(node := queue.popleft()):
            operands = [operand for operand in node.inputs if operand not in visited and is_restricted(operand)]
            visited.update(dict.fromkeys(operands))
            queue.extend(operands)
    return list(visited)


def _reduce_mask(mask: Node) -> Node:
    return mask if mask.size == 1 else build_nonzero_mask(sum_elements(mask))


def _propagate_mask(node: Node, position: int, mask: Node) -> Node:
    """The mask of the elements of node.inputs[position] that the selected elements of `node` use."""
    size = node.inputs[position].size
    is_pointwise = get_trace_context().on_functions and is_function_valued(mask)
    match node:
        case FunctionOperation() if is_pointwise:
            return ONE  # the value at one t depends on the operand at other t
        case Gather() if size > 1 and not is_pointwise:
            return build_nonzero_mask(scatter_add(broadcast_node(mask, node.size), node.indices, size))
        case _ if mask.size == 1 or (node.is_elementwise and size == node.size):
            return mask
        case Scatter():
            return gather_elements(mask, node.indices)
        case Concatenate():
            return node.build_vjp(position, mask)
        case Cumsum():
            return build_nonzero_mask(node.build_vjp(position, mask))
        case Convolve() | MatrixProduct() | MatrixMultiply():  # on ones, the transpose counts the selected uses
            ones = {operand: Constant(np.ones(operand.size)) for operand in node.inputs}
            return build_nonzero_mask(rebuild_node(node, ones).build_vjp(position, mask))
    return _reduce_mask(mask)
