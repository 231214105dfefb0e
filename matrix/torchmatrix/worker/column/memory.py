"""Memory from counters that the kernel and the allocator keep anyway, read only between timings."""

from __future__ import annotations

import contextlib
import mmap
import sys
from typing import Any


def _status() -> dict[str, int]:
    """Return this process's memory counters. Outside Linux there are none."""
    try:
        with open("/proc/self/status") as status:
            return {line.split(":")[0]: int(line.split()[1]) * 1024 for line in status if line.endswith("kB\n")}
    except OSError:
        return {}


class MemoryWatch:
    """Starts when set-up has ended."""

    def __init__(self, device: Any) -> None:
        # No import: a script that sets variables first must be the one to import torch.
        self._allocator = getattr(sys.modules["torch"], device.type) if device.type in ("cuda", "xpu") else None
        self._first_held: int | None = None
        self._peak_is_ours = False
        with contextlib.suppress(OSError):
            with open("/proc/self/clear_refs", "w") as control:
                control.write("5")  # resets the peak
            self._peak_is_ours = True
        if self._allocator:
            self._allocator.reset_peak_memory_stats()
        self._start = _status()

    def after_first_step(self) -> None:
        self._first_held = self._held()

    def read(self) -> dict[str, int]:
        found, now = {}, _status()
        if self._peak_is_ours and {"VmHWM", "RssFile"} <= now.keys():
            # Library code that the first call pages in is not the case's memory.
            code = now["RssFile"] - self._start["RssFile"]
            found["host"] = max(0, now["VmHWM"] - self._start["VmRSS"] - code)
        if self._allocator:
            found["allocated"] = self._allocator.max_memory_allocated()
            found["reserved"] = self._allocator.max_memory_reserved()
        held = self._held() if self._first_held is not None else None
        if held is not None and self._first_held is not None:
            found["growth"] = max(0, held - self._first_held)
        return found

    def _held(self) -> int | None:
        return int(self._allocator.memory_allocated()) if self._allocator else _status().get("RssAnon")


def own_bytes() -> int:
    """Return the resident memory that no file backs. Quick enough to ask around every import."""
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as counters:
        _, resident, shared, *_ = counters.read().split()
        return (int(resident) - int(shared)) * mmap.PAGESIZE
    return 0
