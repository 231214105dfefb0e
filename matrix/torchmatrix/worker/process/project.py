"""Makes a column import its own copy of the user's project, also where the working folder comes first on the path."""

from __future__ import annotations

import importlib.machinery
import os
import re
import sys
from typing import Any

from torchmatrix.portable.names import BUILT, COPY, WORKING
from torchmatrix.worker.process.failures import is_library

_BENCHMARKS = re.compile(r"(conf)?tests?|test_\w+|\w+_test|bench\w*")  # the same files in every column


def folders() -> tuple[str, ...]:
    """Return the folders that hold the project's code, each with its final separator."""
    return tuple(os.path.join(os.environ[name], "") for name in (COPY, BUILT, WORKING) if name in os.environ)


def in_working_tree(path: str) -> str:
    """Return the path that a file of this column's copy has in the user's own folder."""
    copy = os.path.join(os.environ.get(COPY, ""), "")
    return os.path.join(os.environ[WORKING], path[len(copy) :]) if copy and path.startswith(copy) else path


def adopt() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Redirect)]
    if WORKING in os.environ and (os.environ[WORKING] != os.environ[COPY] or BUILT in os.environ):
        sys.meta_path.insert(0, _Redirect())


class _Redirect:
    """Answers an import that would be found in the working tree from the same place in the copy."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is not None or name in sys.builtin_module_names or _BENCHMARKS.fullmatch(name):
            return None
        finder = importlib.machinery.PathFinder
        built = finder.find_spec(name, [os.environ[BUILT]]) if BUILT in os.environ else None
        if built is not None:
            return built
        search = [_in_copy(os.path.realpath(entry)) for entry in sys.path]
        return finder.find_spec(name, search)  # a helper that no commit holds yet is then found as usual


def _in_copy(folder: str) -> str:
    relative = os.path.relpath(folder, os.environ[WORKING])
    is_own = relative.split(os.sep)[0] != os.pardir and not is_library(os.path.join(folder, ""))
    is_own = is_own and not any(map(_BENCHMARKS.fullmatch, relative.split(os.sep)))
    is_copy = os.path.join(folder, "").startswith(os.path.join(os.environ[COPY], ""))
    return os.path.normpath(os.path.join(os.environ[COPY], relative)) if is_own and not is_copy else folder
