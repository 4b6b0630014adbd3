"""Measures available memory, so that a job can abort before the operating system kills the process."""

import ctypes
import platform
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from core.common.formatting import format_localized

# Memory reserved for the operating system and the user interface.
RESERVED_BYTES = 300_000_000
# Peak memory of a fit per history value, for most models.
DEFAULT_WORKING_BYTES = 15
CHECK_INTERVAL_SECONDS = 0.05
_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")

OUT_OF_MEMORY_MESSAGE = (
    "There is not enough memory, so the work was stopped. Close other programs, or choose fewer series or a later "
    "start."
)


class MemoryLimitExceeded(BaseException):
    """Derives from BaseException so that the ``except Exception`` fallbacks for failed fits do not catch it."""


class MemoryMonitor:
    """A callable that raises ``MemoryLimitExceeded`` if no memory is available.

    It measures at most once per ``CHECK_INTERVAL_SECONDS``, so it can be called in a loop.
    """

    def __init__(self) -> None:
        self._next_check_time = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if now > self._next_check_time:
            self._next_check_time = now + CHECK_INTERVAL_SECONDS
            available_bytes = get_available_memory()
            if available_bytes < 0:
                raise MemoryLimitExceeded(f"{available_bytes=} after reserving {RESERVED_BYTES} bytes")


def get_available_memory() -> int:
    """Return the bytes that can still be allocated, less ``RESERVED_BYTES``. The result can be negative."""
    system_memory = psutil.virtual_memory()
    if sys.platform != "linux":
        # Windows and macOS page other programs out to free memory.
        return system_memory.total - psutil.Process().memory_info().rss - RESERVED_BYTES
    available_bytes = system_memory.available + psutil.swap_memory().free
    # A container's cgroup can impose a lower limit.
    with suppress(OSError, ValueError, KeyError):
        limit_bytes = int((_CGROUP_DIRECTORY / "memory.max").read_text())
        usage_lines = (_CGROUP_DIRECTORY / "memory.stat").read_text().splitlines()
        usage_by_type = dict(line.split() for line in usage_lines)
        available_bytes = min(available_bytes, limit_bytes - int(usage_by_type["anon"]))
    return min(available_bytes, get_free_address_space()) - RESERVED_BYTES


def get_free_address_space() -> int:
    """Return the bytes that ``ulimit -v`` still allows on Linux, or a number beyond any memory."""
    if sys.platform == "linux":
        process = psutil.Process()
        limit_bytes, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit_bytes != psutil.RLIM_INFINITY:
            return limit_bytes - process.memory_info().vms
    return sys.maxsize


def format_bytes(byte_count: float) -> str:
    if byte_count >= 1e9:
        return f"{format_localized(byte_count / 1e9, '.1f')} GB"
    return f"{max(byte_count, 0) / 1e6:.0f} MB"


def release_free_memory() -> None:
    """Return freed heap memory to the system. Without this, glibc keeps a quarter of a large run's memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
