"""Runs a profiler in the turns that ask for it, and keeps each turn's tables apart."""

from __future__ import annotations

import importlib
import os
from typing import Any, ContextManager

from torchmatrix.portable.messages import Profile
from torchmatrix.worker.column import device
from torchmatrix.worker.explaining.calls import Calls
from torchmatrix.worker.explaining.functions import Functions
from torchmatrix.worker.explaining.holdings import Growing, Holdings
from torchmatrix.worker.explaining.operators import Operators
from torchmatrix.worker.explaining.places import Places
from torchmatrix.worker.watchers import BaseWatcher, Surroundings


class Watcher(BaseWatcher):
    """Its options are `profiler`, the case's `file`, the `calls` in a turn, and perhaps a `trace` to save."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        # Each kernel's time then falls on what launched it, and not on whatever happens to wait next.
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        importlib.import_module("torch")
        device.apply_settings(around.task)
        kinds: dict[str, Any] = {"operators": Operators, "python": Functions, "places": Places, "calls": Calls}
        kinds.update(memory=Holdings, growth=Growing)
        self._profiler = kinds[options["profiler"]](options, around.task)
        self._turns: list[Any] = []
        self._is_on = False

    def resumed(self, order: Any) -> None:
        if order:
            self._is_on = True
            self._profiler.start()

    def pausing(self) -> None:
        if self._is_on:
            self._is_on = False
            self._turns.append(self._profiler.cut(self.options["calls"]))

    def paused(self) -> ContextManager[Any]:
        paused: ContextManager[Any] = self._profiler.paused()
        return paused

    def read(self) -> Profile:
        self.pausing()
        return self._profiler.finish(self._turns)  # type: ignore[no-any-return]
