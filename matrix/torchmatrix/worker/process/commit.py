"""Holds a commit's column to that commit: it fails if it read the working tree's version of a file that differs."""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import Any

from torchmatrix.portable.checkout import LACKS
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import patches
from torchmatrix.worker.process import project

_JOURNAL = "read-from-the-working-tree"  # in the scratch folder, so that the Pythons which a program starts add to it
_COMPILED_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90")
_MOST_NAMED = 5
_LIBRARY = re.compile(r" (/.*\.so[.\d]*)$", re.M)  # in /proc/self/maps
_differing: dict[str, str] = {}  # by path in the working tree: its name in the repository
_read: set[str] = set()


def watch() -> None:
    """Begin to note reads. The hooks on files report most; these are the ways in which Python gets past them."""
    if _differing or not (found := project.checkout()):
        return
    _differing.update({os.path.join(found[1]["top"], name): name for name in found[1]["differing"]})
    for name in ("path_stats", "get_data"):
        patches.replace(f"importlib.machinery:SourceFileLoader.{name}", patches.around(_noting), needed_by=())
    patches.replace("io:open_code", patches.around(_noting), needed_by=())


def note_path(path: Any) -> None:
    if _differing and isinstance(path, (str, bytes, os.PathLike)):
        with contextlib.suppress(ValueError):
            _note(os.path.realpath(os.fsdecode(path)))


def note_command(arguments: Any) -> None:
    """Note the files that a child program is given, since its own reads are not seen."""
    if not _differing:
        return
    for each in arguments if isinstance(arguments, (list, tuple)) else [arguments]:
        for path in (each, *re.findall(r"/[^\s'\";|&<>]+", str(each))):
            note_path(path)


def note_opened(descriptor: int, path: Any) -> None:
    """Note a file that is open, which the kernel names far quicker than a walk along its path."""
    if _differing:
        try:
            _note(os.readlink(f"/proc/self/fd/{descriptor}"))
        except OSError:
            note_path(path)


def concluded(reply: Any) -> Any:
    """Return a task's last reply with the paths that the user knows, or the failure that it has earned."""
    found = project.checkout()
    if "error" in reply and (cause := _missing_part(reply)):
        reply = {**reply, "error": f"{reply['error'].rstrip('.')}. {cause}", "module": None}
    if found and "skip" not in reply and (stray := _stray_file() or _stray_library()):
        version = f"commit {found[1]['commit'][:10]}" if found[1]["commit"] else "the patch"
        reply = {"error": f"it did not run as {version} has it: {stray}"}
    return _with_known_paths(reply) if found else reply


def _noting(real: Any, *arguments: Any, **options: Any) -> Any:
    path = arguments[-1] if arguments else options.get("path")
    if "-packages" + os.sep not in str(path) and not str(path).endswith(".pyc"):  # which keeps imports quick
        note_path(path)
    return real(*arguments, **options)


def _note(real: str) -> None:
    if (name := _differing.get(real)) and name not in _read:
        _read.add(name)
        with contextlib.suppress(OSError, KeyError), open(os.path.join(os.environ[SCRATCH], _JOURNAL), "ab") as file:
            file.write(os.fsencode(name) + b"\0")


def _stray_file() -> str:
    with contextlib.suppress(OSError, KeyError), open(os.path.join(os.environ[SCRATCH], _JOURNAL), "rb") as file:
        _read.update(map(os.fsdecode, file.read().split(b"\0")[:-1]))
    named = ", ".join(sorted(_read)[:_MOST_NAMED])
    return f"it read the working tree's {named}; use a relative path, or one made from __file__" if named else ""


def _stray_library() -> str:
    """Name a library that was built in the working tree, if the commits differ in code that is compiled."""
    source = next((name for name in _differing.values() if name.lower().endswith(_COMPILED_SOURCES)), None)
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for path in _LIBRARY.findall(os.fsdecode(maps.read())) if source else ():
            if project.in_checkout(path) != path:
                return (
                    f"it loaded {path}, which was built in the working tree, and {source} differs between the commits"
                )
    return ""


def _missing_part(failure: Any) -> str:
    """Return what this column lacks of the project, as far as that may explain an error."""
    lacks = json.loads(os.environ.get(LACKS, "{}"))
    causes = [cause for word, cause in lacks.items() if word in failure["error"]]
    if (found := project.checkout()) and (module := failure.get("module")):
        root, contents = found
        named = re.compile(rf"(^|/){re.escape(module.replace('.', '/'))}(\.py$|/)")
        absent = (path for path in _differing if named.search(_differing[path]) and not os.path.lexists(root + path))
        causes += [f"Commit {contents['commit'][:10]} has no {_differing[path]}." for path in absent][:1]
    return " ".join(causes)


def _with_known_paths(value: Any) -> Any:
    if isinstance(value, str):
        return project.in_working_tree(value)
    if isinstance(value, dict):
        return {_with_known_paths(key): _with_known_paths(each) for key, each in value.items()}
    return [_with_known_paths(each) for each in value] if isinstance(value, (list, tuple)) else value
