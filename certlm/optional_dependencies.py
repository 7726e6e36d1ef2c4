"""Packages that only some commands need."""

import importlib
import shlex
import sys
from importlib.metadata import requires
from types import ModuleType

from certlm.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of certlm's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # The command names the extra's packages, as no index has certlm and its checkout may be gone.
        lines = (line.partition(";") for line in requires("certlm") or ())
        packages = [package.strip() for package, _, marker in lines if marker.replace('"', "'").endswith(f"'{extra}'")]
        command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        raise InputError(f"this needs certlm's extra {extra!r} ({error}); install it with: {command}") from None
