"""Prepares each Python of a server: its ports, and in a watched run the watchers, which the relay's process calls."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import random
import socket
import threading
from time import perf_counter
from types import FrameType
from typing import Any, Callable

from torchmatrix.portable.messages import Task
from torchmatrix.portable.names import SCRATCH, SERVER
from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.files.journal import Journal
from torchmatrix.worker.outputs import fast_clock
from torchmatrix.worker.process.failures import is_library
from torchmatrix.worker.process.sources import SourceWatch
from torchmatrix.worker.servers.ports import Ports
from torchmatrix.worker.servers.readings import Held
from torchmatrix.worker.watchers import Surroundings, Watchers

PASSED, READ, SEEN = b"p", b"r", "seen"
_CLOCK_RATE = 4


def prepare(task: Task, began_s: float, address: str, import_bytes: Callable[[], int]) -> Watchers:
    """Prepare the server's first process, and through a variable every Python that it starts."""
    shared = {**task, "load": {**task["load"], "command": "", "variables": {}}}
    os.environ[SERVER] = json.dumps([shared, began_s, address])
    return _Process(task, began_s, address, import_bytes).watchers


def inherit() -> None:
    task, began_s, address = json.loads(os.environ[SERVER])
    _Process(task, began_s, address, None)


class _Process:
    def __init__(self, task: Task, began_s: float, address: str, import_bytes: Callable[[], int] | None) -> None:
        """Only the first process has `import_bytes`. Its watcher of memory reads the host's for all."""
        self._address, self._began_s = address, began_s
        self._sources, self._lock, self._is_read = SourceWatch(task), threading.Lock(), False
        self._reads_memory, self._held = "memory" in task.get("watch", {}), None if import_bytes else Held()
        watch = {name: each for name, each in task.get("watch", {}).items() if import_bytes or name != "memory"}
        Ports(os.environ[SCRATCH]).install()
        patches.after_import("torch", lambda _: device.apply_settings(task))
        if "seed" in task["load"]:
            _seed(task["load"]["seed"])
        if task["load"].get("has_fast_clock"):
            fast_clock.install(_OwnCodeFast(_CLOCK_RATE))
        self.watchers = Watchers(Surroundings({**task, "watch": watch}, self._now_s, import_bytes or int))
        if task.get("watch"):
            self.watchers.begin()
            self._attend()
            os.register_at_fork(after_in_child=self._forked)
            atexit.register(self._read)
        elif import_bytes:
            self._attend()  # only to tell which files it has loaded

    def _now_s(self) -> float:
        return perf_counter() - self._began_s

    def _forked(self) -> None:
        self._connection.close()
        self._lock, self._held = threading.Lock(), Held()
        self._attend()

    def _attend(self) -> None:
        self._connection = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):  # the run is over
            self._connection.connect(self._address)
            threading.Thread(target=self._obey, args=[self._connection], daemon=True).start()

    def _obey(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection:
            while orders := connection.recv(1 << 16):
                if READ in orders:
                    return self._read()
                if self._held is None:
                    self.watchers.passed()
                elif self._reads_memory:
                    self._held.note(self._now_s())
        return None

    def _read(self) -> None:
        with self._lock:
            if not self._is_read:
                self._is_read, watched = True, self.watchers.read()
                if self._held:
                    watched.pop("memory", None)  # a forked copy of the first process's
                seen = {"watched": watched, "held": self._held and self._held.series, "gaps": patches.gaps()}
                Journal(os.environ[SCRATCH], SEEN).add({**seen, "sources": self._sources.digests()})


class _OwnCodeFast(fast_clock.FastClock):
    """A server's libraries keep the true time, since they end workers and connections by it."""

    def __init__(self, rate: int) -> None:
        super().__init__(1, perf_counter)
        self._rate = rate

    def ahead_s(self, frame: FrameType) -> float:
        return 0.0 if is_library(frame.f_code.co_filename) else super().ahead_s(frame)


def _seed(seed: int) -> None:
    def call(name: str) -> Callable[[Any], None]:
        return lambda module: getattr(module, name)(seed)

    random.seed(seed)
    patches.after_import("torch", call("manual_seed"))
    patches.after_import("numpy.random", call("seed"))
