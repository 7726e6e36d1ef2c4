"""Least squares and pseudoinverses, with the conventions of NumPy and SciPy."""

from functools import partial
from typing import Any, NoReturn

import numpy as np

from certlm.errors import InputError, UndecidedError
from certlm.modeling.operations.linear_algebra.matrix_functions import invert_matrix, multiply_dense
from certlm.modeling.operations.linear_algebra.solves import solve
from certlm.modeling.tracing.registry import register_family, register_function
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import to_array
from certlm.modeling.tracing.values import Function, contains_traced, is_complex

_EPSILON = float(np.finfo(float).eps)


class UnavailableSingularValues:
    """The last result of lstsq for a matrix that depends on x."""

    def _reject_use(self, *arguments: Any, **options: Any) -> NoReturn:
        raise record_error(InputError("the singular values from lstsq cannot be traced if the matrix depends on x"))

    __array__ = __getitem__ = __len__ = _reject_use


def _require_full_rank(gram: Any, relative_cutoff: float, absolute_cutoff: float) -> None:
    """Branch on the eigenvalues of `gram` exceeding the squared cutoff, so that a rank loss is never a domain failure.

    The trace bounds the largest eigenvalue, so `shift` is at least the squared cutoff. An eigenvalue of at most `shift`
    adds at least 1/2 to shift * trace(inv(gram + shift I)), and that inverse exists for every nonzero `gram`.
    """
    trace = np.trace(gram).real
    shift = 2 * (relative_cutoff**2 * trace + absolute_cutoff**2)
    try:
        if trace > 0 and shift * np.trace(invert_matrix(gram + shift * np.eye(len(gram)))).real < 0.5:
            return
    except UndecidedError:
        pass
    raise InputError(
        "the matrix depends on x and is not proved to have full rank, with all singular values above the cutoff; "
        "remove dependent columns, or regularize: `np.linalg.solve(A.T @ A + alpha * np.eye(A.shape[1]), A.T @ b)`"
    )


def _apply_pseudoinverse(a: Any, right: Any, relative_cutoff: Any, absolute_cutoff: Any = 0) -> Any:
    """pinv(a) @ right by the normal equations, or pinv(a) if `right` is None."""
    matrix = _convert_matrix(a)
    adjoint, is_tall = matrix.conj().T, matrix.shape[0] >= matrix.shape[1]
    gram = multiply_dense(adjoint, matrix) if is_tall else multiply_dense(matrix, adjoint)
    # The margin covers the rounding errors of LAPACK's singular values, and its default for a negative cutoff.
    margin = 2 * _EPSILON * max(matrix.shape)
    _require_full_rank(gram, max(float(relative_cutoff), 0) + margin, float(absolute_cutoff))
    if right is None:
        inverse = invert_matrix(gram)
        return multiply_dense(inverse, adjoint) if is_tall else multiply_dense(adjoint, inverse)
    return solve(gram, adjoint @ right) if is_tall else adjoint @ solve(gram, right)


def _convert_matrix(a: Any) -> Any:
    if np.ndim(a) != 2:
        raise InputError(f"lstsq and pinv need one matrix, not the shape {np.shape(a)}; loop over a stack")
    return to_array(a)


def _solve_least_squares(function: Function, a: Any, b: Any, cutoff: Any) -> tuple[Any, ...]:
    """`function` on a zero right side gives the rank and the library's shape and type of the residuals."""
    matrix, right = _convert_matrix(a), to_array(b)
    if right.ndim not in (1, 2) or len(right) != len(matrix):
        raise InputError(f"lstsq with a matrix of shape {matrix.shape} cannot have a right side of {right.shape}")
    zeros = np.zeros(right.shape, complex if is_complex([matrix, right]) else float)
    if contains_traced(a):
        solution = _apply_pseudoinverse(matrix, right, 0 if cutoff is None else cutoff)
        _, residuals, rank, _ = function(np.eye(*matrix.shape), zeros)
        singular_values = UnavailableSingularValues()
    else:
        _, residuals, rank, singular_values = function(a, zeros, cutoff)
        u, s, vh = np.linalg.svd(np.asarray(a, complex if is_complex(a) else float), full_matrices=False)
        solution = (vh[:rank].conj().T / s[:rank]) @ u[:, :rank].conj().T @ right
    if rank == matrix.shape[1] < len(matrix):
        difference = right - matrix @ solution
        residuals = residuals + (difference * difference.conj()).real.sum(axis=0)
    return solution, residuals, rank, singular_values


@register_function(np.linalg.lstsq)
def solve_numpy_least_squares(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    return _solve_least_squares(np.linalg.lstsq, a, b, rcond)


def solve_scipy_least_squares(
    function: Function,
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    if lapack_driver == "gelsy":
        raise InputError("lapack_driver='gelsy' estimates the rank without singular values; omit lapack_driver")
    return _solve_least_squares(partial(function, lapack_driver=lapack_driver), a, b, cond)


register_family(solve_scipy_least_squares, "scipy.linalg.lstsq")


@register_function(np.linalg.pinv)
def compute_numpy_pseudoinverse(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    if hermitian:
        raise InputError("pinv does not support hermitian=True; pass the full matrix and omit hermitian")
    return _apply_pseudoinverse(a, None, (rtol or 0) if rcond is None else rcond)


@register_function("scipy.linalg.pinv")
def compute_scipy_pseudoinverse(
    a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True
) -> Any:
    inverse = _apply_pseudoinverse(a, None, rtol or 0, atol or 0)
    return (inverse, min(inverse.shape)) if return_rank else inverse
