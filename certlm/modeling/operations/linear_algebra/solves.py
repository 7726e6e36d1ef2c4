"""Linear solves, with the conventions of NumPy and SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import linalg as sparse_linalg

from certlm.core.graph.definiteness import RequirePositiveDefinite, mirror_terms
from certlm.core.graph.elementwise import Add, Negate
from certlm.core.graph.indexing import gather_elements
from certlm.core.graph.linear import Solve, SparseTerm
from certlm.core.graph.node import Node
from certlm.errors import InputError
from certlm.modeling.operations.linear_algebra.sparse_matrix import is_sparse, to_sparse_matrix
from certlm.modeling.operations.linear_algebra.terms import (
    Components,
    create_matrix,
    filter_entries,
    get_shape,
    to_components,
)
from certlm.modeling.tracing.constant_folding import concatenate_nodes
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import (
    ComplexArray,
    TracedArray,
    list_components,
    map_components,
    resolve_values,
    split_complex,
    to_array,
)
from certlm.modeling.tracing.values import Traced, contains_traced


@dataclass(frozen=True, eq=False)
class LinearSystem(Traced):
    """A square matrix for any number of solves, which share its factorization. It stands for SciPy's factors.

    A complex matrix is stored as the real one that acts on interleaved real and imaginary parts.
    """

    terms: tuple[SparseTerm, ...]
    shape: tuple[int, ...]
    is_complex: bool
    condition: Node | None = None  # a node with the value 0 that restricts the domain

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise record_error(InputError("the factors of a matrix that depends on x can only be passed to their solver"))

    def __call__(self, rhs: Any) -> Any:
        return self.solve(rhs)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        right = to_array(rhs)
        if right.ndim not in (1, 2) or self.shape[0] != right.shape[0]:
            raise InputError(f"a solve with a matrix of shape {self.shape} cannot have a right side of {right.shape}")
        if trans not in ("N", "T", "H"):
            raise InputError("trans must be 'N', 'T' or 'H'")
        if not self.is_complex:
            return map_components(partial(self._solve_columns, is_transposed=trans != "N"), right)
        real, imag = split_complex(right)  # the transpose of the real matrix is that of the conjugate transpose
        pairs = np.stack([real, -imag if trans == "T" else imag], 1).reshape(-1, *right.shape[1:])
        solution = self._solve_columns(pairs, trans != "N")
        return ComplexArray(solution[::2], -solution[1::2] if trans == "T" else solution[1::2])

    def _solve_columns(self, right: Any, is_transposed: bool) -> TracedArray:
        node = right.node if self.condition is None else Add(right.node, self.condition)
        columns = np.arange(node.size).reshape(right.shape[0], -1).T
        solutions = concatenate_nodes([Solve(gather_elements(node, i), is_transposed, self.terms) for i in columns])
        return TracedArray(gather_elements(solutions, np.argsort(columns.ravel())), right.shape)


def _create_system(components: Components) -> LinearSystem:
    real, *imaginary = components
    if real.shape[0] != real.shape[1]:
        raise InputError(f"a solve needs a square matrix, not the shape {real.shape}")
    if not imaginary:
        return LinearSystem(real.terms, real.shape, False)
    terms = [(values, 2 * i + offset, 2 * j + offset) for values, i, j in real.terms for offset in (0, 1)]
    for values, i, j in imaginary[0].terms:
        terms += [(values, 2 * i + 1, 2 * j), (Negate(values), 2 * i, 2 * j + 1)]
    return LinearSystem(tuple(terms), real.shape, True)


def _select_components(components: Components, predicate: Callable[[Any, Any], Any]) -> Components:
    return tuple(filter_entries(part, predicate) for part in components)


def _select_triangle(components: Components, lower: bool) -> Components:
    return _select_components(components, np.greater_equal if lower else np.less_equal)


def _create_hermitian_system(components: Components, lower: bool, is_definite: bool) -> LinearSystem:
    """LAPACK reads one triangle, and ignores the imaginary part of the diagonal."""
    real, *imaginary = _select_triangle(components, lower)
    triangle = _create_system((real, *_select_components(tuple(imaginary), np.not_equal)))
    row_count = triangle.shape[0] * len(components)
    condition = RequirePositiveDefinite(row_count, triangle.terms) if is_definite else None
    return LinearSystem(mirror_terms(triangle.terms), triangle.shape, triangle.is_complex, condition)


def _create_triangular_system(matrix: Any, lower: bool, unit_diagonal: bool = False) -> LinearSystem:
    components = _select_triangle(to_components(matrix), lower)
    if unit_diagonal:
        real, *imaginary = _select_components(components, np.not_equal)
        identity = to_components(sparse.eye_array(*real.shape))[0]
        components = (create_matrix(real.terms + identity.terms, real.shape), *imaginary)
    return _create_system(components)


@register_function(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    if len(shape := get_shape(a)) <= 2 and np.ndim(b) <= 2:
        return _create_system(to_components(a)).solve(b)
    a, b = to_array(a), to_array(b)
    batch_shape, right_shape = np.broadcast_shapes(shape[:-2], b.shape[:-2]), b.shape[-2:]
    a, b = np.broadcast_to(a, batch_shape + shape[-2:]), np.broadcast_to(b, batch_shape + right_shape)
    solutions = [solve(a[index], b[index]) for index in np.ndindex(batch_shape)]
    return np.stack(solutions).reshape(batch_shape + right_shape)


_STRUCTURES: frozendict[str, Callable[[Any, Any], Any]] = frozendict(
    {
        "diagonal": np.equal,
        "tridiagonal": lambda rows, columns: abs(rows - columns) <= 1,
        "upper triangular": np.less_equal,
        "lower triangular": np.greater_equal,
    }
)


@register_function("scipy.linalg.solve")
def solve_structured(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    if assume_a in (None, "gen", "general", "banded"):
        return solve(np.swapaxes(a, -1, -2) if transposed else a, b)
    components = to_components(a)
    if assume_a in ("pos", "positive definite", "her", "hermitian"):
        system = _create_hermitian_system(components, lower, assume_a.startswith("pos"))
    elif assume_a in ("sym", "symmetric"):
        triangles = _select_triangle(components, lower)
        system = _create_system(tuple(create_matrix(mirror_terms(part.terms), part.shape) for part in triangles))
    elif assume_a in _STRUCTURES:
        system = _create_system(_select_components(components, _STRUCTURES[assume_a]))
    else:
        raise InputError(f"assume_a={assume_a!r} is not supported")
    return system.solve(b, "T" if transposed else "N")


def _convert_transpose_mode(trans: Any) -> str:
    modes = {0: "N", 1: "T", 2: "H", "N": "N", "T": "T", "C": "H"}
    if trans not in modes:
        raise InputError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    return modes[trans]


@register_function("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, *_: Any, **__: Any
) -> Any:
    return _create_triangular_system(a, lower, unit_diagonal).solve(b, _convert_transpose_mode(trans))


@register_function("scipy.sparse.linalg.spsolve_triangular")
def solve_sparse_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    return _create_triangular_system(A, lower, unit_diagonal).solve(b)


def _unpack_bands(bands: Any, lower_count: int, upper_count: int) -> Components:
    """LAPACK's band storage: bands[upper_count + i - j, j] is entry (i, j)."""
    if (bands := to_array(bands)).ndim != 2 or bands.shape[0] != lower_count + upper_count + 1:
        raise InputError(f"the bands need {lower_count + upper_count + 1} rows, not the shape {bands.shape}")
    offsets, columns = np.indices(bands.shape).reshape(2, -1)
    rows, size = columns + offsets - upper_count, bands.shape[1]
    used = np.flatnonzero((rows >= 0) & (rows < size))
    parts = list_components(bands)
    return tuple(
        create_matrix([(gather_elements(part.node, used), rows[used], columns[used])], (size, size)) for part in parts
    )


def _unpack_triangular_bands(bands: Any, lower: bool) -> Components:
    return _unpack_bands(bands, len(bands) - 1, 0) if lower else _unpack_bands(bands, 0, len(bands) - 1)


@register_function("scipy.linalg.solve_banded")
def solve_banded(l_and_u: Any, ab: Any, b: Any, *_: Any, **__: Any) -> Any:
    return _create_system(_unpack_bands(ab, *l_and_u)).solve(b)


@register_function("scipy.linalg.cholesky_banded")
def factorize_banded_cholesky(ab: Any, overwrite_ab: bool = False, lower: bool = False, *_: Any, **__: Any) -> Any:
    return _create_hermitian_system(_unpack_triangular_bands(ab, lower), lower, is_definite=True)


@register_function("scipy.linalg.solveh_banded")
def solve_banded_hermitian(
    ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, lower: bool = False, *_: Any, **__: Any
) -> Any:
    return factorize_banded_cholesky(ab, lower=lower).solve(b)


def _solve_cholesky_factor(system: LinearSystem, lower: bool, right: Any) -> Any:
    first, second = "NH" if lower else "HN"
    return system.solve(system.solve(right, first), second)


@register_function("scipy.linalg.cho_solve_banded")
def solve_banded_cholesky(cb_and_lower: Any, b: Any, *_: Any, **__: Any) -> Any:
    factor, lower = cb_and_lower
    if isinstance(factor, LinearSystem):
        return factor.solve(b)
    return _solve_cholesky_factor(_create_system(_unpack_triangular_bands(factor, lower)), lower, b)


@register_function("scipy.linalg.cho_factor")
def factorize_cholesky(a: Any, lower: bool = False, *_: Any, **__: Any) -> tuple[LinearSystem, bool]:
    return _create_hermitian_system(to_components(a), lower, is_definite=True), lower


@register_function("scipy.linalg.cho_solve")
def solve_cholesky(c_and_lower: Any, b: Any, *_: Any, **__: Any) -> Any:
    factor, lower = c_and_lower
    if isinstance(factor, LinearSystem):
        return factor.solve(b)
    return _solve_cholesky_factor(_create_triangular_system(factor, lower), lower, b)


@register_function("scipy.linalg.lu_factor")
def factorize_lu(a: Any, *_: Any, **__: Any) -> tuple[LinearSystem, None]:
    return _create_system(to_components(a)), None


def _solve_lu_factors(lower: Any, upper: Any, row_order: Any, column_order: Any, right: Any, trans: str) -> Any:
    """For the matrix A with A[row_order][:, column_order] = L U."""
    systems = [_create_triangular_system(lower, True, unit_diagonal=True), _create_triangular_system(upper, False)]
    if trans != "N":
        systems, row_order, column_order = systems[::-1], column_order, row_order
    solution = systems[1].solve(systems[0].solve(to_array(right)[row_order], trans), trans)
    return solution[np.argsort(column_order)]


@register_function("scipy.linalg.lu_solve")
def solve_lu(lu_and_piv: Any, b: Any, trans: int = 0, *_: Any, **__: Any) -> Any:
    (factors, pivots), mode = lu_and_piv, _convert_transpose_mode(trans)
    if isinstance(factors, LinearSystem):
        return factors.solve(b, mode)
    row_order = np.arange(len(pivots))
    for row, pivot in enumerate(pivots):
        row_order[[row, pivot]] = row_order[[pivot, row]]
    return _solve_lu_factors(factors, factors, row_order, np.arange(len(pivots)), b, mode)


def solve_superlu(factors: Any, rhs: Any, trans: str = "N") -> Any:
    """`factors.solve` for a SuperLU object that was computed before tracing."""
    if not contains_traced(rhs := resolve_values(rhs)):
        return factors.solve(rhs, trans)
    orders = np.argsort(factors.perm_r), np.argsort(factors.perm_c)
    return _solve_lu_factors(factors.L, factors.U, *orders, rhs, trans)


@register_function("scipy.sparse.linalg.spsolve")
def solve_sparse(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    solution = _create_system(to_components(A)).solve(b.toarray() if is_sparse(b) else b)
    if solution.shape[1:] in ((), (1,)):
        return solution.ravel()
    return to_sparse_matrix(b).replace_components(to_components(solution)) if is_sparse(b) else solution


class ConstantFactorization(Traced):
    """A SuperLU object of a constant matrix, which also solves for right sides that depend on x."""

    def __init__(self, matrix: Any, factors: Any) -> None:
        self._matrix, self._factors = matrix.copy(), factors

    def __getattr__(self, name: str) -> Any:
        return getattr(self._factors, name)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if contains_traced(rhs := resolve_values(rhs)):
            return _create_system(to_components(self._matrix)).solve(rhs, trans)
        return self._factors.solve(rhs, trans)


@register_function("scipy.sparse.linalg.splu", is_unconditional=True)
def factorize_sparse(A: Any, *arguments: Any, **options: Any) -> Any:
    if contains_traced(A := resolve_values(A)):
        return _create_system(to_components(A))
    return ConstantFactorization(A, sparse_linalg.splu(A, *arguments, **options))


@register_function("scipy.sparse.linalg.factorized", is_unconditional=True)
def create_solve_function(A: Any) -> Any:
    A = resolve_values(A)
    return factorize_sparse(A if contains_traced(A) else sparse.csc_array(A) * 1.0).solve
