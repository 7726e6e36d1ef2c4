"""The operations in which a problem on functions is written and stored. `lowering` translates them for evaluation."""

from collections.abc import Container
from typing import Any, NoReturn

from certlm.core.graph.node import STATE, Arithmetic, Node, Variable, sort_topologically
from certlm.core.graph.primitive import Field, PrintFormat
from certlm.errors import InputError

OPERAND_COUNTS = frozendict(
    t=0, s=0, cumulative_integral=1, integral=1, fredholm=2, convolve=2, evaluate=2, solve_dirichlet=3
)


class FunctionOperation(Node):
    """An element is a function or a number. The operands broadcast, except in `evaluate`, which takes all pairs."""

    fingerprint_name = "FunctionOperation"
    signatures = frozendict(function_operation={"name": Field.NAME, "operands": Field.NODES})

    def __init__(self, name: str, *operands: Node) -> None:
        if OPERAND_COUNTS.get(name) != len(operands):
            raise InputError(f"{name!r:.40} is not an operation on functions with {len(operands)} operands")
        sizes = [operand.size for operand in operands]
        if name != "evaluate" and len({*sizes} - {1}) > 1:
            raise InputError(f"the operands of {name} have different sizes: {sizes}")
        super().__init__(sizes[0] * sizes[1] if name == "evaluate" else max(sizes, default=1), *operands)
        self.name, self.level = name, STATE  # never a constant, so that it is not folded

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> NoReturn:
        raise InputError(f'{self.name} needs space = "functions", and cannot occur in a number')

    def build_jvp(self, position: int, tangent: Node, /) -> NoReturn:
        raise InputError(f'{self.name} needs space = "functions"')

    def get_field_values(self) -> tuple[Any, ...]:
        return self.name, self.inputs

    @classmethod
    def from_field_values(cls, tag: str, *values: Any) -> Node:
        return cls(values[0], *values[1])

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"{self.name}({list(self.inputs)})" if self.inputs else t"{self.name}")


T, S, X = FunctionOperation("t"), FunctionOperation("s"), Variable("x", 1, STATE)


def is_function_valued(root: Node) -> bool:
    """Whether `root`, a node of a problem on functions, depends on t or s."""

    def is_number(node: Node) -> bool:
        return isinstance(node, FunctionOperation) and node.name in ("integral", "evaluate")

    nodes = sort_topologically([root], lambda node: () if is_number(node) else node.inputs)
    return any(node is X or (isinstance(node, FunctionOperation) and not is_number(node)) for node in nodes)
