"""Turns whatever goes wrong in a child, in any of its threads, into a reply."""

from __future__ import annotations

import contextlib
import os
import sysconfig
import threading
import traceback
from typing import Any

import torchmatrix
from torchmatrix.portable.messages import Failure
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link

_PACKAGE = os.path.join(os.path.dirname(os.path.abspath(torchmatrix.__file__)), "")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(sysconfig.__file__), "")
_LONGEST_TRACEBACK = 8000


def is_library(filename: str) -> bool:
    """Return whether a file is installed, part of Python, or ours."""
    return "-packages" + os.sep in filename or filename.startswith(("<", _PACKAGE, _STANDARD_LIBRARY))


def failure(error: BaseException) -> Failure:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    text = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), summary])
    with contextlib.suppress(Exception):
        traceback.print_exception(type(error), error, error.__traceback__)
    return {
        "error": str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {error}"[:1000],
        "type": type(error).__name__,
        "module": getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
        "frames": [(frame.filename, frame.lineno, frame.line) for frame in frames[:50]],
        "traceback": text[-_LONGEST_TRACEBACK:],
    }


def watch_threads(link: Link) -> None:
    """End the task when the user's code raises in a thread. Python would go on, with that work left undone."""
    pid = os.getpid()

    def hook(raised: Any) -> None:
        frames = traceback.extract_tb(raised.exc_traceback)
        is_users = not all(is_library(frame.filename) for frame in frames)
        if raised.exc_type is not SystemExit and is_users and os.getpid() == pid:
            link.end_with(failure(raised.exc_value))
        elif raised.exc_type is not SystemExit:
            traceback.print_exception(raised.exc_type, raised.exc_value, raised.exc_traceback)

    threading.excepthook = hook


def _is_ours(filename: str) -> bool:
    return filename.startswith((_PACKAGE, "<frozen importlib"))
