"""FLINT aborts the process when an allocation fails, so large allocations are checked in advance."""

import sys
from contextlib import suppress
from pathlib import Path

lazy import psutil

from certlm.deadline import DeadlineExceeded
from certlm.errors import InputError

_UNCHECKED_BYTES = 1 << 24  # a smaller allocation does not justify the system calls
_ARRAY_COPIES = 2  # the result and a temporary
_PROCESS_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: the files of the limit and the usage, and the key of the reclaimable page cache in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_bytes_since_check = 0


class InsufficientMemory(InputError):
    """An allocation is estimated to exceed the available memory."""


MEMORY_ERRORS = (InsufficientMemory, MemoryError)
RESOURCE_ERRORS = (DeadlineExceeded, *MEMORY_ERRORS)


def describe_resource_error(error: BaseException) -> str:
    """A MemoryError may have no message."""
    return str(error) or "an allocation exceeded the available memory"


def estimate_ball_bytes(precision: int) -> int:
    """One entry of an object array. A mantissa of more than 128 bits is a separate allocation."""
    return 72 + (16 + precision // 8 if precision > 128 else 0)


def require_memory(byte_count: int, purpose: str) -> None:
    if byte_count > _UNCHECKED_BYTES and byte_count > (available_bytes := measure_available_bytes()):
        raise InsufficientMemory(
            f"{purpose} needs about {byte_count / 1e9:.3g} GB of memory, but {available_bytes / 1e9:.3g} GB is"
            " available; reduce the size of the arrays in forward, or provide more memory"
        )


def reserve_balls(entry_count: int, precision: int) -> None:
    """Called before an array is computed. Small arrays are checked together, once they total _UNCHECKED_BYTES."""
    global _bytes_since_check
    _bytes_since_check += entry_count * estimate_ball_bytes(precision)
    if _bytes_since_check > _UNCHECKED_BYTES:
        byte_count, _bytes_since_check = _bytes_since_check, 0
        require_memory(_ARRAY_COPIES * byte_count, f"the next part of the evaluation at {precision} bits")


def measure_available_bytes() -> int:
    """The minimum over physical memory, RLIMIT_AS and the cgroups of this process."""
    candidates = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        if (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            candidates.append(address_limit - process.memory_info().vms)
        with suppress(OSError):
            candidates += _read_cgroup_available_bytes()
    return max(0, int(min(candidates)))


def _read_cgroup_available_bytes() -> list[int]:
    candidates = []
    for line in _PROCESS_CGROUPS.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, cache_key = _CGROUP_FILES[controller]
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            directory = _CGROUP_ROOT / controller / ancestor
            with suppress(OSError, ValueError):  # the file is missing, or the limit is "max"
                limit, usage = (int((directory / file).read_text()) for file in (limit_file, usage_file))
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                candidates.append(limit - usage + int(statistics.get(cache_key, 0)))
    return candidates
