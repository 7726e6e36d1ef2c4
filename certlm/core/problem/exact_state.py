"""One state of the run in rational arithmetic."""

from functools import cached_property
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpq_mat

from certlm import limits
from certlm.core.arithmetic.rationals import find_simplest_rational
from certlm.core.arithmetic.vector import Array, BallVector, create_object_array
from certlm.core.graph.elementwise import Multiply, Negate
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.functions import ElementwiseFunction
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.problem.compiled import CompiledProblem
from certlm.errors import NotRationalError


def compute_exact_squares(context: EvaluationContext, node: Node, depth: int = 8) -> Any:
    """Return the squares of the elements, which may be rational where the elements are not."""
    function_name = node.name if isinstance(node, ElementwiseFunction) else None
    if function_name == "sqrt":
        return context[node.inputs[0]]
    if depth and (isinstance(node, Multiply | Negate) or function_name == "reciprocal"):
        parts = [compute_exact_squares(context, operand, depth - 1) for operand in node.inputs]
        return parts[0] if isinstance(node, Negate) else node.evaluate(Arithmetic.EXACT, *parts)
    return context[node] * context[node]


class ExactState:
    """A rational state. Methods raise NotRationalError if a value is irrational or exceeds the size limit."""

    def __init__(self, instance: CompiledProblem, constants: EvaluationContext, x: Array) -> None:
        self.instance, self.x, self.context = instance, x, constants.bind_variables({instance.x: x})

    @cached_property
    def residual(self) -> Array:
        """y_delta - F(x). Raises OutsideDomainError if x is not in U."""
        value = self.instance.evaluate_forward(self.context)
        return self.context[self.instance.y_delta] - value

    @cached_property
    def squared_residual(self) -> fmpq:
        return self.instance.y_space.dot(self.context, self.residual, self.residual)  # type: ignore[no-any-return]

    def meets_discrepancy(self) -> bool:
        threshold = Multiply(self.instance.tau, self.instance.delta)
        return bool(self.squared_residual <= compute_exact_squares(self.context, threshold)[0])

    def apply[Vector: BallVector](self, vector: Vector) -> Vector:
        return self.context.evaluate_direction(self.instance.derivative, self.instance.v, vector)

    def adjoint[Vector: BallVector](self, vector: Vector) -> Vector:
        return self.instance.apply_adjoint(self.context, vector)

    @cached_property
    def _normal_matrix(self) -> Any:
        """T* T"""
        if self.instance.x_space.size * max(self.instance.x_space.size, len(self.residual)) > limits.EXACT_ENTRIES:
            raise NotRationalError
        return np.array([self.adjoint(self.context[column]) for column in self.instance.columns]).T

    def _compute_forcing_excess(self, h: Array) -> fmpq:
        """|r - T h|^2 - sigma^2 |r|^2"""
        s = self.residual - self.apply(h)
        target = compute_exact_squares(self.context, self.instance.sigma)[0] * self.squared_residual
        return self.instance.y_space.dot(self.context, s, s) - target  # type: ignore[no-any-return]

    def _compute_minimizer(self, alpha: fmpq) -> Array:
        """A solution of (T* T + alpha) h = T* r, which has one for alpha = 0 too."""
        n = len(self.x)
        shifted = self._normal_matrix + np.diag(np.full(n, alpha))
        reduced, rank = fmpq_mat(np.column_stack([shifted, self.adjoint(self.residual)]).tolist()).rref()
        h = create_object_array(fmpq(0) for _ in range(n))
        for row in reduced.tolist()[:rank]:
            h[next(j for j, element in enumerate(row) if element != 0)] = row[n]
        return h

    def has_root(self) -> bool:
        return self._compute_forcing_excess(self._compute_minimizer(fmpq(0))) < 0

    def compute_step(self, alpha: arb) -> tuple[fmpq, Array]:
        """Return the forcing root, reconstructed from the enclosure `alpha` and verified exactly, and the step."""
        candidate = find_simplest_rational(alpha) if alpha > 0 else fmpq(0)
        if candidate > 0 and self._compute_forcing_excess(h := self._compute_minimizer(candidate)) == 0:
            return candidate, h
        raise NotRationalError
