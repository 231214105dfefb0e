"""Keeps a log that workers append to small, and free of credentials."""

import contextlib
import os
from pathlib import Path

from torchmatrix.privacy import scrub

CAP_BYTES = 256 * 1024
_GAP = b"\n[... output cut here by torchmatrix ...]\n"


def cap(log: Path) -> None:
    """Cut a long log down to its start and its end. Writers append, so they go on at the new end."""
    with contextlib.suppress(OSError):
        if log.stat().st_size <= CAP_BYTES:
            return
        with open(log, "r+b") as file:
            file.seek(-CAP_BYTES // 4, os.SEEK_END)
            end = file.read(CAP_BYTES // 4)
            file.truncate(CAP_BYTES // 2)
        with open(log, "ab") as file:
            file.write(_GAP + end)


def finish(log: Path) -> None:
    """Cap and scrub a log whose writer has ended. A log with nothing in it is removed."""
    cap(log)
    with contextlib.suppress(OSError):
        text = log.read_bytes().decode(errors="surrogateescape")
        if not text:
            log.unlink()
        elif (clean := scrub(text)) != text:
            log.write_bytes(clean.encode(errors="surrogateescape"))


def tail(log: Path, lines: int = 25) -> str:
    try:
        return "\n".join(line[:300] for line in log.read_text(errors="replace").splitlines()[-lines:])
    except OSError:
        return ""


def note(log: Path, text: str) -> None:
    with contextlib.suppress(OSError), open(log, "a", errors="backslashreplace") as file:
        file.write(f"torchmatrix: {scrub(text)}\n")
