"""Keeps how far a program has come in files that outlive it. One that crashes or hangs sends no reply."""

from __future__ import annotations

import contextlib
import glob
import mmap
import os
import posix  # its functions are not redirected
import struct
from typing import Any

from torchmatrix.portable.messages import Passes

MOST_STAMPS = 50_000  # of one boundary; later passes are only counted
_PASSES, _STEPS = "passes", "steps"
_HEAD = struct.Struct("qd?495s")  # a boundary's count, last time, whether it calls a model, and its name
_STAMP = struct.Struct("d")
_SLOT_BYTES = _HEAD.size + MOST_STAMPS * _STAMP.size
_COUNT_BYTES = 8


class PassesFile:
    """What a first run has passed. Each boundary has a slot of a sparse file."""

    def __init__(self, scratch: str) -> None:
        self._descriptor = _create(scratch, f"{_PASSES}-{os.getpid()}")
        self._slots: dict[str, int] = {}

    def note(self, boundary: str, passes: Passes) -> None:
        start, count = self._slots.setdefault(boundary, len(self._slots) * _SLOT_BYTES), passes["count"]
        with contextlib.suppress(OSError):  # a full disk must not fail the program
            if count <= MOST_STAMPS:
                os.pwrite(
                    self._descriptor, _STAMP.pack(passes["last_s"]), start + _HEAD.size + (count - 1) * _STAMP.size
                )
            head = _HEAD.pack(count, passes["last_s"], passes["calls_model"], os.fsencode(boundary))
            os.pwrite(self._descriptor, head, start)


def step_counter(scratch: str) -> Any:
    """Return an array of one number, for the steps of a timed run. Setting it takes no call of the kernel."""
    descriptor = _create(scratch, _STEPS)
    try:
        posix.pwrite(descriptor, bytes(_COUNT_BYTES), 0)
        return memoryview(mmap.mmap(descriptor, _COUNT_BYTES)).cast("q")
    finally:
        posix.close(descriptor)


def read(scratch: str) -> tuple[dict[str, Passes], int]:
    """Return the passes and the count of steps that a program has left, if any. Its furthest process counts."""
    every = map(_passes_in, glob.glob(os.path.join(glob.escape(scratch), f"{_PASSES}-*")))
    found = max(every, key=lambda own: sum(each["count"] for each in own.values()), default={})
    with contextlib.suppress(OSError, struct.error), open(os.path.join(scratch, _STEPS), "rb") as file:
        return found, struct.unpack("q", file.read())[0]
    return found, 0


def _passes_in(path: str) -> dict[str, Passes]:
    found: dict[str, Passes] = {}
    with contextlib.suppress(OSError), open(path, "rb") as file:
        while len(slot := file.read(_SLOT_BYTES)) > _HEAD.size:
            count, last_s, calls_model, name = _HEAD.unpack_from(slot)
            stamps_s = list(struct.unpack_from(f"{min(count, MOST_STAMPS)}d", slot, _HEAD.size))
            if count:
                passes = Passes(stamps_s=stamps_s, count=count, last_s=last_s, calls_model=calls_model)
                found[os.fsdecode(name.rstrip(b"\0"))] = passes
    return found


def _create(scratch: str, name: str) -> int:
    return posix.open(os.path.join(scratch, name), os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
