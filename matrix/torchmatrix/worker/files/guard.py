"""Makes a folder read-only for this process, and all that it starts, through Linux's Landlock.

That needs no rights, so a program that writes nothing there can run where no overlay can be mounted.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from pathlib import Path
from typing import Iterable

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446  # system calls, on every architecture
_ASK_VERSION, _BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE, _CHANGE_FOLDER, _MOVE, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14


def forbid_writing(folder: str, shared: Iterable[str]) -> None:
    """Forbid every change below a folder, except below the `shared` ones. Raises OSError."""
    libc = ctypes.CDLL(None, use_errno=True)
    version = libc.syscall(_CREATE, None, ctypes.c_size_t(0), _ASK_VERSION) if sys.platform == "linux" else 0
    if version < 1:
        raise OSError("this kernel has no Landlock")
    to_files = _WRITE | (_TRUNCATE if version >= 3 else 0)
    to_folders = to_files | _CHANGE_FOLDER | (_MOVE if version >= 2 else 0)
    rules = libc.syscall(_CREATE, struct.pack("Q", to_folders), ctypes.c_size_t(8), 0)
    # Rules can only allow, so they name everything beside the way down to the folder.
    way = [Path(folder), *Path(folder).parents]
    beside = [path for above in way[1:] for path in _entries(above) if path not in way and not path.is_symlink()]
    for path in (*beside, *map(Path, shared)):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", to_folders if path.is_dir() else to_files, descriptor)
            libc.syscall(_ADD_RULE, rules, _BENEATH, rule, 0)
            os.close(descriptor)
    if libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.syscall(_RESTRICT, rules, 0):
        raise OSError(os.strerror(ctypes.get_errno()))


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
