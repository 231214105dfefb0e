"""Cuts the loops short that call a model. Loops that prepare data, and all inside a model, run whole."""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any, Callable, Iterator

from torchmatrix.worker import events
from torchmatrix.worker.late.items import items_of
from torchmatrix.worker.late.passes import Passes, Work
from torchmatrix.worker.late.schedule import Counter, Test
from torchmatrix.worker.process import dynamo

_MOST_NAMED = 16  # a loop over so many names, as of phases or tasks, runs whole
_MOST_MILESTONES = 64
_IDLE_RUNS = 50
_MOST_NOTED = 2000


class _Thread(threading.local):
    def __init__(self) -> None:
        self.loops: list[Passes] = []  # the outermost first
        self.is_in_model = False


class Shortener:
    """`main` names the loop whose passes are the program's steps, which is cut even if it calls no model."""

    def __init__(self, fewest: int, main: str, steps: Callable[[], int], whole: int = 0) -> None:
        self._whole = whole
        self.fewest, self._main, self._steps = fewest, main, steps
        self.marked: list[Any] = []  # the tests and counters, by their numbers
        self._idle: dict[str, tuple[int, int]] = {}  # by loop: the calls so far, and its runs since the last
        self._earlier: dict[str, Passes] = {}  # each loop's latest run
        self.thread = _Thread()
        self.calls = self._updates = self._model_count = self.skipped_steps = 0
        self._models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.path: list[tuple[str, int, int]] = []  # each loop that was cut, with the passes taken and skipped
        self.on_work: Callable[[events.Call | None], None] = lambda call: None  # after a model's call, or any pass
        self.before_model: Callable[[events.Call], None] = lambda call: None

    def subscribe(self) -> None:
        hooks.shortener = self
        for source in (events.MODULE_CALL, events.COMPILED_CALL, events.GRAPH_REPLAY):
            source.subscribe(self._on_model, needed_by=())
        for source in (events.BACKWARD, events.OPTIMIZER_STEP):
            source.subscribe(self._on_update, needed_by=())

    def add(self, marked: Test | Counter) -> int:
        self.marked.append(marked)
        return len(self.marked) - 1

    @property
    def work(self) -> Work:
        return Work(self.calls, self._updates, self._model_count, self._steps() + self.skipped_steps)

    def note_update(self) -> None:
        self.calls, self._updates = self.calls + 1, self._updates + 1

    def note_cut(self, name: str, taken: int, skipped: int) -> None:
        if len(self.path) < _MOST_NOTED:
            self.path.append((name, taken, skipped))

    def over(self, name: str, iterable: Any) -> Iterator[Any]:
        items = items_of(iterable)
        loop, calls = self.begins(name, items.length), self.calls
        try:
            for item in iterable:
                yield items.moved(item, loop.skipped) if loop.skipped else item
                if not ((items.length or math.inf) <= _MOST_NAMED and _is_named(item)) and not self._passed(loop):
                    return
        finally:
            self._leave(loop)
            self._idle[name] = self.calls, (self._idle_runs(name) + 1) * (self.calls == calls and name != self._main)

    def is_idle(self, name: str) -> bool:
        """Return whether a loop has often run to its end since a model was last called. It is then left alone."""
        return self._idle_runs(name) >= _IDLE_RUNS

    def _idle_runs(self, name: str) -> int:
        calls, runs = self._idle.get(name, (0, 0))
        return runs if calls == self.calls else 0

    def begins(self, name: str, length: int | None = None) -> Passes:
        self.thread.loops.append(loop := Passes(name, length, self.fewest, self.work, name == self._main, self._whole))
        if name in self._earlier:
            loop.recall(self._earlier[name])
        return loop

    def goes_on(self, name: str) -> bool:
        loop = self._running(name)
        has_begun, loop.has_begun = loop.has_begun, True
        return not has_begun or self._passed(loop)

    def ends(self, name: str) -> None:
        self._leave(self._running(name))

    def counted(self, counter: Counter, amount: int) -> int:
        loops, owed, counter.owed = self.thread.loops, counter.owed, 0
        if owed and counter.debtor in loops:
            for loop in loops[loops.index(counter.debtor) :]:
                loop.is_mixed = True
        for loop in loops:
            loop.added[counter] = loop.added.get(counter, 0) + amount + owed
        return amount + owed

    def tested(self, test: Test, right: Any) -> None:
        left = test.left
        if test.kind == "In":
            is_plain = type(right) in (list, tuple, set, frozenset) and len(right) <= _MOST_MILESTONES
            right = (
                min((each for each in right if type(each) is int and each > left), default=None) if is_plain else None
            )
        if type(right) not in (int, float) or int not in (type(left), type(right)) or not abs(left - right) < 1e18:
            return
        if test.kind == "Mod":
            test.period = int(right) if right == int(right) else 0
            test.hits += test.period > 1 and left >= test.period - 1 and left % test.period == test.remainder
        for loop in self.thread.loops:
            loop.note(test, left if test.kind == "Mod" else left - right)

    def _running(self, name: str) -> Passes:
        return next(each for each in reversed(self.thread.loops) if each.name == name)

    def _passed(self, loop: Passes) -> bool:
        if loop.is_idle(self.calls):
            return True
        goes_on = loop.passed(self.work)
        self.skipped_steps += loop.skipped_steps
        self.on_work(None)
        return goes_on

    def _leave(self, loop: Passes) -> None:
        if loop in self.thread.loops:
            self.thread.loops.remove(loop)
        if loop.taken:
            self._earlier[loop.name] = loop
        if loop.is_cut:
            self.note_cut(loop.name, loop.taken, loop.skipped)

    def _on_model(self, call: events.Call) -> events.Listening:
        if self.thread.is_in_model:
            return
        model = call.arguments[0] if call.arguments and hasattr(call.arguments[0], "forward") else None
        # A module without weights may be a transform of the data.
        is_model = not hasattr(model, "parameters") or next(iter(model.parameters()), None) is not None  # type: ignore[union-attr]
        if is_model:
            self.before_model(call)
        self.thread.is_in_model = True
        try:
            yield
        finally:
            self.thread.is_in_model = False
        if is_model:
            if model is not None and id(model) not in self._models:
                self._models[id(model)], self._model_count = model, self._model_count + 1
            self.calls += 1
            self.on_work(call)

    def _on_update(self, call: events.Call) -> events.Listening:
        self.note_update()
        yield


def _is_named(item: Any) -> bool:
    return isinstance(item, str) or (type(item) is tuple and any(isinstance(each, str) for each in item))


class Hooks:
    """What marked code calls. Inside a model, and while Dynamo traces, they do nothing."""

    shortener: Any = None

    def __reduce__(self) -> Any:
        """A function that is sent to another process by value runs whole there."""
        return Hooks, ()

    @dynamo.never_compiled
    def _is_on(self) -> bool:
        return not dynamo.is_tracing() and self.shortener is not None and not self.shortener.thread.is_in_model

    @dynamo.never_compiled
    def over(self, name: str, iterable: Any) -> Any:
        return self.shortener.over(name, iterable) if self._is_on() and not self.shortener.is_idle(name) else iterable

    @dynamo.never_compiled
    def begins(self, name: str) -> None:
        if self._is_on():
            dynamo.untraced(self.shortener.begins, name)

    @dynamo.never_compiled
    def goes_on(self, name: str) -> Any:
        return dynamo.untraced(self.shortener.goes_on, name) if self._is_on() else True

    @dynamo.never_compiled
    def ends(self, name: str) -> None:
        if self._is_on():
            dynamo.untraced(self.shortener.ends, name)

    @dynamo.never_compiled
    def counted(self, number: int, amount: Any) -> Any:
        if self._is_on() and type(amount) is int:
            return dynamo.untraced(self.shortener.counted, self.shortener.marked[number], amount)
        return amount

    @dynamo.never_compiled
    def left(self, number: int, value: Any) -> Any:
        if self._is_on():
            self.shortener.marked[number].left = value if type(value) in (int, float) else None
        return value

    @dynamo.never_compiled
    def right(self, number: int, value: Any) -> Any:
        if self._is_on() and self.shortener.marked[number].left is not None:
            dynamo.untraced(self.shortener.tested, self.shortener.marked[number], value)
        return value

    @dynamo.never_compiled
    def remainder(self, number: int, value: Any) -> Any:
        if self._is_on() and type(value) is int:
            self.shortener.marked[number].remainder = value
        return value


hooks = Hooks()
