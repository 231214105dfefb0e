"""Keeps what a script prints, which is its result."""

from __future__ import annotations

import collections
import io
import re
import sys
from types import FrameType
from typing import Callable, Mapping, cast

from torchmatrix.portable.messages import Line
from torchmatrix.portable.names import UNSEEN
from torchmatrix.worker import events, patches
from torchmatrix.worker.process.failures import outwards
from torchmatrix.worker.programs.templates import Templates, without_times

_KEPT_LINES = 150  # from each end
_LONGEST_LINE = 400
_NOT_FINITE = re.compile(r"\b(nan|inf)\b", re.I)


class Printed:
    def __init__(self, clock_lines: Mapping[str, Mapping[int, Templates]], now_s: Callable[[], float]) -> None:
        self._clock_lines, self._now_s = clock_lines, now_s
        self._line, self._templates = "", cast("Templates | None", None)
        self._first: list[Line] = []
        self._last: collections.deque[Line] = collections.deque(maxlen=_KEPT_LINES)
        self._not_finite: list[Line] = []  # the first with a NaN or an infinity, wherever it comes
        self._stream = sys.stdout
        events.PRINT.subscribe(self._on_print, needed_by=["result"])

    def _on_print(self, call: events.Call) -> events.Listening:
        self._take(call.arguments[0], sys._getframe())
        yield

    def lines(self) -> list[Line]:
        """Return the lines, without those that a progress bar drew, and without what was made from a clock."""
        if sys.stdout is not self._stream and type(sys.stdout) is io.TextIOWrapper:  # a tee has its own class
            patches.note_missing("prints to a new sys.stdout", needed_by=["result"], why=UNSEEN)
        self._take("\n", None)
        return [*self._first, *(each for each in self._not_finite if each not in self._last), *self._last]

    def _take(self, text: str, frame: FrameType | None) -> None:
        # Only the nearest of the user's lines counts: further out, `main()` holds every clock.
        _, file, number = next((each for each in outwards(frame) if each[1] in self._clock_lines), (None, "", 0))
        known = self._clock_lines[file].get(number) if file else None
        self._templates = self._templates if known is None else known
        *ended, rest = (self._line + str(text)).split("\n")
        for line in (each.rstrip() for each in ended if each.strip() and "\r" not in each.rstrip()):
            shown = line if self._templates is None else without_times(line, self._templates)
            kept = shown[:_LONGEST_LINE], self._now_s(), file, number
            if len(self._first) < _KEPT_LINES:
                self._first.append(kept)
            else:
                self._last.append(kept)
                self._not_finite = self._not_finite or ([kept] if _NOT_FINITE.search(shown) else [])
        self._line, self._templates = rest[:_LONGEST_LINE], self._templates if rest else None
