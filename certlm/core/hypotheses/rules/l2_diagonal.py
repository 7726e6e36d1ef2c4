"""The rule for a diagonal map on l2: M and c are the maxima over its terms. docs/theory/sequences.md derives it."""

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import ZERO, bound_max_abs, create_object_array, map_elements
from certlm.core.graph.autodiff import build_tangent
from certlm.core.graph.constants import ONE
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import invert_elements
from certlm.core.graph.node import STATE, Arithmetic, Node, Variable, find_dependents
from certlm.core.hypotheses.ball import ConeBounds
from certlm.core.hypotheses.norms import INFINITY, bound_abs
from certlm.core.hypotheses.rules.scalar import ScalarDerivativeBounds
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.l2.asymptotics import TailBoundEvaluator, X, create_constant_envelope
from certlm.core.spaces.l2.discretization import SequenceProblem, build_head, get_tail_formula
from certlm.core.spaces.l2.space import differentiate_term
from certlm.errors import OutsideDomainError, UndecidedError

_SUBINTERVAL_COUNT = 64  # for the range of each x_k of the tail


def bound_diagonal_map(instance: CompiledProblem, extent: arb) -> tuple[list[ConeBounds], str]:
    """Return the bounds on the ball of radius `extent`, if F is proved smooth there, and the obstacle to a finite c."""
    sequence = instance.sequence
    assert sequence is not None
    core = _strip_affine_factors(sequence.forward)
    try:
        head_bounds = _bound_head(instance, sequence, core, extent)
        M, c = map(max, head_bounds, _bound_tail(instance.head, sequence, core, extent), strict=True)
    except (UndecidedError, OutsideDomainError) as reason:
        return [], str(reason)
    return [ConeBounds(M, c, "diagonal map on l2")], "g''/g' is not proved bounded over all terms g on the ball"


def _strip_affine_factors(term: Node) -> Node:
    """The term without the factors and shifts that do not depend on x, which leave its cone constant as it is."""
    dependents = find_dependents([term], X)
    while isinstance(term, Add | Multiply | Negate) and sum(node in dependents for node in term.inputs) == 1:
        (term,) = dependents.intersection(term.inputs)
    return term


def _bound_head(instance: CompiledProblem, sequence: SequenceProblem, core: Node, extent: arb) -> tuple[arb, arb]:
    context, head = EvaluationContext(Arithmetic.BALL), instance.head
    x, x0 = Variable("head", head, STATE), context[instance.x0][:head]
    context.bind_variables({x: x0})[build_head(sequence.forward, head, x)]  # raises if a factor or shift is undefined
    low, high = map_elements(arb.lower, x0 - extent), map_elements(arb.upper, x0 + extent)
    derivatives = ScalarDerivativeBounds(
        context, build_head(core, head, x), x, low, high, create_object_array([arb(1)])
    )
    factors = context[build_head(build_tangent(sequence.forward, core, ONE), head, x)]
    M, c = bound_max_abs(factors * derivatives.bounds[0]), bound_max_abs(derivatives.bound_cone_constants())
    return bound_abs(M), bound_abs(c)


def _bound_tail(head: int, sequence: SequenceProblem, core: Node, extent: arb) -> tuple[arb, arb]:
    evaluator, M, L = TailBoundEvaluator(head), ZERO, ZERO
    origin = evaluator.compute_envelope(get_tail_formula(sequence.x0))
    first, second = differentiate_term(sequence.forward, 1), differentiate_term(sequence.forward, 2)
    ratio = Multiply(differentiate_term(core, 2), invert_elements(differentiate_term(core, 1)))
    for midpoint in np.arange(1 - _SUBINTERVAL_COUNT, _SUBINTERVAL_COUNT, 2).tolist():
        x = evaluator.add(origin, create_constant_envelope(arb(midpoint, 1) * extent / _SUBINTERVAL_COUNT))
        try:
            evaluator.compute_envelope(sequence.forward, x)  # with a bounded second derivative, this makes F smooth
            evaluator.bound_supremum(evaluator.compute_envelope(second, x))
            M = max(M, evaluator.bound_supremum(evaluator.compute_envelope(first, x)))
        except UndecidedError as reason:
            raise UndecidedError(f"on the ball and past term {head}, {reason}") from None
        try:
            L = max(L, evaluator.bound_supremum(evaluator.compute_envelope(ratio, x)))
        except UndecidedError:
            L = INFINITY
    return bound_abs(M), bound_abs(L * (L * extent / 6 + 0.5).min(1))
