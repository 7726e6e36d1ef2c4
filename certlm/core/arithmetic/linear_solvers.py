"""Verified solutions of square linear systems. Constructing a solver proves every enclosed matrix invertible."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from flint import arb, ctx
lazy from scipy.linalg import lapack
lazy from scipy.sparse import csc_array, csr_array
lazy from scipy.sparse.linalg import splu

from certlm import limits
from certlm.core.arithmetic.limbs.refinement import refine_block_solution
from certlm.core.arithmetic.limbs.solver import LimbSolver, create_block_matrix
from certlm.core.arithmetic.limbs.vector import LimbVector, get_active_block, should_use_limbs
from certlm.core.arithmetic.matrix import BallMatrix, invert_verified, is_positive_definite, to_object_array
from certlm.core.arithmetic.singular_values import ENTRY_BITS, SingularValueBound, bound_min_singular_value
from certlm.core.arithmetic.vector import (
    UNIT,
    ZERO,
    Array,
    BallVector,
    Indices,
    bound_max_abs,
    compare_elements,
    create_ball_vector,
    create_filled_vector,
    from_element_array,
    get_radii,
    is_all_finite,
    is_all_positive,
    map_elements,
    replace_elements,
    sqrt_nonnegative,
    sum_segments,
    to_balls,
    to_element_array,
    to_floats,
    to_list,
)
from certlm.errors import UndecidedError

# The steps of a version 1 certificate were accepted with the dense inverse, whose enclosures are narrower.
PREFERS_DENSE_INVERSE = ContextVar("PREFERS_DENSE_INVERSE", default=False)
_DENSE_COST_RATIO = 2500  # the solves at one state cost as much per stored entry as this many products in an inverse
_MAX_CACHED_BOUNDS = 4096


class SparsityPattern:
    """The distinct (row, column) indices of a square matrix, in row-major order, including the diagonal."""

    def __init__(self, size: int, rows: Indices, columns: Indices) -> None:
        self.size, self.rows, self.columns = size, rows, columns
        self.starts = np.searchsorted(rows, np.arange(size))
        self.bandwidth = int(np.abs(rows - columns).max())
        self._cached_factors: list[tuple[Array, Any]] = []
        self.singular_value_bounds: dict[bytes, SingularValueBound] = {}  # by the SHA-256 hash of the integer entries

    def multiply_vector(self, values: BallVector, vector: BallVector) -> BallVector:
        return sum_segments(values * vector[self.columns], self.starts)

    def get_band(self, values: BallVector, offset: int) -> BallVector:
        """Entry (i, i + offset) of each row i."""
        in_band = self.columns - self.rows == offset
        return replace_elements(create_filled_vector(self.size), self.rows[in_band], values[in_band])

    def to_dense(self, values: BallVector, zero: Any) -> Array:
        result = np.full((self.size, self.size), zero)
        result[self.rows, self.columns] = to_element_array(values)
        return result

    @cached_property
    def transposed_pattern(self) -> tuple[SparsityPattern, Indices]:
        """The pattern of the transpose, and the permutation of the values."""
        order = np.lexsort((self.rows, self.columns))
        return SparsityPattern(self.size, self.columns[order], self.rows[order]), order

    def factorize_approximately(self, values: BallVector) -> Any:
        """A binary64 factorization. No proof depends on its accuracy."""
        try:
            matrix = csc_array((to_floats(values), (self.rows, self.columns)), shape=(self.size, self.size))
            return splu(matrix, permc_spec="MMD_AT_PLUS_A")
        except RuntimeError:
            raise UndecidedError("the matrix of a solve is singular in binary64") from None

    def factorize_cached(self, floats: Array) -> Any:
        """Like `factorize_approximately`. The search, the centre and the ball of one state share the result."""
        tolerance = np.abs(floats) * 2.0**-49
        for cached_floats, factors in self._cached_factors:
            if (np.abs(floats - cached_floats) <= tolerance).all():
                return factors
        is_tridiagonal = self.bandwidth == 1 and len(floats) == 3 * self.size - 2 and self.size > 2
        factors = TridiagonalFactors(floats) if is_tridiagonal else self.factorize_approximately(floats)
        self._cached_factors = [(floats, factors), *self._cached_factors[:1]]
        return factors


class TridiagonalFactors:
    """LAPACK's binary64 factorization of a full tridiagonal pattern, with the `solve` method of SuperLU."""

    def __init__(self, floats: Array) -> None:
        lower, diagonal, upper = floats[2::3], floats[0::3], floats[1::3]
        *self._factors, status = lapack.dpttrf(diagonal, upper)  # whose solves take half the time
        self._is_definite = status == 0 and np.array_equal(lower, upper)
        if not self._is_definite:
            *self._factors, status = lapack.dgttrf(lower, diagonal, upper)
        if status:
            raise UndecidedError("the matrix of a solve is singular in binary64")

    def solve(self, right: Array, trans: str = "N") -> Any:
        if self._is_definite:
            return lapack.dpttrs(*self._factors, right)[0]
        return lapack.dgttrs(*self._factors, right, trans)[0]


class VerifiedSolver(Protocol):
    def solve(self, right: BallVector, transposed: bool = False) -> BallVector: ...

    def is_positive_definite(self) -> bool:
        """Whether a matrix that is known to be symmetric is proved positive definite."""

    def bound_inverse_diagonal(self) -> BallVector:
        """Balls whose upper endpoints bound the diagonal of the inverse of a positive definite matrix."""


def create_verified_solver(pattern: SparsityPattern, values: BallVector) -> VerifiedSolver:
    if should_use_limbs(pattern.size) and (block := get_active_block(values)):
        with suppress(UndecidedError):
            return LimbSolver(pattern, block, lambda: create_verified_solver(pattern, to_element_array(values)))
    for method in _select_methods(pattern, values):
        with suppress(UndecidedError):
            return method(pattern, values)
    raise UndecidedError(
        "the matrix of a solve is not proved invertible"
        + f" (past {limits.DENSE_SOLVE} rows its condition number must be below about 1e10)"
        * (pattern.size > limits.DENSE_SOLVE)
    )


def overestimates_boxes(solver: VerifiedSolver) -> bool:
    """Whether its image of a box is far wider than |S^-1| times the box."""
    if isinstance(solver, TridiagonalSolver):
        return not (is_all_positive(solver.pivots) or is_all_positive(-solver.pivots))
    return isinstance(solver, SingularValueSolver)


def bound_inverse_scales(
    solver: VerifiedSolver, pattern: SparsityPattern, values: BallVector
) -> tuple[BallVector, BallVector]:
    """Positive l and r such that diag(l)^(-1/2) S^-1 diag(r)^(-1/2) has a 2-norm of at most 1."""
    if isinstance(solver, TridiagonalSolver) and overestimates_boxes(solver):
        with suppress(UndecidedError):  # elimination overestimates the inverse of an indefinite matrix
            solver = SingularValueSolver(pattern, values)
    if isinstance(solver, SingularValueSolver):
        columns, rows, inverse = solver.column_scales, solver.row_scales, 1 / solver.min_singular_value
        return columns * columns * inverse, rows * rows * inverse
    box = create_filled_vector(pattern.size, UNIT)  # its image has the absolute row sums of the inverse
    return map_elements(arb.abs_upper, solver.solve(box)), map_elements(arb.abs_upper, solver.solve(box, True))


def _is_small_and_dense(pattern: SparsityPattern) -> bool:
    """Whether the inverse is cheaper than iterative refinement, even for an H-matrix."""
    return pattern.size**3 < _DENSE_COST_RATIO // 10 * len(pattern.rows)


def _select_methods(
    pattern: SparsityPattern, values: BallVector
) -> Iterator[Callable[[SparsityPattern, BallVector], VerifiedSolver]]:
    if pattern.size > limits.DENSE_SOLVE and get_active_block(values):  # LimbSolver's H-matrix test has failed
        yield SingularValueSolver
        yield TridiagonalSolver if pattern.bandwidth <= 1 else HMatrixSolver
        return
    if pattern.bandwidth <= 1:
        yield TridiagonalSolver
    if pattern.size > 32 and (PREFERS_DENSE_INVERSE.get() or not _is_small_and_dense(pattern)):
        yield HMatrixSolver
    if pattern.size > limits.DENSE_SOLVE or (
        pattern.size**3 > _DENSE_COST_RATIO * len(values)
        and not PREFERS_DENSE_INVERSE.get()
        and bound_max_abs(get_radii(values)) * 2**24 < bound_max_abs(values)  # a norm bound overestimates wide balls
    ):
        yield SingularValueSolver
    if pattern.size <= limits.DENSE_SOLVE:
        yield DenseInverseSolver


def _compute_pivots(diagonal: BallVector, couplings: BallVector) -> BallVector:
    pivots = [diagonal[0]]
    for entry, coupling in zip(to_list(diagonal[1:]), to_list(couplings), strict=True):
        pivots.append(entry - coupling / pivots[-1])
    return create_ball_vector(pivots)


def _substitute_bidiagonal(right: BallVector, factors: BallVector) -> BallVector:
    previous = right[0]
    remaining = [
        previous := entry - factor * previous
        for entry, factor in zip(to_list(right[1:]), to_list(factors), strict=True)
    ]
    return create_ball_vector([right[0], *remaining])


class TridiagonalSolver:
    """Elimination in balls. Each recurrence has one term, so radii grow only as errors do."""

    def __init__(self, pattern: SparsityPattern, values: BallVector) -> None:
        subdiagonal, self.diagonal, superdiagonal = (pattern.get_band(values, offset) for offset in (-1, 0, 1))
        self.couplings = subdiagonal[1:] * superdiagonal[:-1]
        self.pivots = _compute_pivots(self.diagonal, self.couplings)
        if not compare_elements(np.not_equal, self.pivots).all():
            raise UndecidedError("a pivot may be zero")
        self.factors = subdiagonal[1:] / self.pivots[:-1], superdiagonal[:-1] / self.pivots[:-1]

    def solve(self, right: BallVector, transposed: bool = False) -> BallVector:
        lower, upper = self.factors[::-1] if transposed else self.factors
        scaled = _substitute_bidiagonal(right, lower) / self.pivots
        return _substitute_bidiagonal(scaled[::-1], upper[::-1])[::-1]  # type: ignore[no-any-return]

    def is_positive_definite(self) -> bool:
        return is_all_positive(self.pivots)

    def bound_inverse_diagonal(self) -> BallVector:
        reverse_pivots: BallVector = _compute_pivots(self.diagonal[::-1], self.couplings[::-1])[::-1]
        return map_elements(arb(1).__truediv__, reverse_pivots + self.pivots - self.diagonal)


def _to_scaled_floats(values: BallVector, scale: arb) -> Array:
    return to_floats(values * (1 / scale).mid())


def _refine_solution(
    pattern: SparsityPattern, values: BallVector, right: BallVector, solve_floats: Callable[[Array], Array], scale: arb
) -> tuple[BallVector, BallVector]:
    """An approximate solution and an enclosure of its residual. `solve_floats` approximates (matrix / scale)^-1."""
    solution, residual, size = create_filled_vector(len(right)), right, bound_max_abs(right)
    noise = (size * arb((1, -ctx.prec))).max(bound_max_abs(get_radii(right[:: 1 + len(right) // 256])))
    while size > 4 * noise:
        scaled = np.nan_to_num(_to_scaled_floats(residual, size))
        max_scaled = float(np.abs(scaled).max())
        if not size * max_scaled > 4 * noise or (residual is not right and max_scaled > 1 / 16):
            break
        correction = to_balls(np.nan_to_num(solve_floats(scaled))) * (size / scale).mid()
        solution, residual = solution + correction, residual - pattern.multiply_vector(values, correction)
        size, noise = (size * max_scaled).mid(), noise.max(residual[len(right) // 2].rad())
    return solution, residual


class HMatrixSolver:
    """An H-matrix S: its comparison matrix C has C v > 0 for some v > 0, and then |S^-1| C v <= v."""

    def __init__(self, pattern: SparsityPattern, values: BallVector) -> None:
        self.pattern, self.values = pattern, values
        self.on_diagonal = pattern.rows == pattern.columns
        diagonal = map_elements(arb.abs_lower, values[self.on_diagonal])
        comparison = replace_elements(-map_elements(arb.abs_upper, values), self.on_diagonal, diagonal)
        self.scale = bound_max_abs(values[self.on_diagonal])
        comparison_factors = pattern.factorize_approximately(_to_scaled_floats(comparison, self.scale))
        self.v: BallVector = to_balls(comparison_factors.solve(np.ones(pattern.size)))
        self.image = pattern.multiply_vector(comparison, self.v)
        if not (is_all_positive(self.v) and is_all_positive(self.image) and is_all_finite(self.v)):
            raise UndecidedError("not proved to be an H-matrix")
        self.factors = pattern.factorize_approximately(_to_scaled_floats(values, self.scale))

    @cached_property
    def transposed_solver(self) -> HMatrixSolver:
        pattern, order = self.pattern.transposed_pattern
        if np.array_equal((pattern.rows, pattern.columns), (self.pattern.rows, self.pattern.columns)) and np.all(
            compare_elements(np.equal, self.values[order], self.values) | self.on_diagonal  # only exact balls are equal
        ):
            return self
        return HMatrixSolver(pattern, self.values[order])

    def solve(self, right: BallVector, transposed: bool = False) -> BallVector:
        if transposed:
            return self.transposed_solver.solve(right)
        solution, residual = _refine_solution(self.pattern, self.values, right, self.factors.solve, self.scale)
        return solution + self.v * (UNIT * bound_max_abs(residual / self.image))

    def is_positive_definite(self) -> bool:
        return is_all_positive(self.values[self.on_diagonal])

    def bound_inverse_diagonal(self) -> BallVector:
        return self.v / self.image


class SingularValueSolver:
    """Any sparse matrix S, through a lower bound on the singular values of R S C, with diagonal scalings R and C."""

    def __init__(self, pattern: SparsityPattern, values: BallVector) -> None:
        if not (is_all_finite(values) and (scale := bound_max_abs(values)) > 0):
            raise UndecidedError("the matrix is zero or not finite")
        factor = (1 / scale).mid()
        integers, row_exponents, column_exponents = _equilibrate_matrix(pattern, to_floats(values * factor))
        self.column_scales: BallVector = to_balls(np.ldexp(1.0, column_exponents))
        self.row_scales: BallVector = to_balls(np.ldexp(1.0, row_exponents)) * (factor * 2**ENTRY_BITS)
        self.pattern, self.values = (
            pattern,
            values * self.row_scales[pattern.rows] * self.column_scales[pattern.columns],
        )
        self.factors = pattern.factorize_cached(integers.astype(float))
        self._block_matrices: dict[bool, Any] = {}  # by `transposed`
        bound = self._bound_integer_matrix(integers)
        max_entry_count = max(int(np.bincount(indices).max()) for indices in (pattern.rows, pattern.columns))
        perturbation = bound_max_abs(self.values - to_balls(integers.astype(float))) * max_entry_count
        self.min_singular_value = (bound.lower - perturbation).lower()
        if not self.min_singular_value > 0:
            raise UndecidedError("the enclosure of the matrix is wider than its smallest singular value")
        self.is_definite = bound.is_positive_definite and np.array_equal(row_exponents, column_exponents)

    def _bound_integer_matrix(self, integers: Array) -> SingularValueBound:
        """Cached, since the centre of a state and its ball round to the same integers, at every precision."""
        pattern, key = self.pattern, hashlib.sha256(integers.tobytes()).digest()
        if key not in (bounds := pattern.singular_value_bounds):
            if len(bounds) >= _MAX_CACHED_BOUNDS:
                bounds.clear()
            matrix = csr_array((integers, (pattern.rows, pattern.columns)), shape=(pattern.size, pattern.size))
            bounds[key] = bound_min_singular_value(matrix, _estimate_min_singular_value(self.factors, pattern.size))
        return bounds[key]

    @cached_property
    def transposed_matrix(self) -> tuple[SparsityPattern, BallVector]:
        pattern, order = self.pattern.transposed_pattern
        return pattern, self.values[order]

    def solve(self, right: BallVector, transposed: bool = False) -> BallVector:
        pattern, values = self.transposed_matrix if transposed else (self.pattern, self.values)
        before, after = (self.column_scales, self.row_scales) if transposed else (self.row_scales, self.column_scales)
        solve_floats = partial(self.factors.solve, trans="T" if transposed else "N")
        solution: BallVector
        residual: BallVector
        if (block := get_active_block(scaled := right * before)) and (entries := get_active_block(values)):
            if transposed not in self._block_matrices:
                self._block_matrices[transposed] = create_block_matrix(pattern, entries)
            solution, residual = map(
                LimbVector, refine_block_solution(self._block_matrices[transposed], solve_floats, block)
            )
        else:
            solution, residual = _refine_solution(pattern, values, scaled, solve_floats, arb(1))
        error = sqrt_nonnegative(residual @ residual) / self.min_singular_value
        return (solution + UNIT * error) * after

    def is_positive_definite(self) -> bool:
        return self.is_definite

    def bound_inverse_diagonal(self) -> BallVector:
        return self.row_scales * self.column_scales / self.min_singular_value


def _equilibrate_matrix(pattern: SparsityPattern, floats: Array) -> tuple[Array, Array, Array]:
    """Integer entries of at most ENTRY_BITS bits, and the binary exponents that scale the rows and the columns."""
    rows, columns = pattern.rows, pattern.columns
    mirrored = csr_array((floats, (columns, rows)), shape=(pattern.size, pattern.size))[rows, columns]
    floats = np.where(np.abs(floats - mirrored) <= 2.0**-46 * np.abs(floats), (floats + mirrored) / 2, floats)
    exponents = np.where(floats == 0, -4096, np.frexp(floats)[1])
    scalings = np.zeros((2, pattern.size), int)
    for iteration in range(12):  # Ruiz's iteration, which halves the exponent of each row's and each column's maximum
        scaled, maxima = exponents + scalings[0][rows] + scalings[1][columns], np.full(scalings.shape, -4096)
        np.maximum.at(maxima[0], rows, scaled)
        np.maximum.at(maxima[1], columns, scaled)
        if not (steps := -maxima // 2).any():
            break
        if iteration == 0 and not np.array_equal(*maxima):  # rows or columns in different units: normalize those first
            steps = np.where(np.arange(2)[:, None] == maxima.std(axis=1).argmax(), -maxima, 0)
        scalings = np.clip(scalings + steps, -900, 900)
    scaled_floats = np.clip(np.ldexp(floats, scalings[0][rows] + scalings[1][columns]), -1, 1)
    return np.rint(np.ldexp(scaled_floats, ENTRY_BITS)).astype(np.int64), scalings[0], scalings[1]


def _estimate_min_singular_value(factors: Any, size: int) -> float:
    """Inverse iteration."""
    vector = np.random.default_rng(0).standard_normal(size)
    with np.errstate(all="ignore"):
        for mode in "NT" * 5:
            vector = factors.solve(vector / np.linalg.norm(vector), mode)
        return float(np.nan_to_num(1 / np.linalg.norm(vector)))


class DenseInverseSolver:
    """Any small matrix, through an enclosure of its inverse."""

    def __init__(self, pattern: SparsityPattern, values: BallVector) -> None:
        self.dense_matrix = pattern.to_dense(values, ZERO)
        if (matrix := invert_verified(self.dense_matrix)) is None:
            raise UndecidedError("not proved invertible")
        self.inverse = BallMatrix(matrix)

    def solve(self, right: BallVector, transposed: bool = False) -> BallVector:
        return self.inverse.multiply_vector(right, transposed)

    def is_positive_definite(self) -> bool:
        return is_positive_definite(self.dense_matrix)

    def bound_inverse_diagonal(self) -> BallVector:
        return from_element_array(to_object_array(self.inverse.matrix).diagonal())
