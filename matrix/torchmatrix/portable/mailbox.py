"""Carries messages between the controller and the processes that a program starts, through its scratch folder.

They inherit no descriptor, and may connect to no socket outside the program. A message is a file, whose name goes
through the receiver's named pipe.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import posix  # its functions are not redirected
from typing import Any

CONTROLLER = "controller"  # a process's mailbox is named by its number
_NAME_BYTES = 16
_STOPPED_S, _HAS_OTHERS = 0, 1
_STATE_BYTES = 16


class Mailbox:
    def __init__(self, scratch: str, owner: object) -> None:
        self._scratch, self._path = scratch, _path(scratch, owner)
        self.remove()
        posix.mkfifo(self._path, 0o600)
        self.descriptor = posix.open(self._path, os.O_RDWR | os.O_CLOEXEC)

    def take(self) -> Any:
        """Wait for the next message."""
        path = _path(self._scratch, posix.read(self.descriptor, _NAME_BYTES).decode())
        with open(posix.open(path, os.O_RDONLY), "rb") as file:
            posix.unlink(path)
            return json.load(file)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            posix.unlink(self._path)

    def close(self) -> None:
        posix.close(self.descriptor)


def post(scratch: str, owner: object, message: Any) -> bool:
    """Leave a message, and return whether anyone is there to take it."""
    try:
        pipe = posix.open(_path(scratch, owner), os.O_WRONLY | os.O_NONBLOCK | os.O_CLOEXEC)
    except OSError:
        return False
    try:
        name = posix.urandom(_NAME_BYTES // 2).hex()
        with open(posix.open(_path(scratch, name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(json.dumps(message).encode())
        posix.write(pipe, name.encode())
    except BrokenPipeError:
        return False
    finally:
        posix.close(pipe)
    return True


def has_mailbox(scratch: str, owner: object) -> bool:
    return posix.access(_path(scratch, owner), os.F_OK)


class GroupState:
    """What the controller shows to all of a program's processes at once. Reading it takes no call of the kernel."""

    def __init__(self, scratch: str) -> None:
        descriptor = posix.open(_path(scratch, "state"), os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            posix.ftruncate(descriptor, _STATE_BYTES)
            self._values: Any = memoryview(mmap.mmap(descriptor, _STATE_BYTES)).cast("d")
        finally:
            posix.close(descriptor)

    @property
    def stopped_s(self) -> float:
        """How long they were all stopped, since there has been more than one."""
        return float(self._values[_STOPPED_S])

    @property
    def has_others(self) -> bool:
        """Whether any process but the first has imported torch."""
        return bool(self._values[_HAS_OTHERS])

    def show(self, stopped_s: float) -> None:
        self._values[_STOPPED_S], self._values[_HAS_OTHERS] = stopped_s, 1.0


def _path(scratch: str, name: object) -> str:
    return os.path.join(scratch, f"mail-{name}")
