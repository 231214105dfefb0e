"""Notes the errors that pass through the user's code. In a program that goes on, they have all been caught."""

from __future__ import annotations

import sys
import traceback
from types import FrameType
from typing import Any

from torchmatrix.worker.process import dynamo, functions
from torchmatrix.worker.process.failures import is_library
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_MOST, _LONGEST = 50, 4000
_END_A_LOOP = (StopIteration, StopAsyncIteration)


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._seen: dict[tuple[str, int, str], dict[str, Any]] = {}

    def begin(self) -> None:
        sys.settrace(self._on_call)

    @dynamo.never_compiled
    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if is_library(frame.f_code.co_filename):
            return None
        frame.f_trace_lines = False
        return self._on_event

    @dynamo.never_compiled
    def _on_event(self, frame: FrameType, event: str, raised: Any) -> Any:
        if event == "exception" and len(self._seen) < _MOST:
            dynamo.untraced(self._note, frame, *raised[1:])
        return self._on_event

    def _note(self, frame: FrameType, error: BaseException, below: Any) -> None:
        key = frame.f_code.co_filename, frame.f_lineno, type(error).__name__
        if key in self._seen or not isinstance(error, Exception) or isinstance(error, _END_A_LOOP):
            return
        if all(is_library(each.f_code.co_filename) for each, _ in traceback.walk_tb(below and below.tb_next)):
            text = "".join(traceback.format_exception_only(type(error), error)).strip().partition(": ")[2]
            named = functions.around(below, is_library)
            self._seen[key] = {
                "file": key[0],
                "line": key[1],
                "error": f"{key[2]}: {text}"[:_LONGEST],
                "functions": named,
            }

    def read(self) -> Any:
        sys.settrace(None)
        return list(self._seen.values())
