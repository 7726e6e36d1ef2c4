"""Translates a problem's graphs to the primitives of `nodes`, and rejects those that are not smooth on X."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from certlm import limits
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate, add_nodes
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Gather, Scatter, gather_elements
from certlm.core.graph.node import CONSTANT, Node, Variable, rebuild_node, sort_topologically, substitute_nodes
from certlm.core.graph.piecewise import build_abs
from certlm.core.spaces.functions import formulas, nodes
from certlm.core.spaces.functions.formulas import ZERO_NODE
from certlm.core.spaces.functions.operations import FunctionOperation, S, T, X
from certlm.core.spaces.functions.polynomial import Partition
from certlm.core.spaces.functions.two_point import VALUE
from certlm.errors import InputError


class Regularity(IntEnum):
    """The space into which a node maps X smoothly. A BOUNDED function is continuous on each piece."""

    CONTINUOUS = 0
    BOUNDED = 1
    SQUARE_INTEGRABLE = 2


class Function(NamedTuple):
    node: Node
    regularity: Regularity = Regularity.CONTINUOUS


type Lowered = Node | list[Function]  # an array of numbers, or of functions


def _require_bounded(function: Function, subject: str) -> None:
    if function.regularity > Regularity.BOUNDED:
        raise InputError(
            f"{subject} is not differentiable on L2, where x may be unbounded;"
            ' set x_norm = "H1", or apply it to an integral of x'
        )


def _list_lowered_inputs(node: Node) -> tuple[Node, ...]:
    is_fredholm = isinstance(node, FunctionOperation) and node.name == "fredholm"
    return () if node.level == CONSTANT else node.inputs[is_fredholm:]


class GraphLowering:
    def __init__(self, partition: Partition, is_sobolev: bool) -> None:
        self.partition, self.is_sobolev, self.function_count = partition, is_sobolev, 0
        state = Function(nodes.Embedding(partition, X)) if is_sobolev else Function(X, Regularity.SQUARE_INTEGRABLE)
        self._lowered: dict[Node, Lowered] = {X: [state], T: [Function(nodes.Identity(partition))]}

    def lower_graph(self, root: Node) -> Lowered:
        for node in sort_topologically([root], _list_lowered_inputs):
            if node not in self._lowered:
                self._lowered[node] = node if node.level == CONSTANT else self._lower_node(node)
        return self._lowered[root]

    def lower_function(self, root: Node) -> Function:
        if root.size != 1:
            raise InputError(f"one formula in t is needed, not {root.size} entries")
        self.lower_graph(root)
        return self._list_functions(root, 1)[0]

    def lower_state(self, root: Node) -> Node:
        """A formula in t as an element of X."""
        function = self.lower_function(root)
        if not self.is_sobolev:
            return function.node
        if function.regularity is not Regularity.CONTINUOUS:
            raise InputError("an element of H1 has no jumps; write a kink with abs")
        for node in sort_topologically([root]):
            # The tangent omits the dependence on t of an integral operator whose operands are numbers.
            if isinstance(node, FunctionOperation) and node is not T:
                raise InputError(f"an element of H1 is given by an elementary formula in t, without {node.name}")
        return nodes.SobolevElement(
            self.partition, function.node, self.lower_function(build_tangent(root, T, ONE)).node
        )

    def lower_constraint(self, root: Node) -> Node:
        if isinstance(margins := self.lower_graph(root), Node):
            return margins
        for margin in margins:
            _require_bounded(margin, "an inequality on the values of x")
        return Concatenate(*(nodes.Minimum(self.partition, margin.node) for margin in margins))

    def _list_functions(self, node: Node, size: int) -> list[Function]:
        """The elements of a lowered node as functions, broadcast to `size`."""
        self.function_count += size
        if self.function_count > limits.FUNCTION_OPERATIONS:
            raise InputError(f"there are more than {limits.FUNCTION_OPERATIONS} operands that are functions, the limit")
        if isinstance(lowered := self._lowered[node], Node):
            numbers = [gather_elements(lowered, np.array([index])) for index in range(node.size)]
            lowered = [Function(nodes.ConstantFunction(self.partition, number)) for number in numbers]
        return lowered * (size // node.size)

    def _lower_node(self, node: Node) -> Lowered:
        if isinstance(node, Variable) or node is S:
            raise InputError("the variables of a formula are x and t and, in the kernel of fredholm, s")
        if isinstance(node, FunctionOperation):
            return self._lower_operation(node)
        numbers = {operand: value for operand in node.inputs if isinstance(value := self._lowered[operand], Node)}
        if len(numbers) == len(set(node.inputs)):
            return rebuild_node(node, numbers)
        if isinstance(node, Add | Multiply | Negate | ElementwiseFunction):
            columns = [self._list_functions(operand, node.size) for operand in node.inputs]
            return [self._lower_elementwise(node, operands) for operands in zip(*columns, strict=True)]
        parts = [function for part in node.inputs for function in self._list_functions(part, part.size)]
        if node.size > limits.FUNCTION_OPERATIONS or not isinstance(node, Concatenate | Gather | Scatter):
            raise InputError(f"{node.tag} applies to numbers and not to functions")
        if isinstance(node, Scatter):
            return [
                self._add_functions([parts[j] for j in np.flatnonzero(node.indices == i)]) for i in range(node.size)
            ]
        return parts if isinstance(node, Concatenate) else [parts[index] for index in node.indices]

    def _add_functions(self, terms: list[Function]) -> Function:
        if not terms:
            return Function(nodes.ConstantFunction(self.partition, ZERO_NODE))
        return Function(add_nodes([term.node for term in terms]), max(term.regularity for term in terms))

    def _lower_elementwise(self, node: Node, operands: tuple[Function, ...]) -> Function:
        regularity = max(operand.regularity for operand in operands)
        if jump := formulas.find_jump(node):
            index = sum(point < jump[0] for point in self.partition.breakpoints)
            if 0 < index <= len(self.partition.widths) and self.partition.breakpoints[index] != jump[0]:
                raise InputError(f"the jump at t = {jump[0]!s:.40} is not a breakpoint")
            start, stop = (index, len(self.partition.widths)) if jump[1] else (0, index)
            return Function(nodes.Indicator(self.partition, start, stop), Regularity.BOUNDED)
        if isinstance(node, ElementwiseFunction):
            formulas.require_analytic(node)
            if node.name == "gamma" and operands[0].node.level != CONSTANT:
                raise InputError("gamma applies to a formula in t, but not to a function that depends on x")
            _require_bounded(operands[0], "a quotient by x" if node.name == "reciprocal" else f"{node.name} of x")
            return Function(nodes.Composition(self.partition, node.name, operands[0].node), regularity)
        if isinstance(node, Multiply):
            _require_bounded(min(operands, key=lambda operand: operand.regularity), "a product or power of x")
            regularity = operands[1].regularity if node is build_abs(node.inputs[1]) else regularity
        return Function(type(node)(*(operand.node for operand in operands)), regularity)  # type: ignore[arg-type]

    def _lower_operation(self, node: FunctionOperation) -> Lowered:
        partition = self.partition
        if node.name == "evaluate":
            return self._lower_evaluation(*node.inputs)
        columns = [self._list_functions(operand, node.size) for operand in _list_lowered_inputs(node)]
        match node.name:
            case "integral":
                return Concatenate(*(nodes.Integral(partition, function.node) for function in columns[0]))
            case "cumulative_integral":
                return [Function(nodes.Antiderivative(partition, function.node, False)) for function in columns[0]]
            case "fredholm":
                kernel = nodes.KernelFormula(partition, *formulas.split_kernel(node.inputs[0]))
                return [Function(nodes.KernelProduct(partition, kernel, u.node, False)) for u in columns[0]]
            case "convolve":
                return [self._lower_convolution(node, operands) for operands in zip(*columns, strict=True)]
        return [self._lower_solve(*operands) for operands in zip(*columns, strict=True)]

    def _lower_solve(self, a: Function, q: Function, source: Function) -> Function:
        _require_bounded(a, "solve_dirichlet with x in its first argument")
        b = nodes.Composition(self.partition, "reciprocal", a.node)
        return Function(nodes.TwoPointSolve(self.partition, b, q.node, source.node, VALUE, VALUE))

    def _lower_convolution(self, node: Node, operands: tuple[Function, ...]) -> Function:
        partition = self.partition
        if partition.breakpoints[0] != 0:
            raise InputError("convolve needs an interval that starts at 0")
        for factor, other in zip(node.inputs, operands[::-1], strict=True):
            if formulas.is_formula(factor, T):
                lower, _ = formulas.split_kernel(substitute_nodes(factor, {T: Add(T, Negate(S))}))
                kernel = nodes.KernelFormula(partition, lower, ZERO_NODE)
                if len(partition.widths) > 1:
                    return Function(nodes.KernelProduct(partition, kernel, other.node, False))
        if len(partition.widths) > 1:
            raise InputError("with interior points or jumps, one factor of convolve must be an elementary formula in t")
        # Its transpose is not implemented for point masses, so the result does not count as continuous.
        return Function(nodes.Convolution(partition, operands[0].node, operands[1].node), Regularity.BOUNDED)

    def _lower_evaluation(self, operand: Node, points: Node) -> Node:
        positions = {point: index for index, point in enumerate(self.partition.breakpoints)}
        if outside := [p for p in formulas.evaluate_rationals(points, "the points of evaluate") if p not in positions]:
            raise InputError(f"the point {outside[0]!s:.40} of evaluate lies outside the interval")
        indices = np.array([positions[point] for point in formulas.evaluate_rationals(points, "")], np.intp)
        distinct, order = np.unique(indices, return_inverse=True)  # so that the graph shows a repeated point
        parts = []
        for function in self._list_functions(operand, operand.size):
            _require_bounded(function, "a point value of x")
            if function.regularity is not Regularity.CONTINUOUS:
                raise InputError("evaluate needs a continuous function: one without jumps or a convolution of x with x")
            parts.append(gather_elements(nodes.PointValues(self.partition, function.node, distinct), order))
        return Concatenate(*parts)
