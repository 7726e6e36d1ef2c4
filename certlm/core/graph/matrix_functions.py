"""Products, inverses and exponentials of dense matrices, which are stored row by row."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
from flint import arb_mat, ctx, fmpq_mat
lazy from scipy.linalg import expm

from certlm import limits
from certlm.core.arithmetic.matrix import multiply_matrices, solve_verified, to_object_array
from certlm.core.arithmetic.matrix_exponential import compute_exponential_stages
from certlm.core.arithmetic.vector import Array, create_ball_vector, is_all_finite
from certlm.core.graph.elementwise import Negate
from certlm.core.graph.indexing import Concatenate, gather_elements
from certlm.core.graph.linear import CachedMatrix, MatrixProduct
from certlm.core.graph.node import Arithmetic, Node
from certlm.core.graph.primitive import Field, Precedence, PrintFormat
from certlm.errors import InputError, NotRationalError, OutsideDomainError, UndecidedError
from certlm.memory import reserve_balls


def transpose_matrix(matrix: Node, row_count: int) -> Node:
    return gather_elements(matrix, np.arange(matrix.size).reshape(row_count, -1).T.ravel())


class MatrixMultiply(Node):
    """The product of a matrix with `inner_size` columns and a matrix with `inner_size` rows."""

    fingerprint_name = "MatrixMultiply"
    signatures = frozendict(matrix_multiply={"left": Field.NODE, "right": Field.NODE, "inner_size": Field.SIZE})

    def __init__(self, left: Node, right: Node, inner_size: int) -> None:
        if left.size % inner_size or right.size % inner_size:
            raise InputError(f"matrices of {left.size} and {right.size} entries cannot share {inner_size} indices")
        self.inner_size, self.shape = inner_size, (left.size // inner_size, right.size // inner_size)
        operands = CachedMatrix(left, self.shape[0]), CachedMatrix(right, inner_size)
        super().__init__(math.prod(self.shape), left, right, operands=operands)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        left, right = values
        if arithmetic is Arithmetic.BALL:
            return multiply_matrices(left, right, self.inner_size)
        if arithmetic is Arithmetic.EXACT:
            return to_object_array(fmpq_mat(left.tolist()) * fmpq_mat(right.tolist())).ravel()
        return (left @ right).ravel()

    def build_jvp(self, position: int, tangent: Node) -> Node:
        left, right = self.inputs
        return MatrixMultiply(*((left, tangent) if position else (tangent, right)), self.inner_size)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        (left, right), (row_count, column_count) = self.inputs, self.shape
        if position:
            return MatrixMultiply(transpose_matrix(left, row_count), cotangent, row_count)
        return MatrixMultiply(cotangent, transpose_matrix(right, self.inner_size), column_count)

    def expand_rows(self) -> Node:
        """The same product, with one node for each row."""
        left, right = self.inputs
        rows = np.arange(left.size).reshape(-1, self.inner_size)
        return Concatenate(*(MatrixProduct(right, gather_elements(left, row), True) for row in rows))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        left, right = self.inputs
        left_shape, right_shape = [self.shape[0], self.inner_size], [self.inner_size, self.shape[1]]
        return PrintFormat(t"matrix({left}, {left_shape}) @ matrix({right}, {right_shape})", Precedence.PRODUCT)


class _MatrixFunction(Node):
    """An analytic function f of a square matrix A, or its derivative D^k f(A)[E_1, ..., E_k]."""

    def __init__(self, *matrices: Node) -> None:
        self.row_count = math.isqrt(matrices[0].size)
        if self.row_count**2 != matrices[0].size or self.row_count > limits.DENSE_SOLVE:
            raise InputError(f"inv and expm need a square matrix of up to {limits.DENSE_SOLVE} rows")
        operands = [CachedMatrix(matrix, self.row_count) for matrix in matrices]
        super().__init__(matrices[0].size, *matrices, operands=operands)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        """trace(E_0 D^k f(A)[E_1, ..., E_k]) is symmetric in all the E_i."""
        return transpose_matrix(self.build_jvp(position, transpose_matrix(cotangent, self.row_count)), self.row_count)

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"{self.tag}(matrix({self.inputs[0]}, {[self.row_count] * 2}))")


class MatrixInverse(_MatrixFunction):
    """The domain is where the matrix is invertible."""

    fingerprint_name = "MatrixInverse"
    signatures = frozendict(inv={"matrix": Field.NODE})

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.BALL:
            if (inverse := solve_verified(values[0].matrix, arb_mat(self.row_count, self.row_count, 1))) is None:
                raise UndecidedError("the argument of inv is not proved invertible")
            return create_ball_vector(inverse.entries())
        if arithmetic is Arithmetic.FLOAT:
            try:
                return np.linalg.inv(values[0]).ravel()
            except np.linalg.LinAlgError:
                raise UndecidedError("the argument of inv is singular in binary64") from None
        if self.size > limits.EXACT_ENTRIES:
            raise NotRationalError
        if (matrix := fmpq_mat(values[0].tolist())).det() == 0:
            raise OutsideDomainError("the argument of inv is singular")
        return to_object_array(matrix.inv()).ravel()

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return MatrixMultiply(MatrixMultiply(Negate(self), tangent, self.row_count), self, self.row_count)


class _ExponentialStages(Node):
    """The intermediate matrices of a derivative of the exponential, shared by the derivatives of higher order."""

    def __init__(self, is_coarse: bool, matrix: Node, *directions: Node) -> None:
        subsets = [
            _ExponentialStages(is_coarse, matrix, *(node for i, node in enumerate(directions) if mask >> i & 1))
            for mask in range(2 ** len(directions) - 1)
        ]
        matrices = [CachedMatrix(node, math.isqrt(matrix.size)) for node in (matrix, *directions)]
        super().__init__(matrix.size, matrix, *directions, operands=[*matrices, *subsets])
        self.is_coarse = is_coarse

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is not Arithmetic.BALL:
            return None
        bits = 16 + ctx.prec // 32 if self.is_coarse else ctx.prec
        reserve_balls(self.size * (2 * math.isqrt(bits) + 8), bits)
        matrix, *directions = (value.matrix for value in values[: len(self.inputs)])
        return compute_exponential_stages(matrix, directions, values[len(self.inputs) :], bits)


class _ExponentialDerivative(_MatrixFunction):
    """Derivatives of order 2 and above only bound remainders, so they are enclosed with fewer bits."""

    def __init__(self, *matrices: Node) -> None:
        super().__init__(*matrices)
        self.operands = [_ExponentialStages(len(matrices) > 2, *matrices), *self.operands]

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.EXACT:
            raise NotRationalError
        if arithmetic is Arithmetic.FLOAT:
            return _approximate_exponential_derivative(*values[1:]).ravel()
        if not is_all_finite(result := create_ball_vector(values[0].squares[-1].entries())):
            raise UndecidedError("the enclosure of expm is not finite")
        return result

    def build_jvp(self, position: int, tangent: Node) -> Node:
        kept = [node for index, node in enumerate(self.inputs) if index == 0 or index != position]
        return _ExponentialDerivative(*kept, tangent)


class MatrixExponential(_ExponentialDerivative):
    fingerprint_name = "MatrixExponential"
    signatures = frozendict(expm={"matrix": Field.NODE})


def _approximate_exponential_derivative(matrix: Array, *directions: Array) -> Array:
    """The upper right block of the exponential of a block triangular matrix."""
    size, scales = len(matrix), [np.abs(direction).max() or 1.0 for direction in directions]
    for direction, scale in zip(directions, scales, strict=True):
        coupling = np.kron(np.eye(len(matrix) // size), direction / scale)
        matrix = np.block([[matrix, coupling], [np.zeros_like(matrix), matrix]])
    if not np.isfinite(matrix).all():
        raise UndecidedError("the argument of expm overflows binary64")
    return expm(matrix)[:size, -size:] * math.prod(scales)  # type: ignore[no-any-return]
