"""Refuses this process, and all that it starts, every write outside some folders. Linux's Landlock needs no rights."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from typing import Iterable

REFUSES_TRUNCATING = 3  # the first version that does
_ALLOWS_MOVING = 2  # before it, a rename from one folder to another fails as it would across disks
_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446  # system calls, on every architecture
_ASK_VERSION, _BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE, _CHANGE_FOLDER, _MOVE, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14


def version() -> int:
    """Return the kernel's version of Landlock, or 0."""
    if sys.platform != "linux":
        return 0
    return max(0, int(ctypes.CDLL(None).syscall(_CREATE, None, ctypes.c_size_t(0), _ASK_VERSION)))


def allow_only(writable: Iterable[str]) -> None:
    """Forbid every change but below these paths, and all later mounts. Raises OSError."""
    libc, known = ctypes.CDLL(None, use_errno=True), version()
    if not known:
        raise OSError("this kernel has no Landlock")
    to_files = _WRITE | (_TRUNCATE if known >= REFUSES_TRUNCATING else 0)
    to_folders = to_files | _CHANGE_FOLDER | (_MOVE if known >= _ALLOWS_MOVING else 0)
    rules = libc.syscall(_CREATE, struct.pack("Q", to_folders), ctypes.c_size_t(8), 0)
    for path in writable:
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", to_folders if os.path.isdir(path) else to_files, descriptor)
            libc.syscall(_ADD_RULE, rules, _BENEATH, rule, 0)
            os.close(descriptor)
    if libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.syscall(_RESTRICT, rules, 0):
        raise OSError(f"Landlock was refused: {os.strerror(ctypes.get_errno())}")
    os.close(rules)
