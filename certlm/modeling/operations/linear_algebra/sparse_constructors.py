"""The constructors of scipy.sparse."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import sparse

from certlm.modeling.operations.complex_operations import multiply_components
from certlm.modeling.operations.linear_algebra.assignable_matrix import AssignableSparseMatrix
from certlm.modeling.operations.linear_algebra.sparse_matrix import (
    SparseMatrix,
    is_sparse,
    rearrange_entries,
    to_sparse_matrix,
)
from certlm.modeling.operations.linear_algebra.sparse_products import multiply_kronecker
from certlm.modeling.operations.linear_algebra.terms import to_components
from certlm.modeling.tracing.registry import register_function
from certlm.modeling.tracing.traced_array import resolve_values, to_array
from certlm.modeling.tracing.values import contains_traced


def _cast_matrix(matrix: SparseMatrix, dtype: Any) -> SparseMatrix:
    return matrix if dtype is None else matrix.astype(dtype)


def _construct_matrix(name: str, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> SparseMatrix:
    if isinstance(arg1, tuple):
        data, *indices = arg1

        def construct_labelled(labels: list[Any]) -> Any:
            # The CSR and CSC constructors would add the labels of duplicate coordinates.
            is_coordinate_form = len(indices) == 1 and name[:3] in ("csr", "csc", "coo")
            return getattr(sparse, "coo_array" if is_coordinate_form else name)((labels[0], *indices), shape=shape)

        components = rearrange_entries(construct_labelled, [data]).components
    else:
        components = to_components(arg1 if is_sparse(arg1) else np.atleast_2d(to_array(arg1)))
    return _cast_matrix(SparseMatrix(components, name.endswith("matrix"), name[:3]), dtype)


def _construct_assignable(name: str, /, *arguments: Any, **options: Any) -> AssignableSparseMatrix:
    arguments = resolve_values(arguments)
    construct = partial(_construct_matrix, name) if contains_traced(arguments) else getattr(sparse, name)
    return AssignableSparseMatrix(construct(*arguments, **options))


for _kind in ("array", "matrix"):
    for _name in (f"{_format}_{_kind}" for _format in ("coo", "csr", "csc", "dia", "bsr")):
        register_function(f"scipy.sparse.{_name}")(partial(_construct_matrix, _name))
    for _name in (f"lil_{_kind}", f"dok_{_kind}"):
        register_function(f"scipy.sparse.{_name}", is_unconditional=True)(partial(_construct_assignable, _name))

register_function("scipy.sparse.issparse")(is_sparse)
register_function("scipy.sparse.isspmatrix")(lambda x: isinstance(x, SparseMatrix) and x.is_matrix_class)


def _assemble_matrix(name: str, /, *arguments: Any, **options: Any) -> Any:
    """For a function whose first argument holds the entries, possibly in nested lists."""
    function = getattr(sparse, name)
    bound = inspect.signature(function).bind(*arguments, **options).arguments
    entries, dtype = bound.pop(next(iter(bound))), bound.pop("dtype", None)
    operands: list[Any] = []
    min_depth = 2 if name in ("bmat", "block_array") else 0

    def map_operands(value: Any, convert: Callable[[Any], Any], depth: int = 0) -> Any:
        if isinstance(value, list | tuple) and (depth < min_depth or (not depth and any(map(np.shape, value)))):
            return [map_operands(item, convert, depth + 1) for item in value]
        return None if value is None else convert(value)

    def assemble_labelled(labels: list[Any]) -> Any:
        remaining = iter(labels)
        return function(map_operands(entries, lambda _: next(remaining)), **bound)

    map_operands(entries, operands.append)
    return _cast_matrix(rearrange_entries(assemble_labelled, operands), dtype)


for _name in "diags diags_array spdiags bmat block_array block_diag hstack vstack triu tril".split():
    register_function(f"scipy.sparse.{_name}")(partial(_assemble_matrix, _name))


def _is_matrix_class(*operands: Any) -> bool:
    return all(to_sparse_matrix(operand).is_matrix_class for operand in operands if is_sparse(operand))


@register_function("scipy.sparse.kron")
def multiply_kron(A: Any, B: Any, format: str | None = None) -> SparseMatrix:
    left, right = (to_sparse_matrix(M if is_sparse(M) else np.atleast_2d(to_array(M))) for M in (A, B))
    components = multiply_components(multiply_kronecker, left.components, right.components)
    return SparseMatrix(components, _is_matrix_class(A, B), format or "coo")


@register_function("scipy.sparse.kronsum")
def add_kron(A: Any, B: Any, format: str | None = None) -> SparseMatrix:
    identity_a, identity_b = (sparse.eye_array(np.shape(matrix)[0]) for matrix in (A, B))
    total = multiply_kron(identity_b, A) + multiply_kron(B, identity_a)
    return SparseMatrix(total.components, _is_matrix_class(A, B), format or "csr")
