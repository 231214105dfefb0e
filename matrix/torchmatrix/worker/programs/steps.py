"""Times a program's steps, from one boundary to the next."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from typing import Any, Callable

from torchmatrix.portable.names import SCRATCH
from torchmatrix.portable.progress import step_counter
from torchmatrix.portable.stopping import StopRule
from torchmatrix.worker.column import device
from torchmatrix.worker.programs.turns import Turns

_MOST_PENDING = 1024  # steps whose times are still on the device


class Steps:
    """The device is synchronized only between turns, so loading and compute overlap as they do for the user.

    Inside a turn, CUDA events tell where each step ended.
    """

    def __init__(self, turns: Turns, boundary: str, rule: StopRule, stop: Callable[[], None]) -> None:
        self._turns, self._boundary, self._rule, self._stop = turns, boundary, rule, stop
        self._steps_s: list[float] = []  # the first runs from the program's start
        self._stamps_s: list[float] = []
        self._events: list[Any] = []
        self.count, self._noting = 0, threading.RLock()
        self._kept_count = step_counter(os.environ[SCRATCH])

    def begin(self) -> None:
        self._events = [_event()] if device.cuda_started() else []
        self._stamps_s = [self._turns.now_s()]

    def forked(self) -> None:
        self._steps_s, self._events, self.count, self._noting = [], [], 0, threading.RLock()
        self._stamps_s = [self._turns.now_s() - self._turns.since_start_s()]

    def note(self, boundary: str, calls_model: bool = True) -> None:
        if boundary != self._boundary or device.is_capturing() or not self._turns.is_own_process:
            return
        with self._noting:
            self._kept_count[0] = self.count = self.count + 1
            self._stamps_s.append(self._turns.now_s())
            if self._events:
                self._events.append(_event())
            is_over, is_last = self._turns.tick(has_queue=device.is_used()), self._rule.is_met(boundary, self.count)
            if is_over or is_last or self.count == 1 or len(self._events) > _MOST_PENDING:
                device.synchronize_if_used()
                self._stamps_s[-1] = self._turns.now_s()
                self._collect()
                if is_last:
                    self._stop()
                if is_over:
                    self._turns.wait()
                self.begin()

    def seen_s(self) -> list[float]:
        with contextlib.suppress(RuntimeError):  # a failed program may have left the device unusable
            self._collect()
        return self._steps_s

    def _collect(self) -> None:
        steps_s = [after - before for before, after in zip(self._stamps_s, self._stamps_s[1:])]
        # The device's clock runs on where ours leaves time out, so it only shares out what ours has counted.
        shares = [max(before.elapsed_time(after), 1e-6) for before, after in zip(self._events, self._events[1:])]
        scale = sum(steps_s) / sum(shares) if shares else 0.0
        self._steps_s += [share * scale for share in shares] or steps_s
        self._stamps_s, self._events = self._stamps_s[-1:], self._events[-1:]


def _event() -> Any:
    event = sys.modules["torch"].cuda.Event(enable_timing=True)
    event.record()
    return event
