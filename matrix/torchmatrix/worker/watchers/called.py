"""Lists the functions of torch's that a case calls, where they have defaults."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType
from typing import Any

from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.functions import of_frame
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_TORCH = f"-packages{os.sep}torch{os.sep}"


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._seen: dict[CodeType, str] = {}

    def begin(self) -> None:
        sys.setprofile(self._on_event)

    @dynamo.never_compiled
    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code not in self._seen:
            dynamo.untraced(self._note, frame)

    def _note(self, frame: FrameType) -> None:
        code = frame.f_code
        is_public = not code.co_name.startswith(("_", "<")) or code.co_name == "__init__"
        self._seen[code] = of_frame(frame) if is_public and _TORCH in code.co_filename else ""

    def read(self) -> Any:
        sys.setprofile(None)
        return [
            each
            for each in self._seen.values()
            if each and "<" not in each and "._" not in each.partition(":")[0].replace("._tensor", "")
        ]
