"""Preconditions on the input, which every proof assumes."""

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.arithmetic.rationals import is_within_magnitude_limit
from certlm.core.arithmetic.vector import bound_max_abs
from certlm.core.graph.constants import ONE, Constant
from certlm.core.graph.elementwise import Add, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, Variable, sort_topologically
from certlm.core.problem.compiled import INPUT_PRECISION, CompiledProblem
from certlm.core.spaces.l2.discretization import reject_tail_nodes
from certlm.errors import InputError, NotRationalError, OutsideDomainError, UndecidedError


def validate_problem(instance: CompiledProblem) -> None:
    """Prove the preconditions on `instance`, or raise InputError."""
    if max(instance.x_space.size, instance.y_space.size) > limits.DIMENSION:
        raise InputError(f"there are more than {limits.DIMENSION} unknowns or data, which is the limit")
    if not 0 <= instance.max_steps <= limits.STEPS:
        raise InputError(f"max_steps must be from 0 to {limits.STEPS}")
    nodes = sort_topologically([instance.forward, *instance.constraints])
    if len(nodes) > limits.OPERATIONS:
        raise InputError(f"forward has more than {limits.OPERATIONS} operations, which is the limit")
    if any(isinstance(node, Variable) and node is not instance.x for node in nodes):
        raise InputError("forward depends on a variable other than x")
    if instance.forward.size != instance.y_space.size:
        raise InputError(f"forward gives {instance.forward.size} values, but y_delta has {instance.y_space.size}")
    with use_precision(INPUT_PRECISION):
        context = EvaluationContext(Arithmetic.BALL)
        _check_discretization(instance)
        _check_constants(instance, context)
        instance.x_space.check_inner_product(context)
        instance.y_space.check_inner_product(context)


def _check_discretization(instance: CompiledProblem) -> None:
    """Only the fields that the discretization builds may contain tail bounds."""
    fields, derived = vars(instance), instance.discretization.build_fields()
    nodes = [node for name, node in fields.items() if isinstance(node, Node) and name not in derived]
    reject_tail_nodes([*instance.constraints, *nodes])
    if not instance.discretization.check_consistency(fields):
        raise InputError("the graphs and spaces are not those of the problem on sequences or functions")


def _check_constants(instance: CompiledProblem, context: EvaluationContext) -> None:
    sizes = {"x0": instance.x_space.size, "x_true": instance.x_space.size, "y_delta": instance.y_space.size}
    for name in (*sizes, "delta", "sigma", "tau", "radius", "M", "c", "error_bound", "gamma"):
        if (node := getattr(instance, name)) is None:
            continue
        if node.level != CONSTANT or node.size != sizes.get(name, 1):
            raise InputError(f"{name} must have {sizes.get(name, 1)} constant entries, not {node.size}")
        if name in sizes and instance.functions is not None:  # checked by the discretization, at a lower precision
            continue
        try:
            elements = [] if isinstance(node, Constant) else list(context[node])
            if elements and not instance.discretization.is_exact:  # the terms of a sequence decay below every limit
                elements = [bound_max_abs(context[node])]
            if not all(map(is_within_magnitude_limit, elements)):
                raise InputError(f"{name} is past the limit of 2**±{limits.EXPONENT} on magnitudes")
        except (OutsideDomainError, UndecidedError) as reason:
            raise InputError(f"{name} is not defined: {reason}") from None
        if name not in sizes and not _is_positive(context, node):
            raise InputError(f"{name} must be positive")
    if not _is_positive(context, Add(ONE, Negate(instance.sigma))):
        raise InputError("sigma must lie strictly between 0 and 1")
    for name, node in (("tau", instance.tau), ("gamma", instance.gamma)):
        if node is not None and not _is_positive(context, Add(node, Negate(ONE))):
            raise InputError(f"{name} must be greater than 1")


def _is_positive(context: EvaluationContext, node: Node) -> bool:
    try:
        return bool(context.evaluate_scalar(node) > 0 or EvaluationContext(Arithmetic.EXACT).evaluate_scalar(node) > 0)
    except NotRationalError:
        return False
