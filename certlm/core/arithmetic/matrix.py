"""Dense matrices of balls."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add, mul
from typing import Any

import numpy as np
from flint import arb, arb_mat

from certlm.core.arithmetic.limbs.bilinear import MAX_INNER_SIZE, multiply_block_matrices
from certlm.core.arithmetic.limbs.blocks import Block, get_limb_count, get_required_bits, sum_blocks
from certlm.core.arithmetic.limbs.conversion import convert_balls
from certlm.core.arithmetic.limbs.dense_matrices import MAX_DENSE_TERMS, DenseBlockMatrix
from certlm.core.arithmetic.limbs.vector import USES_LIMBS, get_active_block, to_block, wrap_block
from certlm.core.arithmetic.vector import (
    Array,
    BallVector,
    create_ball_vector,
    create_object_array,
    to_element_array,
    to_list,
)

_MIN_LIMB_ENTRIES = 10_000
_MAX_STORED_PRODUCTS = 24


def to_column_matrix(vector: BallVector) -> arb_mat:
    return arb_mat(len(vector), 1, to_list(vector))


def stack_rows(rows: Sequence[BallVector], column_count: int = 0) -> arb_mat:
    return arb_mat([to_list(row) for row in rows]) if rows else arb_mat(0, column_count)


def to_arb_mat(array: Array) -> arb_mat:
    return arb_mat(array.shape[0], array.shape[1], array.ravel().tolist())


def to_object_array(matrix: Any) -> Array:
    return create_object_array(matrix.entries()).reshape(matrix.nrows(), matrix.ncols())


class BallMatrix:
    """A FLINT matrix with its cached transpose, for products with vectors."""

    def __init__(self, matrix: arb_mat) -> None:
        self.matrix = matrix

    @cached_property
    def transposed(self) -> arb_mat:
        return self.matrix.transpose()

    def multiply_vector(self, vector: BallVector, transposed: bool = False) -> BallVector:
        product = (self.transposed if transposed else self.matrix) * to_column_matrix(vector)
        return create_ball_vector(product.entries())

    def multiply_state(self, vector: BallVector, transposed: bool = False) -> BallVector:
        """`multiply_vector` for a vector that depends on the state alone."""
        return self.multiply_vector(vector, transposed)

    def multiply_by_transpose(self, other: BallMatrix) -> arb_mat:
        return self.matrix * other.transposed


class LazyMatrix(BallMatrix):
    """A matrix that is converted on first use, to FLINT or to a block of its entries."""

    def __init__(self, create_flint_matrix: Callable[[], arb_mat], create_entries: Callable[[], BallVector]) -> None:
        self._create_flint_matrix, self._create_entries = create_flint_matrix, create_entries

    @cached_property
    def matrix(self) -> arb_mat:  # type: ignore[override]
        return self._create_flint_matrix()

    @cached_property
    def block(self) -> Block | None:
        return get_active_block(self._create_entries())


class LimbMatrix(LazyMatrix):
    """A matrix whose products with vectors run in limbs."""

    def __init__(self, limbs: DenseBlockMatrix, source: LazyMatrix) -> None:
        super().__init__(lambda: source.matrix, source._create_entries)
        self._limbs = limbs
        # By `transposed`: the exact arguments since the last state, that state included, with their images.
        self._products: dict[bool, list[tuple[Block, Block]]] = {}

    @staticmethod
    def is_suitable(entry_count: int, row_count: int) -> bool:
        max_side = max(row_count, entry_count // row_count)
        return USES_LIMBS.get() and entry_count >= _MIN_LIMB_ENTRIES and max_side <= MAX_DENSE_TERMS

    def multiply_vector(self, vector: BallVector, transposed: bool = False) -> BallVector:
        if not USES_LIMBS.get() or (block := to_block(vector)) is None:
            return super().multiply_vector(vector, transposed)
        image = self._multiply_block(block, transposed)
        if block.radii is None and 0 < len(products := self._products.get(transposed, [])) < _MAX_STORED_PRODUCTS:
            products.append((block, image))
        return wrap_block(image)  # type: ignore[no-any-return]

    def multiply_state(self, vector: BallVector, transposed: bool = False) -> BallVector:
        """The next centre is the last one plus the parts of the step, whose images are known."""
        if (block := get_active_block(vector)) is None or block.radii is not None:
            return self.multiply_vector(vector, transposed)
        products, limb_count = self._products.get(transposed, []), get_limb_count() + 1
        terms = [block.negate(), *(argument for argument, _ in products)]
        if products and sum_blocks(terms, block.size, limb_count).is_zero:
            image = sum_blocks([image for _, image in products], products[0][1].size, limb_count)
        else:
            image = self._multiply_block(block, transposed)
        self._products[transposed] = [(block, image)]
        return wrap_block(image)  # type: ignore[no-any-return]

    def _multiply_block(self, block: Block, transposed: bool) -> Block:
        matrix = self._limbs.transposed if transposed else self._limbs
        return matrix.multiply_adaptively(block, get_limb_count(), get_required_bits())


class RowListMatrix(BallMatrix):
    """A few long rows, each in its own storage and with its own scale."""

    def __init__(self, rows: Sequence[BallVector]) -> None:
        self.rows = rows

    @cached_property
    def matrix(self) -> arb_mat:  # type: ignore[override]
        return stack_rows(self.rows)

    def multiply_vector(self, vector: BallVector, transposed: bool = False) -> BallVector:
        if transposed:
            return reduce(add, map(mul, self.rows, vector, strict=True))  # type: ignore[no-any-return]
        return create_ball_vector(row @ vector for row in self.rows)

    def multiply_by_transpose(self, other: BallMatrix) -> arb_mat:
        if not isinstance(other, RowListMatrix):
            return super().multiply_by_transpose(other)
        return stack_rows([other.multiply_vector(row) for row in self.rows])


def create_matrix(entries: BallVector, row_count: int) -> BallMatrix:
    """The matrix with these entries, row by row."""

    def create_flint_matrix() -> arb_mat:
        return to_arb_mat(to_element_array(entries).reshape(row_count, -1))

    if (block := get_active_block(entries)) is None:
        return BallMatrix(create_flint_matrix())
    matrix, is_large = LazyMatrix(create_flint_matrix, lambda: entries), LimbMatrix.is_suitable(len(entries), row_count)
    return LimbMatrix(DenseBlockMatrix(block, row_count), matrix) if is_large else matrix


def multiply_matrices(left: BallMatrix, right: BallMatrix, inner_size: int) -> BallVector:
    """The entries of the product, row by row."""
    blocks = [matrix.block if isinstance(matrix, LazyMatrix) else None for matrix in (left, right)]
    if USES_LIMBS.get() and any(blocks) and inner_size <= MAX_INNER_SIZE:
        first, second = (
            block or convert_balls(matrix.matrix.entries(), get_limb_count())
            for block, matrix in zip(blocks, (left, right), strict=True)
        )
        if first and second:
            return wrap_block(multiply_block_matrices(first, second, inner_size))  # type: ignore[no-any-return]
    return create_ball_vector((left.matrix * right.matrix).entries())


def create_matrix_from_rows(rows: Sequence[BallVector], column_count: int) -> BallMatrix:
    return RowListMatrix(rows) if any(map(get_active_block, rows)) else BallMatrix(stack_rows(rows, column_count))


def solve_verified(matrix: arb_mat, right: arb_mat) -> arb_mat | None:
    """An enclosure of matrix^-1 right, or None where the matrix is not proved invertible."""
    if not all(map(arb.is_finite, matrix.entries())):
        return None
    # Plain elimination is faster, but its radii grow exponentially with the size.
    solution = matrix.solve(right, nonstop=True, algorithm="lu" if matrix.nrows() <= 13 else "precond")
    return solution if all(map(arb.is_finite, solution.entries())) else None


def invert_verified(array: Array) -> arb_mat | None:
    return solve_verified(to_arb_mat(array), to_arb_mat(np.eye(len(array))))


def is_positive_definite(array: Array) -> bool:
    """Whether every symmetric matrix in a square array of balls is proved positive definite."""
    if len(array) == 1:
        return bool(array[0, 0] > 0)
    half = len(array) // 2
    leading_block, coupling = array[:half, :half], to_arb_mat(array[:half, half:])
    quotient = solve_verified(to_arb_mat(leading_block), coupling) if is_positive_definite(leading_block) else None
    return quotient is not None and is_positive_definite(
        array[half:, half:] - to_object_array(coupling.transpose() * quotient)
    )
