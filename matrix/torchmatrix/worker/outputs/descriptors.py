"""Catches what reaches stdout and stderr without Python's two streams: from compiled code, children or a new stream."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import fcntl
import os
import posix  # its functions are not redirected

from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.process.link import flush_output

_STREAMS = (1, 2)
_CAUGHT = "TORCHMATRIX_CAUGHT"  # the files' inodes
_OF_OTHERS = "printed-by-others"  # in the scratch folder: what the other processes have read already


class Descriptors:
    """Gives each of the two a file of its own, since all of a column's processes share the log.

    A process that the program has started leaves a stream alone if that leads elsewhere, such as to its parent.
    """

    def __init__(self, is_first: bool) -> None:
        flush_output()
        self._is_first, known = is_first, os.environ.get(_CAUGHT, "").split()
        self._before = {number: os.dup(number) for number in _STREAMS if is_first or _inode(number) in known}
        self._log = self._before[1] if is_first else _of_others()
        self._files = {number: _nameless_file(number) for number in self._before}
        faulthandler.enable(self._log)
        for number, file in self._files.items():
            os.dup2(file, number)
        os.environ[_CAUGHT] = " ".join([*known, *map(_inode, self._files)])

    def catches(self, number: int) -> bool:
        return number in self._files

    def pass_by(self, text: str) -> None:
        """Write text that has been read already straight to the log."""
        os.write(self._log, text.encode(errors="backslashreplace"))

    def close(self) -> list[tuple[int, str]]:
        """Return what each has caught, and add it to the log."""
        flush_output()
        ctypes.CDLL(None).fflush(None)
        files, self._files, caught = self._files, {}, []
        for number, file in files.items():
            os.dup2(self._before[number], number)
            data = os.pread(file, os.fstat(file).st_size, 0)
            os.write(self._log, data)
            caught.append((number, data.decode(errors="replace")))
        if files and self._is_first:
            with open(_of_others(), "rb") as others:
                os.write(self._log, others.read())
        return caught


def _inode(descriptor: int) -> str:
    with contextlib.suppress(OSError):
        return str(os.fstat(descriptor).st_ino)
    return ""


def _of_others() -> int:
    path = os.path.join(os.environ[SCRATCH], _OF_OTHERS)
    return posix.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC, 0o600)


def _nameless_file(number: int) -> int:
    with contextlib.suppress(AttributeError):
        file = os.memfd_create("printed")  # which a program may open as /dev/stdout
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        return file
    path = os.path.join(os.environ[SCRATCH], f"printed-{os.getpid()}-{number}")
    file = posix.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    posix.unlink(path)
    return file
