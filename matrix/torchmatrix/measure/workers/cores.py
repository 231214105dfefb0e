"""Counts the usable cores, and chooses the one on which turns begin. `worker/process/placement.py` says why."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, math.ceil(quota_cores() or allowed))


def idle_cores() -> float:
    """Return how many of this process's cores other programs leave idle, over one second."""
    percents = psutil.cpu_percent(interval=1, percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(percents))
    return len(allowed) - sum(percent for core, percent in enumerate(percents) if core in allowed) / 100


def quota_cores(root: Path = Path("/")) -> float | None:
    """Return how many cores' time this process's cgroup, or one above it, may use."""
    quotas = []
    for _, controllers, path in (line.split(":", 2) for line in _text(root / "proc/self/cgroup").splitlines()):
        for group in (Path(path.lstrip("/")), *Path(path.lstrip("/")).parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            words = "".join(
                _text(folder / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            ).split()
            if len(words) == 2 and words[0].isdigit():
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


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
