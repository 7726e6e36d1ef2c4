"""The structure of formulas in t and s: their kinks, and the rational points that must be breakpoints."""

from flint import fmpq

from certlm.core.graph.constants import ONE, create_scalar
from certlm.core.graph.elementwise import Add, Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically, substitute_nodes
from certlm.core.graph.piecewise import is_unit_step
from certlm.core.spaces.functions.analytic import ANALYTIC_FUNCTIONS
from certlm.core.spaces.functions.operations import FunctionOperation, S, T
from certlm.errors import InputError, NotRationalError

type AffineForm = tuple[fmpq, fmpq, fmpq]  # the coefficients of t, s and 1

ZERO_NODE = create_scalar(0)


def list_variable_nodes(root: Node) -> list[Node]:
    nodes = sort_topologically([root], lambda node: () if node.level == CONSTANT else node.inputs)
    return [node for node in nodes if node.level != CONSTANT]


def is_formula(root: Node, *variables: Node) -> bool:
    """Whether `root` is one elementwise expression in these variables."""
    return root.size == 1 and all(
        node in variables or isinstance(node, Add | Multiply | Negate | ElementwiseFunction)
        for node in list_variable_nodes(root)
    )


def evaluate_rationals(node: Node, subject: str) -> list[fmpq]:
    try:
        if node.level == CONSTANT:
            return list(EvaluationContext(Arithmetic.EXACT)[node])
    except NotRationalError:
        pass
    raise InputError(f"{subject} must be rational constants")


def find_affine_form(root: Node) -> AffineForm | None:
    """None unless `root` is affine in t and s, with rational coefficients."""
    if not is_formula(root, T, S):
        return None
    for node in list_variable_nodes(root):
        is_product = isinstance(node, Multiply) and all(operand.level != CONSTANT for operand in node.inputs)
        if is_product or isinstance(node, ElementwiseFunction):
            return None
    points = ((ONE, ZERO_NODE), (ZERO_NODE, ONE), (ZERO_NODE, ZERO_NODE))
    try:
        context = EvaluationContext(Arithmetic.EXACT)
        at_t, at_s, offset = (context.evaluate_scalar(substitute_nodes(root, {T: t, S: s})) for t, s in points)
    except NotRationalError:
        return None
    return at_t - offset, at_s - offset, offset


def find_jump(node: Node) -> tuple[fmpq, bool] | None:
    """For a unit step of an affine function of t: its location, and whether it rises."""
    if is_unit_step(node) and (form := find_affine_form(node.inputs[0])) and form[0] != 0 == form[1]:
        return -form[2] / form[0], form[0] > 0
    return None


def list_required_points(roots: list[Node]) -> set[fmpq]:
    """The observation points and the jumps."""
    points = set[fmpq]()
    for node in sort_topologically(roots):
        if isinstance(node, FunctionOperation) and node.name == "evaluate":
            points.update(evaluate_rationals(node.inputs[1], "the points of evaluate"))
        elif jump := find_jump(node):
            points.add(jump[0])
    return points


def require_analytic(node: ElementwiseFunction) -> None:
    if is_unit_step(node):
        raise InputError(
            "on functions, abs and comparisons apply only to piecewise affine formulas in t with rational"
            " coefficients or, in a kernel, to t - s"
        )
    if node.name not in ANALYTIC_FUNCTIONS:
        raise InputError(f"{node.name} cannot be applied to a function; these can: {', '.join(ANALYTIC_FUNCTIONS)}")


def split_kernel(kernel: Node) -> tuple[Node, Node]:
    """The analytic formulas for s < t and for s > t."""
    if not is_formula(kernel, T, S):
        raise InputError("a kernel must be one elementary formula in t and s")
    lower_steps, upper_steps = dict[Node, Node](), dict[Node, Node]()
    for node in list_variable_nodes(kernel):
        form = find_affine_form(node.inputs[0]) if is_unit_step(node) else None
        if form and form[0] == -form[1] != 0 == form[2]:
            lower_steps[node], upper_steps[node] = (ONE, ZERO_NODE) if form[0] > 0 else (ZERO_NODE, ONE)
        elif isinstance(node, ElementwiseFunction):
            require_analytic(node)
    return substitute_nodes(kernel, lower_steps), substitute_nodes(kernel, upper_steps)
