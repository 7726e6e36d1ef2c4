"""Candidates for elementwise maps, where T* T is diagonal and its condition does not matter."""

from typing import Any

from flint import arb, ctx

from certlm.core.arithmetic.vector import BallVector, bound_max_abs, create_filled_vector, get_midpoints
from certlm.core.graph.node import find_dependents
from certlm.core.iteration.state import Linearization
from certlm.core.problem.compiled import CompiledProblem
from certlm.search.root_finding import find_root


def is_diagonal(instance: CompiledProblem) -> bool:
    if instance.discretization.is_diagonal:
        return True
    x, spaces = instance.x, (instance.x_space, instance.y_space)
    is_elementwise = all(node.is_elementwise for node in find_dependents([instance.forward], x) - {x})
    return is_elementwise and all(space.is_diagonal and space.size == x.size for space in spaces)


def solve_diagonal_step(point: Linearization, initial_alpha: arb | None) -> tuple[BallVector, arb] | None:
    X, context, sigma = point.model.X, point.context, point.model.sigma
    normal = get_midpoints(point.adjoint(point.apply(create_filled_vector(X.size, arb(1)))))
    right = get_midpoints(point.adjoint(point.residual))
    target_decrease = (1 - sigma * sigma) * point.residual_norm * point.residual_norm

    def evaluate_profile(alpha: arb) -> tuple[Any, Any, Any]:
        shifted = normal + alpha
        w = (h := right / shifted) / shifted
        weighted = X.apply_gram(context, h)
        return target_decrease - weighted @ right - alpha * (weighted @ h), weighted @ w, X.apply_gram(context, w) @ w

    if not (size := bound_max_abs(normal)) > 0:
        return None
    initial_alpha = size * sigma / (1 - sigma) if initial_alpha is None else initial_alpha
    alpha = find_root(evaluate_profile, initial_alpha, size * arb((1, -2 * ctx.prec)), ctx.prec)
    return None if alpha is None else (right / (normal + alpha), alpha)
