import os

import pytest

from certlm.errors import InputError
from certlm.files.atomic_write import write_atomically


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "old.json"
    path.write_bytes(b"old")
    return path


def test_leaves_no_temporary_file(tmp_path):
    write_atomically(str(tmp_path / "new"), b"data")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"new": b"data"}


def test_follows_symlink_and_preserves_mode(existing_path):
    existing_path.chmod(0o600)
    link = existing_path.with_name("link")
    link.symlink_to(existing_path)
    write_atomically(link, b"new")
    assert (link.is_symlink(), existing_path.read_bytes(), existing_path.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


@pytest.mark.parametrize("function_name", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("exception", "expected_type"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "disk full"), InputError)]
)
def test_failed_write_preserves_existing_file(existing_path, monkeypatch, function_name, exception, expected_type):
    def fail(*_):
        raise exception

    monkeypatch.setattr(os, function_name, fail)
    with pytest.raises(expected_type):
        write_atomically(existing_path, b"new")
    assert (list(existing_path.parent.iterdir()), existing_path.read_bytes()) == ([existing_path], b"old")


def test_rejects_read_only_file(existing_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # the superuser may write whatever the mode
    with pytest.raises(InputError, match="read-only"):
        write_atomically(existing_path, b"new")
    assert existing_path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "not a regular file"), ("no/file", "No such file"), ("old.json/x", "Not a dir"), ("\0", "valid name")],
)
def test_rejects_invalid_output_paths(existing_path, name, message):
    with pytest.raises(InputError, match=message):
        write_atomically(existing_path.parent / name, b"new")
    assert list(existing_path.parent.iterdir()) == [existing_path]
