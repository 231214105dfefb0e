"""Tells which of the user's files a task has loaded, so that an edit in the middle of a run is noticed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys

from torchmatrix.portable.messages import Task
from torchmatrix.worker.process import project
from torchmatrix.worker.process.failures import is_library


class SourceWatch:
    def __init__(self, task: Task) -> None:
        self._file, self._folder, self._known = task.get("file"), os.getcwd(), set(sys.modules)

    def digests(self) -> dict[str, str]:
        """Return them by path from the case's folder."""
        if not self._file:
            return {}
        modules = [sys.modules.get(name) for name in set(sys.modules) - self._known if not name.startswith("torch.")]
        files = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
        folders = tuple(os.path.join(folder, "") for folder in (self._folder, os.path.dirname(self._file)))
        folders += project.folders()[-1:]
        own = [file for file in files if isinstance(file, str) and file.startswith(folders) and not is_library(file)]
        found = {}
        for path in {self._file, *own}:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                found[os.path.relpath(path, os.path.dirname(self._file))] = hashlib.sha256(file.read()).hexdigest()[:16]
        return found
