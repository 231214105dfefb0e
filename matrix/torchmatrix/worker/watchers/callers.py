"""Lists the user's lines that call one function of torch's, directly or through its decorators."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import place_of
from torchmatrix.worker.process.functions import of_frame
from torchmatrix.worker.watchers import BaseWatcher, Surroundings


class Watcher(BaseWatcher):
    """Its option is the function, as `module:name`."""

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._word = options.replace(":", ".").rpartition(".")[2]
        self._seen: set[tuple[str, int]] = set()

    def begin(self) -> None:
        sys.setprofile(self._on_event)

    @dynamo.never_compiled
    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_name == self._word:
            dynamo.untraced(self._note, frame)

    def _note(self, frame: FrameType) -> None:
        if of_frame(frame) == self.options and (place := place_of(frame)):
            self._seen.add(place[:2])

    def read(self) -> Any:
        sys.setprofile(None)
        return sorted(self._seen)
