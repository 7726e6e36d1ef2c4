"""Decides whether a point at which an argument of sqrt or log is exactly 0 lies outside U."""

from contextlib import suppress

import numpy as np

from certlm.core.arithmetic.vector import compare_elements
from certlm.core.graph.autodiff import build_cotangent
from certlm.core.graph.constants import Constant
from certlm.core.graph.domains import POSITIVE_WITH_BOUNDARY, BoundaryError
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.indexing import Gather
from certlm.core.graph.node import Node, sort_topologically
from certlm.errors import OutsideDomainError, UndecidedError


def check_boundary(error: BoundaryError, root: Node, x: Node, context: EvaluationContext) -> None:
    """Raise OutsideDomainError if `root` is proved undefined at the point of `context`, or arbitrarily near it."""
    node = error.node
    if node is None or node.domain is not POSITIVE_WITH_BOUNDARY:
        return
    if (node.name == "log" and not _is_part_of_power(node, root)) or _is_sign_change(node.inputs[0], x, context):
        raise OutsideDomainError(f"{node.subject} is not positive") from None


def _is_part_of_power(logarithm: Node, root: Node) -> bool:
    """A power is stored as exp(p * log(base)), and has a value at base = 0."""
    return any(
        logarithm is (factor.inputs[0] if isinstance(factor, Gather) else factor)
        for node in sort_topologically([root])
        if isinstance(node, ElementwiseFunction) and node.name == "exp"
        for factor in (node.inputs[0].inputs if isinstance(node.inputs[0], Multiply) else ())
    )


def _is_sign_change(argument: Node, x: Node, context: EvaluationContext) -> bool:
    """If a weighted sum of the zero elements has a nonzero gradient, then one of them has, and so it changes sign."""
    with suppress(UndecidedError):
        weights = compare_elements(np.equal, context[argument]) * np.arange(1.0, argument.size + 1)
        return bool(compare_elements(np.not_equal, context[build_cotangent(argument, x, Constant(weights))]).any())
    return False
