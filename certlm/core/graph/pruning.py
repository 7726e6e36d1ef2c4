"""Removes the domain conditions of entries that are unused, or identically 0 under a root or a power.

A graph without such entries is returned unchanged, since the fingerprints of stored sweeps hash it.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.vector import ZERO, Array
from certlm.core.graph.constant_elements import ConstantAnalysis
from certlm.core.graph.constants import ONE, Constant, create_scalar
from certlm.core.graph.definiteness import RequirePositiveDefinite
from certlm.core.graph.domains import NOT_NEGATIVE, REAL_LINE
from certlm.core.graph.elementwise import Add, Multiply
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import (
    Concatenate,
    Cumsum,
    Gather,
    Scatter,
    broadcast_node,
    gather_elements,
    select_entries,
)
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve
from certlm.core.graph.matrix_functions import MatrixInverse, MatrixMultiply
from certlm.core.graph.node import CONSTANT, Node, rebuild_node, sort_topologically
from certlm.core.graph.piecewise import blend_nodes, build_support, complement_mask, is_unit_step, remove_squared_abs
from certlm.errors import InputError, OutsideDomainError, UndecidedError

_ANALYSIS_PRECISION = 512  # bits; fixed, so that the pruned graph does not depend on the caller's precision


class UndefinedEntryError(InputError):
    """The entry `index` of a function's argument is outside that function's domain for every x."""

    def __init__(self, node: ElementwiseFunction, index: int, requirement: str) -> None:
        self.index, self.reason = index, f"{node.subject} is not {requirement}"
        super().__init__(self.reason + (f": its entry {index} is a constant" if node.size > 1 else ""))


def prune_domain(root: Node) -> Node:
    """A graph with the same values. Raises UndefinedEntryError if a used entry is undefined for every x."""
    with use_precision(_ANALYSIS_PRECISION):
        analysis = ConstantAnalysis()
        root = _mask_unused_entries(_simplify_piecewise(root, remove_squared_abs), analysis)
        rewritten = _rewrite_graph(root, lambda _, node: _rewrite_zero_entries(node, analysis))
        supports: dict[Node, Node] = {}
        rewritten = _simplify_piecewise(rewritten, lambda node: _rewrite_zero_pieces(node, supports))
        if rewritten is not root:
            root = _mask_unused_entries(rewritten, analysis)
        for node in sort_topologically([root]):
            if isinstance(node, ElementwiseFunction):
                _check_constant_entries(node, analysis)
    return root


def _rewrite_graph(root: Node, rewrite: Callable[[Node, Node], Node]) -> Node:
    """`rewrite` receives each original node, and that node rebuilt on its rewritten inputs."""
    replacements: dict[Node, Node] = {}
    for node in sort_topologically([root]):
        if (replacement := rewrite(node, rebuild_node(node, replacements))) is not node:
            replacements[node] = replacement
    return replacements.get(root, root)


def _simplify_piecewise(root: Node, rewrite: Callable[[Node], Node]) -> Node:
    if not any(map(is_unit_step, sort_topologically([root]))):
        return root
    return _rewrite_graph(root, lambda _, node: rewrite(node))


def _has_domain(node: Node) -> bool:
    return isinstance(node, Solve | MatrixInverse | RequirePositiveDefinite) or (
        isinstance(node, ElementwiseFunction) and node.domain is not None
    )


def _mask_unused_entries(root: Node, analysis: ConstantAnalysis) -> Node:
    """Liveness analysis. A factor 0 leaves an entry live, as 0 * log(-1) is undefined."""
    nodes = sort_topologically([root])
    if not any(map(_has_domain, nodes)):
        return root
    live = {node: np.full(node.size, node is root) for node in nodes}
    for node in reversed(nodes):
        if live[node].any():
            for position, operand in enumerate(node.inputs):
                live[operand] |= find_live_operand_entries(node, position, live[node])

    def mask_node(original: Node, node: Node) -> Node:
        if not _has_domain(node) or (is_live := live[original]).all():
            return node
        if not is_live.any():
            return broadcast_node(ONE, node.size)
        if not isinstance(node, ElementwiseFunction) or node.domain is None:
            return node
        operand, interior_point = node.inputs[0], node.domain.interior_point
        if (is_live | analysis.get_facts(operand).find_equal(interior_point)).all():
            return node
        return rebuild_node(node, {operand: select_entries(is_live, operand, create_scalar(interior_point))})

    return _rewrite_graph(root, mask_node)


def find_live_operand_entries(node: Node, position: int, is_live: Array) -> Array | bool:
    size = node.inputs[position].size
    match node:
        case Node(is_elementwise=True) if size == node.size:
            return is_live
        case Gather():
            return np.bincount(node.indices[is_live], minlength=size).astype(bool)
        case Scatter():
            return is_live[node.indices]
        case Concatenate():
            return is_live[node.offsets[position] : node.offsets[position + 1]]
        case Cumsum():
            return np.logical_or.accumulate(is_live[::-1])[::-1]
        case MatrixProduct() if position == 0:
            vector_size = node.inputs[1].size
            return np.tile(is_live, vector_size) if node.transposed else np.repeat(is_live, vector_size)
        case MatrixMultiply() if position == 0:
            return np.repeat(is_live.reshape(node.shape).any(axis=1), node.inner_size)
        case MatrixMultiply():
            return np.tile(is_live.reshape(node.shape).any(axis=0), node.inner_size)
        case Convolve():
            live_counts = np.concatenate([[0], np.cumsum(is_live)])
            return live_counts[-size:] > live_counts[:size]
    return True


def _replace_zeros_with_ones(operand: Node, is_zero: Array) -> Node:
    """By arithmetic rather than selection, so that the entries stay live and their own domain conditions remain."""
    return Add(_clear_entries(operand, is_zero), Constant(is_zero.astype(float)))


def _clear_entries(operand: Node, mask: Array) -> Node:
    return Multiply(Constant((~mask).astype(float)), operand)


def _has_removable_boundary(node: ElementwiseFunction) -> bool:
    """Whether the function has a value at 0, but no derivative."""
    return node.level != CONSTANT and node.function.constant_domain in (NOT_NEGATIVE, REAL_LINE)


def _evaluate_at_zero(node: ElementwiseFunction, operand: Node, support: Node) -> Node:
    """The function of `operand` where `support` is 1, and its value at 0 where `support` is 0."""
    result = Multiply(support, rebuild_node(node, {node.inputs[0]: operand}))
    return Add(result, complement_mask(support)) if node.name == "gammaincc" else result


def _rewrite_zero_entries(node: Node, analysis: ConstantAnalysis) -> Node:
    if not isinstance(node, ElementwiseFunction):
        return node
    operand = node.inputs[0]
    if _has_removable_boundary(node) and (is_zero := analysis.get_facts(operand).find_equal(0)).any():
        return _evaluate_at_zero(node, _replace_zeros_with_ones(operand, is_zero), Constant((~is_zero).astype(float)))
    if node.name == "exp" and isinstance(operand, Multiply):
        for exponent, logarithm in (operand.inputs, operand.inputs[::-1]):
            base = _find_logarithm_argument(logarithm)
            if base is not None and analysis.get_facts(base).find_equal(0).any():
                return _build_power(broadcast_node(base, node.size), broadcast_node(exponent, node.size), analysis)
    return node


def _rewrite_zero_pieces(node: Node, supports: dict[Node, Node]) -> Node:
    """As `_rewrite_zero_entries`, for an argument that is 0 on a whole piece, such as maximum(x, 0)."""
    if not isinstance(node, ElementwiseFunction):
        return node
    operand = node.inputs[0]
    if _has_removable_boundary(node) and (support := build_support(operand, supports)).level != CONSTANT:
        return _evaluate_at_zero(node, Add(operand, complement_mask(support)), support)
    if node.name == "exp" and isinstance(operand, Multiply):
        for exponent, logarithm in (operand.inputs, operand.inputs[::-1]):
            base = _find_logarithm_argument(logarithm)
            if base is not None and (support := build_support(base, supports)).level != CONSTANT:
                logarithm = ElementwiseFunction("log", Add(base, complement_mask(support)))
                condition = ElementwiseFunction("log", blend_nodes(support, ONE, exponent))  # 0**p needs p > 0
                return Multiply(support, Add(ElementwiseFunction("exp", Multiply(exponent, logarithm)), condition))
    return node


def _find_logarithm_argument(node: Node) -> Node | None:
    """The u for which the node is log(u), also after broadcasting."""
    source = node.inputs[0] if isinstance(node, Gather) else node
    if not (isinstance(source, ElementwiseFunction) and source.name == "log"):
        return None
    return gather_elements(source.inputs[0], node.indices) if isinstance(node, Gather) else source.inputs[0]


def _build_power(base: Node, exponent: Node, analysis: ConstantAnalysis) -> Node:
    """0**p is 0 on the condition p > 0, and 1 for the constant p = 0."""
    is_zero_base = analysis.get_facts(base).find_equal(0)
    logarithm = ElementwiseFunction("log", _replace_zeros_with_ones(base, is_zero_base))
    power = ElementwiseFunction("exp", Multiply(exponent, logarithm))
    is_zero = is_zero_base & ~analysis.get_facts(exponent).find_equal(0)
    condition = ElementwiseFunction("log", select_entries(is_zero, exponent, ONE))  # log(1) = 0 elsewhere
    return _clear_entries(Add(power, condition), is_zero)


def _check_constant_entries(node: ElementwiseFunction, analysis: ConstantAnalysis) -> None:
    if node.domain is None:
        return
    domain = node.function.constant_domain or node.domain
    facts = analysis.get_facts(node.inputs[0])
    is_outside = facts.is_known.copy()
    is_outside[facts.is_known] = domain.outside(facts.values[facts.is_known], 0)
    if node.level == CONSTANT and not facts.is_known.all():
        with suppress(OutsideDomainError, UndecidedError):
            is_outside |= domain.outside(analysis.constants[node.inputs[0]], np.full(1, ZERO))
    if is_outside.any():
        raise UndefinedEntryError(node, int(is_outside.argmax()), node.domain.text)
