"""Problem files: TOML in, the arguments of Problem out. Problem validates values and shapes."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from certlm import limits
from certlm.errors import InputError
from certlm.files.paths import prefix_errors, read_text
lazy from certlm.files.tables import read_array
lazy from certlm.modeling.problem import Problem

_SCALARS = ("delta", "sigma", "tau", "radius", "M", "c", "gamma")  # also natural names for constants
_MATRICES = ("x_gram", "y_gram")
_NUMERIC = (*_SCALARS, *_MATRICES, "x0", "y_delta", "noise", "x_weights", "y_weights", "x_true", "error_bound")
_TYPES = {"forward": str, "name": str, "title": str, "space": str, "max_steps": int, "domain": list, "constants": dict}
_COORDINATES = ("x_coordinates", "y_coordinates")
_TYPES |= {"x_norm": str, "interval": list} | dict.fromkeys(_COORDINATES, dict)
_KEYS = (*_NUMERIC, *_TYPES)
_FILE_TYPES = {"file": str, "column": str | int, "separator": str, "decimal": str, "skip": int, "matrix": bool}
_TYPE_NAMES = {str: "text in quotes", int: "an integer", list: "a list", dict: "a table", bool: "true or false"}
# tomllib takes quadratic time on a key with many dots, and much memory on a long number.
_DEEP_KEY = (
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{limits.NESTING}}}"""
)
_TYPOGRAPHIC = r"[\xa0\u202f\u2018\u2019\u201c\u201d\u2013\u2212]"  # spaces, quotes and dashes of a word processor
_LONG_NUMBER = rf"(?<!\w)\w{{{limits.DIGITS + 1}}}"


def load(path: str | Path) -> Problem:
    arguments = read_arguments(path)
    with prefix_errors(path):
        return Problem(**arguments)


def read_arguments(path: str | Path) -> dict[str, Any]:
    """The keyword arguments of Problem, with decimals exact and data files read."""
    path = Path(path)
    with prefix_errors(path):
        document = _parse_toml(read_text(path, limits.PROBLEM_FILE_BYTES))
        if isinstance(document.get("domain"), str):
            document["domain"] = [document["domain"]]
        _check_keys(document, _KEYS, _TYPES)
        if not all(isinstance(inequality, str) for inequality in document.get("domain", [])):
            raise InputError('domain must list inequalities in quotes, such as ["x[0] > 0"]')
        _check_constant_names(document)
        for key in ("forward", "x0", "delta", "noise" if "noise" in document else "y_delta"):
            if key not in document:
                raise InputError(f"{key} is missing; it belongs above the first [table]")
        entries = 0
        locations = [(document, key, key) for key in _NUMERIC if key in document]
        for table_name in (*_COORDINATES, "constants"):
            locations += [(document[table_name], name, f"{table_name}.{name}") for name in document.get(table_name, {})]
        for table, key, label in locations:
            value = _read_value(label, table[key], path.parent, matrix=label in _MATRICES)
            is_scalar = label in _SCALARS and getattr(value, "shape", None) in ((), (1,), (1, 1))
            table[key] = value.sum() if is_scalar else value
            if (entries := entries + getattr(value, "size", 0)) > limits.TOTAL_ENTRIES:
                raise InputError(f"its data files have more than {limits.TOTAL_ENTRIES} entries, which is the limit")
        # Decoded as UTF-8, so that the name does not depend on the locale and has no surrogates.
        return {"name": os.fsencode(path.stem).decode(errors="replace"), **document}


def _parse_toml(text: str) -> dict[str, Any]:
    if re.search(_LONG_NUMBER, text):
        raise InputError(f"a number or word has more than {limits.DIGITS} digits, which is the limit")
    if re.search(_DEEP_KEY, text):
        raise InputError(f"a key is nested more than {limits.NESTING} deep, which is the limit")
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        hint = "formulas and fractions go in quotes, and decimals are written like 0.5"
        if match := re.search(_TYPOGRAPHIC, text):
            hint = f"replace {unicodedata.name(match[0]).lower()} by its plain form if it stands there; {hint}"
        raise InputError(f"is not valid TOML: {error!s:.200}; {hint}") from None
    except RecursionError:
        raise InputError(f"a value is nested more than {limits.NESTING} deep, which is the limit") from None
    except ArithmeticError:
        raise InputError(f"a number is past the limit of 2**±{limits.EXPONENT} on magnitudes") from None


def _find_closest_key(key: str, known_keys: Collection[str], cutoff: float) -> str | None:
    folded = {name.lower(): name for name in known_keys}
    return next((folded[match] for match in difflib.get_close_matches(key.lower(), folded, 1, cutoff)), None)


def _check_keys(table: dict[str, Any], known_keys: Collection[str], types: dict[str, Any]) -> None:
    for key, value in table.items():
        if key in _KEYS and key not in known_keys:
            raise InputError(f"{key} belongs above the first [table]")
        if key not in known_keys:
            match = _find_closest_key(key, known_keys, 0.6)
            hint = f"did you mean {match!r}?" if match else f"the keys are {', '.join(known_keys)}"
            raise InputError(f"unknown key {key!r:.40}; {hint}")
        if key in types and (not isinstance(value, types[key]) or isinstance(value, bool) != (types[key] is bool)):
            raise InputError(f"{key} must be {_TYPE_NAMES.get(types[key], 'a name in quotes or a number')}")
        if key in types and isinstance(value, int) and value.bit_length() > 63:
            raise InputError(f"{key} is too large")


def _check_constant_names(document: dict[str, Any]) -> None:
    """In TOML every line below [constants] is a constant, so a setting added at the end of the file would be lost."""
    constants = document.get("constants", {})
    values = [document.get(key) for key in ("forward", "domain", "interval", *_NUMERIC)] + list(constants.values())
    values += [value for key in _COORDINATES for value in document.get(key, {}).values()]
    formulas = " ".join(leaf for leaf in _iterate_leaves(values, -1) if isinstance(leaf, str))
    used_names = set(re.findall(r"\w+", formulas))
    for name in constants:
        if name in used_names:
            key = (
                name
                if name in _KEYS and name not in (*_SCALARS, "interval", "x_norm", *_COORDINATES, *document)
                else None
            )
        else:
            # Files from before these keys existed may have an unused constant with a similar name.
            key = _find_closest_key(name, [key for key in _KEYS if key not in ("gamma", *_COORDINATES)], 0.8)
        if key:
            remedy = f"if it is the setting {key}, move it above [constants]; otherwise rename or remove it"
            raise InputError(f"{name!r:.40} stands below [constants], which makes it a constant; {remedy}")


def _iterate_leaves(value: object, depth: int = 0) -> Iterator[object]:
    if not isinstance(value, list):
        yield value
    elif depth >= limits.NESTING:
        raise InputError(f"a value is nested more than {limits.NESTING} deep, which is the limit")
    else:
        for entry in value:
            yield from _iterate_leaves(entry, depth + 1)


def _read_value(key: str, value: Any, directory: Path, *, matrix: bool) -> Any:
    with prefix_errors(key):
        if not isinstance(value, dict):
            if any(type(leaf) not in (int, Decimal, str) for leaf in _iterate_leaves(value)):
                raise InputError('must be a number, a formula in quotes, a list of these, or { file = "..." }')
            return value
        _check_keys(value, _FILE_TYPES, _FILE_TYPES)
        if "file" not in value:
            raise InputError('names no file; write { file = "..." }')
        return read_array(directory / value.pop("file"), **{"matrix": matrix, **value})
