"""Holds a program's other ranks at the step at which rank 0 pauses.

A rank that ran ahead would leave a collective's kernel spinning on its GPU, all through the other column's turn.
"""

from __future__ import annotations

import mmap
import time
from typing import Callable

from torchmatrix.worker.column import device

_PASSED, _PAUSES_AT, _FIRST_RANK = 0, 1, 2
_POLL_S = 1e-4
_TIMEOUT_S = 5  # of a process's own running; then the ranks are taken to pass different boundaries


class Pacing:
    """Made before the ranks are forked. They share a few counters of steps."""

    def __init__(self, ranks: int) -> None:
        self._shared = memoryview(mmap.mmap(-1, 8 * (_FIRST_RANK + ranks))).cast("q")
        self._count, self._is_on = 0, ranks > 1
        self.rank = 0

    def follow(self) -> None:
        """End a step in another rank: go on once rank 0 has, and empty the device's queue first if it pauses."""
        self._count += 1
        if self._is_on and device.is_used():
            self._await(lambda: max(self._shared[_PASSED], self._shared[_PAUSES_AT]) >= self._count)
            if self._shared[_PAUSES_AT] == self._count:
                device.synchronize_if_used()
                self._shared[_FIRST_RANK + self.rank] = self._count
                self._await(lambda: self._shared[_PASSED] >= self._count)

    def before_pause(self, step: int) -> None:
        if self._is_on and device.is_used():
            self._shared[_PAUSES_AT] = step
            self._await(lambda: min(self._shared[_FIRST_RANK + 1 :]) >= step)

    def passed(self, step: int) -> None:
        self._shared[_PASSED] = step

    def _await(self, condition: Callable[[], bool]) -> None:
        """Count polls and not the clock, which runs on while the ranks are stopped."""
        for _ in range(round(_TIMEOUT_S / _POLL_S)):
            if condition():
                return
            time.sleep(_POLL_S)
        self._is_on = False
