"""Imports torch once, runs no operator, and forks a child for each task.

A child hangs if its parent has run a threaded operator, and CUDA cannot cross a fork.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from typing import Collection, NamedTuple

from torchmatrix import signals
from torchmatrix.portable.channel import Channel
from torchmatrix.portable.messages import Fork, Preload, Reap, Reaped, Start, Started
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.files.shared_memory import Leftovers
from torchmatrix.worker.network.supervisor import Supervisor
from torchmatrix.worker.serving import child, preloading

_PR_SET_CHILD_SUBREAPER = 36
_ENTRY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__main__.py")


class _Child(NamedTuple):
    process: signals.Process
    scratch: str
    supervisor: Supervisor
    leftovers: Leftovers


def serve(descriptor: int) -> None:
    channel = Channel(socket.socket(fileno=descriptor))
    os.set_inheritable(descriptor, False)
    _adopt_orphans()
    children: dict[int, _Child] = {}
    try:
        start: Start = channel.receive()
        channel.send(_import_torch(start["timed"]))
        while True:
            _supervise_until_asked(channel, children.values())
            request: Fork | Preload | Reap = channel.receive()
            if request["do"] == "fork":
                forked = _fork(channel, request, children.values())
                children[forked.process.pid] = forked
                channel.send({"process": forked.process, "scratch": forked.scratch})
            elif request["do"] == "preload":
                channel.send({"import_s": 0.0, "error": preloading.preload()})
            else:
                channel.send(_reap(children.pop(request["pid"]), is_last=not children))
    except (EOFError, ConnectionError):
        pass  # the controller is done or dead
    finally:
        while children:
            _reap(children.popitem()[1], is_last=not children)
    os._exit(0)


def _supervise_until_asked(channel: Channel, children: Collection[_Child]) -> None:
    while True:
        waiting = {each.supervisor.descriptor: each.supervisor for each in children if each.supervisor.descriptor >= 0}
        events = select.poll()
        for descriptor in (channel.connection.fileno(), *waiting):
            events.register(descriptor, select.POLLIN)
        for descriptor, event in events.poll():
            if descriptor not in waiting:
                return
            if event & select.POLLIN:
                waiting[descriptor].serve()
            elif event & select.POLLHUP:
                waiting[descriptor].close()


def _import_torch(timed: bool) -> Started:
    # Unless the import itself is being measured, collecting during it only costs time. Freezing afterwards
    # keeps each child's collector from touching, and so copying, every page of its parent.
    if not timed:
        gc.disable()
    began = time.perf_counter()
    try:
        import torch  # noqa: F401
    except BaseException:
        return {"import_s": 0.0, "error": traceback.format_exc()}
    import_s = time.perf_counter() - began
    child.preload()
    gc.freeze()
    gc.enable()
    return {"import_s": import_s, "error": ""}


def _fork(channel: Channel, request: Fork, others: Collection[_Child]) -> _Child:
    output, task = channel.descriptors.pop(), channel.descriptors.pop()
    scratch = tempfile.mkdtemp(prefix="torchmatrix-")
    ours, theirs = socket.socketpair()
    leftovers = Leftovers(scratch)
    sys.stdout.flush()
    sys.stderr.flush()
    pid = os.fork()
    if pid:
        os.close(task)
        os.close(output)
        theirs.close()
        # Both sides set the group, so that it exists whichever of them runs first.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        return _Child(signals.identify(pid), scratch, Supervisor(ours, pid, scratch), leftovers)
    try:
        os.setpgid(0, 0)
        channel.close()
        ours.close()
        for other in others:
            other.supervisor.close()
        os.environ[SCRATCH] = scratch
        child.write_to(output)
        os.close(output)
        if request.get("fresh"):
            os.set_inheritable(task, True)
            theirs.set_inheritable(True)
            os.execv(sys.executable, [sys.executable, _ENTRY, "child", str(task), str(theirs.fileno())])
        child.serve(task, theirs.detach())
    finally:
        os._exit(1)


def _reap(forked: _Child, is_last: bool) -> Reaped:
    """End a child and its group, and with the last child all that any started. A negative status is a signal."""
    forked.process.send_to_group(signal.SIGKILL)
    _, status = os.waitpid(forked.process.pid, 0)
    while is_last and (orphans := _orphans()):
        for orphan in orphans:
            orphan.send(signal.SIGKILL)
        time.sleep(0.001)
    forked.supervisor.close()
    forked.leftovers.remove()
    refused = forked.supervisor.record.refusals()
    shutil.rmtree(forked.scratch, ignore_errors=True)
    return {"status": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status), "refused": refused}


def _adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies, even one that left its group. Linux only."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _orphans() -> list[signals.Process]:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return []  # the usual case, which spares reading all of /proc
    return signals.descendants(signals.identify(os.getpid()))
