"""A heuristic choice between limbs and FLINT. Costs are in FLINT operations on one element."""

from certlm.core.arithmetic.vector import has_limb_implementation
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import Convolve, MatrixProduct, Solve
from certlm.core.graph.matrix_functions import MatrixMultiply
from certlm.core.graph.node import CONSTANT, Node, Variable, sort_topologically

_MIN_SAVING = 3000  # the overhead of the step check
_NODE_OVERHEAD = 300
_CONVERSION_COST = 10  # of one element, to FLINT and back
_MATRIX_ENTRIES_PER_OPERATION = 25


def is_faster_in_limbs(root: Node) -> bool:
    nodes = [node for node in sort_topologically([root]) if node.level != CONSTANT]
    return sum(map(_estimate_saving, nodes)) > _MIN_SAVING


def _estimate_saving(node: Node) -> int:
    match node:
        case MatrixProduct():
            return node.inputs[0].size // _MATRIX_ENTRIES_PER_OPERATION - _NODE_OVERHEAD
        case MatrixMultiply():
            return max(node.size * (2 + node.inner_size // 8) - 4 * _NODE_OVERHEAD, -node.size)
        case Convolve() if node.has_limb_implementation:
            return max(6 * node.size - 4 * _NODE_OVERHEAD, -node.size)
        case Solve():
            return 2 * sum(operand.size for operand in node.inputs) - 10 * _NODE_OVERHEAD
        case ElementwiseFunction() if has_limb_implementation(node.function.on_ball):
            return 3 * max(node.size - 3 * _NODE_OVERHEAD, -node.size)
        case Variable() | Add() | Multiply() | Negate() | Scatter() | Cumsum():
            return max(node.size - _NODE_OVERHEAD, -node.size)
        case Gather() | Concatenate():
            return 0
    return -_CONVERSION_COST * node.size
