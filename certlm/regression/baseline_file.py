"""The baseline of `certlm regress`: its records, and their JSON file. The field names are the keys of that file."""

import json
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import msgspec

from certlm import limits
from certlm.errors import InputError
from certlm.files.atomic_write import write_atomically
from certlm.files.paths import prefix_errors, read_text
from certlm.files.versioned_json import JsonFormat
from certlm_lemmas import Verdict

_REPAIR_HINT = "; restore it, or delete it and make a new one with --update"
_FORMAT = JsonFormat("certlm-baseline", 1, "a certlm baseline", repair_hint=_REPAIR_HINT)
# Raise it when a release decides more, or derives other constants, for the same problem.
CHECKER_VERSION = 2

_Endpoint = Annotated[str, msgspec.Meta(pattern=r"\A-?(Infinity|[0-9]{1,30}(\.[0-9]{1,30})?(e[+-][0-9]{1,7})?)\Z")]
Endpoints = tuple[_Endpoint, _Endpoint]


def _check_order(*enclosures: Endpoints | None) -> None:
    for low, high in filter(None, enclosures):
        if Decimal(low) > Decimal(high):
            raise ValueError(f"the endpoints of [{low}, {high}] are reversed")


@dataclass(frozen=True)
class Margin:
    """The smallest margin of one link over a run, and the first step that attains it."""

    step: int | None
    margin: Endpoints

    def __post_init__(self) -> None:
        _check_order(self.margin)


@dataclass(frozen=True)
class LemmaRecord:
    premises: Verdict
    conclusion: Verdict
    refuted: dict[str, int | None]  # each refuted link, and its first such step
    margins: dict[str, Margin]


@dataclass(frozen=True)
class BaselineRecord:
    """One problem. For lemmas checked with no run, the run's fields are None."""

    status: str | None
    index: int | None
    verdict: Verdict | None
    M: Endpoints | None
    c: Endpoints | None
    B: Endpoints | None
    hypotheses: dict[str, Verdict]
    lemmas: dict[str, LemmaRecord]
    # These are absent from records written by certlm 0.1.0.
    final_iterate: dict[str, Endpoints] | None = None  # entries, or weighted sums of blocks of entries, by label
    input_fingerprint: str | None = None
    run_constants: tuple[str, ...] = ()  # the names of the constants of the run that the lemmas use
    checker_version: int = 1

    def __post_init__(self) -> None:
        _check_order(self.M, self.c, self.B, *(self.final_iterate or {}).values())


def read_baseline(path: Path) -> dict[str, BaselineRecord]:
    with prefix_errors(path):
        document = _FORMAT.parse_document(read_text(path, limits.BASELINE_BYTES))
        with _FORMAT.translate_errors("the field problems"):
            records = msgspec.convert(document.get("problems"), dict[str, Any])
        for name, fields in records.items():
            with _FORMAT.translate_errors(f"the record {name!r:.60}"):
                records[name] = msgspec.convert(fields, BaselineRecord)
        return records


def write_baseline(path: Path, records: dict[str, BaselineRecord]) -> None:
    problems = {name: asdict(records[name]) for name in sorted(records)}
    data = f"{_format_json({'format': _FORMAT.name, 'version': _FORMAT.version, 'problems': problems})}\n".encode()
    if len(data) > limits.BASELINE_BYTES:
        raise InputError(f"the baseline would have more than {limits.BASELINE_BYTES} bytes, which is the limit")
    write_atomically(path, data)


def _format_json(value: Any, depth: int = 0) -> str:
    """One key per line, for readable diffs. A margin, at depth 6, shares a line with its step."""
    if not (isinstance(value, dict) and value and depth < 6):
        return json.dumps(value)
    indent = "  " * depth
    lines = (f"{indent}  {json.dumps(key)}: {_format_json(entry, depth + 1)}" for key, entry in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
