"""Does the controller's tasks in a forked process, and turns whatever goes wrong into a reply."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import os
import pkgutil
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from typing import cast

from torchmatrix.messages import Failure, Reply, Task
from torchmatrix.protocol import Channel
from torchmatrix.worker import device, loaders
from torchmatrix.worker.bench import SCRATCH, Misuse, Skip
from torchmatrix.worker.link import Link
from torchmatrix.worker.sharing import Slate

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
        while True:
            write_to(task["log"])
            link = Link(channel, task["core"])
            reply = _perform_sharing(link, task) if task.get("shared") else _perform(link, task)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            if os.getpid() != pid:  # a copy that the case forked
                break
            task = link.hand_over(reply)
    os._exit(0)


def write_to(log: str) -> None:
    """Send this process's output to the end of a file."""
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def _perform(link: Link, task: Task) -> Reply:
    try:
        reply: Reply = importlib.import_module(f"torchmatrix.worker.{TASKS[task['do']]}").perform(link, task)
    except Skip as skip:
        return {"skip": str(skip)}
    except BaseException as error:
        return _failure(error)
    return reply


def _perform_sharing(link: Link, task: Task) -> Reply:
    """Do a task in a process that other cases use too, and say whether it left the process changed."""
    device.prepare(task)
    slate = Slate()
    os.environ[SCRATCH] = tempfile.mkdtemp(dir=(scratch := os.environ[SCRATCH]))
    reply = _perform(link, task)
    shutil.rmtree(os.environ[SCRATCH], ignore_errors=True)
    os.environ[SCRATCH] = scratch
    return cast("Reply", {**reply, "left_changes": not slate.wipe(task["file"])})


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
