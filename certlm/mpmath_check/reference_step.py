"""One step in plain mpmath: T* T is made tridiagonal, and the forcing root is located by bisection and regula falsi."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from certlm.core.problem.compiled import CompiledProblem
from certlm.core.spaces.base import HilbertSpace
from certlm.core.spaces.diagonal import DiagonalSpace
from certlm.core.spaces.gram import GramSpace
from certlm.errors import OutsideDomainError
from certlm.mpmath_check.dual_numbers import Dual, MpmathEvaluator, Real, Row, SparseLU

Vector = list[Real]
_TYPICAL_ITERATIONS = 20  # of the Lanczos process, for rejecting a large Jacobian before it starts


class InnerProduct:
    def __init__(self, evaluator: MpmathEvaluator, space: HilbertSpace) -> None:
        self.evaluator, self.is_euclidean = evaluator, space.is_euclidean
        if isinstance(space, GramSpace):
            self.matrix = evaluator.assemble_matrix(space.size, space.terms)
        else:
            assert isinstance(space, DiagonalSpace)
            weights = evaluator.evaluate_duals(space.weights)
            self.matrix = [{i: weights[i % len(weights)]} for i in range(space.size)]
        self.rows = [{j: entry.value for j, entry in row.items()} for row in self.matrix]

    @cached_property
    def _factors(self) -> SparseLU:
        return SparseLU(self.evaluator, self.matrix)

    def apply_gram(self, vector: Vector) -> Vector:
        return vector if self.is_euclidean else self.evaluator.multiply_sparse(self.rows, vector)

    def solve_gram(self, vector: Vector) -> Vector:
        return vector if self.is_euclidean else self._factors.solve_values(vector)

    def compute_norm(self, vector: Vector) -> Real:
        return self.evaluator.mp.sqrt(self.evaluator.dot(vector, self.apply_gram(vector)))


class Tridiagonal(NamedTuple):
    """T* T and T* r in an orthonormal basis. `off_diagonal[k]` couples entries k and k + 1."""

    diagonal: Vector
    off_diagonal: Vector
    right: Vector

    def solve(self, alpha: Real) -> Vector:
        pivots, y = [self.diagonal[0] + alpha], [self.right[0]]
        for entry, coupling, right in zip(self.diagonal[1:], self.off_diagonal, self.right[1:], strict=False):
            factor = coupling / pivots[-1]
            pivots.append(entry + alpha - factor * coupling)
            y.append(right - factor * y[-1])
        y[-1] /= pivots[-1]
        for k in reversed(range(len(y) - 1)):
            y[k] = (y[k] - self.off_diagonal[k] * y[k + 1]) / pivots[k]
        return y


class ReferenceStep:
    """The residual norm, alpha and h at x. Raises OutsideDomainError if there is no step from x."""

    def __init__(self, evaluator: MpmathEvaluator, instance: CompiledProblem, x: Vector, accuracy: Real) -> None:
        self.evaluator, self.mp = evaluator, evaluator.mp
        self.X, self.Y = InnerProduct(evaluator, instance.x_space), InnerProduct(evaluator, instance.y_space)
        evaluator.cache[instance.x] = [Dual(value, {j: self.mp.one}) for j, value in enumerate(x)]
        image = evaluator.evaluate_duals(instance.forward)
        r = [y - entry.value for y, entry in zip(evaluator.evaluate_values(instance.y_delta), image, strict=True)]
        self.rows = [entry.partials for entry in image]
        self.columns: list[Row] = [{} for _ in x]
        for i, row in enumerate(self.rows):
            for j, entry in row.items():
                self.columns[j][i] = entry
        self.residual = self.Y.compute_norm(r)
        self.target_decrease = (1 - evaluator.evaluate_values(instance.sigma)[0] ** 2) * self.residual**2
        diagonal = self.X.is_euclidean and self.Y.is_euclidean and max(map(len, self.rows)) <= 1
        solution = (
            self._solve_diagonal(self._apply_adjoint(r))
            if diagonal
            else self._solve_lanczos(self._apply_adjoint(r), accuracy)
        )
        if solution is None:
            raise OutsideDomainError("no alpha meets the forcing rule at the centre")
        self.alpha, self.h = solution

    def _apply_adjoint(self, vector: Vector) -> Vector:
        return self.X.solve_gram(self.evaluator.multiply_sparse(self.columns, self.Y.apply_gram(vector)))

    def _solve_diagonal(self, right: Vector) -> tuple[Real, Vector] | None:
        squares = [self.mp.fsum(column.values(), squared=True) for column in self.columns]
        return self._find_root(
            squares, right, lambda alpha: [b / (d + alpha) for d, b in zip(squares, right, strict=True)]
        )

    def _solve_lanczos(self, right: Vector, accuracy: Real) -> tuple[Real, Vector] | None:
        dot, multiply_sparse, size = self.evaluator.dot, self.evaluator.multiply_sparse, self.X.compute_norm(right)
        self.evaluator.check_budget(2 * sum(map(len, self.rows)) * min(len(right), _TYPICAL_ITERATIONS))
        basis: list[Vector] = []
        tridiagonal, w, next_check = Tridiagonal([], [], [size]), right, 1
        while size:
            basis.append([entry / size for entry in w])
            w = self._apply_adjoint(multiply_sparse(self.rows, basis[-1]))
            tridiagonal.diagonal.append(dot(basis[-1], self.X.apply_gram(w)))
            w = self._orthogonalize_vector(self._orthogonalize_vector(w, basis[-2:]), basis)
            size = self.X.compute_norm(w) if len(basis) < len(right) else 0
            if len(basis) >= next_check or size <= accuracy * tridiagonal.diagonal[-1]:
                next_check = len(basis) + 1 + len(basis) // 6
                solution = self._find_root(tridiagonal.diagonal, tridiagonal.right, tridiagonal.solve)
                # The defect of the normal equation, over alpha, bounds the error of h.
                if solution and size * abs(solution[1][-1]) <= accuracy * solution[0] * self.mp.norm(solution[1]):
                    return solution[0], [dot(solution[1], row) for row in zip(*basis, strict=True)]
            tridiagonal.off_diagonal.append(size)
            tridiagonal.right.append(self.mp.zero)
        return None

    def _orthogonalize_vector(self, w: Vector, basis: Sequence[Vector]) -> Vector:
        dot, gram_product = self.evaluator.dot, self.X.apply_gram(w)
        coefficients = [dot(v, gram_product) for v in basis]
        return [entry - dot(coefficients, row) for entry, row in zip(w, zip(*basis, strict=True), strict=True)]

    def _find_root(
        self, diagonal: Vector, right: Vector, solve: Callable[[Real], Vector]
    ) -> tuple[Real, Vector] | None:
        mp, dot = self.mp, self.evaluator.dot

        def compute_excess(alpha: Real) -> Real:
            """|r - T h|^2 - sigma^2 |r|^2, in units of (1 - sigma^2) |r|^2. It rises with alpha."""
            y = solve(alpha)
            return 1 - (dot(right, y) + alpha * dot(y, y)) / self.target_decrease

        if not any(right):
            return None
        # Below `low` lies only rounding error, and at `high` the excess is positive.
        low, high = mp.ldexp(max(diagonal), 16 - mp.prec), 4 * dot(right, right) / self.target_decrease
        if compute_excess(low) >= 0:
            return None
        while high > 1.1 * low:
            midpoint = mp.sqrt(low * high)
            low, high = (midpoint, high) if compute_excess(midpoint) < 0 else (low, midpoint)
        bracket, tolerance = (0.99, 1.11), mp.ldexp(1, 16 - mp.prec)
        alpha = low * mp.findroot(
            lambda t: compute_excess(low * t), bracket, solver="pegasus", tol=tolerance, verify=False
        )
        return alpha, solve(alpha)
