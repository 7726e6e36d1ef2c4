"""Validation and selection of the arrays that the readers of binary formats return."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from certlm import limits
from certlm.core.arithmetic.rationals import to_rational
from certlm.errors import InputError


@contextmanager
def convert_library_errors(format_name: str) -> Iterator[None]:
    """The file libraries raise many exception types for a corrupt file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"is corrupt, or is not {format_name}: {str(error)!r:.120}") from None


def select_name(names: Collection[str], name: str | None, noun: str, file_name: str) -> str:
    """Return the element of `names` that matches `name`, or the only element if `name` is None."""
    if not names:
        raise InputError(f"has no {noun}s")
    matches = [other for other in names if other == name]
    matches = matches or [other for other in names if name is None or other.casefold() == name.casefold()]
    if len(matches) == 1:
        return matches[0]
    cause = f"has several {noun}s:" if name is None else f"has no {name!r:.40} among its {noun}s:"
    example = f"{file_name}:{next(iter(names))}"
    listing = ", ".join(map(repr, names))
    raise InputError(f"{cause} {listing:.400}; select one with FILE:NAME, as in {example!r:.120}")


def check_expanded_size(byte_count: int) -> None:
    if byte_count > limits.FILE_BYTES:
        raise InputError(f"expands to more than {limits.FILE_BYTES} bytes, which is the limit")


def check_declared_size(shape: tuple[int, ...], entry_count: int) -> None:
    """Enforce the limits on the sizes in a header, before the array is allocated."""
    if entry_count > limits.ENTRIES:
        raise InputError(f"has more than {limits.ENTRIES} entries, which is the limit")
    if max(shape, default=0) > limits.DIMENSION:
        raise InputError(f"has more than {limits.DIMENSION} rows or columns, which is the limit")


def convert_dense(array: NDArray[Any]) -> NDArray[Any]:
    """Return the same values as float64, complex128 or, for integers past 2**53, fmpq."""
    if array.size == 0:
        raise InputError("holds no numbers")
    if array.dtype == bool:  # as 0 and 1, a mask would index wrongly
        raise InputError("holds True and False; save astype(int) of it, or np.flatnonzero for indices")
    if _fits_binary64(array):
        return array.astype(_get_binary64_type(array), copy=False)
    return np.array([to_rational(entry) for entry in array.flat], dtype=object).reshape(array.shape)


def convert_sparse(stored: Any) -> Any:
    """Return a scipy.sparse matrix with valid indices as a CSR array of float64 or complex128."""
    if not _fits_binary64(stored.data):
        raise InputError("holds integers past 2**53, which a sparse matrix cannot keep exactly")
    dtype = _get_binary64_type(stored.data)
    entries = stored.astype(dtype).tocoo() if stored.format == "dia" else stored.tocoo()
    result = sparse.csr_array((entries.data.astype(dtype), entries.coords), shape=entries.shape)
    if result.nnz != entries.nnz:  # their sum would be rounded
        raise InputError("lists an entry twice; call sum_duplicates() before saving")
    return result


def densify_array(array: Any) -> NDArray[Any]:
    if isinstance(array, np.ndarray):
        return array
    check_declared_size(array.shape, array.shape[0] * array.shape[1])
    return np.asarray(array.toarray())


def _get_binary64_type(array: NDArray[Any]) -> type:
    return np.complex128 if array.dtype.kind == "c" else np.float64


def _fits_binary64(array: NDArray[Any]) -> bool:
    """Return whether binary64 represents every entry exactly. Reject entries that are not finite numbers."""
    if array.dtype.kind not in "biufc":
        raise InputError("holds text; save numbers")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"entry {index} is {array[tuple(index)]}, not a finite number")
    return array.dtype.kind in "bfc" or max(int(array.max(initial=0)), -int(array.min(initial=0))) <= 2**53
