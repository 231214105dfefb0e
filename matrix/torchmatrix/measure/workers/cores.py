"""Chooses the core on which the columns' turns begin. `worker/placement.py` says why."""

import contextlib
import os
from collections.abc import Iterator

import psutil


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
