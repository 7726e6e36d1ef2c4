"""The matrix of T in binary64, from the graph of the derivative on many directions at once."""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from certlm.core.arithmetic.vector import Array, to_balls, to_floats
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.node import DIRECTION, Arithmetic, Node
from certlm.core.iteration.state import Linearization
from certlm.core.spaces.functions import nodes
from certlm.core.spaces.functions.kernel import Kernel
from certlm.core.spaces.functions.model import FunctionModel
from certlm.core.spaces.functions.two_point import get_green_kernels
from certlm.deadline import check_deadline
from certlm.search.functions.grid import Grid, convert_coefficients

_BATCH_ENTRIES = 1 << 21  # in the values of one node


class JacobianBuilder:
    """Numbers have the shape (element, column), and functions that of the grid."""

    def __init__(self, point: Linearization, grid: Grid) -> None:
        self.instance, self.context, self.grid = point.instance, point.context, grid
        self._sample_model = cache(grid.sample_model)

    def build_matrix(self) -> Array:
        """T in the basis of the grid. For a function, each row is scaled by the root of its quadrature weight."""
        batch_count = -(-self.grid.dimension * self.grid.weights.size // _BATCH_ENTRIES)
        batches = np.array_split(np.eye(self.grid.dimension), batch_count, axis=1)
        return np.hstack([self.flatten_values(self._apply_derivative(batch)) for batch in batches])

    def flatten_values(self, values: Array) -> Array:
        return values if values.ndim == 2 else (values * np.sqrt(self.grid.weights)).reshape(-1, values.shape[-1])

    def convert_vector(self, vector: Any) -> Array:
        if isinstance(vector, np.ndarray) and isinstance(vector[0], FunctionModel):
            return self._sample_model(vector[0])
        return to_floats(vector)[:, None]

    def _apply_derivative(self, coordinates: Array) -> Array:
        values: dict[Node, Array] = {self.instance.v: self.grid.expand_coordinates(coordinates)}
        for node in self.instance.derivative.schedule:
            check_deadline()
            if node.level == DIRECTION and node not in values:
                values[node] = self._evaluate_node(node, values)
        return values[self.instance.derivative]

    def _evaluate_node(self, node: Node, values: dict[Node, Array]) -> Any:
        if isinstance(node, Add | Multiply | Negate):
            operands = (
                values[part] if part in values else self.convert_vector(self.context[part]) for part in node.inputs
            )
            return node.evaluate(Arithmetic.FLOAT, *operands)
        if not isinstance(node, nodes.FunctionNode):
            return sum(self._build_block(node, part) @ values[part] for part in set(node.operands) if part in values)
        grid, direction = self.grid, values[node.inputs[-1]]
        coefficients = [self.context[part][0] for part in node.inputs[:-1]]
        match node:
            case nodes.ConstantFunction():
                return np.ones_like(grid.weights) * direction
            case nodes.Integral():
                return grid.integrate_whole(direction)[None]
            case nodes.Antiderivative():
                return grid.integrate_left(direction)
            case nodes.PointValues():
                return grid.evaluate_breakpoints(direction)[node.indices]
            case nodes.KernelProduct():
                return self._apply_kernel(coefficients[0], direction)
            case nodes.TwoPointSolve():
                return self._apply_kernel(get_green_kernels(*coefficients)[node.row][node.column], direction)
            case nodes.Convolution():
                return self._build_convolution(coefficients[0]) @ direction
        assert isinstance(node, nodes.Embedding)
        return direction

    def _build_block(self, node: Node, operand: Node) -> Array:
        """The matrix of an operation on numbers, which is linear in the operands that depend on the direction."""
        values = {
            part: to_balls(np.zeros(part.size)) if part.level == DIRECTION else self.context[part]
            for part in node.operands
        }
        units = (values | {operand: to_balls(unit)} for unit in np.eye(operand.size))
        return np.array([to_floats(node.evaluate(Arithmetic.BALL, *map(unit.get, node.operands))) for unit in units]).T

    def _apply_kernel(self, kernel: Kernel, direction: Array) -> Array:
        grid, sample = self.grid, self._sample_model
        result = np.zeros_like(direction)
        if kernel.lower is kernel.upper and kernel.lower:
            rows, columns = (np.dstack([sample(term[side]) for term in kernel.lower]) for side in (0, 1))
            return rows @ np.tensordot(columns * grid.weights, direction, ((0, 1), (0, 1)))  # type: ignore[no-any-return]
        for terms, integrate in ((kernel.lower, grid.integrate_left), (kernel.upper, grid.integrate_right)):
            for term in terms:
                if term.bound_supremum() * 2**60 > kernel.sup_bound:
                    result += sample(term.row_factor) * integrate(sample(term.column_factor) * direction)
        return result

    def _build_convolution(self, factor: FunctionModel) -> Array:
        """Gauss quadrature on [0, t] for each node t, applied to each Legendre polynomial."""
        grid, fractions = self.grid, (self.grid.nodes + 1) / 2
        positions, coefficients = 2 * np.outer(fractions, fractions) - 1, convert_coefficients(factor.polynomial)[0]
        coefficients = chebyshev.chebtrim(coefficients, abs(coefficients).max() * 2.0**-56)
        weighted = chebyshev.chebval(positions[:, ::-1], coefficients) * np.outer(fractions, grid.weights)
        columns, previous, current = [], np.zeros_like(positions), np.ones_like(positions)
        for k in range(len(fractions)):
            check_deadline()
            columns.append(np.einsum("ij,ij->i", weighted, current))
            previous, current = current, (2 * k + 1) / (k + 1) * positions * current - k / (k + 1) * previous
        return np.array(columns).T @ grid.to_legendre  # type: ignore[no-any-return]
