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


@contextlib.contextmanager
def one_core() -> Iterator[int | None]:
    """Keep this process on the core where the kernel has put it, and give that core's number where there is one.

    The controller only waits while a child runs, so sharing its core leaves all others to the child's threads.
    """
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    core = psutil.Process().cpu_num() if allowed else None
    if core is None or core not in allowed:
        yield None
        return
    os.sched_setaffinity(0, {core})
    try:
        yield core
    finally:
        os.sched_setaffinity(0, allowed)
