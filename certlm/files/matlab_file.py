"""MATLAB's .mat files of versions 4 to 7.2, through scipy.io."""

import math
import struct
import warnings
import zlib
from pathlib import Path
from typing import IO, Any

lazy from scipy import io, sparse

from certlm.errors import InputError
from certlm.files.binary_arrays import (
    check_declared_size,
    check_expanded_size,
    convert_dense,
    convert_library_errors,
    convert_sparse,
    select_name,
)

_NUMERIC_CLASSES = {
    "double",
    "single",
    "sparse",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
_COMPRESSED_TYPE = 15  # miCOMPRESSED
_CHUNK_BYTES = 1 << 14  # deflate expands a chunk about 1000 times at most


def read_matlab(path: Path, name: str | None) -> Any:
    """Return the numeric variable `name`, or the only one."""
    with convert_library_errors("a MATLAB file"), path.open("rb") as stream, warnings.catch_warnings(action="error"):
        major_version, _ = io.matlab.matfile_version(stream)
        if major_version == 2:
            raise InputError("is a MATLAB v7.3 file (HDF5), which is not supported; save it with save(..., '-v7')")
        if major_version == 1:
            _check_compressed_elements(stream)
        # One stream for each variable, since whosmat fails on a file that has an object, such as a string or table.
        streams = [part for _, part in io.matlab.varmats_from_mat(stream)] if major_version == 1 else [stream]
        variables = {
            key: (shape, class_name, part) for part in streams for key, shape, class_name in _list_variables(part)
        }
        variables.pop("__function_workspace__", None)  # the internal data of objects and function handles
        numeric_names = [key for key in variables if variables[key][1] in _NUMERIC_CLASSES]
        for key, (_, class_name, _) in variables.items():
            if class_name not in _NUMERIC_CLASSES and (key == name or not numeric_names):
                fix = "save(..., '-struct', ...)" if class_name == "struct" else "double(...) of it"
                raise InputError(f"{key!r:.40} has the class {class_name}; save a numeric array, such as with {fix}")
        name = select_name(numeric_names, name, "numeric variable", path.name)
        shape, class_name, part = variables[name]
        check_declared_size(shape, 0 if class_name == "sparse" else math.prod(shape))
        stored = io.loadmat(part, variable_names=[name], spmatrix=False)[name]
        if not sparse.issparse(stored):
            return convert_dense(stored)
        check_declared_size(shape, stored.nnz)
        if stored.format == "csc":
            stored.check_format(full_check=True)
        return convert_sparse(stored)


def _list_variables(stream: IO[bytes]) -> list[tuple[str, tuple[int, ...], str]]:
    try:
        return list(io.whosmat(stream))
    except TypeError as error:
        if "NoneType" not in str(error):  # the header of an object has no shape
            raise
        return []


def _check_compressed_elements(stream: IO[bytes]) -> None:
    """Verify the checksums and the total expanded size in constant memory. SciPy allocates what a header declares."""
    stream.seek(126)
    tag_format, byte_count = "<II" if stream.read(2) == b"IM" else ">II", 0
    while tag := stream.read(8):
        element_type, size = struct.unpack(tag_format, tag)
        end, decompressor = stream.tell() + size, zlib.decompressobj()
        while element_type == _COMPRESSED_TYPE and (chunk := stream.read(min(_CHUNK_BYTES, end - stream.tell()))):
            check_expanded_size(byte_count := byte_count + len(decompressor.decompress(chunk)))
        stream.seek(end)
    stream.seek(0)
