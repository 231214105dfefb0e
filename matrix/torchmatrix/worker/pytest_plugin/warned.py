"""Notes the warnings that a test does not catch itself, as `pytest.warns` does."""

from __future__ import annotations

import warnings
from typing import Any

from torchmatrix.worker import events
from torchmatrix.worker.watchers import Surroundings, warned


class Uncaught(warned.Watcher):
    def __init__(self, around: Surroundings) -> None:
        super().__init__({}, around)
        self.begin()

    def begin(self) -> None:
        """Call this inside pytest's own capture. Another recorder is then the test's."""
        self._recorder = _recorder()

    def take(self) -> list[Any]:
        found, self._seen = [list(key) for key in self._seen], {}
        return found

    def _on_warning(self, call: events.Call) -> events.Listening:
        if _recorder() is self._recorder:
            yield from super()._on_warning(call)


def _recorder() -> Any:
    return vars(warnings).get("_showwarnmsg_impl")
