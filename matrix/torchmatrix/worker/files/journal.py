"""A file in the scratch folder to which all of a program's processes add lines, and which outlives them."""

from __future__ import annotations

import contextlib
import json
import os
import posix  # its functions are not redirected
from typing import Any


class Journal:
    def __init__(self, scratch: str, name: str) -> None:
        self._path = os.path.join(scratch, name)

    def open(self) -> int:
        return posix.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC, 0o600)

    def add(self, *entry: Any) -> None:
        with contextlib.suppress(OSError):
            descriptor = self.open()
            try:
                posix.write(descriptor, json.dumps(entry).encode() + b"\n")
            finally:
                posix.close(descriptor)

    def entries(self) -> list[list[Any]]:
        """Return all entries. A line that something else wrote comes as ["text", line]."""
        with contextlib.suppress(OSError), open(self._path, errors="replace") as lines:
            return list(map(_entry, lines))
        return []


def _entry(line: str) -> list[Any]:
    with contextlib.suppress(ValueError):
        return list(json.loads(line))
    return ["text", line]
