"""The values of a problem's fields, as constant graphs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from certlm import limits
from certlm.core.arithmetic.precision import use_precision
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.linear import Solve
from certlm.core.graph.node import CONSTANT, Arithmetic, Node, sort_topologically
from certlm.core.graph.pruning import prune_domain
from certlm.core.problem.compiled import INPUT_PRECISION
from certlm.errors import InputError, OutsideDomainError, UndecidedError
from certlm.modeling.compilation import formula_parser
from certlm.modeling.tracing.traced_array import ComplexValueError, TracedArray, to_array, to_traced_array
from certlm.modeling.tracing.values import Shape, map_nested


@contextmanager
def prefix_field_errors(name: str) -> Iterator[None]:
    """Raise input and domain errors as an InputError prefixed with the field `name`."""
    try:
        with use_precision(INPUT_PRECISION):
            yield
    except (InputError, OutsideDomainError, UndecidedError) as error:
        raise InputError(f"{name:.60}: {error}") from None


def parse_exact(value: Any, names: Mapping[str, TracedArray]) -> TracedArray:
    """A number, array or list, in which strings are formulas in these names."""
    return to_traced_array(value, lambda text: formula_parser.evaluate_formula(text, names))


def parse_complex(value: Any, names: Mapping[str, TracedArray]) -> Any:
    """`parse_exact` for a value that may be complex."""

    def parse_item(item: Any) -> Any:
        return formula_parser.evaluate_formula(item, names) if isinstance(item, str) else item

    try:
        return parse_exact(value, names)
    except ComplexValueError:
        return to_array(map_nested(parse_item, value))


def parse_constant(name: str, value: Any, names: Mapping[str, TracedArray] | None = None) -> TracedArray:
    with prefix_field_errors(name):
        return parse_exact(value, names or {})


def parse_constant_vector(name: str, value: Any, names: Mapping[str, TracedArray] | None = None) -> Node:
    array = parse_constant(name, value, names)
    with prefix_field_errors(name):
        return flatten_vector(require_vector(array))


def require_vector(array: TracedArray) -> TracedArray:
    if not is_vector(array.shape):
        raise InputError(f"a vector is needed, not the shape {array.shape}")
    return array


def is_vector(shape: Shape) -> bool:
    return sum(length > 1 for length in shape) <= 1


def check_same_layout(shape: Shape, reference_name: str, reference_shape: Shape) -> None:
    """Two multidimensional arrays are paired in C order only if their shapes agree; a vector pairs with any."""
    squeezed = {tuple(length for length in lengths if length > 1) for lengths in (shape, reference_shape)}
    if len(squeezed) > 1 and not (is_vector(shape) or is_vector(reference_shape)):
        raise InputError(f"its shape is {shape}, but {reference_name} has the shape {reference_shape}")


def flatten_vector(array: TracedArray) -> Node:
    """The entries in C order."""
    if array.size > limits.DIMENSION:
        raise InputError(f"there are more than {limits.DIMENSION} unknowns or data, which is the limit")
    return check_defined(array.node)


def check_defined(root: Node) -> Node:
    """A constant outside a function's domain is an input error, not a domain failure of the run."""
    root, context = prune_domain(root), EvaluationContext(Arithmetic.BALL)
    for node in sort_topologically([root]):
        if node.level == CONSTANT and (
            isinstance(node, Solve) or (isinstance(node, ElementwiseFunction) and node.domain)
        ):
            context[node]
    return root


def list_inequalities(domain: Any, example: str) -> Sequence[str]:
    """The field `domain`, which is one inequality or a list of them."""
    texts = [domain] if isinstance(domain, str) else domain
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f'it must list inequalities as text, such as ["{example}"]')
    return texts
