"""Runs a process's clocks fast, so that every number that is made from a time shows itself by varying."""

from __future__ import annotations

import os
import sys
import time
from time import perf_counter
from types import FrameType
from typing import Any, Callable

from torchmatrix.worker import patches
from torchmatrix.worker.process.failures import is_library, is_ours

CLOCKS = [f"{name}{unit}" for name in ("time", "perf_counter", "monotonic") for unit in ("", "_ns")]
_INHERITED = "TORCHMATRIX_CLOCK_RATE"
_DURATIONS = ("time:process_time", "time:process_time_ns", "time:thread_time", "time:thread_time_ns")
_TIMERS = ("timeit:Timer.timeit", "torch:cuda.Event.elapsed_time")


class FastClock:
    def __init__(self, rate: int, now_s: Callable[[], float]) -> None:
        self._rate, self._now_s, self._read_s, self._ahead_s = rate, now_s, now_s(), 0.0
        if rate != 1:
            os.environ[_INHERITED] = str(rate)
            faster = patches.around(lambda real, *arguments, **options: rate * real(*arguments, **options))
            for path in (*_DURATIONS, *_TIMERS):
                patches.replace(path, faster, needed_by=(), optional=True)

    def ahead_s(self, frame: FrameType) -> float:
        """Return how far the clock is ahead for a caller. Python's own library waits by it, and gets the true time.

        The rate depends on the line that reads it, so that a ratio of two times varies too.
        """
        file = frame.f_code.co_filename
        if self._rate == 1 or is_ours(file) or (is_library(file) and "-packages" not in file):
            return 0.0
        before_s, self._read_s = self._read_s, self._now_s()
        self._ahead_s += (self._read_s - before_s) * (self._rate * (1 + (frame.f_lineno or 0) * 0.618 % 1) - 1)
        return self._ahead_s


def moved(reading: Any, seconds: float) -> Any:
    return reading + (int(seconds * 1e9) if isinstance(reading, int) else seconds) if seconds else reading


class _Clock:
    """Not a function, which would become a method where a class keeps it as an attribute."""

    def __init__(self, real: Callable[[], Any], fast: FastClock) -> None:
        self._real, self._fast, self.__name__ = real, fast, real.__name__

    def __call__(self) -> Any:
        return moved(self._real(), self._fast.ahead_s(sys._getframe(1)))


def inherit() -> None:
    """Run as fast as the process that started this one."""
    if _INHERITED in os.environ:
        install(FastClock(int(os.environ[_INHERITED]), perf_counter))


def install(fast: FastClock) -> None:
    for name in CLOCKS:
        patches.replace_on(time, name, lambda real: _Clock(real, fast), needed_by=())
