"""Evaluation of the problem's constants and norms, in ball or rational arithmetic."""

from contextlib import suppress

from flint import fmpq

from certlm.core.graph.constants import create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.problem.exact_state import compute_exact_squares
from certlm.core.spaces.base import HilbertSpace
from certlm.errors import NotRationalError
from certlm_lemmas.numbers import Number, sqrt


def subtract_nodes(left: Node, right: Node) -> Node:
    """left - right, in which a shared term cancels, as F(x_true) does in data made from noise."""
    if isinstance(left, Add) and left.inputs[0] is right and left.inputs[1].size == left.size:
        return left.inputs[1]
    return Add(left, Negate(right))


def scale_point(centre: Node, point: Node, factor: fmpq) -> Node:
    """centre + factor (point - centre)."""
    return Add(centre, Multiply(create_scalar(factor), subtract_nodes(point, centre))) if factor else centre


def evaluate_positive_constant(node: Node, exact: bool) -> Number:
    """Return a rational or its square root if `exact` is set and `node` is one, and otherwise a ball."""
    if exact:
        with suppress(NotRationalError):
            return sqrt(compute_exact_squares(EvaluationContext(Arithmetic.EXACT), node)[0])
    return EvaluationContext(Arithmetic.BALL).evaluate_scalar(node)  # type: ignore[no-any-return]


def compute_norm(space: HilbertSpace, node: Node, exact: bool, ball_context: EvaluationContext | None = None) -> Number:
    """Return the norm of a constant `node`, exactly if possible. `ball_context` must have the current precision."""
    if exact and space.dimension == "finite":
        with suppress(NotRationalError):
            context = EvaluationContext(Arithmetic.EXACT)
            if not space.is_diagonal:
                return sqrt(space.dot(context, context[node], context[node]))
            return sqrt(space.apply_gram(context, compute_exact_squares(context, node)).sum())
    context = ball_context or EvaluationContext(Arithmetic.BALL)
    return space.norm(context, context[node])
