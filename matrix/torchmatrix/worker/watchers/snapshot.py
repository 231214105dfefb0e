"""Saves the allocator's history, as PyTorch's memory viewer reads it. Releases before 2.1 keep none."""

from __future__ import annotations

import importlib
from typing import Any

from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST_EVENTS = 30_000


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._memory = importlib.import_module("torch.cuda.memory")
        if hasattr(self._memory, "_dump_snapshot"):
            self._memory._record_memory_history(max_entries=_MOST_EVENTS, stacks="python")

    def read(self) -> Any:
        if hasattr(self._memory, "_dump_snapshot"):
            self._memory._dump_snapshot(self.options["path"])
