"""Keeps what a script prints, which is its result."""

from __future__ import annotations

import collections
import sys
from types import FrameType
from typing import Any, Mapping

from torchmatrix.worker.process import dynamo

_KEPT_LINES = 150  # from each end
_LONGEST_LINE = 400


class Printed:
    def __init__(self, clock_lines: Mapping[str, set[int]]) -> None:
        self._clock_lines, self._line, self._holds_time = clock_lines, "", False
        self._first: list[str] = []
        self._last: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        real = sys.stdout.write

        @dynamo.never_compiled
        def write(text: str) -> Any:
            dynamo.untraced(self._take, text, sys._getframe(1))
            return real(text)

        sys.stdout.write = write  # type: ignore[method-assign]

    def lines(self) -> list[str]:
        """Return the lines, without those that a progress bar drew or that were made from a clock."""
        self._take("\n", None)
        return [*self._first, *self._last]

    def _take(self, text: str, frame: FrameType | None) -> None:
        # Only the nearest of the user's lines counts: further out, `main()` holds every clock.
        while frame and frame.f_code.co_filename not in self._clock_lines:
            frame = frame.f_back
        is_timed = frame is not None and frame.f_lineno in self._clock_lines[frame.f_code.co_filename]
        *ended, rest = (self._line + str(text)).split("\n")
        for line in ended:
            if line.strip() and "\r" not in line.rstrip() and not (self._holds_time or is_timed):
                (self._first if len(self._first) < _KEPT_LINES else self._last).append(line.rstrip()[:_LONGEST_LINE])
        self._line, self._holds_time = rest[:_LONGEST_LINE], bool(rest) and (self._holds_time or is_timed)


def drew_random_numbers() -> bool:
    """Return whether one of torch's generators has moved on from its seed."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "default_generator"):
        return False
    generators = [torch.default_generator, *(torch.cuda.default_generators if torch.cuda.is_initialized() else ())]
    return any(
        not torch.equal(each.get_state(), torch.Generator(each.device).manual_seed(each.initial_seed()).get_state())
        for each in generators
    )
