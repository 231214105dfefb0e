"""Starts every column's turn on the same core.

Cores differ in speed from moment to moment, so two columns on two cores are not paired at all. And when a stopped
process goes on, the kernel may put its OpenMP threads on its main thread's core, where each waits out the other.
"""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Iterator


@contextlib.contextmanager
def waiting_on(core: int | None) -> Iterator[None]:
    """Hold this thread on a core while it waits for its turn, and keep the libraries' own threads off that core.

    The thread is free again when its turn begins, so whatever it starts may use every core.
    """
    allowed = os.sched_getaffinity(0) if core is not None else set()
    if core is None or core not in allowed or len(allowed) < 2:  # the program may have chosen its cores itself
        yield
        return
    with contextlib.suppress(OSError):
        pythons = {thread.native_id for thread in threading.enumerate()}
        for thread in map(int, os.listdir("/proc/self/task")):
            if thread not in pythons and os.sched_getaffinity(thread) == allowed:
                os.sched_setaffinity(thread, allowed - {core})
    os.sched_setaffinity(0, {core})
    # A batch thread that wakes lets the controller go to sleep first, which would otherwise cut into the turn.
    _change_policy(os.SCHED_OTHER, os.SCHED_BATCH)
    try:
        yield
    finally:
        _change_policy(os.SCHED_BATCH, os.SCHED_OTHER)
        os.sched_setaffinity(0, allowed)


def _change_policy(old: int, new: int) -> None:
    with contextlib.suppress(OSError):
        if os.sched_getscheduler(0) == old:
            os.sched_setscheduler(0, new, os.sched_param(0))
