"""Looks from outside at the processes below a program's first. Without /proc there are none."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from torchmatrix.portable.names import STARTED

_LONGEST_COMMAND = 60


def below(pid: int) -> Iterator[tuple[int, int]]:
    """Yield each process below one, with its parent."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(pid, f"task/{thread}/children").split()):
                yield child, pid
                yield from below(child)


def strangers(first: int, known: Collection[int]) -> dict[int, str]:
    """Return the command of each other process that has loaded torch, but for loaders' and compilers' workers."""
    found = {}
    for pid, parent in below(first):
        if pid not in known and (command := _read(pid, "cmdline")) != _read(parent, "cmdline"):
            is_worker = f"{STARTED}=".encode() in _read(pid, "environ").split(b"\0")
            if not is_worker and b"libtorch_python" in _read(pid, "maps"):
                program, *arguments = os.fsdecode(command).split("\0")
                found[pid] = " ".join(" ".join([os.path.basename(program), *arguments]).split())[:_LONGEST_COMMAND]
    return found


def _read(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""
