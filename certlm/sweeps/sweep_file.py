"""A stored sweep, in JSON Lines: a header, then one line for each finished point. Lines are only ever appended."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from certlm import limits
from certlm.core.iteration.loop import Status
from certlm.errors import InputError
from certlm.files.outputs import OutputFormat, check_output, lock_output
from certlm.files.paths import check_file, prefix_errors
from certlm.files.versioned_json import JsonFormat
from certlm_lemmas import Verdict

_FORMAT = JsonFormat("certlm-sweep", 1, "a sweep file")
_PREFIX = f'{{"format":"{_FORMAT.name}"'.encode()
_SWEEP_FORMAT = OutputFormat(_FORMAT.description, re.escape(_PREFIX))

_DECIMAL = r"[0-9]{1,50}(\.[0-9]{1,50})?(e[-+][0-9]{1,5})?"
Parameter = Annotated[str, msgspec.Meta(pattern=rf"\A(?=[0.]*[1-9]){_DECIMAL}\Z")]
Endpoint = Annotated[str, msgspec.Meta(pattern=rf"\A-?({_DECIMAL}|Infinity)\Z")]
Enclosure = tuple[Endpoint, Endpoint]  # decimals, rounded outward


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: str = _FORMAT.name
    version: int = _FORMAT.version
    name: str
    title: str
    dimension: Literal["finite", "infinite"]
    fingerprint: str  # of the problem and the settings
    certlm_version: str | None = None  # None in a file from 0.1.0, whose fingerprint also covers time_limit


class SweepPoint(msgspec.Struct, frozen=True, kw_only=True):
    """One `verify`. If it failed, `failure` says why and the results are None."""

    delta: Parameter  # these three are rounded to 15 digits; the run had the exact values
    sigma: Parameter
    tau: Parameter
    seed: int | None  # None where the data are the problem's own
    constants: dict[str, str]
    status: Status | None = None
    index: Annotated[int, msgspec.Meta(ge=0, le=limits.STEPS)] | None = None
    verdict: Verdict | None = None
    hypotheses: dict[str, Verdict] = {}
    lemmas: dict[str, dict[str, Verdict]] = {}  # each has "premises" and "conclusion"
    bound: Enclosure | None = None  # the theorem's B
    bound_verdict: Verdict | None = None  # proved: B is a guarantee; conditional: it rests on an assumption
    error: Enclosure | None = None  # |x - x_true| at the last index
    residual: Enclosure | None = None
    failure: str | None = None
    timeout: float | None = None  # the time_limit in seconds, if the run reached it
    certlm_version: str | None = None  # the version that computed the results; None in a file from 0.1.0
    problem: str = ""  # the fingerprint of the problem with these constants
    key: str = ""  # the fingerprint of the exact parameters


Store = Callable[[SweepPoint], None]


def is_sweep_file(path: str | Path) -> bool:
    with prefix_errors(path):
        check_file(Path(path), limits.FILE_BYTES)
        with open(path, "rb") as stream:
            return stream.read(len(_PREFIX)) == _PREFIX


def read_points(path: str | Path) -> tuple[Header, list[SweepPoint]]:
    """Of the lines for one point, `_supersedes_point` selects one. A truncated last line is ignored."""
    has_signature = is_sweep_file(path)
    with prefix_errors(path):
        if not has_signature:
            raise InputError("is not a sweep file")
        header_line, _, point_lines = Path(path).read_bytes().partition(b"\n")
        header = _FORMAT.decode_document(header_line, Header)
        points: dict[str, SweepPoint] = {}
        for line_number, line in enumerate(point_lines.split(b"\n")[:-1], 2):
            point = _FORMAT.decode_record(line, SweepPoint, f"line {line_number}")
            if point.key not in points or _supersedes_point(point, points[point.key]):
                points[point.key] = point
        return header, list(points.values())


def _supersedes_point(later: SweepPoint, earlier: SweepPoint) -> bool:
    """A failure or a shorter timeout, as a concurrent sweep may append, does not replace a better result."""
    if later.failure is not None or earlier.failure is not None:
        return earlier.failure is not None
    same_version = later.certlm_version == earlier.certlm_version
    return not same_version or (later.timeout or math.inf) >= (earlier.timeout or math.inf)


@contextmanager
def open_sweep_file(
    path: str | Path, header: Header, planned: list[SweepPoint], is_compatible: Callable[[Header], bool]
) -> Iterator[tuple[list[SweepPoint], Store]]:
    """The points stored so far, and a function that stores another. Any other file is rejected unmodified.

    The file is held open, so that nothing is written to another that takes its name in the meantime. The lock is
    held only during each write, so concurrent sweeps can share the file.
    """

    def store_point(point: SweepPoint) -> None:
        with lock_output(path), prefix_errors(path):
            _append_lines(stream, header, _encode_line(point))

    check_output(path, _SWEEP_FORMAT)
    with ExitStack() as stack:
        with lock_output(path):
            has_content = Path(path).exists() and Path(path).stat().st_size > 0
            points = _read_compatible_points(path, is_compatible, planned) if has_content else []
            with prefix_errors(path):
                stream = stack.enter_context(FileIO(path, "a+"))
                _append_lines(stream, header, b"")
        yield points, store_point


def _append_lines(stream: FileIO, header: Header, data: bytes) -> None:
    """Drop the partial line of a killed writer, and write `header` first if the file is then empty."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(size - 1, 0))
    if stream.read(1) != b"\n":
        stream.seek(0)
        size = stream.truncate(stream.readall().rfind(b"\n") + 1)
    data = data if size else _encode_line(header) + data
    while data:  # on a full disk, a partial write precedes the error
        data = data[stream.write(data) :]
    os.fsync(stream.fileno())


def _read_compatible_points(
    path: str | Path, is_compatible: Callable[[Header], bool], planned: list[SweepPoint]
) -> list[SweepPoint]:
    stored, points = read_points(path)
    problems: dict[frozenset[tuple[str, str]], set[str]] = {}  # two values of a constant may print alike
    for point in planned:
        problems.setdefault(frozenset(point.constants.items()), set()).add(point.problem)
    changed = any(old.problem not in problems.get(frozenset(old.constants.items()), {old.problem}) for old in points)
    with prefix_errors(path):
        if changed or not is_compatible(stored):
            raise InputError("holds a sweep of another problem or with other settings; choose another output")
    return points


def _encode_line(record: Header | SweepPoint) -> bytes:
    return msgspec.json.encode(record) + b"\n"
