"""Counts the usable cores and memory, and chooses the core where turns begin (see `worker/process/placement.py`)."""

import contextlib
import math
import os
from collections.abc import Iterator

import psutil

from torchmatrix.portable import cgroups


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, math.ceil(cgroups.quota_cores() or allowed))


def idle_cores() -> float:
    """Return how many of this process's cores other programs leave idle, over one second."""
    percents = psutil.cpu_percent(interval=1, percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(percents))
    return len(allowed) - sum(percent for core, percent in enumerate(percents) if core in allowed) / 100


def free_memory_bytes() -> int:
    return cgroups.free_bytes(psutil.virtual_memory().available)


def present_core() -> int | None:
    """Return the core where the kernel has put this process, where one can be chosen."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    return core if allowed and (core := psutil.Process().cpu_num()) in allowed else None


@contextlib.contextmanager
def one_core(core: int | None) -> Iterator[None]:
    """Keep this process on a core.

    The controller only waits while a child runs, so sharing its core leaves all others to the child's threads.
    """
    if core is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
