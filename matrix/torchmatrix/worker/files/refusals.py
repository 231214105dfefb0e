"""Recognizes an error that a refused write has caused, and finds the path."""

from __future__ import annotations

import contextlib
import os
import re
import traceback
from typing import Iterator

from torchmatrix.worker.files import hooks
from torchmatrix.worker.files.view import COPIED_BYTES, TooLarge

# How the kernel or a layer refuses a write, and how libraries pass that on.
_REFUSED = re.compile(
    "Permission denied|Read-only file system|too large for defined data type|cross-device link|cannot be opened", re.I
)
_NOT_FOR_WRITING = re.compile("Bad file descriptor|readonly database")
_PATH = re.compile(r"""['"‘`]([^'"’`\n]+)['"’`]|([^\s'"‘’`:,()]*[/.][^\s'"‘’`:,()]+)""")
_LOG_BYTES = 2000  # at its end, where a child program has left its error


def advice(error: BaseException, log: str) -> str:
    """Return the path and the option that allows writing there, if the error comes from a refusal."""
    view = hooks.view
    if view is None:
        return ""
    errors = list(_chain(error))
    large = [str(each.filename) for each in errors if isinstance(each, TooLarge)]
    large += view.unchangeable.values() if any(_NOT_FOR_WRITING.search(str(each)) for each in errors) else ()
    if large:
        cause = f"{large[-1]} is not copied, as a process copies at most {COPIED_BYTES // 10**6} MB"
        return f"{cause}. To let it really change, give --writable {large[-1]}"
    lines = [line for text in (*map(str, errors), _end_of(log)) for line in text.splitlines() if _REFUSED.search(line)]
    if not lines:
        return ""
    named = [quoted or bare for line in lines for quoted, bare in reversed(_PATH.findall(line))]
    for path in (view.mirror.seen(os.path.abspath(each)) for each in (*named, *_paths_in_use(error))):
        if os.path.isdir(folder := os.path.dirname(path)) and (os.access(path, os.R_OK) or not os.path.exists(path)):
            place = os.path.realpath(path)
            allow = place if os.path.isdir(place) else os.path.dirname(place) if folder != os.sep else place
            return f"Its write to {path} cannot be made private here. To let it really write, give --writable {allow}"
    return "If that was a write, it cannot be made private here. To let it really write, give --writable PATH"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _end_of(log: str) -> str:
    with contextlib.suppress(OSError), open(log, "rb") as file:
        file.seek(max(0, os.path.getsize(log) - _LOG_BYTES))
        return os.fsdecode(file.read())
    return ""


def _paths_in_use(error: BaseException) -> list[str]:
    """Return the paths that the innermost frame holds, for an error that names none."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    held = [value for name, value in frames[-1].f_locals.items() if not name.startswith("__")] if frames else []
    return [text for text in (str(each) for each in held if isinstance(each, (str, os.PathLike))) if os.sep in text]
