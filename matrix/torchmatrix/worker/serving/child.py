"""Does the controller's tasks in a forked process, and turns whatever goes wrong into a reply."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import os
import pkgutil
import shutil
import socket
import tempfile
from functools import partial
from os import _exit  # a program gets another
from typing import cast

from torchmatrix.portable.channel import Channel
from torchmatrix.portable.messages import Reply, Task
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import loaders
from torchmatrix.worker.column import device
from torchmatrix.worker.files import private, refusals
from torchmatrix.worker.network import guarding
from torchmatrix.worker.process import failures, project
from torchmatrix.worker.process.errors import Skip
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.process.sources import SourceWatch
from torchmatrix.worker.publishing.record import turned_off
from torchmatrix.worker.serving import preloading, protection
from torchmatrix.worker.serving.reuse import ProcessState

# task: the module whose `perform(channel, task)` returns the last reply
TASKS = {
    "describe": "column.describing",
    "inspect": "tasks.inspecting",
    "resolve": "tasks.resolving",
    "locate": "tasks.locating",
    "list": "tasks.loading",
    "time": "tasks.timing",
    "check": "tasks.checking",
    "sweep": "tasks.sweeping",
    "profile": "tasks.profiling",
    "script": "tasks.running",
    "serve": "tasks.answering",
    "tests": "tasks.testing",
}


def preload() -> None:
    """Import all that a child may need, once in its parent."""
    for module in TASKS.values():
        importlib.import_module(f"torchmatrix.worker.{module}")
    for found in pkgutil.iter_modules(loaders.__path__):
        loaders.loader(found.name)


def serve(descriptor: int, to_parent: int) -> None:
    channel, parent = Channel(socket.socket(fileno=descriptor)), socket.socket(fileno=to_parent)
    os.set_inheritable(descriptor, False)
    os.set_inheritable(to_parent, False)
    pid, output = os.getpid(), os.dup(1)
    faulthandler.enable()
    failures.tell_stack_when_asked()
    preloading.watch()
    with contextlib.suppress(EOFError, ConnectionError):
        task: Task = channel.receive()
        while True:
            write_to(output)  # an earlier case may have redirected it
            task["log"] = f"/dev/fd/{output}"
            link = Link(channel, task["core"], partial(_concluded, task, SourceWatch(task)))
            failures.watch_threads(link)
            reply = _protected(link, task, parent)
            if os.getpid() != pid:  # a copy that the case forked, or another rank
                link.leave(partial(dict, reply))  # type: ignore[arg-type]
                _exit("error" in reply)
            task = link.hand_over(reply)
    _exit(0)


def write_to(output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)


def _concluded(task: Task, sources: SourceWatch, reply: Reply) -> Reply:
    """Return a task's last reply, with the files that it loaded."""
    for path in device.overridden_flags(task):
        reply = {"error": f"the case sets torch.{path} itself"}
    guarded = {"turned_off": turned_off(), **guarding.report()}
    return cast("Reply", {"sources": sources.digests(), **reply, **guarded, "loads_dynamo": preloading.is_worth_it()})


def _protected(link: Link, task: Task, parent: socket.socket) -> Reply:
    try:
        if "protection" in task:
            protection.protect(task["protection"], runs_program=task["do"] in ("script", "serve"), parent=parent)
    except Exception as error:
        return link.last(failures.failure(error))
    return _perform_in_shared_process(link, task) if task.get("reused") else _perform(link, task)


def _perform(link: Link, task: Task) -> Reply:
    try:
        project.adopt()
        reply: Reply = importlib.import_module(f"torchmatrix.worker.{TASKS[task['do']]}").perform(link, task)
    except Skip as skip:
        reply = {"skip": str(skip)}
    except BaseException as error:
        advice = refusals.advice(error, task["log"])
        reply = {**failures.failure(error), "advice": advice}
    return link.last(reply)


def _perform_in_shared_process(link: Link, task: Task) -> Reply:
    """Do a task in a process that other cases use too, and say whether it left the process changed."""
    device.prepare(task)
    before = ProcessState()
    os.environ[SCRATCH] = tempfile.mkdtemp(dir=(scratch := os.environ[SCRATCH]))
    reply = _perform(link, task)
    shutil.rmtree(os.environ[SCRATCH], ignore_errors=True)
    os.environ[SCRATCH] = scratch
    is_clean = before.restore(task["file"]) and not private.written(os.sep) and not guarding.report().get("refused")
    return cast("Reply", {**reply, "left_changes": not is_clean})
