"""Verification of counterexamples to the hypotheses, at the current precision."""

from contextlib import suppress

import numpy as np
from flint import arb, ctx, fmpq, fmpq_mat, fmpq_poly

from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import get_endpoints, is_within_magnitude_limit
from certlm.core.arithmetic.vector import BallVector, compare_elements, create_object_array
from certlm.core.graph.constants import Constant
from certlm.core.graph.domains import NONZERO, OFF_HALF_INTEGERS, OFF_KINK, TRACED_BRANCH
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, find_dependents, sort_topologically
from certlm.core.hypotheses.constants import compute_norm, evaluate_positive_constant, subtract_nodes
from certlm.core.hypotheses.norms import SMALL_DIMENSION
from certlm.core.problem.compiled import CompiledProblem
from certlm.core.problem.exact_state import ExactState
from certlm.core.spaces.functions.nodes import ExactElement
from certlm.core.spaces.functions.space import FunctionSpace
from certlm.errors import NotRationalError, OutsideDomainError, UndecidedError
from certlm_lemmas import Link, Verdict
from certlm_lemmas.numbers import Number, compute_signed_square
from certlm_lemmas.verdict import check_less, check_less_equal

_ZERO_DENOMINATOR_RATIO = fmpq(10) ** 100  # reported where F(x) = F(z) and rem is not 0, so that no c is valid


def validate_witness(instance: CompiledProblem, values: BallVector | None) -> Node | None:
    """Return the untrusted `values` as a constant, or None unless they are exact and of the size of x.

    On l2 the last element must be 0: a point then has the tail of x0, and a direction has none.
    """
    if values is None or len(values) != instance.x.size:
        return None
    if isinstance(X := instance.x_space, FunctionSpace):
        return ExactElement(X.partition, values[0]) if X.has_exact_element(values[0]) else None
    valid = all(
        isinstance(element, arb) and element.is_exact() and is_within_magnitude_limit(element) for element in values
    )
    if not valid or not instance.discretization.enclose_truncation_error(values).is_zero():
        return None
    return Constant(create_object_array(map(arb.fmpq, values)))


def is_in_ball(instance: CompiledProblem, point: Node, radius: Number, closed: bool = False) -> bool:
    """Whether `point` is proved to lie in the ball of radius 2 `radius` around x0."""
    if point is instance.x0:
        return True
    compare = check_less_equal if closed else check_less
    distances = (compute_norm(instance.x_space, subtract_nodes(point, instance.x0), exact) for exact in (False, True))
    return any(compare("", "", distance, 2 * radius).verdict is Verdict.PROVED for distance in distances)


def require_in_domain(
    instance: CompiledProblem, point: Node, exact: bool, ball_context: EvaluationContext | None = None
) -> None:
    """Raise OutsideDomainError if `point` is proved outside U, and UndecidedError unless it is proved inside."""
    with suppress(NotRationalError):
        context = EvaluationContext(Arithmetic.EXACT) if exact else ball_context or EvaluationContext(Arithmetic.BALL)
        instance.evaluate_forward(context.bind_variables({instance.x: context[point]}))
        return
    require_in_domain(instance, point, False, ball_context)


def get_domain_violation(instance: CompiledProblem, point: Node) -> str | None:
    for exact in (False, True):
        try:
            with suppress(UndecidedError):
                require_in_domain(instance, point, exact)
                break
        except OutsideDomainError as reason:
            return str(reason)
    return None


def has_divisor_sign_change(instance: CompiledProblem, point: Node) -> bool:
    """Whether a divisor has opposite signs at x0 and at `point`, so that the segment between them leaves U."""
    nodes = sort_topologically([instance.forward, *instance.constraints])
    functions = [node for node in nodes if isinstance(node, ElementwiseFunction) and node.level != CONSTANT]
    if any(node.domain in (OFF_KINK, OFF_HALF_INTEGERS, TRACED_BRANCH) for node in functions):
        return False  # a divisor of a piecewise map may jump over 0
    divisors = [node.inputs[0] for node in functions if node.domain is NONZERO]
    constants = EvaluationContext(Arithmetic.BALL)
    with suppress(UndecidedError, OutsideDomainError):
        at_x0, at_point = (constants.bind_variables({instance.x: constants[end]}) for end in (instance.x0, point))
        return any(compare_elements(np.less, at_x0[node] * at_point[node]).any() for node in divisors)
    return False


def _enclose_cone_sides(instance: CompiledProblem, x: Node, z: Node, context: EvaluationContext) -> tuple[arb, arb]:
    """|rem(x, z)| and |x - z| |F(x) - F(z)|. Raises unless both points are proved to lie in U."""
    Y = instance.y_space
    at_x, d = context.bind_variables({instance.x: context[x]}), context[x] - context[z]
    at_z = context.bind_variables({instance.x: context[z]})
    change = instance.evaluate_forward(at_x) - instance.evaluate_forward(at_z)
    remainder = Y.norm(context, change - at_x.evaluate_direction(instance.derivative, instance.v, d))
    return remainder, instance.x_space.norm(context, d) * Y.norm(context, change)


def check_cone_witness(instance: CompiledProblem, x: Node, z: Node, c: Number) -> Link:
    remainder, product = _enclose_cone_sides(instance, x, z, EvaluationContext(Arithmetic.BALL))
    return check_less_equal("cone", "|rem(x, z)| <= c |x - z| |F(x) - F(z)| at the witness", remainder, c * product)


def bound_cone_ratio(instance: CompiledProblem, x: Node, z: Node, context: EvaluationContext) -> fmpq:
    """A lower bound on every c that is valid for the pair. `context` must have the current precision."""
    for factor, constants in ((1, context), (4, EvaluationContext(Arithmetic.BALL))):
        with use_precision(factor * ctx.prec), suppress(UndecidedError, OutsideDomainError):
            remainder, product = _enclose_cone_sides(instance, x, z, constants)
            if remainder > 0 and product.is_zero():
                return _ZERO_DENOMINATOR_RATIO
            ratio = remainder / product.upper()
            if ratio > 0 and is_within_magnitude_limit(ratio) and ratio.rel_accuracy_bits() > 20:
                return get_endpoints(ratio)[0]
    return fmpq(0)


def check_norm_witness(instance: CompiledProblem, x: Node, direction: Node, M: Number) -> Link:
    context = EvaluationContext(Arithmetic.BALL)
    instance.evaluate_forward(at_x := context.bind_variables({instance.x: context[x]}))
    image = instance.y_space.norm(context, at_x.evaluate_direction(instance.derivative, instance.v, context[direction]))
    bound = M * instance.x_space.norm(context, context[direction])
    return check_less_equal("derivative_bound", "|F'(x) v| <= M |v| at the witness", image, bound)


def check_affine_norm(instance: CompiledProblem, M: Node) -> bool | None:
    """Whether |F'| <= M for an affine F, in exact arithmetic, which settles a tie. None if that cannot be done."""
    X, Y, n, bound = instance.x_space, instance.y_space, instance.x.size, evaluate_positive_constant(M, exact=True)
    if isinstance(bound, arb) or not instance.discretization.is_exact:
        return None
    operations = find_dependents([instance.forward], instance.x) - {instance.x}
    diagonal = all(isinstance(node, Add | Multiply | Negate) and node.size == n for node in operations)
    with suppress(NotRationalError, OutsideDomainError):
        state = ExactState(instance, EvaluationContext(Arithmetic.EXACT), np.full(n, fmpq(0)))
        if diagonal and X.is_diagonal and Y.is_diagonal:
            return bool((state.adjoint(state.apply(state.x + 1)) <= compute_signed_square(bound)).all())
        if n <= 2 * SMALL_DIMENSION:
            normal = fmpq_mat([state.adjoint(state.context[column]).tolist() for column in instance.columns])
            # The roots are real, so none is positive exactly if no coefficient is negative.
            shifted = normal.charpoly()(fmpq_poly([compute_signed_square(bound), 1]))
            return all(coefficient >= 0 for coefficient in shifted.coeffs())
    return None
