"""Matrix Market files, through scipy.io. Each decimal is rounded to the nearest binary64 value."""

import re
from io import BytesIO
from typing import Any

lazy from scipy import io

from certlm.errors import InputError
from certlm.files.binary_arrays import check_declared_size, convert_dense, convert_library_errors, convert_sparse

_INTEGER = r"-?+[0-9]++"
_DECIMAL = r"-?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
_VALUE_PATTERNS = {"pattern": [], "integer": [_INTEGER], "unsigned-integer": [_INTEGER], "complex": [_DECIMAL] * 2}


def parse_matrix_market(text: str) -> Any:
    # SciPy rejects a leading plus sign and empty lines, and ignores Fortran's exponent letter.
    text = re.sub(r"(?<=[\d.])[dD](?=[+-]?\d)|(?<=\s)\+", lambda match: "" if match[0] == "+" else "e", text)
    lines = [line.strip() for line in text.splitlines()]
    banner, content = lines[0], [line for line in lines if line and line[0] != "%"]
    data = "\n".join([banner, *content, ""]).encode()
    with convert_library_errors("a Matrix Market file"):
        row_count, column_count, entry_count, layout, field, symmetry = io.mminfo(BytesIO(data))
        check_declared_size((row_count, column_count), entry_count)
        if symmetry != "general" and row_count != column_count:
            raise InputError(f"is {symmetry}, but has {row_count} rows and {column_count} columns")
        # SciPy stops at the first invalid character, so it would read "1,5" as 1.
        patterns = [_INTEGER] * 2 * (layout == "coordinate") + _VALUE_PATTERNS.get(field, [_DECIMAL])
        entry_pattern = re.compile(r"[ \t]++".join(patterns))
        for line in content[1:]:
            if not entry_pattern.fullmatch(line):
                raise InputError(f"line {lines.index(line) + 1}: {line!r:.60} is not a valid {layout} {field} entry")
        if layout == "array" and symmetry != "general":  # SciPy fills a truncated triangle with zeros
            entry_count = row_count * (row_count + (-1 if symmetry == "skew-symmetric" else 1)) // 2
        if len(content) - 1 != entry_count:
            raise InputError(f"has {len(content) - 1} entries, but its header declares {entry_count}")
        stored = io.mmread(BytesIO(data), spmatrix=False)
        return convert_dense(stored) if layout == "array" else convert_sparse(stored)
