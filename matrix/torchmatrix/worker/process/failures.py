"""Turns whatever goes wrong in a child, in any of its threads, into a reply."""

from __future__ import annotations

import contextlib
import faulthandler
import linecache
import os
import signal
import sysconfig
import threading
import traceback
from types import FrameType
from typing import Any, Iterable, Iterator

import torchmatrix
from torchmatrix.portable.messages import Failure, Place
from torchmatrix.portable.names import SCRATCH, STACKS
from torchmatrix.worker import patches
from torchmatrix.worker.process import functions, project
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link

_PACKAGE = os.path.join(os.path.dirname(os.path.abspath(torchmatrix.__file__)), "")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(sysconfig.__file__), "")
_STATEMENTS = ("<setup>", "<statement>")
_LONGEST_TRACEBACK = 8000
_LONGEST_ERROR = 4000


def is_library(filename: str) -> bool:
    """Return whether a file is installed, part of Python, or ours."""
    return "-packages" + os.sep in filename or filename.startswith(("<", _PACKAGE, _STANDARD_LIBRARY))


def is_ours(filename: str) -> bool:
    return filename.startswith((_PACKAGE, "<frozen importlib"))


def users_place(inwards: Iterable[tuple[str, int | None]]) -> Place | None:
    """Return the innermost of these files and lines that is the user's own, with its code."""
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "<"
    own = [each for each in inwards if each[0] in _STATEMENTS or not (is_library(each[0]) or generated in each[0])]
    return (own[-1][0], own[-1][1] or 0, linecache.getline(own[-1][0], own[-1][1] or 0).strip()) if own else None


def outwards(frame: FrameType | None) -> Iterator[tuple[FrameType, str, int]]:
    """Yield a frame and its callers, each with its file and line."""
    while frame is not None:
        yield frame, frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def place_of(frame: FrameType | None) -> Place | None:
    """Return the user's innermost line, with the path that they know even where a copy of their folder runs."""
    found = users_place(reversed([(file, line) for _, file, line in outwards(frame)]))
    return found and (project.in_working_tree(found[0]), found[1], found[2])


def failure(error: BaseException, frames: list[traceback.FrameSummary] | None = None) -> Failure:
    frames = [each for each in frames or traceback.extract_tb(error.__traceback__) if not is_ours(each.filename)]
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    text = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), summary])
    with contextlib.suppress(Exception):
        traceback.print_exception(type(error), error, error.__traceback__)
    named = [error.place] if isinstance(error, Misuse) and error.place else []
    return {
        "error": (str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {error}")[:_LONGEST_ERROR],
        "type": type(error).__name__,
        "module": getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
        "place": users_place([*((each.filename, each.lineno) for each in frames), *named]),
        "functions": functions.around(error.__traceback__, is_library),
        "frames": [(each.filename, each.lineno, each.name) for each in frames[-50:]],
        "traceback": text[-_LONGEST_TRACEBACK:],
    }


def tell_stack_when_asked() -> None:
    """The controller asks what a silent case is doing. No program uses this signal for itself."""
    stacks = os.open(os.path.join(os.environ[SCRATCH], STACKS), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.register(signal.SIGURG, stacks, all_threads=False)


def watch_threads(link: Link) -> None:
    """End the task when the user's code raises in a thread. Python would go on, with that work left undone."""

    def hook(raised: Any) -> None:
        frames = traceback.extract_tb(raised.exc_traceback)
        is_users = not all(is_library(frame.filename) for frame in frames)
        if raised.exc_type is not SystemExit and is_users and link.is_followed:
            link.end_with(failure(raised.exc_value))
        elif raised.exc_type is not SystemExit:
            traceback.print_exception(raised.exc_type, raised.exc_value, raised.exc_traceback)

    patches.replace_on(threading, "excepthook", lambda _: hook, needed_by=())
