"""What each question watches in a case's process. A task names the modules here, each of which has a `Watcher`."""

from __future__ import annotations

import importlib
from typing import Any, Callable, Collection, NamedTuple

from torchmatrix.portable.messages import Task


class BaseWatcher:
    """Made before the case's code runs, and perhaps before torch is imported."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        self.options, self.around = options, around

    def begin(self) -> None:
        """Called when a callable is set up, or a program is about to start. Also after work of our own."""

    def forked(self) -> None:
        """Called in a forked copy that is followed by itself, which forgets what was seen before."""

    def loading(self) -> None:
        """Called before a program imports a library, and before its first calls of a model, which page in code."""

    def passed(self) -> None:
        """Called after each call of a callable, and wherever a program's step may have ended."""

    def meanwhile(self) -> None:
        """Called now and then from another thread, while a program with several processes is compared."""

    def pausing(self) -> Any:
        """Called before a program waits for its next turn. What it returns is sent along."""

    def resumed(self, order: Any) -> None:
        """Called when a turn begins, with what the controller has sent along."""

    def read(self) -> Any:
        """Return what was seen, as plain data."""


class Surroundings(NamedTuple):
    """What a watcher knows of its process."""

    task: Task
    now_s: Callable[[], float]  # since the case began; the controller turns such times into steps
    import_bytes: Callable[[], int] = int  # the memory that imported libraries have taken
    program: Any = None  # a program's `Watch`


class Watchers:
    def __init__(self, around: Surroundings) -> None:
        self._all: dict[str, BaseWatcher] = {
            name: importlib.import_module(f"{__name__}.{name}").Watcher(options, around)
            for name, options in around.task.get("watch", {}).items()
        }

    def begin(self) -> None:
        for each in self._all.values():
            each.begin()

    def forked(self) -> None:
        for each in self._all.values():
            each.forked()

    def loading(self) -> None:
        for each in self._all.values():
            each.loading()

    def passed(self) -> None:
        for each in self._all.values():
            each.passed()

    def meanwhile(self) -> None:
        for each in self._all.values():
            each.meanwhile()

    def pausing(self) -> dict[str, Any]:
        return {name: each.pausing() for name, each in self._all.items()}

    def resumed(self, orders: dict[str, Any]) -> None:
        for name, each in self._all.items():
            each.resumed(orders.get(name))

    def read(self, without: Collection[str] = ()) -> dict[str, Any]:
        return {name: each.read() for name, each in self._all.items() if name not in without}
