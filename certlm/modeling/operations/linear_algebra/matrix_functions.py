"""Inverses, powers, exponentials, determinants and Cholesky factors of square matrices."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from certlm.core.graph.matrix_functions import MatrixExponential, MatrixInverse, MatrixMultiply
from certlm.core.graph.node import Node
from certlm.errors import InputError
from certlm.modeling.operations.array_operations import to_integer
from certlm.modeling.operations.complex_operations import apply_bilinear
from certlm.modeling.operations.linear_algebra.solves import solve_structured
from certlm.modeling.operations.linear_algebra.sparse_matrix import is_sparse, to_sparse_matrix
from certlm.modeling.operations.linear_algebra.terms import to_components
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import ComplexArray, TracedArray, split_complex, to_array, to_traced_array
from certlm.modeling.tracing.values import is_complex

_MAX_DETERMINANT_ROWS = 16  # the recurrence cancels digits, which the search in binary64 cannot spare


def _map_square_matrices(function: Callable[..., Any]) -> Callable[..., Any]:
    """Extend `function` from one square matrix to a stack of them."""

    @wraps(function)
    def apply_function(value: Any, /, *arguments: Any, **options: Any) -> Any:
        array = to_array(value.toarray() if is_sparse(value) else value)
        if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
            raise InputError(f"a square matrix is needed, not the shape {array.shape}")
        if array.ndim == 2:
            return function(array, *arguments, **options)
        return np.stack([apply_function(matrix, *arguments, **options) for matrix in array])

    return apply_function


@_map_square_matrices
def _apply_primitive(matrix: Any, primitive: Callable[[Node], Node]) -> Any:
    if not is_complex(matrix):
        return TracedArray(primitive(matrix.node), matrix.shape)
    (real, imag), size = split_complex(matrix), len(matrix)  # A + iB acts as [[A, -B], [B, A]]
    block = _apply_primitive(np.vstack([np.hstack([real, -imag]), np.hstack([imag, real])]), primitive)
    return ComplexArray(block[:size, :size], block[size:, :size])


@register_function(np.linalg.inv)
def invert_matrix(a: Any) -> Any:
    return _apply_primitive(a, MatrixInverse)


@register_function("scipy.linalg.inv")
def invert_structured(a: Any, overwrite_a: bool = False, check_finite: bool = True, **structure: Any) -> Any:
    return solve_structured(a, np.eye(np.shape(a)[-1]), **structure) if structure.get("assume_a") else invert_matrix(a)


@register_function("scipy.linalg.expm")
def exponentiate_matrix(A: Any) -> Any:
    return _apply_primitive(A, MatrixExponential)


def _apply_to_sparse(function: Callable[[Any], Any], A: Any) -> Any:
    return to_sparse_matrix(A).replace_components(to_components(function(A))) if is_sparse(A) else function(A)


register_function("scipy.sparse.linalg.inv")(partial(_apply_to_sparse, invert_matrix))
register_function("scipy.sparse.linalg.expm")(partial(_apply_to_sparse, exponentiate_matrix))


@register_function("scipy.sparse.linalg.expm_multiply")
def multiply_exponential(
    A: Any, B: Any, start: Any = None, stop: Any = None, num: Any = None, endpoint: Any = None, traceA: Any = None
) -> Any:
    if start is None:
        return exponentiate_matrix(A) @ B
    count = 50 if num is None else num
    propagator = exponentiate_matrix(A * ((stop - start) / (count - (endpoint is not False))))
    states = [exponentiate_matrix(A * start) @ B]
    for _ in range(count - 1):
        states.append(propagator @ states[-1])
    return np.stack(states)


def multiply_dense(left: Any, right: Any) -> Any:
    """The product of two matrices, as one node for each real product."""

    def multiply_real(first: TracedArray, second: TracedArray) -> TracedArray:
        return TracedArray(MatrixMultiply(first.node, second.node, len(second)), (first.shape[0], second.shape[1]))

    return apply_bilinear(multiply_real, left, right)


@register_function(np.linalg.matrix_power)
def compute_matrix_power(a: Any, n: Any) -> Any:
    exponent = to_integer(n)
    return _raise_matrix(invert_matrix(a) if exponent < 0 else a, abs(exponent))


@_map_square_matrices
def _raise_matrix(matrix: Any, exponent: int) -> Any:
    if exponent < 2:  # the factor 0 keeps the domain of the matrix
        return matrix * 1 if exponent else matrix * 0 + np.eye(len(matrix))
    half = _raise_matrix(matrix, exponent // 2) if exponent > 3 else matrix
    square = multiply_dense(half, half)
    return multiply_dense(square, matrix) if exponent % 2 else square


@register_function(np.linalg.det, "scipy.linalg.det")
def compute_determinant(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _expand_determinant(a)


@register_function(np.linalg.slogdet)
def compute_log_determinant(a: Any) -> Any:
    determinant = _expand_determinant(a)
    sign = determinant / abs(determinant) if is_complex(determinant) else np.sign(determinant)
    return np.linalg.slogdet(np.eye(1))._replace(sign=sign, logabsdet=np.log(abs(determinant)))


@_map_square_matrices
def _expand_determinant(matrix: Any) -> Any:
    """By the Faddeev-LeVerrier recurrence, which has no pivots and so is smooth at singular matrices too."""
    if (size := len(matrix)) > _MAX_DETERMINANT_ROWS:
        raise InputError(
            f"det has {size} rows, and the limit is {_MAX_DETERMINANT_ROWS}; for a positive definite A, the logarithm "
            "of the determinant is `u = 2 * np.log(np.diag(np.linalg.cholesky(A))).sum()`"
        )
    product, diagonal = matrix, np.diag_indices(size)
    for order in range(1, size):
        product = multiply_dense(matrix, np.eye(size) * (product[diagonal].sum() / order) - product)
    return product[0, 0]


@_map_square_matrices
def _compute_cholesky_factor(matrix: Any, lower: bool) -> Any:
    """Each pivot is under a square root, so the domain is where the matrix is positive definite."""
    remainder, columns = (matrix if lower else matrix.T), []
    for index in range(len(matrix)):
        columns.append(root := np.sqrt(remainder[:1, 0].real))
        if len(remainder) > 1:
            subdiagonal = remainder[1:, 0] / root
            columns[-1], remainder = (
                np.concatenate([root, subdiagonal]),
                remainder[1:, 1:] - np.outer(subdiagonal, subdiagonal.conj()),
            )
        if index:
            columns[-1] = np.concatenate([to_traced_array(np.zeros(index)), columns[-1]])
    return np.stack(columns, 1 if lower else 0)


@register_function(np.linalg.cholesky)
def compute_cholesky(a: Any, *, upper: bool = False) -> Any:
    return _compute_cholesky_factor(a, not upper)


@register_function("scipy.linalg.cholesky")
def compute_upper_cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _compute_cholesky_factor(a, lower)
