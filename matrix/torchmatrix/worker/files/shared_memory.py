"""Removes the shared memory that a program's processes made, since they are killed before they can.

Nothing says who made a file in /dev/shm. So Python notes its own, and torch's are known by the process in their names.
"""

from __future__ import annotations

import contextlib
import os
import posix  # its functions are not redirected
import re
from typing import Any, Iterator

from torchmatrix.worker import patches
from torchmatrix.worker.files.allowed import SHARED_MEMORY
from torchmatrix.worker.files.journal import Journal

_JOURNAL = "shared-memory"
_NAMED_BY_MAKER = re.compile(r"(?:torch_|sem\.loky-|__KMP_REGISTERED_LIB_)(\d+)")  # also joblib's and Intel OpenMP's


def watch(scratch: str) -> None:
    """Note this process, those that it forks, and what they make through multiprocessing."""
    journal = Journal(scratch, _JOURNAL)

    def note_process() -> None:
        journal.add("process", os.getpid())

    def note_file(name: str) -> None:
        journal.add("file", name, _inode(name))

    def noting_segment(real: Any) -> Any:
        def shm_open(path: str, flags: int, *arguments: Any, **options: Any) -> Any:
            descriptor = real(path, flags, *arguments, **options)
            if flags & os.O_EXCL:
                note_file(path.lstrip("/"))
            return descriptor

        return shm_open

    def noting_semaphore(real: Any) -> Any:
        def register(name: str, rtype: str) -> Any:
            if rtype == "semaphore":
                note_file(f"sem.{name.lstrip('/')}")
            return real(name, rtype)

        return register

    note_process()
    os.register_at_fork(after_in_child=note_process)
    patches.replace("_posixshmem:shm_open", noting_segment, needed_by=())
    patches.replace("multiprocessing.resource_tracker:register", noting_semaphore, needed_by=())


class Leftovers:
    """Make it before the child starts."""

    def __init__(self, scratch: str) -> None:
        self._journal, self._earlier = Journal(scratch, _JOURNAL), _names()

    def remove(self) -> None:
        for name in self.names():
            with contextlib.suppress(OSError):
                posix.unlink(os.path.join(SHARED_MEMORY, name))

    def names(self) -> Iterator[str]:
        entries = self._journal.entries()
        pids = {entry[1] for entry in entries if entry[0] == "process"}
        inodes = {entry[1]: entry[2] for entry in entries if entry[0] == "file"}  # a name may be another's by now
        for name in _names():
            maker = None if name in self._earlier else _NAMED_BY_MAKER.match(name)
            if (maker and int(maker[1]) in pids) or (name in inodes and inodes[name] == _inode(name)):
                yield name


def _names() -> set[str]:
    with contextlib.suppress(OSError):
        return set(posix.listdir(SHARED_MEMORY))
    return set()


def _inode(name: str) -> int | None:
    with contextlib.suppress(OSError):
        return posix.lstat(os.path.join(SHARED_MEMORY, name)).st_ino
    return None
