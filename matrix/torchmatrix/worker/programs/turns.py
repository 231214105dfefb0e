"""Keeps a program's own time, and pauses the program while other columns run."""

from __future__ import annotations

import os
import sys
import threading
from time import perf_counter
from typing import Callable

from torchmatrix.portable.messages import ScriptRan, ScriptTurn
from torchmatrix.worker.process.link import Link

# A pause drains the device's queue, and lets the sleeps of a loader's workers run out. Long turns make both negligible.
_FEWEST_TICKS = 8
_TICKS_A_HELPER = 8
_LONG_TURN_S = 1.0


class Turns:
    """A tick is a place where the program can pause: the end of a step, or a reading of its clocks."""

    def __init__(self, link: Link, pausing: Callable[[], ScriptRan], resumed: Callable[[ScriptTurn], None]) -> None:
        self._link, self._pid, self._pausing, self._resumed = link, os.getpid(), pausing, resumed
        self._turn: ScriptTurn = {}
        self._began_s, self._began_tick, self._helpers = 0.0, 0, 0
        self._start_s = 0.0
        self.ticks = 0
        self.paused_s = 0.0  # spent waiting for other columns; the program's clocks leave it out
        self.import_s = 0.0  # spent importing libraries, which is timed apart
        self.may_pause = True

    @property
    def is_own_process(self) -> bool:
        """False in a copy that the program forked, such as a loader's worker."""
        return os.getpid() == self._pid

    def now_s(self) -> float:
        return perf_counter() - self.paused_s - self.import_s

    def begin(self) -> None:
        self._start_s = self.now_s()

    def since_start_s(self) -> float:
        return self.now_s() - self._start_s

    def tick(self, has_queue: bool = False) -> bool:
        """Count a tick, and return whether the turn is over.

        A turn's first column runs for a time, and the others to the same tick.
        """
        self.ticks += 1
        if not self.may_pause or not self._turn.keys() & {"until", "for_s"}:
            return False
        if "until" in self._turn:
            fewest = (
                0 if threading.current_thread() is threading.main_thread() else self._turn.get("fewest_in_threads", 0)
            )
            return self.ticks >= max(self._turn["until"], self._began_tick + fewest)
        taken_s, ticks = perf_counter() - self._began_s, self.ticks - self._began_tick
        if taken_s < self._turn["for_s"]:
            return False
        self._helpers = self._helpers or _helpers()
        if self._helpers:
            return ticks >= _FEWEST_TICKS and (ticks >= _TICKS_A_HELPER * self._helpers or taken_s >= _LONG_TURN_S)
        return not has_queue or ticks >= _FEWEST_TICKS or taken_s >= 2 * _LONG_TURN_S

    def wait(self) -> None:
        """End this turn. The controller stops the whole process group, so that no thread or worker gets ahead."""
        began = perf_counter()
        self._turn = self._link.hand_over({**self._pausing(), "ticks": self.ticks})
        self._resumed(self._turn)
        self._began_s, self._began_tick, self._helpers = perf_counter(), self.ticks, 0
        self.paused_s += self._began_s - began


def _helpers() -> int:
    processes = sys.modules.get("multiprocessing")
    threads = [thread for thread in threading.enumerate() if not type(thread).__module__.startswith("tqdm")]
    return len(processes.active_children() if processes else ()) or len(threads) - 1
