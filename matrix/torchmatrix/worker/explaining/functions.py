"""Profiles by Python function."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from torchmatrix.portable.messages import Profile, ProfileRow, Tables, Task
from torchmatrix.worker.explaining.rows import add_row
from torchmatrix.worker.process.failures import is_library, is_ours


class Functions:
    def __init__(self, options: Any, task: Task) -> None:
        import cProfile

        self._profile = cProfile.Profile()

    def start(self) -> None:
        self._profile.clear()
        self._profile.enable()

    def finish(self, turns: list[Tables]) -> Profile:
        return {"turns": turns}

    def paused(self) -> _Pause:
        return _Pause(self._profile)

    def cut(self, calls: int) -> Tables:
        self._profile.disable()
        functions: dict[str, ProfileRow] = {}
        for entry in self._profile.getstats():
            if "_lsprof" in str(entry.code) or "_cuda_synchronize" in str(entry.code):
                continue
            if isinstance(entry.code, str):
                name = re.sub(r" at 0x[0-9a-f]+", "", entry.code)
            elif is_ours(entry.code.co_filename):
                continue
            else:
                name = f"{_short(entry.code.co_filename)}:{_function_name(entry.code)}"
            add_row(functions, name, entry.inlinetime / calls, entry.callcount / calls)
        return {"python": functions}


class _Pause:
    """Pauses a profile. It is not made with contextlib, whose frames would show in the profile as the case's own."""

    def __init__(self, profile: Any) -> None:
        self._profile = profile

    def __enter__(self) -> None:
        self._profile.disable()

    def __exit__(self, *_: object) -> None:
        self._profile.enable()


def _function_name(code: Any) -> str:
    """Return a name with its class, or before Python 3.11 with its line where it is the user's."""
    if hasattr(code, "co_qualname"):
        return str(code.co_qualname)
    return str(code.co_name if is_library(code.co_filename) else f"{code.co_name} at line {code.co_firstlineno}")


def _short(filename: str) -> str:
    """Return a file's name without the environment's folder, which differs between columns."""
    roots = [root for root in sys.path if root and filename.startswith(root + os.sep)]
    return os.path.relpath(filename, max(roots, key=len)) if roots else os.path.basename(filename)
