"""Verified solves with a sparse H-matrix of limbs."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from certlm.core.arithmetic.limbs.blocks import (
    LIMB_BITS,
    Block,
    Floats,
    add_blocks,
    create_error_block,
    get_limb_count,
    round_up,
)
from certlm.core.arithmetic.limbs.matrices import MAX_SPARSE_TERMS, SparseBlockMatrix
from certlm.core.arithmetic.limbs.refinement import refine_block_solution
from certlm.core.arithmetic.limbs.vector import USES_LIMBS, LimbVector, to_block, use_limbs
from certlm.errors import UndecidedError

if TYPE_CHECKING:
    from certlm.core.arithmetic.linear_solvers import SparsityPattern

_MAX_MATRIX_EXPONENT = 8  # in limbs, so that the factorization neither overflows nor underflows
_MAX_FLOAT = 2.0**400


def create_block_matrix(pattern: SparsityPattern, entries: Block) -> SparseBlockMatrix:
    matrix = SparseBlockMatrix(entries, pattern.columns, np.append(pattern.starts, entries.size), pattern.size)
    if matrix.term_count > MAX_SPARSE_TERMS:  # its sums of limb products could overflow int64
        raise UndecidedError(f"a row of the matrix has {matrix.term_count} entries; limbs allow {MAX_SPARSE_TERMS}")
    return matrix


class HMatrixSystem:
    """A matrix S whose comparison matrix C has C v >= image > 0 for some v > 0, so that |S^-1| image <= v."""

    def __init__(self, pattern: SparsityPattern, entries: Block) -> None:
        if abs(entries.exponent) > _MAX_MATRIX_EXPONENT:
            raise UndecidedError("the entries of the matrix are out of range for binary64")
        self.pattern, on_diagonal = pattern, pattern.rows == pattern.columns
        self.matrix = create_block_matrix(pattern, entries)
        diagonal = entries.select(np.flatnonzero(on_diagonal)).lower_magnitudes
        off_diagonal = np.where(on_diagonal, 0, entries.upper_magnitudes)
        self.unit = 2.0 ** (LIMB_BITS * entries.exponent)
        floats = entries.approximation * self.unit
        comparison = np.where(on_diagonal, 1, -1) * np.abs(floats)
        self.v = pattern.factorize_cached(comparison).solve(np.full(pattern.size, self.unit))
        if not ((self.v > 0) & (self.v < _MAX_FLOAT)).all():
            raise UndecidedError("not proved to be an H-matrix")
        couplings = round_up(self.matrix.arrange_entries(off_diagonal) @ self.v, self.matrix.term_count)
        self.image: Floats = (diagonal * self.v * (1 - 2.0**-49) - couplings) * (1 - 2.0**-49)
        if not (self.image > 2.0**-20).all():
            raise UndecidedError("not proved to be an H-matrix")
        self.factors = pattern.factorize_cached(floats)

    def solve(self, right: Block) -> Block:
        if right.is_zero:
            return right
        solution, residual = refine_block_solution(self.matrix, self.factors.solve, right)
        if residual.is_zero:
            return solution
        max_ratio = round_up((residual.upper_magnitudes / self.image).max())
        error = create_error_block(round_up(self.v * max_ratio), residual.exponent - self.matrix.entries.exponent)
        return add_blocks(solution, error, get_limb_count())

    def transpose(self) -> HMatrixSystem:
        (pattern, order), entries = self.pattern.transposed_pattern, self.matrix.entries
        mirrored = entries.select(order)
        is_symmetric = (
            np.array_equal(pattern.columns, self.pattern.columns)
            and np.array_equal(pattern.rows, self.pattern.rows)
            and np.array_equal(mirrored.limbs, entries.limbs)
            and (entries.radii is None or np.array_equal(mirrored.radii, entries.radii))  # type: ignore[arg-type]
        )
        return self if is_symmetric else HMatrixSystem(pattern, mirrored)


class LimbSolver:
    """A VerifiedSolver. Everything but a solve in limb arithmetic goes to the solver that `create_fallback` returns."""

    def __init__(self, pattern: SparsityPattern, entries: Block, create_fallback: Callable[[], Any]) -> None:
        self._system, self._create_fallback = HMatrixSystem(pattern, entries), create_fallback

    @cached_property
    def _transposed_system(self) -> HMatrixSystem:
        return self._system.transpose()

    @cached_property
    def _fallback(self) -> Any:
        with use_limbs(False):
            return self._create_fallback()

    def solve(self, right: Any, transposed: bool = False) -> Any:
        if not USES_LIMBS.get() or (block := to_block(right)) is None:
            return self._fallback.solve(right, transposed)
        return LimbVector((self._transposed_system if transposed else self._system).solve(block))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fallback, name)
