"""Reads the memory that a program holds outside its own process: in its workers, and in shared segments."""

from __future__ import annotations

import contextlib
import functools
import os
import posix  # its functions are not redirected, and so are quick
import re
from typing import Collection, Iterator, NamedTuple

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.column import memory
from torchmatrix.worker.files.allowed import SHARED_MEMORY
from torchmatrix.worker.files.journal import Journal
from torchmatrix.worker.files.shared_memory import Leftovers

_INHERITED, _APART = "inherited-memory", "read-apart"
_SEGMENT = re.compile(rf"(?m)^(\w+)-(\w+) ...s \S+ \S+ (\d+) +{SHARED_MEMORY}/")
_RESIDENT = re.compile(
    rf"(?m)^\w+-\w+ ...s \S+ (\S+ \d+) +(?:{SHARED_MEMORY}/|/memfd:|/SYSV|/dev/zero).*\n(?:.*\n)*?Rss: +(\d+)"
)
_READ_AGAIN, _LEAST_SHARED_BYTES = 1.02, 1 << 20  # reading all mappings is slow


class Below(NamedTuple):
    """The processes below this one, such as a loader's workers."""

    processes: int = 0
    peak: int = 0  # the sum of the most that each has added to what it began with
    proportional: int = 0  # what they add to the proportional set size of all, without files
    pids: tuple[str, ...] = ()


@functools.lru_cache(maxsize=None)
def note_forks() -> None:
    """Have each forked copy note how much it has inherited."""
    os.register_at_fork(
        after_in_child=lambda: Journal(os.environ[SCRATCH], _INHERITED).add(os.getpid(), memory.own_bytes())
    )


def read_apart() -> None:
    """Tell the processes above this one that it reads itself."""
    Journal(os.environ[SCRATCH], _APART).add(str(os.getpid()))


def apart() -> set[str]:
    return {each[0] for each in Journal(os.environ[SCRATCH], _APART).entries()}


def below(libraries: int) -> Below:
    """Read all processes below this one, whose libraries take so many bytes.

    A worker's libraries count as little as this process's, whether it imports them anew or copies their pages by
    touching them. Inductor's workers are left out: they hold little else. So are the processes that are
    read apart.
    """
    inherited = {each[0]: each[1] for each in Journal(os.environ[SCRATCH], _INHERITED).entries()}
    count = peak = proportional = 0
    for pid in (pids := tuple(_descendants("self", apart()))):
        command, status = memory.text(f"/proc/{pid}/cmdline"), memory.counters(f"/proc/{pid}/status")
        if "_inductor/compile_worker" in command or "VmHWM" not in status:
            continue
        if int(pid) in inherited and command == memory.text("/proc/self/cmdline"):
            began_with = inherited[int(pid)]
        else:
            began_with = libraries if "libtorch" in memory.text(f"/proc/{pid}/maps") else 0
        pages = memory.counters(f"/proc/{pid}/smaps_rollup")
        added = status["VmHWM"] - status.get("RssFile", 0) - began_with
        count, peak = count + 1, peak + max(0, added, pages.get("Private_Dirty", 0) - libraries)
        proportional += _proportional(pages)
    if not count:
        return Below()
    proportional += _proportional(memory.counters("/proc/self/smaps_rollup")) - memory.host().own
    return Below(count, peak, proportional, pids)


class SharedPages:
    """The most that this process has had resident of each shared mapping, which other processes may count too."""

    def __init__(self) -> None:
        self.by_inode: dict[str, int] = {}
        self._read_at_bytes = 0

    def read(self) -> None:
        size = memory.counters("/proc/self/status").get("RssShmem", 0)
        if size > self._read_at_bytes * _READ_AGAIN + _LEAST_SHARED_BYTES:
            self._read_at_bytes = size
            for inode, resident in _RESIDENT.findall(memory.text("/proc/self/smaps")):
                self.by_inode[inode] = max(self.by_inode.get(inode, 0), int(resident) * 1024)


class Segments:
    """The program's files in /dev/shm. A process's counters have only those pages of them that it has touched."""

    def __init__(self) -> None:
        self._named = Leftovers(os.environ[SCRATCH])
        self._free_blocks, self._bytes = -1, 0

    def size_bytes(self) -> int:
        with contextlib.suppress(OSError):
            if (free_blocks := posix.statvfs(SHARED_MEMORY).f_bfree) != self._free_blocks:
                self._free_blocks, self._bytes = free_blocks, sum(self._by_inode().values())
        return self._bytes

    def _by_inode(self) -> dict[int, int]:
        mapped = _SEGMENT.findall(memory.text("/proc/self/maps"))
        sizes = {int(inode): int(end, 16) - int(start, 16) for start, end, inode in mapped}
        for name in self._named.names():
            with contextlib.suppress(OSError):
                found = posix.stat(os.path.join(SHARED_MEMORY, name))
                sizes[found.st_ino] = found.st_size
        return sizes


def _proportional(pages: dict[str, int]) -> int:
    return pages.get("Pss", 0) - pages.get("Pss_File", 0) + pages.get("SwapPss", 0)


def _children(pid: str) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for thread in posix.listdir(f"/proc/{pid}/task"):
            yield from memory.text(f"/proc/{pid}/task/{thread}/children").split()


def _descendants(pid: str, without: Collection[str]) -> Iterator[str]:
    for child in (each for each in _children(pid) if each not in without):
        yield child
        yield from _descendants(child, without)
