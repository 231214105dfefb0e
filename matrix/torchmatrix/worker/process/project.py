"""Gives a column its own files of the user's project: those of its commit, and what was built for its torch."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import json
import os
import site
import sys
from typing import Any

from torchmatrix.portable.checkout import CONTENTS, ROOT, Contents
from torchmatrix.portable.names import BUILT, COPY, WORKING
from torchmatrix.worker.process.errors import Misuse


def folders() -> tuple[str, ...]:
    """Return the folders that hold the project's code, each with its final separator."""
    own = [os.environ[name] for name in (COPY, BUILT, WORKING) if name in os.environ]
    repository = [found[0] + found[1]["top"]] if (found := checkout()) else []
    return tuple(os.path.join(folder, "") for folder in (*repository, *own))


@functools.lru_cache(maxsize=None)
def checkout() -> tuple[str, Contents] | None:
    """Return the root of a commit's checkout, and what it holds."""
    if ROOT not in os.environ:
        return None
    with open(os.path.join(os.environ[ROOT], CONTENTS), encoding="utf-8") as file:
        return os.environ[ROOT], json.load(file)


def in_working_tree(text: str) -> str:
    """Return a path, or any text, with the checkout's paths as they are in the user's own folder."""
    found = checkout()
    return text.replace(found[0], "") if found else text


def in_checkout(path: str) -> str:
    """Return this column's path for one of the working tree. Any other stays as it is."""
    if not (found := checkout()):
        return path
    root, contents = found
    folder, name = os.path.split(os.path.abspath(path))
    real = os.path.realpath(path) if os.path.isdir(path) else os.path.join(os.path.realpath(folder), name)
    is_own = (real + os.sep).startswith(os.path.join(contents["top"], ""))
    return root + real if is_own and not (real + os.sep).startswith(_folders_of_tools(root, contents["top"])) else path


@functools.lru_cache(maxsize=None)
def _folders_of_tools(root: str, top: str) -> tuple[str, ...]:
    """Return the interpreter's folders and our cache, as far as they lie in the working tree."""
    cache = os.path.dirname(os.path.dirname(root))
    tools = [cache, os.path.dirname(root), sys.prefix, sys.base_prefix, *site.getsitepackages()]
    return tuple(each + os.sep for each in map(os.path.realpath, tools) if each.startswith(os.path.join(top, "")))


def program_file(path: str) -> str:
    """Return this column's path for a program. Raises Misuse if its commit has none."""
    own, found = in_checkout(path), checkout()
    if found and not os.path.exists(own):
        raise Misuse(
            f"commit {found[1]['commit'][:10]} has no {os.path.relpath(own, found[0] + found[1]['top'])}. "
            "To run one program in all columns, name a copy that git does not track"
        )
    return own


def adopt() -> None:
    """Make imports find this column's files, also where the working tree is on the path."""
    if checkout() and _finder_in_checkout not in sys.path_hooks:
        sys.path_hooks.insert(0, _finder_in_checkout)
        for entry in [entry for entry in sys.path_importer_cache if in_checkout(entry) != entry]:
            del sys.path_importer_cache[entry]
    if BUILT in os.environ and _Built not in sys.meta_path:
        sys.meta_path.insert(0, _Built)


def _finder_in_checkout(entry: str) -> Any:
    if (own := in_checkout(entry)) == entry:
        raise ImportError("not in the working tree")
    for hook in sys.path_hooks:
        with contextlib.suppress(ImportError):
            return hook(own)
    if os.path.isfile(entry):  # runpy asks about a script too
        raise ImportError("not a folder")
    return importlib.machinery.FileFinder(own)  # the commit has no such folder, so nothing is found


class _Built:
    """Prefers a built package to its sources, which the working folder may put first on the path."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, [os.environ[BUILT]]) if path is None else None
