"""The output policy: certlm replaces only a file that it wrote, and holds a lock while it checks and writes."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

lazy from filelock import FileLock

from certlm.errors import InputError
from certlm.files.atomic_write import resolve_output_file, write_atomically
from certlm.files.paths import prefix_errors

_MAX_SIGNATURE_BYTES = 2**24  # a PDF has its metadata at the end


class OutputFormat(NamedTuple):
    """`signature` is a regular expression that matches the start of every file of this format that certlm writes."""

    description: str
    signature: bytes


def check_output(path: str | Path, output_format: OutputFormat) -> None:
    """Raise InputError unless `path` is writable, and is absent, is empty or has the signature of `output_format`."""
    with prefix_errors(path):
        target = resolve_output_file(path)
        check_output_directory(target.parent)
        if not target.exists():
            return
        with target.open("rb") as stream:
            prefix = stream.read(_MAX_SIGNATURE_BYTES)
        if prefix and not re.match(output_format.signature, prefix):
            raise InputError(
                f"exists and is not {output_format.description} written by certlm, so it is not replaced;"
                " choose another output path, or move the file"
            )


def check_output_directory(directory: Path, *, may_create: bool = False) -> None:
    """With `may_create`, a missing `directory` is valid if its nearest existing ancestor is."""
    if may_create:
        directory = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    if not directory.is_dir():
        raise InputError(f"the directory {directory} does not exist")
    if not os.access(directory, os.W_OK):
        raise InputError(f"the directory {directory} is read-only")


def write_output(path: str | Path, data: bytes, output_format: OutputFormat) -> None:
    """Replace `path` atomically, if `check_output` passes while the lock is held."""
    check_output(path, output_format)  # its errors are more specific than those of a failed lock
    with lock_output(path):
        check_output(path, output_format)
        write_atomically(path, data)


@contextmanager
def lock_output(path: str | Path) -> Iterator[None]:
    """Block until no other process or thread holds the lock for `path`. The lock is not reentrant.

    The lock file is in the directory of `path`, so that all hosts that share that directory use the same one.
    """
    with ExitStack() as stack:
        with prefix_errors(path):
            target = Path(os.path.realpath(path))
            lock_path = target.with_name(f".certlm-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.lock")
            os.stat(target.parent)  # FileLock would create a missing directory
            stack.enter_context(FileLock(lock_path))
        try:
            yield
        finally:
            # Unlinking before the release is safe: FileLock retries if it has locked an unlinked inode.
            with suppress(OSError):
                lock_path.unlink()
