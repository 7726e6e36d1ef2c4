"""Atomic file replacement."""

import os
import shutil
from pathlib import Path
lazy import secrets

from certlm.errors import InputError
from certlm.files.paths import prefix_errors


def resolve_output_file(path: str | Path) -> Path:
    """Follow symbolic links, as open() would, and reject an existing target that must not be replaced."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError("is a directory, not a regular file" if target.is_dir() else "is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):  # a rename would ignore this
        raise InputError("is read-only")
    return target


def write_atomically(path: str | Path, data: bytes) -> None:
    """Replace the file's contents. After an error or Ctrl-C the old file is intact and no temporary file remains."""
    with prefix_errors(path):
        target = resolve_output_file(path)
        temporary = target.with_name(f".certlm-{secrets.token_hex(8)}.tmp")
        try:
            with temporary.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, temporary)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
