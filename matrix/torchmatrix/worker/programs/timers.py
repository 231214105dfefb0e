"""Listens to `timeit`, to `torch.utils.benchmark` (which is built on it) and to CUDA events."""

from __future__ import annotations

import os
import sys
import timeit
from types import FrameType
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.programs.recorder import Place, Recorder

_BENCHMARK = os.path.join("torch", "utils", "benchmark", "")
_CALLER = 2  # frames above a function that `patches.around` calls
_MAGICS = os.path.join(os.path.dirname(__file__), "magics.py")


def _caller(recorder: Recorder, frame: FrameType | None) -> Place | None:
    """Return the user's line, if only timing libraries stand between it and this frame."""
    while frame and (frame.f_code.co_filename in (timeit.__file__, _MAGICS) or _BENCHMARK in frame.f_code.co_filename):
        frame = frame.f_back
    return recorder.place(frame)


def install(recorder: Recorder) -> None:
    _patch_timeit(recorder)
    _patch_events(recorder)


def _patch_timeit(recorder: Recorder) -> None:
    def listening(real: Any, self: Any, number: int = 1_000_000) -> Any:
        place = _caller(recorder, sys._getframe(_CALLER))
        if place is None or number < 1:
            return real(self, number)
        timer, marks = self.timer, []

        def marking() -> Any:
            marks.append(recorder.mark(place))
            return timer() - recorder.turns.paused_s * _per_second(timer)

        self.timer = marking
        try:
            taken = real(self, number)
        finally:
            self.timer = timer
        recorder.repeats(place, place.line, marks[-1].clock_s - marks[0].clock_s, number, sys._getframe(_CALLER))
        return taken

    patches.replace("timeit:Timer.timeit", patches.around(listening), needed_by=["time"])


def _per_second(timer: Any) -> float:
    """Return how far a timer moves in a second of waiting."""
    name = getattr(timer, "__name__", "")
    if name.startswith(("process_time", "thread_time")):
        return 0
    return 1e9 if name.endswith("_ns") else 1


def _patch_events(recorder: Recorder) -> None:
    def record(real: Any, self: Any, *arguments: Any, **options: Any) -> Any:
        place = recorder.place(sys._getframe(_CALLER))
        if place:
            # The device's clock cannot be stopped for another column's turn, so a timer that counts rules turns out.
            recorder.turns.may_pause = not recorder.takes_turns
            self._torchmatrix_mark = recorder.mark(place, on_device=True)
        return real(self, *arguments, **options)

    def elapsed_time(real: Any, self: Any, end: Any) -> Any:
        milliseconds = real(self, end)
        if hasattr(self, "_torchmatrix_mark") and hasattr(end, "_torchmatrix_mark"):
            recorder.span(self._torchmatrix_mark, end._torchmatrix_mark, milliseconds / 1000, sys._getframe(_CALLER))
        return milliseconds

    patches.replace("torch:cuda.Event.record", patches.around(record), needed_by=["time"])
    patches.replace("torch:cuda.Event.elapsed_time", patches.around(elapsed_time), needed_by=["time"])
