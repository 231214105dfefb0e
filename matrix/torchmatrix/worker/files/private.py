"""Starts a program from the user's files as they are, and tells what it changed in its own view of them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from typing import Iterator

from torchmatrix.worker.bench import SCRATCH, Misuse
from torchmatrix.worker.files import guard, overlay

KEPT_BYTES = 100_000_000
MOST_LISTED = 200
_IN_PLACE = "Run it from a copy of the folder with --in-place"
_ADVICE = f"{_IN_PLACE}, or allow user namespaces (see docs/programs.md)"
# How a layer or the guard refuses a write, and how torch.save passes that on.
_REFUSED = re.compile("Permission denied|too large for defined data type|cross-device link|cannot be opened")


class PrivateFiles:
    def __init__(self, run_folder: str) -> None:
        """Cover the working folder. Raises Misuse if the user's files can be neither covered nor guarded."""
        self._folder, scratch = os.getcwd(), os.environ[SCRATCH]
        self._layers: dict[str, str] = {}
        self._remark = f"A private layer cannot change files of another user or group, nor rename a folder. {_IN_PLACE}"
        shared = [run_folder, *filter(None, [sys.pycache_prefix])]
        try:
            self._layers = overlay.cover(self._folder, shared, scratch)
        except OSError as refusal:
            cause = f"this machine cannot keep a script's files private ({refusal})"
            try:
                guard.forbid_writing(self._folder, [*shared, scratch])
            except OSError:
                raise Misuse(f"the script was not started, as {cause}. {_ADVICE}") from None
            self._remark = f"The working folder was read-only, as {cause}. {_ADVICE}"

    def remark_on(self, error: Exception) -> str:
        """Return advice on an error that privacy may have caused."""
        return self._remark if _REFUSED.search(str(error)) else ""

    def written(self) -> list[str]:
        """Return the files that were written, changed or removed."""
        return sorted(name for name, _ in self._changes())[:MOST_LISTED]

    def keep(self, folder: str) -> None:
        """Copy the written files, the smallest first, as far as they fit."""
        files = [(os.path.getsize(path), name, path) for name, path in self._changes() if _is_plain(path)]
        room = KEPT_BYTES
        for size, name, path in sorted(files)[:MOST_LISTED]:
            room -= size
            if room >= 0 and not os.path.isabs(name):
                with contextlib.suppress(OSError):
                    os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
                    shutil.copyfile(path, os.path.join(folder, name))

    def _changes(self) -> Iterator[tuple[str, str]]:
        """Yield each changed file's name, and where its contents are. A removed one is a device in the layer."""
        for covered, layer in self._layers.items():
            for parent, _, names in os.walk(layer):
                for name in names:
                    seen_as = os.path.normpath(os.path.join(covered, os.path.relpath(parent, layer), name))
                    relative = os.path.relpath(seen_as, self._folder)
                    yield seen_as if relative.startswith(os.pardir + os.sep) else relative, os.path.join(parent, name)


def _is_plain(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)
