"""Copies what workers print to logs that stay small, and that never hold a secret."""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from torchmatrix.privacy import scrub

CAP_BYTES = 256 * 1024
_START_BYTES, _END_BYTES = CAP_BYTES // 2, CAP_BYTES // 4  # what is kept of a longer log
_MARGIN_BYTES = 8192  # cleaned with a piece and then dropped, so that no secret is cut in two
_CHEAP_BYTES = 4096  # cleaning this takes well under a millisecond
_HELD_BYTES = 16 << 20
_GAP = b"\n[... output cut here by torchmatrix ...]\n"


class Output:
    """A file without a name, to which a worker appends. So a kill at any moment leaves only what has been cleaned.

    Unlike a pipe, it never makes the worker wait, and wakes nobody while the worker is timed.
    """

    def __init__(self, log: Path) -> None:
        self.log, self._copied = log, 0
        self.descriptor = _nameless_file()
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_APPEND)

    def copy(self, only_lines: bool = False) -> None:
        """Add what is new to the log. While the worker may go on, an unfinished line may end in half a secret."""
        size = self._size()
        if size - self._copied > CAP_BYTES:
            start = _cleaned(self._read(self._copied, _START_BYTES + _MARGIN_BYTES))[:-_MARGIN_BYTES]
            _append(self.log, start + _GAP)
            end = size - _END_BYTES - _MARGIN_BYTES
            self._copied = end + (self._read(end, _MARGIN_BYTES).find(b"\n") + 1 or _MARGIN_BYTES)
        new = self._read(self._copied, size - self._copied)
        new = new[: max(new.rfind(b"\n"), new.rfind(b"\r")) + 1] if only_lines else new
        self._copied += len(new)
        _append(self.log, _cleaned(new))
        if size > _HELD_BYTES:
            self._free()

    def copy_if_cheap(self) -> None:
        """Keep the log fresh and the file small while the worker runs, perhaps timed."""
        if (size := self._size()) - self._copied <= _CHEAP_BYTES or size > _HELD_BYTES:
            self.copy(only_lines=True)

    def close(self) -> None:
        if self.descriptor >= 0:
            self.copy()
            os.close(self.descriptor)
            self.descriptor = -1

    def _size(self) -> int:
        size = os.fstat(self.descriptor).st_size if self.descriptor >= 0 else 0
        self._copied = 0 if size < self._copied else self._copied  # `> /dev/stdout` empties it
        return size

    def _read(self, start: int, count: int) -> bytes:
        return os.pread(self.descriptor, count, start) if count else b""

    def _free(self) -> None:
        """Empty the file but for its end, where the worker looks for a program's last words."""
        start = max(0, self._copied - _MARGIN_BYTES)
        end = self._read(start, _HELD_BYTES)
        os.ftruncate(self.descriptor, 0)
        os.write(self.descriptor, end)
        self._copied -= start


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):  # which Landlock lets a program open as /dev/stdout
        return os.memfd_create("output")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _cleaned(data: bytes) -> bytes:
    return scrub(data.decode(errors="backslashreplace")).encode() if data else b""


def _append(log: Path, data: bytes) -> None:
    """Add to a log, and cut a long one down to its start and its end."""
    if not data:
        return
    with contextlib.suppress(OSError), open(log, "a+b") as file:
        file.write(data)
        if file.tell() > CAP_BYTES:
            file.seek(-_END_BYTES, os.SEEK_END)
            end = file.read()
            file.truncate(_START_BYTES)
            file.write(_GAP + end)


def tail(log: Path, lines: int = 25) -> str:
    try:
        return "\n".join(line[:300] for line in log.read_text(errors="replace").splitlines()[-lines:])
    except OSError:
        return ""


def note(log: Path, text: str) -> None:
    _append(log, f"torchmatrix: {scrub(text)}\n".encode())
