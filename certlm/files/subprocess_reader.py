"""Runs a reader in a child process, because SciPy's compiled parsers can segfault on a corrupt file."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from certlm.errors import InputError

_CHILD_SCRIPT = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as m; m.serve_request()"
)


def run_in_subprocess(reader: Callable[..., Any], *arguments: Any) -> Any:
    """Return `reader(*arguments)`, or raise its InputError. `reader` must be a module-level function."""
    request = pickle.dumps(sys.path) + pickle.dumps((reader, arguments))
    child = subprocess.run([sys.executable, "-P", "-c", _CHILD_SCRIPT], input=request, capture_output=True)
    if child.returncode:
        raise InputError(f"is corrupt: the process that parsed it exited with status {child.returncode}")
    if isinstance(result := pickle.loads(child.stdout), InputError):
        raise result
    return result


def serve_request() -> None:
    reader, arguments = pickle.load(sys.stdin.buffer)
    try:
        result = reader(*arguments)
    except InputError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
