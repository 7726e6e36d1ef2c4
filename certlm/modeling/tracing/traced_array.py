"""Arrays that hold graph nodes instead of numbers, and the conversion of any value to one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from flint import fmpq

from certlm import limits
from certlm.core.arithmetic.rationals import is_rational_array, to_rational
from certlm.core.arithmetic.vector import Array, Indices, create_object_array, map_elements
from certlm.core.graph.constants import Constant, Pi, create_scalar, create_zeros
from certlm.core.graph.elementwise import add_nodes
from certlm.core.graph.indexing import gather_elements, scatter_add
from certlm.core.graph.linear import SparseTerm
from certlm.core.graph.node import CONSTANT, Node, check_size
from certlm.errors import InputError
from certlm.modeling.tracing import buffers
from certlm.modeling.tracing.array_interface import ArrayInterface
from certlm.modeling.tracing.constant_folding import concatenate_nodes, evaluate_rationals, fold_constants
from certlm.modeling.tracing.registry import dispatch_operation
from certlm.modeling.tracing.trace_context import get_trace_context, is_intercepting, record_error
from certlm.modeling.tracing.values import Shape, Traced, is_complex, map_nested


class ComplexValueError(InputError):
    """A complex value where a real one is required."""


class BaseArray(ArrayInterface):
    """An array that has `storage` once it is indexed or assigned to."""

    pandas_axes: list[Any] | None = None
    _storage: Array | None = None
    _buffer: buffers.Buffer | None = None

    @property
    def is_modified(self) -> bool:
        """Whether `storage` supersedes the nodes that the array was created with."""
        return self._buffer is not None and self._buffer.is_modified

    @property
    def storage(self) -> Array:
        return self._allocate_storage(np.empty(self.shape, self.dtype)) if self._storage is None else self._storage

    def _allocate_storage(self, storage: Array) -> Array:
        buffer = buffers.create_buffer(storage)
        storage[...] = encode_array(self, buffer, self.dtype)
        self._storage, self._buffer = storage, buffer
        return storage

    @cached_property
    def flat_indices(self) -> Indices:
        check_size(self.size)
        return np.arange(self.size).reshape(self.shape)

    def resolve_value(self) -> Any:
        if not self.is_modified:
            return self
        buffer = buffers.find_buffer(self.storage)
        if buffer is None or not buffers.contains_references(self.storage):
            return self.storage
        return decode_array(self.storage, buffer)

    def inherit_memory_order(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        """Take the memory order of NumPy's `function(*operands)`. It decides whether `reshape` gives a view."""
        if self._storage is None and not isinstance(self, TracedSparseMatrix) and not _has_c_order(operands):
            with np.errstate(all="ignore"), suppress(ValueError, TypeError):
                if not (template := function(*create_template(operands))).flags.c_contiguous:
                    self._allocate_storage(np.empty_like(template, self.dtype))

    def __getstate__(self) -> dict[str, Any]:
        """Without `storage`, as references are valid in one process only."""
        if self.is_modified:
            raise TypeError("a traced array cannot be pickled after an assignment")
        return {name: value for name, value in vars(self).items() if name not in ("_storage", "_buffer")}

    def select_elements(self, indices: Any) -> Any:
        """A new array of the elements at these flat indices."""
        self._require_length()
        flat, shape = np.ravel(indices), np.shape(indices)
        return map_components(lambda part: TracedArray(gather_elements(part.node, flat), shape), self)

    def rearrange_elements(self, select: Callable[[Array], Any], *, uses_layout: bool = False) -> Any:
        return self._propagate_integer_dtype(self._rearrange_storage(select, uses_layout))

    def _propagate_integer_dtype(self, result: Any) -> Any:
        if self.integer_dtype is not None and isinstance(result, BaseArray):
            result.integer_dtype = self.integer_dtype
        return result

    def _rearrange_storage(self, select: Callable[[Array], Any], uses_layout: bool) -> Any:
        storage = self.copy().storage if self.is_scalar else self.storage  # a scalar has no views
        selected = select(storage)
        is_array, buffer = isinstance(selected, np.ndarray), buffers.find_buffer(storage)
        is_view = is_array and buffers.get_owner(selected) is buffers.get_owner(storage)
        result: BaseArray
        if type(selected) is np.float64 and buffer and self.is_modified and (node := buffer.decode_scalar(selected)):
            return TracedArray(node, ())
        if not (self.is_modified or uses_layout) and selected.size and (selected.ndim or not is_array):
            result = self.select_elements(select(self.flat_indices))
        elif is_view and buffer:
            return AssignableArray(selected)
        elif buffer is None or not buffers.contains_references(np.asarray(selected)):
            return wrap_result(selected)
        else:
            result = decode_array(np.asarray(selected), buffer)
        if is_view:
            result._storage, result._buffer = selected, buffer
        elif not selected.flags.c_contiguous:
            result._allocate_storage(np.empty_like(selected))
        return result

    def _get_component(self, index: int) -> Any:
        if self.is_scalar:
            return split_complex(self)[index]
        return AssignableArray(buffers.split_components(self.storage)[index])

    def view(self, dtype: Any = None) -> Any:
        if isinstance(value := self.resolve_value(), np.ndarray) and dtype is not None:
            return wrap_result(value.view(dtype))
        if dtype is not None and np.dtype(dtype) != self.dtype:
            raise record_error(InputError("view cannot change the type of x; use .real and .imag, or a + 1j * b"))
        return self[...]

    def copy(self, order: Any = "C") -> Any:
        if isinstance(value := self.resolve_value(), np.ndarray):
            return self._propagate_integer_dtype(wrap_result(value.copy(order)))
        result = map_components(partial(dispatch_operation, "copy"), value)
        if order != "C" and self.ndim > 1 and (self._storage is not None or order == "F"):
            result._allocate_storage(np.empty_like(self.storage, order=order))
        return self._propagate_integer_dtype(result)


class TracedArray(BaseArray):
    """A real array whose elements in C order are those of `node`."""

    dtype = np.dtype(float)

    def __init__(self, node: Node, shape: Shape) -> None:
        get_trace_context().count_node(node)
        self._node, self._shape = fold_constants(node), shape

    @property
    def node(self) -> Node:
        return to_traced_array(self).node if self.is_modified else self._node

    def expand_node(self, shape: Shape) -> Node:
        """The node of this array, broadcast to `shape`."""
        if self.shape == shape:
            return self.node
        return gather_elements(self.node, np.broadcast_to(self.flat_indices, shape).ravel())

    def _require_length(self) -> None:
        if get_trace_context().on_sequences and self.node.level != CONSTANT:
            raise record_error(InputError("on l2 a sequence has no length; term k takes no sums, indices or arrays"))

    @cached_property
    def _elements_by_index(self) -> dict[int, Any]:
        return {}

    def __getitem__(self, key: Any) -> Any:
        """Loops read the same elements many times, and scalars are immutable."""
        if type(key) is not int or len(self._shape) != 1 or self.is_modified:
            return super().__getitem__(key)
        if key not in self._elements_by_index:
            self._elements_by_index[key] = super().__getitem__(key)
        return self._elements_by_index[key]


class ComplexArray(BaseArray):
    """A pair of real arrays of one shape. `split_complex` reads it."""

    dtype = np.dtype(complex)

    def __init__(self, real: Any, imag: Any) -> None:
        parts = to_traced_array(real), to_traced_array(imag)
        self._shape = shape = np.broadcast_shapes(parts[0].shape, parts[1].shape)
        self._nodes = tuple(part.expand_node(shape) for part in parts)


class AssignableArray(BaseArray):
    """A view of `storage`. It computes as `storage` does while none of its elements is traced."""

    is_scalar, is_modified = False, True

    def __init__(self, storage: Array) -> None:
        self._storage, self._shape, self.dtype = storage, storage.shape, storage.dtype

    def __buffer__(self, flags: int) -> memoryview:
        if not isinstance(value := self.resolve_value(), np.ndarray):
            raise BufferError("an array that depends on x has no buffer of numbers")
        return value.data

    def __repr__(self) -> str:
        return super().__repr__() if buffers.contains_references(self.storage) else repr(self.storage)


def encode_array(array: BaseArray, buffer: buffers.Buffer, dtype: np.dtype[Any]) -> Array:
    """An array of references in `buffer` to the elements of `array`."""
    elements = np.zeros(array.shape, dtype)
    for component, part in zip(buffers.split_components(elements), list_components(array), strict=False):
        component[...] = buffer.encode_node(part.node).reshape(array.shape)
    return elements


def decode_array(storage: Array, buffer: buffers.Buffer) -> BaseArray:
    parts = [TracedArray(buffer.decode_elements(part), storage.shape) for part in buffers.split_components(storage)]
    array: BaseArray = combine_components(parts)
    if not _has_c_order(storage):
        array._allocate_storage(np.empty_like(storage))
    return array


def _has_c_order(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_has_c_order, value))
    storage = value._storage if isinstance(value, BaseArray) else value
    return not isinstance(storage, np.ndarray) or storage.ndim < 2 or storage.flags.c_contiguous


def create_template(value: Any) -> Any:
    """`value`, with a plain array of the same shape, type and memory order in place of each traced one."""

    def create_zero_array(array: Any) -> Any:
        if not isinstance(array, BaseArray):
            return array
        template = np.zeros(array.shape, array.dtype) if _has_c_order(array) else np.zeros_like(array.storage)
        return template[()] if array.is_scalar else template

    return map_nested(create_zero_array, value)


def split_complex(value: Any) -> tuple[TracedArray, TracedArray]:
    """The real and imaginary parts of any real or complex value."""
    value = resolve_values(value)
    if isinstance(value, ComplexArray):
        return TracedArray(value._nodes[0], value.shape), TracedArray(value._nodes[1], value.shape)
    if not is_complex(value):
        real = to_traced_array(value)
        return real, TracedArray(create_zeros(real.size), real.shape)
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        real_parts, imaginary_parts = zip(*map(split_complex, value), strict=True)
        return to_traced_array(real_parts), to_traced_array(imaginary_parts)
    return to_traced_array(value.real), to_traced_array(value.imag)


def create_pi() -> TracedArray:
    return TracedArray(Pi(), ())


def list_components(value: Any) -> tuple[TracedArray, ...]:
    """The real part of `value` and, if it is complex, the imaginary part."""
    return split_complex(value) if is_complex(value) else (to_traced_array(value),)


def combine_components(parts: Sequence[Any]) -> Any:
    """The inverse of `list_components`."""
    return parts[0] if len(parts) == 1 else ComplexArray(*parts)


def to_array(value: Any) -> TracedArray | ComplexArray:
    """`to_traced_array` for a value that may be complex."""
    if isinstance(value := resolve_values(value), ComplexArray):
        return value
    return ComplexArray(*split_complex(value)) if is_complex(value) else to_traced_array(value)


def map_components(function: Callable[[TracedArray], Any], value: Any) -> Any:
    """Apply a real linear `function` to a value that may be complex."""
    return combine_components([function(part) for part in list_components(value)])


class TracedSparseMatrix(TracedArray):
    """A matrix kept as a sum of terms. It is made dense only for an operation that has no sparse form."""

    def __init__(self, terms: tuple[SparseTerm, ...], shape: Shape) -> None:
        check_term_count(len(terms))
        get_trace_context().add_element_count(sum(values.size for values, _, _ in terms))
        self.terms, self._shape = terms, shape

    @cached_property
    def _node(self) -> Node:  # type: ignore[override]
        check_size(self.size)
        get_trace_context().add_element_count(self.size * len(self.terms))
        return add_nodes([scatter_add(values, i * self.shape[1] + j, self.size) for values, i, j in self.terms])


def check_term_count(count: int) -> None:
    if count > limits.SPARSE_TERMS:
        raise InputError(f"a sparse matrix takes more than {limits.SPARSE_TERMS} operations, which is the limit")


def get_exact_values(array: TracedArray) -> Array | None:
    """The entries, if they are rational constants."""
    return evaluate_rationals(array.node) if array.node.level == CONSTANT else None


def to_traced_array(value: Any, parse_text: Callable[[str], Any] = to_rational) -> TracedArray:
    """Any number, array, sparse matrix or nested list, exactly. `parse_text` reads the strings in it."""
    if type(value) is TracedArray and not value.is_modified:
        return value
    if type(value) in (float, int):
        return TracedArray(_create_number_node(value), ())
    if isinstance(value, str):
        value = parse_text(value)
    if not isinstance(value, list | tuple):
        value = resolve_values(value)
    if isinstance(value, TracedArray):
        return value
    if isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", None) == "c":
        raise ComplexValueError("a complex value is not a real number, which is needed here")
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        if entries.ndim != 2 or not entries.nnz:
            raise InputError("a sparse matrix must have two dimensions and at least one entry")
        rows, columns = (index.astype(np.intp) for index in entries.coords)
        if entries.dtype == bool and len(np.unique(rows * entries.shape[1] + columns)) < entries.nnz:
            raise InputError("a boolean sparse matrix has duplicate entries; call sum_duplicates() or astype(float)")
        return TracedSparseMatrix(((to_traced_array(entries.data).node, rows, columns),), value.shape)
    if isinstance(value, list | tuple | range):
        return _stack_items(value, parse_text, 0)
    if np.isscalar(value) or not hasattr(value, "__array__"):
        return TracedArray(create_scalar(to_rational(value)), ())
    if np.ma.is_masked(value):
        raise InputError("an array has masked entries")
    array = np.asarray(value)
    check_size(array.size)
    if array.dtype.kind == "f" and array.itemsize <= 8 and array.size > 1:
        return TracedArray(Constant(array.astype(float).ravel()), array.shape)
    if array.dtype.kind in "biu":
        return TracedArray(Constant(map_elements(lambda entry: to_rational(int(entry)), array.ravel())), array.shape)
    if is_rational_array(array) and max(map(fmpq.height_bits, array.flat)) <= limits.EXPONENT:
        return TracedArray(Constant(array.flatten()), array.shape)
    flat = _stack_items(list(array.flat), parse_text, 0)
    return TracedArray(flat.node, array.shape + flat.shape[1:])


@lru_cache(maxsize=1024)
def _create_number_node(value: float) -> Node:
    return create_scalar(to_rational(value))


def _stack_items(entries: Any, parse_text: Callable[[str], Any], depth: int) -> TracedArray:
    check_size(len(entries))
    if depth >= 32:
        raise InputError("lists are nested more than 32 deep, which is the limit")
    items = [parse_text(entry) if isinstance(entry, str) else entry for entry in entries]
    if not any(isinstance(item, Traced | complex | list | tuple | range | np.ndarray) for item in items):
        return TracedArray(Constant(create_object_array(map(to_rational, items))), (len(items),))
    parts = [
        _stack_items(item, parse_text, depth + 1) if isinstance(item, list) else to_traced_array(item, parse_text)
        for item in items
    ]
    if len(shapes := {part.shape for part in parts}) > 1:
        raise InputError(f"the entries of a list differ in shape: {', '.join(map(str, sorted(shapes)[:2]))}")
    return TracedArray(concatenate_nodes([part.node for part in parts]), (len(parts), *parts[0].shape))


def resolve_values(value: Any) -> Any:
    """`value` with each array replaced by its current value: a plain array if no element of it is traced."""
    if isinstance(value, Traced):
        return value.resolve_value()
    if type(value) in (list, tuple):
        return type(value)(map(resolve_values, value))
    if buffers.is_assignable(value) and buffers.find_buffer(value):
        return AssignableArray(value).resolve_value()
    return value


def wrap_result(value: Any) -> Any:
    """Let traced values be assigned to the float arrays in `value`."""
    if not is_intercepting():
        return value
    return map_nested(lambda item: AssignableArray(item) if buffers.is_assignable(item) else item, value)
