"""FLINT's precision is one setting for the whole process, so all work with it happens under one lock."""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import ctx

from certlm.errors import InputError

_LOCK = threading.RLock()


def round_up_to_words(bits: float) -> int:
    """FLINT's cost depends on the number of 64-bit words, so the additional bits are free."""
    return 64 * math.ceil(bits / 64)


@contextmanager
def use_precision(bits: int) -> Iterator[None]:
    """Compute with `bits` of precision, and restore the previous precision on exit."""
    min_normal = sys.float_info.min
    if (min_normal / 2) * 2 != min_normal:
        raise InputError("another library has switched on flush-to-zero, under which floats convert wrongly")
    with _LOCK, ctx.workprec(bits):
        yield
