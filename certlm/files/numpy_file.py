"""NumPy's .npy and .npz files, dense and sparse. Nothing is unpickled, or allocated before its size is checked."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray
lazy from scipy import sparse

from certlm import limits
from certlm.errors import InputError
from certlm.files.binary_arrays import (
    check_declared_size,
    convert_dense,
    convert_library_errors,
    convert_sparse,
    select_name,
)

_SPARSE_INDICES = {"shape", "indices", "indptr", "row", "col", "coords", "offsets"}


def read_npy(path: Path) -> NDArray[Any]:
    with path.open("rb") as stream, convert_library_errors("a file from numpy.save"):
        return convert_dense(_read_checked_array(stream, path.stat().st_size))


def read_npz(path: Path, name: str | None) -> Any:
    """Return the array `name` of numpy.savez, or the matrix of scipy.sparse.save_npz."""
    with (
        path.open("rb") as stream,
        convert_library_errors("a file from numpy.savez or scipy.sparse.save_npz"),
        zipfile.ZipFile(stream) as archive,
    ):

        def read_member(key: str) -> NDArray[Any]:
            with archive.open(members[key]) as member_stream:
                return _read_checked_array(member_stream, members[key].file_size)

        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if len(members) != len(archive.infolist()):
            raise InputError("has two arrays with the same name")
        if not {"format", "data", "shape"} <= members.keys():
            return convert_dense(read_member(select_name(members, name, "array", path.name)))
        if not members.keys() <= {*_SPARSE_INDICES, "format", "data", "_is_array"}:
            raise InputError("is not a sparse matrix from scipy.sparse.save_npz, but has its keys format, data, shape")
        if name is not None:
            raise InputError(f"holds one sparse matrix, which has no name; remove {':' + name!r:.40}")
        for key in members:
            _check_sparse_member(key, read_member(key))
        stored = sparse.load_npz(path)
        if hasattr(stored, "check_format"):
            stored.check_format(full_check=True)
        return convert_sparse(stored)


def _check_sparse_member(name: str, array: NDArray[Any]) -> None:
    """SciPy's compiled code trusts the indices, and its own check misses some faults."""
    if name in _SPARSE_INDICES:
        limit = limits.DIMENSION if name == "shape" else limits.ENTRIES
        if array.dtype.kind not in "iu" or (array > limit).any() or (array < -limit).any():
            raise InputError(f"its {name} must be integers of at most {limit}, which is the limit")
        if (name == "indptr" and (array[1:] < array[:-1]).any()) or (name == "shape" and array.shape != (2,)):
            raise InputError(f"its {name} does not describe a matrix")


def _read_checked_array(stream: IO[bytes], size: int) -> NDArray[Any]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "biufcSU" or dtype.itemsize > {"U": 12, "c": 16}.get(dtype.kind, 8):
        raise InputError(f"holds entries of type {dtype!s:.40}; save numbers of at most float64 or complex128")
    check_declared_size((), math.prod(shape))
    if stream.tell() + math.prod(shape) * dtype.itemsize != size:
        raise InputError(f"is truncated or holds several arrays: its size does not fit the shape {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
