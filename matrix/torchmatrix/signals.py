"""Sends every signal that torchmatrix sends, and only to processes that it started and that are still its own.

A process number is given out again once its process has been reaped, so a number alone names nobody.
"""

from __future__ import annotations

import contextlib
import glob
import os
import signal
from typing import NamedTuple

# Places in /proc/PID/stat, counted from the field after the program's name.
_PARENT, _START_TICKS = 1, 19


class Process(NamedTuple):
    """A process that we started, with what tells it from a later one of the same number."""

    pid: int
    session: int
    start_ticks: int | None  # None without /proc, where the session alone tells

    def is_ours(self) -> bool:
        """Return whether the number still belongs to the process that was identified."""
        return self.pid > 1 and identify(self.pid) == self

    def send(self, number: int) -> None:
        """Signal the process, if it is still ours."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self.is_ours():
                os.kill(self.pid, number)

    def send_to_group(self, number: int) -> None:
        """Signal the process, if it is still ours, together with the group that it leads, if it leads one."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self.is_ours():
                (os.killpg if os.getpgid(self.pid) == self.pid else os.kill)(self.pid, number)


def identify(pid: int) -> Process:
    """Return the identity of the caller itself, or of a child that the caller has not reaped yet.

    Only then is the number certain to mean the intended process. One that is gone gets an identity that is never ours.
    """
    try:
        return Process(pid, os.getsid(pid), _stat(pid, _START_TICKS))
    except OSError:
        return Process(0, 0, None)


def descendants(ancestor: Process) -> list[Process]:
    """Return the processes below one of ours, parents first. Without /proc there are none."""
    parents = {pid: _stat(pid, _PARENT) for pid in (int(path[6:]) for path in glob.glob("/proc/[0-9]*"))}
    found = [ancestor]
    for parent in found:
        children = [identify(pid) for pid, its_parent in parents.items() if its_parent == parent.pid]
        # Asked again once identified, since a number may have changed hands after the listing.
        found += [child for child in children if _stat(child.pid, _PARENT) == parent.pid and parent.is_ours()]
    return found[1:]


def kill_tree(ancestor: Process) -> None:
    """Kill one of our processes, its group, and all that it started."""
    for process in descendants(ancestor):
        process.send(signal.SIGKILL)
    ancestor.send_to_group(signal.SIGKILL)


def _stat(pid: int, place: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[place])
    except (OSError, IndexError):
        return None
