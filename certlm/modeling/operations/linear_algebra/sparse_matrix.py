"""SciPy's sparse arrays and sparse matrices, with entries that depend on x."""

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
lazy from scipy import sparse

from certlm.core.graph.indexing import gather_elements
from certlm.errors import InputError
from certlm.modeling.operations import array_operations as arrays
from certlm.modeling.operations.complex_operations import multiply_components
from certlm.modeling.operations.linear_algebra.entry_table import EntryTable
from certlm.modeling.operations.linear_algebra.sparse_products import multiply_entries, multiply_sparse_matrices
from certlm.modeling.operations.linear_algebra.terms import (
    Components,
    create_matrix,
    get_entries,
    get_flat_indices,
    get_shape,
    join_keys,
    to_components,
)
from certlm.modeling.tracing.registry import dispatch_operation
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import (
    TracedSparseMatrix,
    combine_components,
    list_components,
    resolve_values,
    to_array,
)
from certlm.modeling.tracing.values import Traced

_STORAGE_ATTRIBUTES = ("data", "indices", "indptr", "row", "col", "coords")
_MAX_TABLE_BLOCK = 4096  # a larger block of a matrix under assembly is read by sparse indexing


def is_sparse(value: Any) -> bool:
    return isinstance(value, SparseMatrix) or ("scipy.sparse" in sys.modules and sparse.issparse(value))


def to_sparse_matrix(value: Any) -> SparseMatrix:
    """A dense matrix becomes a sparse array."""
    if isinstance(value := resolve_values(value), SparseMatrix):
        return value
    return SparseMatrix(to_components(value), isinstance(value, sparse.spmatrix), getattr(value, "format", "coo"))


class SparseMatrix(Traced):
    """For the `*_matrix` classes, `is_matrix_class` makes `*` and `**` the matrix product and power."""

    __array_ufunc__ = None
    ndim = 2

    def __init__(self, components: Components, is_matrix_class: bool, format: str) -> None:
        self._components, self.is_matrix_class, self.format = components, is_matrix_class, format
        self.shape, self.dtype = components[0].shape, np.dtype(float if len(components) == 1 else complex)
        self._table: EntryTable | None = None  # supersedes `_components` after an assignment

    @property
    def components(self) -> Components:
        if self._table is not None:
            self._components, self._table = self._table.to_components(), None
        return self._components

    def to_real_matrix(self) -> TracedSparseMatrix:
        if len(self.components) > 1:
            raise InputError("a real matrix is needed here, not a complex one")
        return self.components[0]

    def replace_components(self, components: Sequence[Any]) -> SparseMatrix:
        return SparseMatrix(tuple(components), self.is_matrix_class, self.format)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """As for SciPy's classes, a single object. SciPy's operators then call the reflected ones of this class."""
        (array := np.empty((), object))[()] = self
        return array

    def __getattr__(self, name: str) -> Any:
        if name in (*_STORAGE_ATTRIBUTES, "power", "max", "min", "mean"):
            remedy = "compute the values first, then construct the matrix from them"
            raise record_error(AttributeError(f"a sparse matrix that depends on x has no {name}; {remedy}"))
        raise AttributeError(f"a sparse matrix that depends on x has no attribute {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _STORAGE_ATTRIBUTES:
            getattr(self, name)
        super().__setattr__(name, value)

    def asformat(self, format: str | None, copy: bool = False) -> SparseMatrix:
        if format in (None, self.format) and not copy:
            return self
        return SparseMatrix(self.components, self.is_matrix_class, format or self.format)

    tocsr = partialmethod(asformat, "csr")
    tocsc = partialmethod(asformat, "csc")
    tocoo = partialmethod(asformat, "coo")
    tolil = partialmethod(asformat, "lil")
    todok = partialmethod(asformat, "dok")
    todia = partialmethod(asformat, "dia")
    copy = partialmethod(asformat, None, True)

    def sum_duplicates(self) -> None:
        """A no-op, like its aliases: they change only SciPy's storage."""

    eliminate_zeros = sort_indices = prune = sum_duplicates

    def astype(self, dtype: Any, copy: bool = True) -> SparseMatrix:
        if np.dtype(dtype) == self.dtype:
            return self.asformat(None, copy)
        if np.dtype(dtype) != complex:
            raise record_error(InputError(f"conversion to {np.dtype(dtype)} would change values that depend on x"))
        return self.replace_components([*self.components, create_matrix((), self.shape)])

    def toarray(self) -> Any:
        return combine_components([TracedSparseMatrix(part.terms, self.shape) for part in self.components])

    def _wrap_dense(self, array: Any) -> Any:
        return DenseMatrix(array) if self.is_matrix_class else array

    def todense(self) -> Any:
        return self._wrap_dense(self.toarray())

    def transpose(self, axes: None = None, copy: bool = False) -> SparseMatrix:
        return self.replace_components([arrays.transpose(part) for part in self.components])

    def reshape(self, *shape: Any, order: str = "C", copy: bool = False) -> Any:
        return rearrange_entries(lambda matrices: matrices[0].reshape(*shape, order=order), [self])

    def conjugate(self, copy: bool = True) -> SparseMatrix:
        return self.replace_components([self.components[0], *map(arrays.negative, self.components[1:])])

    conj, T = conjugate, property(transpose)
    real = property(lambda self: self.replace_components(self.components[:1]))
    imag = property(lambda self: self.replace_components(self.components[1:] or [create_matrix((), self.shape)]))

    def _get_diagonal_indices(self, offset: int) -> tuple[Any, Any]:
        rows = np.arange(max(0, -offset), min(self.shape[0], self.shape[1] - offset))
        return rows, rows + offset

    def diagonal(self, k: int = 0) -> Any:
        indices = np.ravel_multi_index(self._get_diagonal_indices(k), self.shape)
        return combine_components([get_entries(part, indices) for part in self.components])

    def setdiag(self, values: Any, k: int = 0) -> None:
        rows, columns = self._get_diagonal_indices(k)
        count = min(len(rows), len(values)) if np.ndim(values) else len(rows)
        self[rows[:count], columns[:count]] = values[:count] if np.ndim(values) else values

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum(self, axis: int | None = None) -> Any:
        sums = (self.T if axis in (0, -2) else self) @ np.ones(self.shape[axis not in (0, -2)])
        if axis is None:
            return sums.sum()
        return DenseMatrix(np.expand_dims(sums, axis)) if self.is_matrix_class else sums

    def __getitem__(self, key: Any) -> Any:
        key = resolve_values(key)
        if self._table is not None and (indices := self._table.select_indices(key, _MAX_TABLE_BLOCK)) is not None:
            values = self._table.get_values(indices)
            return self.replace_components(to_components(values)) if indices.ndim else values
        selected = rearrange_entries(lambda matrices: matrices[0].tocsr()[key], [self])
        return selected.asformat(self.format) if isinstance(selected, SparseMatrix) else selected

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._table is None:
            self._table = EntryTable(self._components)
        value = resolve_values(value)
        self._table.assign_values(resolve_values(key), value.toarray() if is_sparse(value) else value)

    def __neg__(self) -> SparseMatrix:
        return self.replace_components([arrays.negative(part) for part in self.components])

    def multiply(self, other: Any) -> SparseMatrix:
        factors = to_components(other) if is_sparse(other := resolve_values(other)) else list_components(other)
        return self.replace_components(multiply_components(multiply_entries, self.components, factors))

    def dot(self, other: Any) -> Any:
        return self.multiply(other) if get_shape(other) == () else self @ other

    def _apply_operator(self, ufunc: np.ufunc, other: Any) -> Any:
        return apply_operator(ufunc, self, other)

    def _apply_reflected(self, ufunc: np.ufunc, other: Any) -> Any:
        return apply_operator(ufunc, other, self)

    __add__, __radd__ = partialmethod(_apply_operator, np.add), partialmethod(_apply_reflected, np.add)
    __sub__, __rsub__ = partialmethod(_apply_operator, np.subtract), partialmethod(_apply_reflected, np.subtract)
    __mul__, __rmul__ = partialmethod(_apply_operator, np.multiply), partialmethod(_apply_reflected, np.multiply)
    __matmul__, __rmatmul__ = partialmethod(_apply_operator, np.matmul), partialmethod(_apply_reflected, np.matmul)
    __truediv__ = partialmethod(_apply_operator, np.divide)

    def __imul__(self, other: Any) -> Any:  # type: ignore[misc]
        if get_shape(other) != ():
            return NotImplemented
        self._components = self.multiply(other).components  # SciPy scales in place, whereas `+=` creates a matrix
        return self

    def __itruediv__(self, other: Any) -> Any:  # type: ignore[misc]
        return self.__imul__(dispatch_operation("reciprocal", other)) if get_shape(other) == () else NotImplemented

    def __pow__(self, exponent: int) -> SparseMatrix:
        if operator.index(exponent) < 1:
            raise record_error(InputError("the exponent of a sparse matrix must be a positive integer"))
        if exponent == 1:
            return self.copy()
        square = (half := self ** (exponent // 2)) * half
        return square * self if exponent % 2 else square  # type: ignore[no-any-return]


class DenseMatrix(Traced):
    """The np.matrix that a `*_matrix` class returns. It has no operators, since `*` would be the matrix product."""

    __array_ufunc__ = None

    def __init__(self, array: Any) -> None:
        self.A, self.shape = array, array.shape

    def resolve_value(self) -> Any:
        return resolve_values(self.A)

    @property
    def A1(self) -> Any:
        return self.A.ravel()


def apply_operator(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """The operator that corresponds to `ufunc`, where at least one operand is sparse."""
    if any(isinstance(operand, np.matrix | DenseMatrix) for operand in (left, right)):
        raise record_error(InputError("np.matrix gives * and ** another meaning; convert it with np.asarray"))
    left, right = resolve_values((left, right))
    matrix, other = (to_sparse_matrix(left), right) if is_sparse(left) else (to_sparse_matrix(right), left)
    if ufunc is np.subtract:
        return apply_operator(np.add, left, -(right if is_sparse(right) or np.isscalar(right) else to_array(right)))
    if ufunc is np.divide and not is_sparse(right):
        return matrix.multiply(dispatch_operation("reciprocal", right))
    if ufunc is np.multiply and (get_shape(other) == () or not matrix.is_matrix_class):
        return matrix.multiply(other)
    if ufunc in (np.multiply, np.matmul):
        if is_sparse(other):
            return matrix.replace_components(
                multiply_components(multiply_sparse_matrices, matrix.components, to_components(right))
            )
        operands = [matrix.components, list_components(other)][:: 1 if is_sparse(left) else -1]
        return combine_components(multiply_components(lambda *pair: dispatch_operation("matmul", *pair), *operands))
    if ufunc is not np.add:
        raise record_error(InputError(f"{ufunc.__name__} is not supported for a sparse matrix; call toarray() first"))
    if not is_sparse(other):
        if np.isscalar(other) and other == 0:  # the start of sum()
            return matrix.copy()
        return matrix._wrap_dense(matrix.toarray() + other if is_sparse(left) else other + matrix.toarray())
    if matrix.shape != other.shape:
        raise InputError(f"the shapes {matrix.shape} and {other.shape} do not match")
    summands = matrix.components, to_components(right)
    sums = list(map(arrays.add, *summands, strict=False))
    return matrix.replace_components([*sums, *max(summands, key=len)[len(sums) :]])


def rearrange_entries(function: Callable[[list[Any]], Any], operands: Sequence[Any]) -> Any:
    """Apply a SciPy `function` that only moves, repeats or drops the entries of dense or sparse `operands`.

    It is called on arrays whose entries are the labels 1, 2, ..., and its result tells where each entry went.
    """
    labelled: list[Any] = []
    sources: list[tuple[int, Any, Any]] = []  # the component index, the values and their labels
    label_count = 0
    for operand in operands:
        if is_sparse(operand):
            matrix = to_sparse_matrix(operand)
            keys = np.unique(np.concatenate([get_flat_indices(part) for part in matrix.components]))
            labels = label_count + 1 + np.arange(len(keys))
            container = sparse.coo_matrix if matrix.is_matrix_class else sparse.coo_array
            labelled.append(container((labels * 1.0, np.divmod(keys, matrix.shape[1])), shape=matrix.shape))
            for index, part in enumerate(matrix.components):
                for values, rows, columns in part.terms:
                    sources.append((index, values, labels[np.searchsorted(keys, rows * matrix.shape[1] + columns)]))
        else:
            parts = list_components(operand)
            labels = label_count + 1 + np.arange(parts[0].size)
            labelled.append(labels.reshape(parts[0].shape) * 1.0)
            sources += [(index, part.node, labels) for index, part in enumerate(parts)]
        label_count += len(labels)
    result = function(labelled)
    entries = sparse.coo_array(result if np.ndim(result) == 2 else result.reshape(1, -1))
    rows, columns = (index.astype(np.intp) for index in entries.coords)
    terms: list[list[Any]] = [[] for _ in range(1 + max(index for index, _, _ in sources))]
    for index, values, labels in sources:
        stored, moved = join_keys(labels, entries.data.astype(np.intp))
        if len(stored):
            terms[index].append((gather_elements(values, stored), rows[moved], columns[moved]))
    is_matrix_class = isinstance(result, sparse.spmatrix | np.matrix)
    matrix = SparseMatrix(tuple(create_matrix(part, entries.shape) for part in terms), is_matrix_class, "coo")
    if sparse.issparse(result) and result.ndim == 2:
        return matrix.asformat(result.format)
    dense = matrix.toarray().reshape(result.shape)[()]
    return SparseVector(dense) if sparse.issparse(result) else matrix._wrap_dense(dense)


class SparseVector(Traced):
    """A row or a column of a sparse array."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape

    def resolve_value(self) -> Any:
        return self._array

    def toarray(self) -> Any:
        return self._array.copy()

    todense = toarray
