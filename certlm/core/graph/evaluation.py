"""Evaluation of a graph on balls, rationals or floats."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flint import ctx, fmpq

from certlm import limits
from certlm.core.arithmetic.vector import Array, BallVector
from certlm.core.graph.node import CONSTANT, DIRECTION, STATE, Arithmetic, Node, Variable, sort_topologically
from certlm.deadline import check_deadline
from certlm.errors import NotRationalError
from certlm.memory import reserve_balls

_SHORT_RATIONAL_BITS = 512  # a shorter rational costs about as much as a ball
_MIN_TRAVERSAL_SIZE = 512  # known values, from which the cached schedule of a node is not used
_MAX_FLAT_NODES = 64  # a longer graph checks the deadline at each node


class EvaluationContext:
    """The values of nodes, computed on demand. Each level has a context, which shares its parent's values."""

    def __init__(
        self, arithmetic: Arithmetic, values: dict[Node, Any] | None = None, parent: EvaluationContext | None = None
    ) -> None:
        self.arithmetic, self.values, self.parent = arithmetic, values or {}, parent
        self.exact = arithmetic is Arithmetic.EXACT
        self.level: int = CONSTANT if parent is None else parent.level + 1
        self.long_rational_bits = 0  # at one state, directions included

    def bind_variables(self, values: dict[Node, Any]) -> EvaluationContext:
        """The context one level up, in which these nodes have these values."""
        return EvaluationContext(self.arithmetic, values, self)

    def __getitem__(self, root: Node) -> Array:
        if root not in self.values:
            if self.parent is not None and root.level < self.level:
                return self.parent[root]
            is_small = len(self.values) < _MIN_TRAVERSAL_SIZE
            self._evaluate_schedule(root.schedule if is_small else self._list_missing(root))
        return self.values[root]  # type: ignore[no-any-return]

    def _list_missing(self, root: Node) -> list[Node]:
        """The schedule without the dependencies of known values. Many whole schedules would take quadratic time."""
        values, level = self.values, root.level
        return sort_topologically([root], lambda node: () if node.level != level or node in values else node.operands)

    def _evaluate_schedule(self, schedule: list[Node]) -> None:
        """On short vectors this loop costs as much as the arithmetic, so it makes few calls."""
        values, parent, arithmetic, get_value = self.values, self.parent, self.arithmetic, self.values.__getitem__
        uses_balls = arithmetic is Arithmetic.BALL
        for node in schedule:
            if node in values:
                continue
            if parent is not None and node.level < self.level:
                values[node] = parent.values[node] if node in parent.values else parent[node]
                continue
            check_deadline()
            if uses_balls:
                reserve_balls(node.size, ctx.prec)
            value = node.evaluate(arithmetic, *map(get_value, node.operands))
            if self.exact and isinstance(value, np.ndarray):
                self._limit_exact_work(value)
            values[node] = value

    def _limit_exact_work(self, value: Array) -> None:
        """Each product may double the length of a rational, so both one number and their total are bounded."""
        bit_lengths = list(map(fmpq.height_bits, value.flat))
        if max(bit_lengths) > limits.EXPONENT:
            raise NotRationalError
        if self.parent is not None:
            state_context = self if self.level == STATE else self.parent
            state_context.long_rational_bits += sum(bits for bits in bit_lengths if bits > _SHORT_RATIONAL_BITS)
            if state_context.long_rational_bits > limits.EXACT_STATE_BITS:
                raise NotRationalError

    def evaluate_scalar(self, node: Node) -> Any:
        return self[node][0]

    @property
    def constants(self) -> EvaluationContext:
        return self if self.parent is None else self.parent.constants

    def evaluate_direction[Vector: BallVector](self, node: Node, variable: Variable, vector: Vector) -> Vector:
        """The value of a node for one value of a direction."""
        state = self if self.level == STATE else self.bind_variables({})
        return state.bind_variables({variable: vector})[node]  # type: ignore[return-value]

    def compile_direction(self, root: Node, variable: Variable) -> Callable[[Any], Any]:
        """`evaluate_direction` for many vectors. On floats, it looks up the values of the state only once."""
        if self.arithmetic is not Arithmetic.FLOAT or root.level != DIRECTION or len(root.schedule) > _MAX_FLAT_NODES:
            return partial(self.evaluate_direction, root, variable)
        state_values = {node: self[node] for node in root.schedule if node.level < DIRECTION}
        nodes = [node for node in root.schedule if node.level == DIRECTION and node is not variable]

        def evaluate_root(vector: Any) -> Any:
            values = {**state_values, variable: vector}
            for node in nodes:
                values[node] = node.evaluate(Arithmetic.FLOAT, *map(values.__getitem__, node.operands))
            return values[root]

        return evaluate_root
