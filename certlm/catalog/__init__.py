"""The built-in problems, and the cases that `certlm verify` runs when it is given no file."""

from pathlib import Path

from certlm.errors import InputError
from certlm.files.problem_file import load
from certlm.modeling.problem import Problem

NAMES = tuple(f"P{number}" for number in range(1, 17))


def load_problem(name: str) -> Problem:
    """One of the problems for which every hypothesis is proved."""
    if name not in NAMES:
        raise InputError(f"the catalogue has no problem {name!r:.40}; it has {', '.join(NAMES)}")
    return load(Path(__file__).with_name("problems") / f"{name}.toml")
