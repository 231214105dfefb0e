"""Notes what was turned off, in a folder, so that the processes which a program starts can add to it."""

from __future__ import annotations

import contextlib
import os

_PREFIX = "turned-off-"
_folder = ""


def begin(scratch: str) -> None:
    global _folder
    _folder = scratch


def note(name: str) -> None:
    with contextlib.suppress(OSError):
        open(os.path.join(_folder, _PREFIX + name), "a").close()


def turned_off() -> list[str]:
    return sorted(name[len(_PREFIX) :] for name in os.listdir(_folder) if name.startswith(_PREFIX)) if _folder else []
