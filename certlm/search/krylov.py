"""Approximate solves with T* T + alpha from products with T alone, in binary64 or in multiprecision."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import arb, ctx

from certlm.core.arithmetic.vector import (
    Array,
    BallVector,
    from_element_array,
    get_midpoints,
    to_balls,
    to_element_array,
    to_floats,
)
from certlm.core.graph.evaluation import EvaluationContext
from certlm.core.graph.node import Arithmetic
from certlm.core.iteration.centred_form import DerivativeGraphs
from certlm.deadline import check_deadline
from certlm.errors import UndecidedError

_BASIS_ENTRIES = {Arithmetic.FLOAT: 200_000_000, Arithmetic.BALL: 5_000_000}


def _keep_vector(vector: Any) -> Any:
    return vector


class JacobianOperator:
    """T at one point, in the arithmetic of a context, with radii dropped."""

    def __init__(self, graphs: DerivativeGraphs, context: EvaluationContext) -> None:
        instance, self.context = graphs.instance, context
        X, Y = instance.x_space, instance.y_space
        self.apply = context.compile_direction(graphs.derivative, instance.v)
        self._apply_transpose = context.compile_direction(graphs.transpose, instance.w)
        self.apply_x_gram, self._solve_x_gram, self.apply_y_gram = (
            _keep_vector if space.is_euclidean else context.compile_direction(node, space.vector)
            for space, node in ((X, X.gram_product), (X, X.gram_solution), (Y, Y.gram_product))
        )
        self.uses_floats = context.arithmetic is Arithmetic.FLOAT
        self.bits = 48 if self.uses_floats else ctx.prec - 8
        self.convert_scalar: Callable[[Any], Any] = float if self.uses_floats else lambda value: arb(value).mid()

    def convert_vector(self, values: BallVector) -> BallVector:
        return to_floats(values) if self.uses_floats else get_midpoints(values)

    def _can_scale_in_floats(self, factor: arb) -> bool:
        return self.uses_floats and 1e-100 < float(factor) < 1e100

    def convert_scaled(self, balls: BallVector, factor: arb) -> BallVector:
        """balls * factor, in the arithmetic of the operator."""
        if self._can_scale_in_floats(factor):
            return to_floats(balls) * float(factor)
        return self.convert_vector(balls * factor)

    def to_scaled_balls(self, vector: BallVector, factor: arb) -> Any:
        """vector * factor, as balls."""
        if self._can_scale_in_floats(factor):
            return to_balls(to_floats(vector) * float(factor))
        return (to_balls(to_floats(vector)) if self.uses_floats else get_midpoints(vector)) * factor

    def from_array(self, elements: Array) -> BallVector:
        return elements if self.uses_floats else from_element_array(elements)

    def adjoint(self, vector: BallVector) -> BallVector:
        return self._solve_x_gram(self._apply_transpose(self.apply_y_gram(vector)))  # type: ignore[no-any-return]

    def normalize_vector(self, vector: BallVector, weighted: BallVector) -> tuple[BallVector, Any]:
        square = self.convert_scalar(vector @ weighted)
        if not square > 0:
            if square == 0:
                return vector, square
            raise UndecidedError("the search lost all accuracy")
        norm = math.sqrt(square) if self.uses_floats else square.sqrt().mid()
        return vector / norm if self.uses_floats else get_midpoints(vector / norm), norm


class GolubKahanSolver:
    """The Golub-Kahan bidiagonalization of T that starts from one right-hand side, extended on demand."""

    def __init__(self, operator: JacobianOperator, right: BallVector) -> None:
        self.operator = operator
        first, self.norm = operator.normalize_vector(right, operator.apply_x_gram(right))
        self.basis = np.empty((16, len(first)), float if operator.uses_floats else object)
        self.basis[0] = to_element_array(first)
        self.u: BallVector  # the latest vector of the basis in Y
        self.diagonal: list[Any] = []
        self.superdiagonal: list[Any] = []

    def _extend_basis(self) -> None:
        operator, context, k = self.operator, self.operator.context, len(self.diagonal)
        check_deadline()
        if k + 1 == len(self.basis):
            if 2 * self.basis.size > _BASIS_ENTRIES[context.arithmetic]:
                raise UndecidedError("the search needs too large a Krylov space")
            self.basis = np.concatenate([self.basis, np.empty_like(self.basis)])
        basis = self.basis[: k + 1]
        v = operator.from_array(basis[k])
        u = operator.apply(v) - self.u * self.superdiagonal[-1] if k else operator.apply(v)
        self.u, diagonal = operator.normalize_vector(u, operator.apply_y_gram(u))
        v = operator.adjoint(self.u) - v * diagonal
        v = operator.convert_vector(
            v - operator.from_array((basis @ to_element_array(operator.apply_x_gram(v))) @ basis)
        )
        v, off_diagonal = operator.normalize_vector(v, operator.apply_x_gram(v))
        self.basis[k + 1] = to_element_array(v)
        self.diagonal.append(diagonal)
        self.superdiagonal.append(off_diagonal * (k + 1 < len(v)))

    def solve(self, alpha: Any, right: Sequence[Any], bits: int) -> list[Any]:
        """(T* T + alpha)^-1 right, both in the coordinates of the basis."""
        convert, rows = self.operator.convert_scalar, list[tuple[Any, Any]]()
        tolerance = alpha * convert(arb((1, -2 * bits)))
        shift, residual, energy = alpha, right[0], 0
        while len(rows) < len(right) or residual * residual > tolerance * energy:
            if (k := len(rows)) == len(self.diagonal):
                self._extend_basis()
            # This form of the LDL factors adds only positive terms, so a small alpha is not lost.
            diagonal, off_diagonal = self.diagonal[k], self.superdiagonal[k]
            pivot = diagonal * diagonal + shift
            rows.append((residual / pivot, factor := diagonal * off_diagonal / pivot))
            energy, shift = (
                energy + residual * residual / pivot,
                convert(alpha + off_diagonal * off_diagonal * shift / pivot),
            )
            residual = convert((right[k + 1] if k + 1 < len(right) else 0) - factor * residual)
        previous = 0
        return [previous := convert(value - factor * previous) for value, factor in reversed(rows)][::-1]

    def combine_basis(self, coordinates: list[Any]) -> BallVector:
        return self.operator.from_array(np.array(coordinates) @ self.basis[: len(coordinates)])
