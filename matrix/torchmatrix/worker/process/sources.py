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
        own = {file for file in files if isinstance(file, str) and not is_library(file)}
        found = {}
        for path in filter(_is_of_working_tree, {project.in_checkout(self._file), *own}):
            if (known := project.in_working_tree(path)).startswith(folders):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    digest = hashlib.sha256(file.read()).hexdigest()[:16]
                    found[os.path.relpath(known, os.path.dirname(self._file))] = digest
        return found


def _is_of_working_tree(path: str) -> bool:
    """Return whether a file is not a commit's own, which differs between columns and is never edited."""
    if not (found := project.checkout()):
        return True
    root, contents = found
    if not contents["commit"]:  # only a copy with edits has files that differ
        return os.path.relpath(project.in_working_tree(path), contents["top"]) not in contents["differing"]
    is_shared = os.path.relpath(path, root + contents["top"]) in contents["shared"]
    return is_shared or not os.path.realpath(path).startswith(root)
