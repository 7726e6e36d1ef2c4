"""The text of a data file, which may be gzipped."""

import gzip
import logging
import re
from functools import partial
from io import BytesIO
from pathlib import Path

lazy from bs4.dammit import UnicodeDammit

from certlm.errors import InputError
from certlm.files.binary_arrays import check_expanded_size, convert_library_errors

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it logs a false warning for an empty file

_BINARY_SIGNATURES = {
    rb"\x93NUMPY": "a NumPy array, which must be uncompressed and have the suffix .npy",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file, which must not be gzipped and must have the suffix .mat",
    rb"PK\x03\x04": "a ZIP archive (such as .zip or .ods) without the suffix .npz or .xlsx",
    rb"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a netCDF file",
    rb"PAR1[\x00-\x1f]": "a Parquet file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|II\*\x00|MM\x00\*": "an image",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed in a format other than gzip",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive",
}
_FORMAT_HINT = "the supported formats are text tables and Matrix Market (both also gzipped), .npy, .npz, .mat and .xlsx"


def read_data_text(path: Path) -> str:
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = _decompress_gzip(data)
    for signature, description in _BINARY_SIGNATURES.items():
        if re.match(signature, data):
            raise InputError(f"is {description}; {_FORMAT_HINT}")
    # The order is fixed: byte-order mark, UTF-8, Windows-1252. Statistical detectors misdecode short UTF-8 tables.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"has an unknown binary format, or is UTF-16 text without a byte-order mark; {_FORMAT_HINT}")
    return text


def _decompress_gzip(data: bytes) -> bytes:
    """The first pass measures the expanded size in constant memory, since the size in the trailer may be wrong."""
    with convert_library_errors("a gzip file"), gzip.open(BytesIO(data)) as stream:
        for _ in iter(partial(stream.read, 1 << 20), b""):
            check_expanded_size(stream.tell())
        stream.seek(0)
        return stream.read()
