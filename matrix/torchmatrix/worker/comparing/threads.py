"""Compares the forward passes that a program makes in other threads, in whatever order they come.

The follower's call is paired with the leader's call that had the same inputs. One that has no partner, draws random
numbers, or uses weights that are being trained cannot be compared, and is only counted.
"""

from __future__ import annotations

import itertools
import threading
from typing import Any

from torchmatrix.portable.compared import least_tolerance
from torchmatrix.worker.comparing import containers, draws, tensors
from torchmatrix.worker.comparing.modules import Modules
from torchmatrix.worker.comparing.names import Names
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.sketch import rounding_of, sketch
from torchmatrix.worker.events import Call, Listening

_MOST_CALLS = 500  # of one class in a step


class _Running(threading.local):
    is_inside = False  # a model's call
    followed: tuple[Modules, Side] | None = None


class Threads:
    def __init__(self) -> None:
        self._running, self._lock = _Running(), threading.Lock()
        self._known: dict[int, tuple[Names, int]] = {}  # each model's names, and its weights' version at first

    def is_innermost(self, module: Any) -> bool:
        followed = self._running.followed
        return followed[0].is_innermost(module) if followed else self._running.is_inside

    def on_module(self, side: Side, call: Call) -> Listening:
        running, module = self._running, call.arguments[0]
        if running.is_inside:
            yield from self._in_layer(call)
            return
        with self._lock:
            scoped = self._paired(side, call)
        running.followed = (Modules(lambda: scoped, self._known[id(module)][0]), scoped) if scoped else None
        running.is_inside, states = True, draws.states()
        try:
            yield from self._in_layer(call)
        finally:
            running.is_inside, running.followed = False, None
        side.note_thread(type(module).__name__, scoped if draws.states() == states and not call.error else None)

    def _in_layer(self, call: Call) -> Listening:
        if followed := self._running.followed:
            modules, side = followed
            if (name := modules.name_of(side, call)) is not None:
                with modules.in_module(side, call, name, is_compiled=False):
                    yield
                return
        yield

    def _paired(self, side: Side, call: Call) -> Side | None:
        module, kind = call.arguments[0], f"thread {type(call.arguments[0]).__name__}"
        version = sum(0 if each.is_inference() else each._version for each in module.parameters())
        if id(module) not in self._known:
            self._known[id(module)] = Names(), version
            self._known[id(module)][0].model_of(module)
        found = (tensors.dense(each) for each, _ in containers.by_tensor([call.arguments, call.options]))
        with tensors.unseen():
            given = [(sketch(each), least_tolerance(rounding_of(each))) for each in found if each is not None]
        is_compiled = any(type(each).__name__ == "OptimizedModule" for each in module.modules())
        if not given or is_compiled or version != self._known[id(module)][1] or side.count(kind) > _MOST_CALLS:
            return None
        if side.leads:
            side.tell(name := side.numbered(f"{kind} call"), [each for each, _ in given])
            return side.within(name)
        for name in (f"{kind} call#{number}" for number in itertools.count(1)):
            if (theirs := side.tell(name, None)[0]) is None:
                break
            if _are_near(given, theirs) and side.count(f"paired {name}") == 1:
                return side.within(name)
        return None


def _are_near(given: list[tuple[Any, float]], theirs: list[Any]) -> bool:
    pairs = list(zip(given, theirs))
    return len(given) == len(theirs) and all(a.shape == b.shape and a.distance(b) <= least for (a, least), b in pairs)
