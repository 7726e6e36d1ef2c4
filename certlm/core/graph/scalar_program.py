"""A graph of tiny nodes, such as a time-stepping loop, as a flat list of operations on single balls.

Indexing disappears, equal operations are merged, and one pass yields all partial derivatives of one order, with no
derivative graph. Register k holds the result of instruction k.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import accumulate, batched
from typing import Any, NamedTuple

from flint import arb, arb_mat, ctx

from certlm.core.arithmetic.vector import ZERO, BallVector, create_ball_vector, to_list
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Concatenate, Cumsum, Gather, Scatter
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.node import CONSTANT, STATE, Node, Variable, rebuild_node, sort_topologically
from certlm.deadline import check_deadline
from certlm.memory import reserve_balls

# The two arguments of an instruction are registers, except where noted.
_MULTIPLY, _ADD, _SUBTRACT, _NEGATE = range(4)
_FUNCTION = 4  # a register, and an index into ScalarProgram.functions
_INPUT = 5  # an index into x
_CONSTANT = 6  # an index into ScalarProgram.constants, and one into that node
_ZERO = 7

_SUPPORTED_NODES = (
    Add | Multiply | Negate | ElementwiseFunction | Gather | Concatenate | Scatter | Cumsum | MatrixProduct
)
_MIN_NODE_COUNT, _MAX_MEAN_SIZE = 200, 6
_BATCH_SIZE = 1024  # instructions between checks of the deadline and the memory
_ARGUMENT = Variable("argument", 1, STATE)

type Instruction = tuple[int, int, int]


class _Function(NamedTuple):
    """Graphs in _ARGUMENT. Their evaluation checks the domain."""

    value: Node
    derivative: Node
    second_derivative: Node


def compile_scalar_program(root: Node, x: Node) -> ScalarProgram | None:
    """Return None unless the graph has many tiny nodes, all of which have a scalar form."""
    nodes = [node for node in sort_topologically([root]) if node.level != CONSTANT and node is not x]
    if len(nodes) < _MIN_NODE_COUNT or not all(isinstance(node, _SUPPORTED_NODES) for node in nodes):
        return None
    return ScalarProgram(root, x) if sum(map(_count_operations, nodes)) <= _MAX_MEAN_SIZE * len(nodes) else None


def _count_operations(node: Node) -> int:
    if isinstance(node, Gather | Concatenate):
        return min(node.size, _MAX_MEAN_SIZE)
    return max(operand.size for operand in (node, *node.inputs))


class ScalarProgram:
    """Every element of every node is computed, whether it is used or not, so the domain is that of the graph."""

    def __init__(self, root: Node, x: Node) -> None:
        self.input_count = x.size
        self.constants: list[Node] = []
        self.functions: list[_Function] = []
        self.instructions: list[Instruction] = []
        self._function_indices: dict[Node, int] = {}
        self._registers: dict[Instruction, int] = {}
        elements: dict[Node, list[int]] = {}
        for node in sort_topologically([root], lambda node: () if node.level == CONSTANT else node.inputs):
            if node is x:
                elements[node] = [self._emit(_INPUT, index) for index in range(x.size)]
            elif node.level == CONSTANT:
                elements[node] = [self._emit(_CONSTANT, len(self.constants), index) for index in range(node.size)]
                self.constants.append(node)
            else:
                elements[node] = self._compile_node(node, [elements[operand] for operand in node.inputs])
        self.outputs = [self._resolve_sign(element) for element in elements[root]]
        del self._registers

    def _emit(self, operation: int, first: int = 0, second: int = 0) -> int:
        instruction = operation, first, second
        register = self._registers.setdefault(instruction, len(self.instructions))
        if register == len(self.instructions):
            self.instructions.append(instruction)
        return register

    # During compilation an element is a register k, or ~k for the negative of its value.
    def _resolve_sign(self, element: int) -> int:
        return element if element >= 0 else self._emit(_NEGATE, ~element)

    def _emit_sum(self, left: int, right: int) -> int:
        left, right = (left, right) if left > right else (right, left)
        if right >= 0:
            return self._emit(_ADD, left, right)
        return self._emit(_SUBTRACT, left, ~right) if left >= 0 else ~self._emit(_ADD, ~right, ~left)

    def _emit_product(self, left: int, right: int) -> int:
        first, second = max(left, ~left), max(right, ~right)
        register = self._emit(_MULTIPLY, max(first, second), min(first, second))
        return register if (left < 0) == (right < 0) else ~register

    def _compile_node(self, node: Node, inputs: list[list[int]]) -> list[int]:
        match node:
            case Multiply() | Add():
                left, right = (elements * (node.size // len(elements)) for elements in inputs)
                emit = self._emit_sum if isinstance(node, Add) else self._emit_product
                return list(map(emit, left, right, strict=True))
            case Gather():
                return [inputs[0][index] for index in node.indices.tolist()]
            case Negate():
                return [~element for element in inputs[0]]
            case Concatenate():
                return [element for part in inputs for element in part]
            case Cumsum():
                return list(accumulate(inputs[0], self._emit_sum))
            case Scatter():
                terms: list[list[int]] = [[] for _ in range(node.size)]
                for index, element in zip(node.indices.tolist(), inputs[0], strict=True):
                    terms[index].append(element)
                return [reduce(self._emit_sum, row) if row else self._emit(_ZERO) for row in terms]
            case MatrixProduct():
                rows = list(batched(inputs[0], node.shape[1], strict=True))
                rows = list(zip(*rows, strict=True)) if node.transposed else rows
                return [reduce(self._emit_sum, map(self._emit_product, row, inputs[1], strict=True)) for row in rows]
            case ElementwiseFunction():
                index = self._get_function_index(rebuild_node(node, {node.inputs[0]: _ARGUMENT}))
                return [self._emit(_FUNCTION, self._resolve_sign(element), index) for element in inputs[0]]
        raise TypeError(f"{type(node).__name__} has no scalar form")

    def _get_function_index(self, function: Node) -> int:
        if function not in self._function_indices:
            self._function_indices[function] = len(self.functions)
            derivative = build_tangent(function, _ARGUMENT, ONE)
            self.functions.append(_Function(function, derivative, build_tangent(derivative, _ARGUMENT, ONE)))
        return self._function_indices[function]

    @cached_property
    def batches(self) -> list[tuple[Instruction, ...]]:
        return list(batched(self.instructions, _BATCH_SIZE, strict=False))

    @cached_property
    def dead_registers(self) -> list[list[int]]:
        """For each batch, the registers that no later batch reads and that are not outputs."""
        last_batches = {}
        for register, (operation, first, second) in enumerate(self.instructions):
            last_batches[register] = batch_index = register // _BATCH_SIZE
            if operation <= _FUNCTION:
                last_batches[first] = batch_index
            if operation <= _SUBTRACT:
                last_batches[second] = batch_index
        dead_registers: list[list[int]] = [[] for _ in self.batches]
        for register in last_batches.keys() - set(self.outputs):
            dead_registers[last_batches[register]].append(register)
        return dead_registers


class ProgramEvaluation:
    """Enclosures for every point of the box `x`. Construction proves that the program is smooth there, or raises."""

    def __init__(self, program: ScalarProgram, constants: EvaluationContext, x: BallVector) -> None:
        self._program = program
        self._function_contexts: dict[int, EvaluationContext] = {}  # by the register of the argument
        self._values: list[arb] = []
        values, append = self._values, self._values.append
        inputs, constant_values = to_list(x), [to_list(constants[node]) for node in program.constants]
        for batch in program.batches:
            _check_resources(1)
            for operation, first, second in batch:
                if operation == _MULTIPLY:
                    append(values[first] * values[second])
                elif operation == _ADD:
                    append(values[first] + values[second])
                elif operation == _SUBTRACT:
                    append(values[first] - values[second])
                elif operation == _NEGATE:
                    append(-values[first])
                elif operation == _FUNCTION:
                    if first not in self._function_contexts:
                        bindings: dict[Node, Any] = {_ARGUMENT: create_ball_vector([values[first]])}
                        self._function_contexts[first] = constants.bind_variables(bindings)
                    append(self._function_contexts[first].evaluate_scalar(program.functions[second].value))
                elif operation == _CONSTANT:
                    append(constant_values[first][second])
                else:
                    append(inputs[first] if operation == _INPUT else ZERO)
        self.value = create_ball_vector(values[register] for register in program.outputs)

    def _propagate_derivatives(
        self, derivatives: list[Any], entry_count: int, compute_term: Callable[[int, int, int], arb_mat | None]
    ) -> Iterator[None]:
        """Extend `derivatives` by the chain rule, yielding after each batch. None is a structural zero.

        `compute_term` returns the part of the derivative of an input, a product or a function that does not come from
        `derivatives`.
        """
        program, values, append = self._program, self._values, derivatives.append
        for batch in program.batches:
            _check_resources(entry_count)
            for operation, first, second in batch:
                if operation == _MULTIPLY:
                    left, right = derivatives[first], derivatives[second]
                    result = compute_term(operation, first, second)
                    if left is not None:
                        result = left * values[second] if result is None else result + left * values[second]
                    if right is not None:
                        result = right * values[first] if result is None else result + right * values[first]
                elif operation == _ADD:
                    left, right = derivatives[first], derivatives[second]
                    result = left if right is None else right if left is None else left + right
                elif operation == _SUBTRACT:
                    left, right = derivatives[first], derivatives[second]
                    result = left if right is None else -right if left is None else left - right
                elif operation == _NEGATE:
                    result = None if derivatives[first] is None else -derivatives[first]
                else:
                    result = compute_term(operation, first, second)
                    if operation == _FUNCTION and derivatives[first] is not None:
                        slope = self._function_contexts[first].evaluate_scalar(program.functions[second].derivative)
                        result = derivatives[first] * slope if result is None else result + derivatives[first] * slope
                append(result)
            yield

    @cached_property
    def _gradients(self) -> list[arb_mat | None]:
        """Of every register, as columns."""
        gradients, n = list[arb_mat | None](), self._program.input_count

        def compute_term(operation: int, first: int, _: int) -> arb_mat | None:
            return arb_mat(n, 1, [int(index == first) for index in range(n)]) if operation == _INPUT else None

        for _ in self._propagate_derivatives(gradients, n, compute_term):
            pass
        return gradients

    def _compute_outer_product(self, operation: int, first: int, second: int) -> arb_mat | None:
        if operation == _MULTIPLY:
            left, right = self._gradients[first], self._gradients[second]
            return None if left is None or right is None else left * right.transpose()
        if operation != _FUNCTION or (gradient := self._gradients[first]) is None:
            return None
        curvature = self._function_contexts[first].evaluate_scalar(self._program.functions[second].second_derivative)
        return gradient * (gradient.transpose() * (curvature / 2))  # type: ignore[no-any-return]

    def compute_columns(self) -> list[BallVector]:
        """The partial derivatives of the outputs, one vector for each input."""
        gradients = [self._gradients[register] for register in self._program.outputs]
        return [
            create_ball_vector(ZERO if gradient is None else gradient[i, 0] for gradient in gradients)
            for i in range(self._program.input_count)
        ]

    def compute_second_partials(self) -> dict[tuple[int, int], BallVector]:
        """For all pairs (i, j) with j <= i. Each register has a matrix M whose Hessian is M + M^t."""
        program, n, halves = self._program, self._program.input_count, list[arb_mat | None]()
        batches = self._propagate_derivatives(halves, n * n, self._compute_outer_product)
        for _, registers in zip(batches, program.dead_registers, strict=True):
            for register in registers:
                halves[register] = None
        outputs = [halves[register] for register in program.outputs]
        return {
            (i, j): create_ball_vector(ZERO if half is None else half[i, j] + half[j, i] for half in outputs)
            for i in range(n)
            for j in range(i + 1)
        }


def _check_resources(entry_count: int) -> None:
    check_deadline()
    reserve_balls(_BATCH_SIZE * entry_count, ctx.prec)
