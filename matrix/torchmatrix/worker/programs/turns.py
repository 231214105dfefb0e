"""Keeps a program's own time, and pauses the program while other columns run."""

from __future__ import annotations

import os
import sys
import threading
from time import perf_counter
from typing import Any, Callable

from torchmatrix.portable.mailbox import GroupState
from torchmatrix.portable.messages import ScriptRan, ScriptTurn
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker.column import device
from torchmatrix.worker.process.link import Link

# A pause drains the device's queue, and lets the sleeps of a loader's workers run out. Long turns make both negligible.
_FEWEST_TICKS = 8
_TICKS_A_HELPER = 8
_LONG_TURN_S = 1.0


class Turns:
    """A tick is a place where the program can pause: the end of a step, or a reading of its clocks."""

    def __init__(self, link: Link, pausing: Callable[[], ScriptRan], resumed: Callable[[ScriptTurn], None]) -> None:
        self._link, self._pausing, self._resumed = link, pausing, resumed
        self._turn: ScriptTurn = {}
        self._began_s, self._began_tick, self._helpers = 0.0, 0, 0
        self._start_s, self._waited_s, self._steps_in_turn = 0.0, 0.0, 0
        self._group = GroupState(os.environ[SCRATCH])
        self.ticks = 0
        self.thread = threading.main_thread().ident  # the one whose steps come in a fixed order
        self.import_s = 0.0  # spent importing libraries, which is timed apart
        self.may_pause = True
        self.is_importing = False  # side by side with other columns, before its first turn
        self.before_turns_s: float | None = None

    @property
    def is_own_process(self) -> bool:
        """False in a process that is not followed, such as a loader's worker."""
        return self._link.is_followed

    @property
    def has_others(self) -> bool:
        return self._group.has_others

    @property
    def paused_s(self) -> float:
        """The time spent waiting for other columns, which the program's clocks leave out."""
        return self._waited_s + self._group.stopped_s

    def running_s(self) -> float:
        """Read the clock that all of the program's processes share. It stands still while they are stopped."""
        while True:
            stopped_s, now_s = self._group.stopped_s, perf_counter()
            if stopped_s == self._group.stopped_s:
                return now_s - stopped_s

    def now_s(self) -> float:
        return self.running_s() - self._waited_s - self.import_s

    def begin(self, since_start_s: float = 0.0) -> None:
        self._start_s = self.now_s() - since_start_s

    def forked(self) -> None:
        self._turn, self.ticks, self.thread, self.is_importing = {}, 0, threading.get_ident(), False

    def end_imports(self) -> None:
        """Wait for the first turn. A program that has started other processes by now runs on without turns."""
        if self.is_importing and self.is_own_process and threading.get_ident() == self.thread and not self.has_others:
            self.is_importing, self.before_turns_s = False, self.since_start_s()
            self.wait(before_turns_s=self.before_turns_s, used_device=device.is_used())

    def since_start_s(self) -> float:
        return self.now_s() - self._start_s

    def tick(self, has_queue: bool = False, is_step: bool = True) -> bool:
        """Count a tick, and return whether the turn is over.

        A turn's first column runs for a time, and the others to the same tick. Where there are several processes,
        the controller says how many steps each takes, since one that paused alone would block the others.
        """
        if self.has_others and not is_step:
            return False
        self.ticks, self._steps_in_turn = self.ticks + 1, self._steps_in_turn + is_step
        if not self.may_pause or not self._turn.keys() & {"until", "for_s"}:
            return False
        if "until" in self._turn or self.has_others:
            fewest = 0 if threading.get_ident() == self.thread else self._turn.get("fewest_in_threads", 0)
            taken = self._steps_in_turn if self.has_others else self.ticks - self._began_tick
            return taken >= max(self._turn.get("until", 0) - self._began_tick, fewest)
        taken_s, ticks = perf_counter() - self._began_s, self.ticks - self._began_tick
        if taken_s < self._turn["for_s"]:
            return False
        self._helpers = self._helpers or _helpers()
        if self._helpers:
            return ticks >= _FEWEST_TICKS and (ticks >= _TICKS_A_HELPER * self._helpers or taken_s >= _LONG_TURN_S)
        return not has_queue or ticks >= _FEWEST_TICKS or taken_s >= 2 * _LONG_TURN_S

    def wait(self, **more: Any) -> None:
        """End this turn. The controller stops the whole process group, so that no thread or worker gets ahead."""
        began_s, reply = self.running_s(), self._pausing()
        self._turn = self._link.hand_over({**reply, "ticks": self.ticks, **more})  # type: ignore[arg-type]
        self._resumed(self._turn)
        self._began_s, self._began_tick, self._helpers, self._steps_in_turn = perf_counter(), self.ticks, 0, 0
        self._waited_s += self.running_s() - began_s


def _helpers() -> int:
    processes = sys.modules.get("multiprocessing")
    threads = [thread for thread in threading.enumerate() if not type(thread).__module__.startswith("tqdm")]
    return len(processes.active_children() if processes else ()) or len(threads) - 1
