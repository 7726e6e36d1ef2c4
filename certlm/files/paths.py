"""Opening the user's files, with errors that name them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISREG

from certlm.errors import InputError


@contextmanager
def prefix_errors(label: str | Path) -> Iterator[None]:
    """Prefix the message of an InputError with `label`, a path or key, and convert an OSError to an InputError."""
    name = str(label) if str(label).isprintable() else repr(str(label))
    if "\0" in str(label):
        raise InputError(f"{name:.300} is not a valid name")
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{name:.300}: {getattr(error, 'strerror', None) or error}") from None


def check_file(path: Path, limit: int) -> None:
    """Reject directories, pipes, devices and files of more than `limit` bytes."""
    status = path.stat()
    if not S_ISREG(status.st_mode):
        raise InputError("is a directory, not a file" if path.is_dir() else "is not a regular file")
    if status.st_size > limit:
        raise InputError(f"has more than {limit} bytes, which is the limit")


def read_text(path: Path, limit: int) -> str:
    check_file(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it with the encoding UTF-8") from None
