"""The problem arguments of commands: FILE.toml, which is data, or FILE.py:NAME, which runs FILE.py."""

import os
import re
from pathlib import Path
from typing import NamedTuple

PROBLEM_HELP = "a problem file (TOML), or FILE.py:NAME, which runs that Python file"


class PythonSource(NamedTuple):
    path: Path
    attribute: str  # empty if the argument has no NAME

    @property
    def default_name(self) -> str:
        return self.path.stem if self.attribute == "problem" else self.attribute


def parse_python_source(argument: str) -> PythonSource | None:
    """Return None unless `argument` is FILE.py or FILE.py:NAME. FILE may contain colons, as in C:\\models\\heat.py."""
    match = re.fullmatch(r"(?is)(.+\.py)(?::(\w*))?", argument)
    # A shell pattern can match a file whose whole name is "a.py:b", which must not run a.py.
    if match is None or (match[2] and os.path.lexists(argument)):
        return None
    return PythonSource(Path(match[1]), match[2] or "")


def get_source_path(argument: str) -> str:
    return str(source.path) if (source := parse_python_source(argument)) else argument


def get_default_name(argument: str) -> str:
    return source.default_name if (source := parse_python_source(argument)) else Path(argument).stem
