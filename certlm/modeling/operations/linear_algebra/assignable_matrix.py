"""SciPy's LIL and DOK matrices, to which values that depend on x can be assigned."""

import operator
from collections.abc import Callable
from typing import Any

from certlm.errors import InputError
from certlm.modeling.operations.linear_algebra.sparse_matrix import SparseMatrix, is_sparse, to_sparse_matrix
from certlm.modeling.operations.linear_algebra.terms import to_components
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.traced_array import resolve_values
from certlm.modeling.tracing.values import Traced, contains_traced


class AssignableSparseMatrix(Traced):
    """A LIL or DOK matrix. It is SciPy's own object until a value that depends on x is assigned to it."""

    __array_ufunc__ = None

    def __init__(self, target: Any) -> None:
        self._target = target

    def resolve_value(self) -> Any:
        return self._target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __len__(self) -> int:
        return len(self._target)

    def __iter__(self) -> Any:
        return iter(self._target)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return SparseMatrix.__array__(self)  # type: ignore[arg-type]

    def _prepare_target(self, value: Any) -> Any:
        if contains_traced(value) and not isinstance(self._target, SparseMatrix):
            if (dtype := self._target.dtype) not in (float, complex):
                raise record_error(InputError(f"a matrix of type {dtype} would round values that depend on x"))
            self._target = to_sparse_matrix(self._target)
        return self._target

    def __getitem__(self, key: Any) -> Any:
        block = self._target[resolve_values(key)]  # `matrix[key] += value` updates it in place
        return AssignableSparseMatrix(block) if is_sparse(block) and block.ndim == 2 else block

    def __setitem__(self, key: Any, value: Any) -> None:
        value = resolve_values(value)
        self._prepare_target(value)[resolve_values(key)] = value

    def setdiag(self, values: Any, k: int = 0) -> None:
        values = resolve_values(values)
        self._prepare_target(values).setdiag(values, k)


def _forward_operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def apply_function(self: AssignableSparseMatrix, *others: Any) -> Any:
        operands = resolve_values((self, *others))
        return function(*(operands[::-1] if is_reflected else operands))

    return apply_function


def _forward_augmented_assignment(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply_function(self: AssignableSparseMatrix, other: Any) -> Any:
        other = resolve_values(other)
        result = function(self._prepare_target(other), other)
        if not is_sparse(result):  # LIL and DOK matrices stay sparse, and are updated in place
            result = self._target.replace_components(to_components(result))
        self._target = result
        return self

    return apply_function


for _name in ("add", "sub", "mul", "matmul", "truediv"):
    setattr(AssignableSparseMatrix, f"__{_name}__", _forward_operator(getattr(operator, _name)))
    setattr(AssignableSparseMatrix, f"__r{_name}__", _forward_operator(getattr(operator, _name), is_reflected=True))
    setattr(AssignableSparseMatrix, f"__i{_name}__", _forward_augmented_assignment(getattr(operator, f"i{_name}")))
for _name in ("neg", "pow", "abs", "contains", "gt", "lt", "ne"):
    setattr(AssignableSparseMatrix, f"__{_name}__", _forward_operator(getattr(operator, _name)))
