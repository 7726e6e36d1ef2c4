"""Rewrites gathers, products and a scatter in a derivative as one product with a sparse matrix."""

from functools import cached_property, reduce
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from certlm.core.arithmetic.limbs.blocks import get_limb_count
from certlm.core.arithmetic.limbs.matrices import MAX_SPARSE_TERMS, SparseBlockMatrix
from certlm.core.arithmetic.limbs.vector import get_active_block, to_block, wrap_block
from certlm.core.arithmetic.vector import Indices
from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Multiply, Negate
from certlm.core.graph.indexing import Gather, Scatter, broadcast_node, gather_elements
from certlm.core.graph.node import DIRECTION, Arithmetic, Node, rebuild_node, sort_topologically

_MIN_ENTRY_COUNT = 1000
_MAX_CHAIN_LENGTH = 16


class _SparseOperator:
    """The entries of a matrix in one arithmetic, converted on first use."""

    def __init__(self, node: _SparseMatrix, values: Any) -> None:
        self.node, self.values = node, values

    @cached_property
    def float_matrix(self) -> Any:
        node = self.node
        return csr_array((self.values[node.scatter.order], node.sorted_columns, node.row_starts), node.shape)

    @cached_property
    def block_matrix(self) -> SparseBlockMatrix:
        node = self.node
        entries = self.values.block.select(node.scatter.order)
        return SparseBlockMatrix(entries, node.sorted_columns, node.row_starts, node.shape[1])


class _SparseMatrix(Node):
    """Entry k is at row `rows[k]` and column `columns[k]`."""

    def __init__(self, values: Node, rows: Indices, columns: Indices, shape: tuple[int, int]) -> None:
        super().__init__(values.size, values)
        self.scatter, self.columns, self.shape = Scatter(values, rows, shape[0]), columns, shape
        self.sorted_columns = columns[self.scatter.order]
        self.row_starts = np.searchsorted(rows[self.scatter.order], np.arange(shape[0] + 1))

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        return _SparseOperator(self, values[0])


class _SparseProduct(Node):
    def __init__(self, matrix: _SparseMatrix, vector: Node) -> None:
        super().__init__(matrix.shape[0], matrix, vector)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        operator, vector = values
        if arithmetic is Arithmetic.FLOAT:
            return operator.float_matrix @ vector
        if get_active_block(operator.values) and (block := to_block(vector)):
            return wrap_block(operator.block_matrix.multiply_block(block, get_limb_count()))
        return operator.node.scatter.evaluate(arithmetic, operator.values * vector[operator.node.columns])


def fuse_sparse_products(root: Node) -> Node:
    """A graph with the same value, for evaluation only. Nodes that do not depend on a direction are unchanged."""
    replacements: dict[Node, Node] = {}
    for node in sort_topologically([root], lambda node: node.inputs if node.level == DIRECTION else ()):
        if (fused := _fuse_scatter(rebuild_node(node, replacements))) is not node:
            replacements[node] = fused
    return replacements.get(root, root)


def _fuse_scatter(node: Node) -> Node:
    """Element k of the scatter's operand is the product of the k-th factors, times vector[columns[k]]."""
    if not isinstance(node, Scatter) or node.level != DIRECTION or (size := node.inputs[0].size) < _MIN_ENTRY_COUNT:
        return node
    vector, columns, factors, has_gather = node.inputs[0], np.arange(size), list[Node](), False
    for _ in range(_MAX_CHAIN_LENGTH):
        operands = sorted(vector.inputs, key=lambda operand: operand.level)
        if isinstance(vector, Gather):
            columns, has_gather = vector.indices[columns], True
        elif isinstance(vector, Negate):
            factors.append(create_scalar(-1))
        elif isinstance(vector, Multiply) and operands[0].level < DIRECTION and operands[1].size == vector.size:
            factors.append(operands[0] if operands[0].size == 1 else gather_elements(operands[0], columns))
        else:
            break
        vector = operands[-1]
    if not (has_gather and factors) or np.diff(node.starts, append=size).max() > MAX_SPARSE_TERMS:
        return node
    values = broadcast_node(reduce(Multiply, sorted(factors, key=lambda factor: factor.level)), size)
    return _SparseProduct(_SparseMatrix(values, node.indices, columns, (node.size, vector.size)), vector)
