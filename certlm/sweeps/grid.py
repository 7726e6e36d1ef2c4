"""The values along one axis of a sweep."""

import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from certlm import limits
from certlm.core.arithmetic.rationals import to_rational
from certlm.errors import InputError
from certlm.files.paths import prefix_errors

RangeExpander = Callable[[str, str], Iterable[Any]]  # expands first..last
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def parse_axis(name: str, axis: Any, expand_range: RangeExpander) -> list[Any]:
    """`axis` is one value, an iterable of values, or text with commas between values. Text may be a range."""
    with prefix_errors(name):
        if isinstance(axis, str):
            axis = _split_values(axis)
        elif not isinstance(axis, Iterable) or getattr(axis, "ndim", None) == 0:
            axis = [axis]
        values = list(islice(_expand_values(axis, expand_range), limits.SWEEP_POINTS + 1))
        if not values:
            raise InputError("no value is given")
        check_point_count(len(values))
        return values


def check_point_count(point_count: int) -> None:
    if point_count > limits.SWEEP_POINTS:
        raise InputError(f"the grid has more than {limits.SWEEP_POINTS} points, which is the limit")


def _split_values(text: str) -> Iterator[str]:
    """Split at the commas outside brackets."""
    depth = start = 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            yield text[start:index]
            start = index + 1
    yield text[start:]


def _expand_values(values: Iterable[Any], expand_range: RangeExpander) -> Iterator[Any]:
    for value in values:
        if not isinstance(value, str):
            yield value
        elif ".." in value:
            first, _, last = value.partition("..")
            yield from expand_range(first.strip(), last.strip())
        elif not value.strip():
            raise InputError("a value is empty")
        else:
            yield value.strip()


def expand_decades(first: str, last: str) -> Iterator[Decimal]:
    if "..." in f"{first}..{last}" or min(to_rational(first), to_rational(last)) <= 0:
        raise InputError("a span is two positive numbers with two dots between them, as in 1e-2..1e-30")
    start, end = Decimal(first), Decimal(last)
    shift = end.adjusted() - start.adjusted()
    if to_rational(start) * to_rational(10) ** shift != to_rational(end):
        raise InputError(f"a span goes by factors of ten, which do not lead from {first:.40} to {last:.40}")
    sign, digits, power = start.as_tuple()
    return (Decimal((sign, digits, int(power) + step)) for step in _create_inclusive_range(0, shift))


def expand_integers(first: str, last: str) -> range:
    if not (_INTEGER.fullmatch(first) and _INTEGER.fullmatch(last)):
        raise InputError("a span here is of integers, as in 0..9")
    return _create_inclusive_range(int(first), int(last))


def parse_seeds(axis: Any) -> list[int]:
    texts = [str(value) for value in parse_axis("seed", axis, expand_integers)]
    if not all(_INTEGER.fullmatch(text) and int(text) >= 0 for text in texts):
        raise InputError("seed: a seed is an integer from 0, of at most 18 digits")
    return list(map(int, texts))


def _create_inclusive_range(first: int, last: int) -> range:
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)
