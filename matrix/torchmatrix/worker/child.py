"""Does one task in a process of its own, and turns whatever goes wrong into a reply."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import os
import pkgutil
import signal
import socket
import sys
import traceback

from torchmatrix.messages import Failure, Reply, Task
from torchmatrix.protocol import Channel
from torchmatrix.worker import loaders
from torchmatrix.worker.bench import Misuse, Skip

# task: the module whose `perform(channel, task)` returns the last reply
TASKS = {
    "describe": "describing",
    "list": "loading",
    "time": "timing",
    "check": "checking",
    "profile": "profiling",
    "script": "running",
}
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LONGEST_TRACEBACK = 8000


def preload() -> None:
    """Import all that a child may need, once in its parent."""
    for module in TASKS.values():
        importlib.import_module(f"torchmatrix.worker.{module}")
    for found in pkgutil.iter_modules(loaders.__path__):
        loaders.loader(found.name)


def serve(descriptor: int) -> None:
    channel = Channel(socket.socket(fileno=descriptor))
    os.set_inheritable(descriptor, False)
    pid = os.getpid()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # the controller asks where a hung case is
    with contextlib.suppress(EOFError, ConnectionError):
        task: Task = channel.receive()
        reply: Reply
        try:
            reply = importlib.import_module(f"torchmatrix.worker.{TASKS[task['do']]}").perform(channel, task)
        except Skip as skip:
            reply = {"skip": str(skip)}
        except BaseException as error:
            reply = _failure(error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() == pid:  # not a copy that the case forked
            channel.send(reply)
    os._exit(0)


def _failure(error: BaseException) -> Failure:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
    summary = "".join(traceback.format_exception_only(type(error), error)).strip()
    text = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), summary])
    with contextlib.suppress(Exception):
        traceback.print_exc()
    return {
        "error": str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {error}"[:1000],
        "type": type(error).__name__,
        "module": getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
        "frames": [(frame.filename, frame.lineno, frame.line) for frame in frames[:50]],
        "traceback": text[-_LONGEST_TRACEBACK:],
    }


def _is_ours(filename: str) -> bool:
    return filename.startswith((_PACKAGE + os.sep, "<frozen importlib"))
