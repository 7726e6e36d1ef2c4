"""Queries on arguments that may be, or may contain, traced objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Function = Callable[..., Any]
type Shape = tuple[int, ...]


class Traced:
    """The base class of objects that may depend on x. One among the arguments selects the traced implementation."""

    integer_dtype: np.dtype[Any] | None = None  # NumPy's dtype, if it is an integer or boolean one

    def resolve_value(self) -> Any:
        """The current value, for an operation to read."""
        return self


def contains_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(contains_traced, value))
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(map(contains_traced, value.flat))
    return isinstance(value, Traced)


def is_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_complex, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(map(is_complex, value.flat))
    return isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", None) == "c"


def map_nested(function: Function, value: Any) -> Any:
    """Apply `function` to the leaves of nested lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map_nested(function, item) for item in value)
    return function(value)
