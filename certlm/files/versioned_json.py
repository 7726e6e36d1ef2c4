"""Decoding of certlm's JSON formats: the header, the version check, duplicate keys and decode errors."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from certlm.errors import InputError


class _Header(msgspec.Struct):
    """The fields that every version of every format has."""

    format: str = ""
    version: int = 0


class JsonFormat(NamedTuple):
    name: str
    version: int  # the version that is written; every earlier one is also read
    description: str
    creation_hint: str = ""  # appended to the error for a file of another format
    repair_hint: str = ""  # appended to the error for a corrupt file

    def decode_document[Record](self, data: bytes, record_type: type[Record]) -> Record:
        """The header is checked first, so that a newer version is not reported as corrupt."""
        with self.translate_errors():
            header = msgspec.json.decode(data, type=_Header)
        self._check_header(header)
        return self.decode_record(data, record_type)

    def decode_record[Record](self, data: bytes, record_type: type[Record], location: str = "") -> Record:
        with self.translate_errors(location):
            record = msgspec.json.decode(data, type=record_type)
            json.loads(data, object_pairs_hook=_reject_duplicate_keys)
        return record

    def parse_document(self, text: str) -> Any:
        """Return untyped values. Unlike msgspec, this accepts the lone surrogates that `json.dumps` may write."""
        with self.translate_errors():
            document = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
            header = msgspec.convert(document, _Header)
        self._check_header(header)
        return document

    @contextmanager
    def translate_errors(self, location: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            summary = f"{location} is corrupt" if location else f"is corrupt, or is not {self.description}"
            raise InputError(f"{summary} ({error!s:.300}){self.repair_hint}") from None

    def _check_header(self, header: _Header) -> None:
        if header.format != self.name:
            raise InputError(f"is not {self.description}{self.creation_hint}")
        if not 1 <= header.version <= self.version:
            supported = "version 1" if self.version == 1 else f"versions 1 to {self.version}"
            message = f"has format version {header.version!s:.20}, and this certlm reads {supported}"
            raise InputError(f"{message}; upgrade certlm" if header.version > self.version else message)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers differ on which duplicate they keep, so another parser could see values that were never checked."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the same key twice: {key!r:.60}")
    return fields
