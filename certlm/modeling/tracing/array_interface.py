"""The methods and protocols of ndarray, which pass the calls of user code on to the tracer."""

import math
import operator
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from certlm.core.arithmetic.vector import Array, create_object_array
from certlm.errors import InputError
from certlm.modeling.tracing.trace_context import record_error
from certlm.modeling.tracing.values import Shape, Traced, contains_traced
lazy from certlm.modeling.tracing import assignment, dispatch, masks  # they create subclasses of ArrayInterface

# Methods with the signature and the effect of the NumPy function of the same name.
_FUNCTION_METHODS = frozenset(
    "all any argmax argmin argsort astype clip cumprod cumsum diagonal dot max mean min nonzero prod put"
    " ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)
_LAYOUT_ATTRIBUTES = frozenset({"flags", "strides", "itemsize", "nbytes", "device"})
NUMBER_CONVERSION_MESSAGE = "a value that depends on x cannot become a plain number"


class ArrayInterface(Traced, NDArrayOperatorsMixin):
    __array_priority__ = 1000
    dtype: np.dtype[Any]
    _shape: Shape

    @property
    @abstractmethod
    def storage(self) -> Array:
        """The memory of the array (see buffers.py), which is allocated on first use."""

    @abstractmethod
    def rearrange_elements(self, select: Callable[[Array], Any], *, uses_layout: bool = False) -> Any:
        """Apply a NumPy operation that only selects elements. The result is a view where NumPy's is."""

    @abstractmethod
    def copy(self, order: Any = "C") -> Any: ...

    @abstractmethod
    def _get_component(self, index: int) -> Any: ...

    def _require_length(self) -> None:
        """Raise InputError if this array represents a sequence in l2."""

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> NoReturn:
        raise record_error(InputError("a shape cannot be assigned; use reshape"))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_scalar(self) -> bool:
        """Whether this is an immutable NumPy scalar."""
        return not self.shape

    def __getitem__(self, key: Any) -> Any:
        try:
            return self.rearrange_elements(operator.itemgetter(masks.resolve_index(key)))
        except IndexError as error:
            raise record_error(InputError(str(error))) from None

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_length()
        assignment.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length")
        self._require_length()
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if isinstance(value := self.resolve_value(), np.ndarray):
            return np.array(value, dtype, copy=copy)
        # SciPy leaves `sparse @ x` to x only if x converts to a single object.
        if method_name := _find_sparse_entry_point(sys._getframe(1)):
            if method_name == "multiply":  # it would return NotImplemented
                message = "S.multiply(x) cannot be traced for a constant sparse S; write csr_array(S) * x"
                raise record_error(InputError(message))
            return create_object_array([self]).reshape(())
        entries = create_object_array(map(value.select_elements, value.flat_indices.flat)).reshape(self.shape)
        entries.flags.writeable = bool(copy)  # without a copy, NumPy would change this array too
        return entries

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.call_array_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return dispatch.call_function(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        # NumPy applies a ufunc to an object array by calling the method of that name on each element.
        if name in _FUNCTION_METHODS or (self.is_scalar and isinstance(vars(np).get(name), np.ufunc)):
            return partial(_call_method, name, self)
        if hasattr(np.ndarray, name):
            if name in _LAYOUT_ATTRIBUTES or not contains_traced(self.resolve_value()):
                return getattr(self.storage, name)
            raise record_error(AttributeError(f"the array attribute {name} is not supported"))
        raise AttributeError(f"an array has no attribute {name}")

    @property
    def T(self) -> Any:
        return dispatch.call_function(np.transpose, self)

    @property
    def mT(self) -> Any:
        return dispatch.call_function(np.swapaxes, self, -1, -2)

    @property
    def real(self) -> Any:
        return self._get_component(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        assignment.assign_elements(self.real, ..., value)

    @property
    def imag(self) -> Any:
        return self._get_component(1) if self.dtype.kind == "c" else np.zeros(self.shape)[()]

    @imag.setter
    def imag(self, value: Any) -> None:
        assignment.assign_elements(self.imag, ..., value)

    @property
    def flat(self) -> FlatIterator:
        return FlatIterator(self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return dispatch.call_function(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return dispatch.call_function(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return self.rearrange_elements(lambda array: array.flatten(order), uses_layout=order != "C")

    def conjugate(self) -> Any:
        return dispatch.call_function(np.conjugate, self) if self.dtype.kind == "c" else self

    conj = conjugate

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def sort(self, *arguments: Any, **options: Any) -> None:
        self[...] = dispatch.call_function(np.sort, self, *arguments, **options)

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        return self.reshape(())[()] if not index else self.flat[index[0]] if len(index) == 1 else self[index]

    def tolist(self) -> Any:
        if isinstance(value := self.resolve_value(), np.ndarray):
            return value.tolist()
        return [row.tolist() for row in self] if self.shape else self[()]

    def _convert_number(self, convert: Callable[[Any], Any]) -> Any:
        if isinstance(value := self.resolve_value(), np.ndarray):
            return convert(value)
        remedy = (
            "compute it with NumPy's array operations, and store it in an array such as np.zeros(shape, dtype=float)"
        )
        raise record_error(InputError(f"{NUMBER_CONVERSION_MESSAGE}; {remedy}"))

    def __float__(self) -> Any:
        return self._convert_number(float)

    def __complex__(self) -> Any:
        return self._convert_number(complex)

    def __int__(self) -> Any:
        return self._convert_number(int)

    def __bool__(self) -> bool:
        value = self.resolve_value()
        return bool(value) if isinstance(value, np.ndarray) else masks.decide_truth(value)

    def __format__(self, format_spec: str) -> str:
        value = self.resolve_value()
        return format(value, format_spec) if isinstance(value, np.ndarray) else repr(self)

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


def _find_sparse_entry_point(frame: FrameType | None) -> str | None:
    """The name of the outermost of the consecutive scipy.sparse frames from `frame`. None if there are none."""
    name = None
    while frame and frame.f_globals.get("__name__", "").startswith("scipy.sparse"):
        name, frame = frame.f_code.co_name, frame.f_back
    return name


def _call_method(name: str, array: ArrayInterface, /, *arguments: Any, **options: Any) -> Any:
    return dispatch.call_function(getattr(np, name), array, *arguments, **options)


class FlatIterator:
    """`ndarray.flat`."""

    def __init__(self, array: ArrayInterface) -> None:
        self.array = array

    def __len__(self) -> int:
        return self.array.size

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.array.rearrange_elements(lambda storage: storage.flat[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        assignment.write_elements(self.array, value, lambda storage, new: storage.flat.__setitem__(key, new))
