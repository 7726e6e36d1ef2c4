"""Matrix products, convolution and linear solves."""

import math
from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np
from flint import arb_mat, arb_poly, ctx, fmpq, fmpq_mat, fmpq_poly

from certlm import limits
from certlm.core.arithmetic.limbs.bilinear import MAX_CONVOLUTION_PRODUCTS, convolve_blocks
from certlm.core.arithmetic.limbs.dense_matrices import DenseBlockMatrix, FloatEntries
from certlm.core.arithmetic.limbs.vector import USES_LIMBS, get_active_block, to_block, wrap_block
from certlm.core.arithmetic.linear_solvers import SparsityPattern, create_verified_solver
from certlm.core.arithmetic.matrix import BallMatrix, LazyMatrix, LimbMatrix, create_matrix, to_arb_mat
from certlm.core.arithmetic.vector import (
    Array,
    Indices,
    concatenate_vectors,
    create_object_array,
    to_balls,
    to_list,
)
from certlm.core.graph.constants import Constant
from certlm.core.graph.elementwise import Multiply, Negate
from certlm.core.graph.indexing import (
    Concatenate,
    Gather,
    Scatter,
    check_indices,
    gather_elements,
    reverse_elements,
    scatter_add,
)
from certlm.core.graph.node import CONSTANT, STATE, Arithmetic, Node
from certlm.core.graph.primitive import Field, Precedence, PrintFormat
from certlm.errors import InputError, NotRationalError, OutsideDomainError

SparseTerm = tuple[Node, Indices, Indices]  # values, rows and columns; a sparse matrix is a sum of terms
_MIN_FFT_SIZE = 512


def multiply_sparse(term: SparseTerm, vector: Node, size: int) -> Node:
    values, rows, columns = term
    return scatter_add(Multiply(values, gather_elements(vector, columns)), rows, size)


class CachedMatrix(Node):
    """A dense matrix converted once for all of its products."""

    def __init__(self, matrix: Node, rows: int) -> None:
        super().__init__(matrix.size, matrix, operands=() if isinstance(matrix, Constant) else None)
        self.rows = rows
        self._limb_matrix: tuple[float, DenseBlockMatrix] | None = None  # with its precision

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        matrix = self.inputs[0]
        if arithmetic is not Arithmetic.BALL:
            entries = matrix.evaluate(arithmetic) if isinstance(matrix, Constant) else values[0]
            return entries.reshape(self.rows, -1)
        if not isinstance(matrix, Constant):
            return create_matrix(values[0], self.rows)
        if not USES_LIMBS.get():  # FLINT reads the numbers as they are, with no ball object for each
            return self._exact_matrix if matrix.values.dtype == float else BallMatrix(self._get_flint_matrix())
        source = LazyMatrix(self._get_flint_matrix, lambda: to_balls(matrix.values))
        return LimbMatrix(self._get_limbs(), source) if LimbMatrix.is_suitable(matrix.size, self.rows) else source

    def _get_limbs(self) -> DenseBlockMatrix:
        if self._limb_matrix is None or self._limb_matrix[0] < ctx.prec:
            values = self.arguments[0].values
            entries = FloatEntries(values) if FloatEntries.is_suitable(values) else to_balls(values).block
            self._limb_matrix = math.inf if entries.radii is None else ctx.prec, DenseBlockMatrix(entries, self.rows)
        return self._limb_matrix[1]

    def _get_flint_matrix(self) -> arb_mat:
        values = self.arguments[0].values
        return self._exact_matrix.matrix if values.dtype == float else to_arb_mat(values.reshape(self.rows, -1))

    @cached_property
    def _exact_matrix(self) -> BallMatrix:
        """Binary64 numbers convert exactly."""
        return BallMatrix(to_arb_mat(self.arguments[0].values.reshape(self.rows, -1)))


class MatrixProduct(Node):
    """A dense matrix, stored row by row, or its transpose, times a vector."""

    fingerprint_name = "MatrixProduct"
    signatures = frozendict(matrix_product={"matrix": Field.NODE, "vector": Field.NODE, "transposed": Field.FLAG})

    def __init__(self, matrix: Node, vector: Node, transposed: bool) -> None:
        size, remainder = divmod(matrix.size, vector.size)
        if remainder or not size:
            raise InputError(f"a matrix of {matrix.size} entries cannot multiply a vector of {vector.size}")
        self.transposed, self.shape = transposed, (vector.size, size) if transposed else (size, vector.size)
        super().__init__(size, matrix, vector, operands=(CachedMatrix(matrix, self.shape[0]), vector))

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        matrix, vector = values
        if arithmetic is Arithmetic.BALL:
            return (matrix.multiply_state if self.level == STATE else matrix.multiply_vector)(vector, self.transposed)
        return vector @ matrix if self.transposed else matrix @ vector

    def build_jvp(self, position: int, tangent: Node) -> Node:
        matrix, vector = self.inputs
        return MatrixProduct(*((matrix, tangent) if position else (tangent, vector)), self.transposed)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        matrix, vector = self.inputs
        if position:
            return MatrixProduct(matrix, cotangent, not self.transposed)
        left, right = (vector, cotangent) if self.transposed else (cotangent, vector)
        rows, columns = np.divmod(np.arange(matrix.size), right.size)
        return Multiply(Gather(left, rows), Gather(right, columns))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        (matrix, vector), suffix = self.inputs, ".T" * self.transposed
        return PrintFormat(t"matrix({matrix}, {list(self.shape)}){suffix} @ {vector:ATOM}", Precedence.PRODUCT)


class Convolve(Node):
    fingerprint_name = "Convolve"
    signatures = frozendict(convolve={"left": Field.NODE, "right": Field.NODE})

    def __init__(self, left: Node, right: Node) -> None:
        super().__init__(left.size + right.size - 1, left, right)
        self.has_limb_implementation = left.size * right.size <= MAX_CONVOLUTION_PRODUCTS

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.FLOAT:
            return _convolve_floats(*values)
        if self.has_limb_implementation and any(map(get_active_block, values)):
            left, right = map(to_block, values)
            if left and right:
                return wrap_block(convolve_blocks(left, right))
        polynomial: Any = arb_poly if arithmetic is Arithmetic.BALL else fmpq_poly
        entries = create_object_array((polynomial(to_list(values[0])) * polynomial(to_list(values[1]))).coeffs())
        return concatenate_vectors(
            [arithmetic.create_vector(entries), arithmetic.create_zeros(self.size - len(entries))]
        )

    def build_jvp(self, position: int, tangent: Node) -> Node:
        return Convolve(self.inputs[1 - position], tangent)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        other = self.inputs[1 - position]
        return Gather(Convolve(reverse_elements(other), cotangent), np.arange(other.size - 1, self.size))


def _convolve_floats(left: Array, right: Array) -> Array:
    if min(len(left), len(right)) < _MIN_FFT_SIZE or not left.dtype == right.dtype == float:
        return np.convolve(left, right)
    size = len(left) + len(right) - 1
    padded_size = min(factor << ((size - 1) // factor).bit_length() for factor in (1, 3, 5))
    return np.fft.irfft(np.fft.rfft(left, padded_size) * np.fft.rfft(right, padded_size), padded_size)[:size]


class Factorization(Node):
    """A square sparse matrix factorized once for all of its solves. On balls its value is a Solver."""

    def __init__(self, size: int, terms: tuple[SparseTerm, ...]) -> None:
        for values, rows, columns in terms:
            check_indices(np.concatenate([rows, columns]), size)
            if not values.size == len(rows) == len(columns):
                raise InputError("a sparse matrix needs one row and one column for each value")
        keys = np.concatenate([rows * size + columns for _, rows, columns in terms])
        unique_keys = np.union1d(keys, np.arange(size) * (size + 1))
        self.pattern = SparsityPattern(size, *np.divmod(unique_keys, size))
        self.entries = Scatter(
            Concatenate(*(term[0] for term in terms)), np.searchsorted(unique_keys, keys), len(unique_keys)
        )
        super().__init__(size, self.entries)

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        if arithmetic is Arithmetic.BALL:
            return create_verified_solver(self.pattern, values[0])
        if arithmetic is Arithmetic.FLOAT:
            return self.pattern.factorize_cached(values[0])
        if self.size**2 > limits.EXACT_ENTRIES:
            raise NotRationalError
        matrix = fmpq_mat(self.pattern.to_dense(values[0], fmpq(0)).tolist())
        if matrix.det() == 0:
            raise OutsideDomainError("the matrix of a solve is singular")
        return matrix


class Solve(Node):
    """The solution u of S u = right, or of the transposed system. The domain is where S is invertible."""

    fingerprint_name = "Solve"
    signatures = frozendict(solve={"right": Field.NODE, "transposed": Field.FLAG, "terms": Field.SPARSE_TERMS})

    def __init__(self, right: Node, transposed: bool, terms: tuple[SparseTerm, ...]) -> None:
        operands = Factorization(right.size, terms), right
        super().__init__(right.size, right, *(term[0] for term in terms), operands=operands)
        self.transposed, self.terms = transposed, terms

    def evaluate(self, arithmetic: Arithmetic, /, *values: Any) -> Any:
        matrix, right = values
        if arithmetic is Arithmetic.BALL:
            return matrix.solve(right, self.transposed)
        if arithmetic is Arithmetic.FLOAT:
            return matrix.solve(right, "T" if self.transposed else "N")
        matrix = matrix.transpose() if self.transposed else matrix
        return create_object_array(matrix.solve(fmpq_mat(self.size, 1, right.tolist())).entries())

    def replace_right(self, right: Node, transposed: bool) -> Solve:
        return Solve(right, transposed, self.terms)

    def _get_term_indices(self, position: int) -> tuple[Indices, Indices]:
        _, rows, columns = self.terms[position - 1]
        return (columns, rows) if self.transposed else (rows, columns)

    def build_jvp(self, position: int, tangent: Node) -> Node:
        if position:
            tangent = Negate(multiply_sparse((tangent, *self._get_term_indices(position)), self, self.size))
        return self.replace_right(tangent, self.transposed)

    def build_vjp(self, position: int, cotangent: Node) -> Node:
        adjoint = self.replace_right(cotangent, not self.transposed)
        if not position:
            return adjoint
        rows, columns = self._get_term_indices(position)
        return Negate(Multiply(gather_elements(adjoint, rows), gather_elements(self, columns)))

    def get_print_format(self, inlined: Container[Node]) -> PrintFormat:
        return PrintFormat(t"solve({self.terms}{'.T' * self.transposed}, {self.inputs[0]})")


def has_variable_matrix(node: Node) -> bool:
    """Whether `node` is a solve whose matrix depends on x."""
    return isinstance(node, Solve) and node.operands[0].level != CONSTANT
