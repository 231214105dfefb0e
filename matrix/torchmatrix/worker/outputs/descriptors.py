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
    """Gives each of the two a file of its own, since all of a column's processes share the log."""

    def __init__(self) -> None:
        flush_output()
        self._log, self._files = os.dup(1), {number: _nameless_file(number) for number in _STREAMS}
        faulthandler.enable(self._log)
        for number, file in self._files.items():
            os.dup2(file, number)
        os.environ[_CAUGHT] = " ".join(str(os.fstat(each).st_ino) for each in _STREAMS)

    def catches(self, number: int) -> bool:
        return True

    def pass_by(self, text: str) -> bool:
        """Write text that has been read already straight to the log. Return False once nothing is caught."""
        if self._files:
            os.write(self._log, text.encode(errors="backslashreplace"))
        return bool(self._files)

    def close(self) -> list[tuple[int, str]]:
        """Return what each has caught, and add it to the log."""
        flush_output()
        ctypes.CDLL(None).fflush(None)
        files, self._files, caught = self._files, {}, []
        for number, file in files.items():
            os.dup2(self._log, number)
            data = os.pread(file, os.fstat(file).st_size, 0)
            os.write(self._log, data)
            caught.append((number, data.decode(errors="replace")))
        if files:
            with open(_of_others(), "rb") as others:
                os.write(self._log, others.read())
        return caught


class Shared:
    """The same for a process that the program has started. The first one catches all that this does not pass by."""

    def __init__(self) -> None:
        self._log, self._is_open = _of_others(), True

    def catches(self, number: int) -> bool:
        with contextlib.suppress(OSError):
            return self._is_open and str(os.fstat(number).st_ino) in os.environ.get(_CAUGHT, "").split()
        return False

    def pass_by(self, text: str) -> bool:
        os.write(self._log, text.encode(errors="backslashreplace"))
        return True

    def close(self) -> list[tuple[int, str]]:
        self._is_open = False
        return []


def _of_others() -> int:
    path = os.path.join(os.environ[SCRATCH], _OF_OTHERS)
    return posix.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC, 0o600)


def _nameless_file(number: int) -> int:
    with contextlib.suppress(AttributeError):
        file = os.memfd_create("printed")  # which a program may open as /dev/stdout
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        return file
    path = os.path.join(os.environ[SCRATCH], f"printed-{number}")
    file = posix.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    posix.unlink(path)
    return file
