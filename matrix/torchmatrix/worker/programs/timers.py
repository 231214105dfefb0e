"""Listens to `timeit`, to `torch.utils.benchmark` (which is built on it) and to CUDA events."""

from __future__ import annotations

import os
import sys
import timeit
from types import FrameType
from typing import Any

from torchmatrix.worker.programs.recorder import Place, Recorder

_BENCHMARK = os.path.join("torch", "utils", "benchmark", "")
_MAGICS = os.path.join(os.path.dirname(__file__), "magics.py")


def _caller(recorder: Recorder, frame: FrameType | None) -> Place | None:
    """Return the user's line, if only timing libraries stand between it and this frame."""
    while frame and (frame.f_code.co_filename in (timeit.__file__, _MAGICS) or _BENCHMARK in frame.f_code.co_filename):
        frame = frame.f_back
    return recorder.place(frame)


def install_timeit(recorder: Recorder) -> None:
    real = timeit.Timer.timeit

    def listening(self: Any, number: int = 1_000_000) -> float:
        place = _caller(recorder, sys._getframe(1))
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
        recorder.repeats(place, place.line, marks[-1].clock_s - marks[0].clock_s, number, sys._getframe(1))
        return taken

    timeit.Timer.timeit = listening  # type: ignore[method-assign]


def _per_second(timer: Any) -> float:
    """Return how far a timer moves in a second of waiting."""
    name = getattr(timer, "__name__", "")
    if name.startswith(("process_time", "thread_time")):
        return 0
    return 1e9 if name.endswith("_ns") else 1


def install_events(recorder: Recorder, torch: Any) -> None:
    event = getattr(getattr(torch, "cuda", None), "Event", None)
    if event is None:
        return
    real_record, real_elapsed = event.record, event.elapsed_time

    def record(self: Any, *arguments: Any, **options: Any) -> Any:
        place = recorder.place(sys._getframe(1))
        if place:
            # The device's clock cannot be stopped for another column's turn, so a timer that counts rules turns out.
            recorder.turns.may_pause = not recorder.takes_turns
            self._torchmatrix_mark = recorder.mark(place, on_device=True)
        return real_record(self, *arguments, **options)

    def elapsed_time(self: Any, end: Any) -> Any:
        milliseconds = real_elapsed(self, end)
        if hasattr(self, "_torchmatrix_mark") and hasattr(end, "_torchmatrix_mark"):
            recorder.span(self._torchmatrix_mark, end._torchmatrix_mark, milliseconds / 1000, sys._getframe(1))
        return milliseconds

    event.record, event.elapsed_time = record, elapsed_time
