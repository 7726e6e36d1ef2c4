"""Python branches on x. Each call of the function records the conditions of one path."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import Array, BallVector, create_filled_vector, get_midpoints, to_floats
from certlm.core.graph.constant_elements import ConstantAnalysis
from certlm.core.graph.constants import ONE, Constant, Pi
from certlm.core.graph.domains import GAMMA_DOMAIN, NONZERO, POSITIVE, POSITIVE_WITH_BOUNDARY, UNIT_INTERVAL
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.functions import ElementwiseFunction, square_node
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.graph.piecewise import blend_nodes, build_unit_step, is_unit_step
from certlm.core.graph.pruning import find_live_operand_entries, prune_domain
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.modeling.tracing.guards import is_defined_off_kinks, is_restricted
from certlm.modeling.tracing.traced_array import split_complex


class Condition(NamedTuple):
    mask: Node
    outcomes: tuple[bool, ...]


class BranchRecorder:
    """Follows the branches at one point. A wrong outcome is harmless, since the graph proves each condition again."""

    def __init__(self, x: Node, point: BallVector) -> None:
        self.conditions: dict[Node, Condition] = {}
        self._values: dict[Node, Any] = {x: point}
        self._is_defined: dict[Node, bool] = {}
        self._live_elements: dict[Node, Array] = {}  # the elements that the conditions so far read

    def decide_mask(self, mask: Node) -> Array:
        """The graph evaluates whole nodes, so the domain of one that `mask` reads in part becomes a condition too."""
        is_defined = [self.record_domain(node) for node in self._find_partly_read_functions(mask)]
        return self._record_condition(mask if all(is_defined) else prune_domain(mask))

    def _record_condition(self, mask: Node) -> Array:
        outcomes: Array = _evaluate_mask(mask, self._values)
        self.conditions.setdefault(mask, Condition(mask, tuple(outcomes.tolist())))
        return outcomes

    def record_domain(self, root: Node) -> bool:
        """Whether each function below `root` is defined at all its elements. The result holds on the whole path."""
        for node in sort_topologically([root], lambda node: () if node in self._is_defined else node.inputs):
            if node not in self._is_defined:
                self._is_defined[node] = all(self._is_defined[operand] for operand in node.inputs) and (
                    (margin := _build_domain_margin(node)) is None
                    or bool(self._record_condition(build_unit_step(margin)).all())
                )
        return self._is_defined[root]

    def _find_partly_read_functions(self, mask: Node) -> list[Node]:
        live = self._live_elements

        def list_inputs(node: Node) -> list[Node]:
            return [n for n in node.inputs if is_restricted(n) and not (n in live and live[n].all())]

        nodes = sort_topologically([mask], list_inputs)
        live.update({node: np.zeros(node.size, bool) for node in nodes if node not in live})
        live[mask][:] = True
        for node in reversed(nodes):
            for position, operand in enumerate(node.inputs):
                if operand in live and live[node].any():
                    live[operand] |= find_live_operand_entries(node, position, live[node])
        return [node for node in nodes if not live[node].all() and _build_domain_margin(node) is not None]


def _build_domain_margin(node: Node) -> Node | None:
    """A node that is positive exactly on the domain of `node`. None if `node` cannot be proved outside its domain."""
    if node.level == CONSTANT or not isinstance(node, ElementwiseFunction):
        return None
    operand = node.inputs[0]
    if node.domain in (POSITIVE, POSITIVE_WITH_BOUNDARY):
        return operand
    if node.domain is NONZERO:
        return square_node(operand)
    if node.domain is UNIT_INTERVAL:
        return Add(ONE, Negate(square_node(operand)))
    if node.domain is GAMMA_DOMAIN:
        return blend_nodes(
            build_unit_step(operand), ONE, square_node(ElementwiseFunction("sin", Multiply(Pi(), operand)))
        )
    return None


def _evaluate_mask(mask: Node, values: dict[Node, Any]) -> Array:
    """The approximate outcomes. `values` holds the variables and caches the other nodes."""
    for node in sort_topologically([mask], lambda node: () if node in values else node.operands):
        if node not in values:
            values[node] = _evaluate_approximately(node, [values[operand] for operand in node.operands])
    return to_floats(values[mask]) > 0.5


def _evaluate_approximately(node: Node, operands: list[Any]) -> Any:
    if is_unit_step(node):
        return Constant((to_floats(get_midpoints(operands[0])) > 0).astype(float)).evaluate(Arithmetic.BALL)
    try:
        return node.evaluate(Arithmetic.BALL, *operands)
    except OutsideDomainError, UndecidedError:
        if not isinstance(node, ElementwiseFunction):
            raise
        return create_filled_vector(node.size, arb.nan())


_RECORDER: ContextVar[BranchRecorder | None] = ContextVar("branch_recorder", default=None)


@contextmanager
def record_branches(x: Node, point: BallVector) -> Iterator[BranchRecorder]:
    token = _RECORDER.set(recorder := BranchRecorder(x, point))
    try:
        yield recorder
    finally:
        _RECORDER.reset(token)


def decide_constant_mask(mask: Node) -> Array | None:
    """The elements of a constant `mask` as booleans, or None if they are not proved."""
    facts = ConstantAnalysis().get_facts(mask)
    return facts.find_equal(1) if facts.is_known.all() else None


def decide_mask(mask: Node) -> Array:
    """The elements of `mask` as booleans. Unless they are constant, they become a condition of the current path."""
    if mask.level == CONSTANT and (outcomes := decide_constant_mask(mask)) is not None:
        return outcomes
    if (recorder := _RECORDER.get()) is None:
        raise InputError("only forward, in finite dimensions, can branch on x; use where, maximum or minimum")
    return recorder.decide_mask(mask)


def record_domain(root: Node) -> bool:
    """`BranchRecorder.record_domain`. Where no branches are recorded, whether `root` is defined for every x."""
    return is_defined_off_kinks(root) if (recorder := _RECORDER.get()) is None else recorder.record_domain(root)


def require_finite(value: Any) -> None:
    """Limit the current path to the points at which `value` has no NaN or infinity, as a graph has neither."""
    for part in split_complex(value):
        if not (record_domain(part.node) or record_domain(prune_domain(part.node))):
            raise InputError(
                "a tested value may be NaN or infinite, which a graph cannot represent; "
                "test the function's argument instead, as in np.where(u > 0, np.log(u), 0)"
            )
