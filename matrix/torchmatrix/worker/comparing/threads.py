"""Compares the forward passes that come in no fixed order: in other threads, and in the workers of a pool or a server.

The follower's call is paired with the leader's call that had the same inputs, in whichever thread or process. One that
has no partner, draws random numbers, or uses weights that are being trained cannot be compared, and is only counted.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from typing import Any

from torchmatrix.portable.compared import least_tolerance
from torchmatrix.worker.column import exchange
from torchmatrix.worker.comparing import containers, draws, tensors
from torchmatrix.worker.comparing.modules import Modules
from torchmatrix.worker.comparing.names import Names, is_compiled
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.sketch import rounding_of, sketch
from torchmatrix.worker.comparing.state import version_of
from torchmatrix.worker.events import Call, Listening
from torchmatrix.worker.files.journal import Journal

_MOST_CALLS = 500  # of one class in a step
_CALLS = "calls"  # a journal of the leader's, in the folder
_GIVEN = "given"


class _Running(threading.local):
    is_inside = False  # a model's call
    followed: tuple[Modules, Side] | None = None


class Threads:
    def __init__(self, folder: str) -> None:
        self._folder, self._running, self._lock = folder, _Running(), threading.Lock()
        self._known: dict[int, tuple[Names, int]] = {}  # each model's names, and its weights' version at first
        self._journal, self._file, self._numbers = Journal(folder, _CALLS), f"{_CALLS}-{os.getpid()}", itertools.count()
        self._writer: exchange.Writer | None = None
        self._writing = threading.RLock()
        self._unpaired: dict[str, tuple[str, exchange.Reader]] = {}  # the leader's calls, each with its class
        self._read = 0  # entries of the journal

    @property
    def is_inside(self) -> bool:
        return self._running.is_inside

    def is_innermost(self, module: Any) -> bool:
        followed = self._running.followed
        return followed[0].is_innermost(module) if followed else self._running.is_inside

    def on_module(self, side: Side, call: Call, is_being_trained: bool = False) -> Listening:
        running, module, kind = self._running, call.arguments[0], type(call.arguments[0]).__name__
        if running.is_inside:
            yield from self._in_layer(call)
            return
        with self._lock:
            scoped = None if is_being_trained else self._paired(side, call, kind)
        running.followed = (Modules(lambda: scoped, self._known[id(module)][0]), scoped) if scoped else None
        running.is_inside, states = True, draws.states()
        try:
            yield from self._in_layer(call)
        finally:
            running.is_inside, running.followed = False, None
        is_sound = draws.states() == states and not call.error
        is_sound = is_sound and bool(scoped) and version_of(module.parameters()) == self._known[id(module)][1]
        if scoped and scoped.leads and is_sound:
            scoped.publish()
            self._journal.add(kind, self._file, scoped.scope)
        side.note_thread(kind, scoped if is_sound else None)

    def _in_layer(self, call: Call) -> Listening:
        if followed := self._running.followed:
            modules, side = followed
            if (name := modules.name_of(side, call)) is not None:
                with modules.in_module(side, call, name, is_compiled=False):
                    yield
                return
        yield

    def _paired(self, side: Side, call: Call, kind: str) -> Side | None:
        module, version = call.arguments[0], version_of(call.arguments[0].parameters())
        if id(module) not in self._known:
            self._known[id(module)] = Names(), version
            self._known[id(module)][0].model_of(module)
        found = (tensors.dense(each) for each, _ in containers.by_tensor([call.arguments, call.options]))
        with tensors.unseen():
            given = [(sketch(each), least_tolerance(rounding_of(each))) for each in found if each is not None]
        is_changed = version != self._known[id(module)][1]
        if not given or is_changed or any(map(is_compiled, module.modules())) or side.count(kind) > _MOST_CALLS:
            return None
        if side.leads:
            self._writer = self._writer or exchange.Writer(self._folder, self._file)
            scoped = side.within(f"{self._file}-{next(self._numbers)}:", self._writer, self._writing)
            scoped.tell(scoped.scope + _GIVEN, [each for each, _ in given])
            return scoped
        side.wait_for_leader()
        entries = self._journal.entries()
        for their_kind, file, scope in entries[self._read :]:
            self._unpaired[scope] = their_kind, exchange.Reader(self._folder, file, scope)
        self._read = len(entries)
        for scope, (their_kind, reader) in list(self._unpaired.items()):
            if their_kind == kind and _are_near(given, reader.data(scope + _GIVEN)):
                del self._unpaired[scope]
                with contextlib.suppress(FileExistsError):  # another of the follower's processes has taken it
                    os.mkdir(os.path.join(self._folder, f"paired-{scope}"))
                    return side.within(scope, reader, threading.RLock())
        return None


def _are_near(given: list[tuple[Any, float]], theirs: list[Any]) -> bool:
    pairs = list(zip(given, theirs))
    return len(given) == len(theirs) and all(a.shape == b.shape and a.distance(b) <= least for (a, least), b in pairs)
