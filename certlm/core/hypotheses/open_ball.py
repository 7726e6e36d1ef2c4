"""Affine inequalities of the domain on the open ball, in exact arithmetic, where the closed ball touches a boundary."""

from contextlib import suppress

import numpy as np
from flint import arb

from certlm.core.arithmetic.vector import to_rationals
from certlm.core.graph.autodiff import build_cotangent, find_affine_nodes
from certlm.core.graph.elementwise import Multiply
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.linear import MatrixProduct
from certlm.core.graph.node import DIRECTION, Arithmetic, Node, Variable, find_dependents
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import NotRationalError
from certlm_lemmas.numbers import Number, compute_signed_square

_MAX_JACOBIAN_ENTRIES = 250_000


def is_positive_on_open_ball(instance: CompiledProblem, constraint: Node, radius: Number) -> bool:
    """Whether each element g of `constraint` is proved affine, with g(x0) > 0 and g(x0) >= 2 `radius` |g'|."""
    x, X = instance.x, instance.x_space
    if instance.functions is not None:
        return False
    operations = find_dependents([constraint], x) - {x}
    is_affine = operations <= find_affine_nodes(constraint, x) and all(
        node.is_linear or isinstance(node, Multiply | MatrixProduct) for node in operations
    )
    if not is_affine or isinstance(radius, arb) or constraint.size * x.size > _MAX_JACOBIAN_ENTRIES:
        return False
    weights = Variable("w", constraint.size, DIRECTION)
    transpose = build_cotangent(constraint, x, weights)
    with suppress(NotRationalError):
        constants = EvaluationContext(Arithmetic.EXACT)
        context = constants.bind_variables({x: constants[instance.x0]})
        for index, margin in enumerate(context[constraint]):
            unit_vector = to_rationals((np.arange(constraint.size) == index).astype(float))
            gradient = context.evaluate_direction(transpose, weights, unit_vector)
            squared_deviation = 4 * compute_signed_square(radius) * (gradient @ X.solve_gram(constants, gradient))
            if not (margin > 0 and margin * margin >= squared_deviation):
                return False
        return True
    return False
