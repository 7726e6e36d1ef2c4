"""Rewrites piecewise affine formulas in t as sums of kinks and jumps, the forms that the function spaces accept."""

from collections.abc import Iterator
from itertools import pairwise

from flint import fmpq

from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate, add_nodes, multiply_nodes
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically, substitute_nodes
from certlm.core.graph.piecewise import build_abs, build_unit_step, is_unit_step
from certlm.core.spaces.functions.formulas import evaluate_rationals
from certlm.core.spaces.functions.operations import FunctionOperation, T, X, is_function_valued
from certlm.errors import InputError, NotRationalError

type Line = tuple[fmpq, fmpq]  # the slope and the intercept
# The line of each piece, by its left endpoint in increasing order. The first key is None, which stands for -infinity.
type Pieces = dict[fmpq | None, Line]

_ZERO, _ONE = fmpq(0), fmpq(1)


def normalize_piecewise_affine(root: Node) -> Node:
    """A graph that equals `root` for all but finitely many t. Its continuous piecewise affine parts have no jump."""
    nodes = sort_topologically([root], lambda node: () if node.level == CONSTANT else node.inputs)
    if not any(map(is_unit_step, nodes)):
        return root
    for node in nodes:
        if isinstance(node, FunctionOperation) and node.name == "evaluate":
            _reject_isolated_values(*node.inputs)
    return substitute_nodes(root, {node: _build_sum(pieces) for node, pieces in _find_maximal_forms(nodes).items()})


def build_point_constraints(margin: Node, start: fmpq, stop: fmpq) -> Iterator[Node]:
    """The values of `margin` in [start, stop] that are no limit from within it, and that normalization discards."""
    nodes = _list_pointwise_nodes(margin)
    forms = _find_maximal_forms(nodes)
    for point in sorted({key for pieces in forms.values() for key in pieces if key is not None}):
        values = _evaluate_forms(forms, point)
        is_left_limit = start < point and values == _compute_limits(forms, point, from_right=False)
        is_right_limit = point < stop and values == _compute_limits(forms, point, from_right=True)
        if start <= point <= stop and not (is_left_limit or is_right_limit):
            argument = create_scalar(point)
            operations = {
                node: FunctionOperation("evaluate", node, argument) if is_function_valued(node) else node
                for node in nodes
                if node is X or isinstance(node, FunctionOperation)
            }
            constants = {node: create_scalar(value) for node, value in values.items()}
            yield substitute_nodes(margin, operations | constants | {T: argument})


def _reject_isolated_values(function: Node, points: Node) -> None:
    forms = _find_maximal_forms(_list_pointwise_nodes(function))
    for point in evaluate_rationals(points, "the points of evaluate") if forms else ():
        if _evaluate_forms(forms, point) not in (_compute_limits(forms, point, side) for side in (False, True)):
            raise InputError(f"evaluate needs a continuous function, but its operand has a jump at t = {point}")


def _list_pointwise_nodes(root: Node) -> list[Node]:
    """The dependencies of `root`, without the operands of integral operators and point evaluations."""
    return sort_topologically(
        [root], lambda node: () if node.level == CONSTANT or isinstance(node, FunctionOperation) else node.inputs
    )


def _evaluate_forms(forms: dict[Node, Pieces], point: fmpq) -> dict[Node, fmpq]:
    context = EvaluationContext(Arithmetic.EXACT)
    return {node: context.evaluate_scalar(substitute_nodes(node, {T: create_scalar(point)})) for node in forms}


def _compute_limits(forms: dict[Node, Pieces], point: fmpq, from_right: bool) -> dict[Node, fmpq]:
    limits = {}
    for node, pieces in forms.items():
        *_, key = (key for key in pieces if key is None or key < point or (from_right and key == point))
        limits[node] = pieces[key][0] * point + pieces[key][1]
    return limits


def _find_maximal_forms(nodes: list[Node]) -> dict[Node, Pieces]:
    """The largest piecewise affine subgraphs that contain a unit step. `nodes` is in topological order."""
    forms: dict[Node, Pieces] = {T: {None: (_ONE, _ZERO)}}
    context, piecewise_nodes = EvaluationContext(Arithmetic.EXACT), set[Node]()
    for node in nodes:
        if node.size == 1 and node is not T and (pieces := _find_pieces(node, forms, context)):
            forms[node] = pieces
            if is_unit_step(node) or not piecewise_nodes.isdisjoint(node.inputs):
                piecewise_nodes.add(node)
    maximal_nodes = {nodes[-1], *(operand for node in nodes if node not in forms for operand in node.inputs)}
    return {node: forms[node] for node in maximal_nodes & piecewise_nodes}


def _find_pieces(node: Node, forms: dict[Node, Pieces], context: EvaluationContext) -> Pieces | None:
    """None unless `node` is piecewise affine in t, with rational coefficients."""
    if node.level == CONSTANT:
        try:
            return {None: (_ZERO, context.evaluate_scalar(node))}
        except NotRationalError:
            return None
    if not all(operand in forms for operand in node.inputs):
        return None
    operands = [forms[operand] for operand in node.inputs]
    if is_unit_step(node):
        return _apply_unit_step(operands[0])
    if isinstance(node, Negate):
        return {start: (-slope, -intercept) for start, (slope, intercept) in operands[0].items()}
    if not isinstance(node, Add | Multiply):
        return None
    pieces: Pieces = {}
    (a, b), (c, d) = operands[0][None], operands[1][None]
    for start in [None, *sorted(key for key in operands[0] | operands[1] if key is not None)]:
        (a, b), (c, d) = operands[0].get(start, (a, b)), operands[1].get(start, (c, d))
        if isinstance(node, Multiply) and a * c != 0:
            return None
        pieces[start] = (a + c, b + d) if isinstance(node, Add) else (a * d + b * c, b * d)
    return pieces


def _apply_unit_step(margin: Pieces) -> Pieces:
    pieces: Pieces = {}
    for (start, (slope, intercept)), stop in zip(margin.items(), [*list(margin)[1:], None], strict=True):
        if slope == 0:
            pieces[start] = _ZERO, fmpq(int(intercept > 0))
            continue
        zero = -intercept / slope
        if start is None or start < zero:
            pieces[start] = _ZERO, fmpq(int(slope < 0))
        if stop is None or zero < stop:
            pieces[zero if start is None else max(start, zero)] = _ZERO, fmpq(int(slope > 0))
    return pieces


def _build_sum(pieces: Pieces) -> Node:
    """A change k of the slope at p adds k max(t - p, 0), which is k (|t - p| + t - p) / 2."""
    slope, intercept = pieces[None]
    terms: list[tuple[fmpq, Node]] = []
    for (_, before), (point, after) in pairwise(pieces.items()):
        assert point is not None
        half_kink, offset = (after[0] - before[0]) / 2, Add(T, create_scalar(-point))
        jump = (after[0] - before[0]) * point + after[1] - before[1]
        terms += [(half_kink, build_abs(offset)), (jump, build_unit_step(offset))]
        slope, intercept = slope + half_kink, intercept - half_kink * point
    products = [multiply_nodes(create_scalar(factor), node) for factor, node in [*terms, (slope, T)] if factor != 0]
    # The result must depend on t, so that it remains a function and not a number.
    products = products or [Multiply(create_scalar(0), T)]
    return add_nodes([*products, create_scalar(intercept)] if intercept != 0 else products)
