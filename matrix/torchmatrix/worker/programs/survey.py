"""Notes, on a program's first run, each place that may end its step, and stops the program if it runs for long."""

from __future__ import annotations

import math
import os
import sys
from typing import Callable

from torchmatrix.portable.boundaries import kind_of, leader, shows_a_model
from torchmatrix.portable.messages import Passes
from torchmatrix.portable.names import OPTIMIZER, SCRATCH, TIMER
from torchmatrix.portable.progress import MOST_STAMPS, PassesFile
from torchmatrix.portable.stopping import StopRule
from torchmatrix.worker import events
from torchmatrix.worker.column import device
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.programs.loops import Loops
from torchmatrix.worker.programs.turns import Turns

_FOR_AN_OPTIMIZER = 3  # times the time limit, until one that exists has stepped twice: gradients may be accumulating
_FAR_BEYOND = 2  # times the time limit
_SETTLES_IN = 3  # passes of any boundary, since a backward pass is compiled only when it first runs
_MOST_COMPILATIONS = 8
_MOST_REPORTED = 24
_BETWEEN_CHECKS_S = 0.05  # of the time limit


class Survey:
    """`wanted` is the only boundary to note, if it is known."""

    def __init__(self, turns: Turns, loops: Loops, wanted: str, rule: StopRule, stop: Callable[[], None]) -> None:
        self._turns, self._loops, self._wanted, self.rule, self._stop = turns, loops, wanted, rule, stop
        self.on_pass: Callable[[], None] = lambda: None
        self.compiled_s, self._frames = 0.0, 0
        self._compilations, self._unsettled, self._settled_s = 0, 0, 0.0
        self._passes: dict[str, Passes] = {}
        self._file = PassesFile(os.environ[SCRATCH])
        self._checked_s, self._has_optimizer = 0.0, False
        loops.follow_lightning()
        if not wanted:
            events.OPTIMIZER_MADE.subscribe(self._on_optimizer, needed_by=["time"])

    def note(self, boundary: str, calls_model: bool = True) -> None:
        # A loop without a model may only be preparing data, unless it is endless.
        may_be_step = calls_model or boundary in self._passes or boundary in self._loops.endless
        is_wanted = boundary == self._wanted if self._wanted else may_be_step
        if not is_wanted or not self._turns.is_own_process or device.is_capturing():
            return
        if kind_of(boundary) != TIMER:
            device.synchronize_if_used()
        now_s = self._turns.since_start_s()
        passes = self._passes.setdefault(boundary, {"stamps_s": [], "count": 0, "last_s": 0.0, "calls_model": False})
        passes["calls_model"] |= calls_model
        passes["count"], passes["last_s"] = passes["count"] + 1, now_s
        if passes["count"] <= MOST_STAMPS:
            passes["stamps_s"].append(now_s)
        self._file.note(boundary, passes)
        if dynamo.is_used():
            self._note_compiling(now_s)
        self.on_pass()
        if (self.rule.boundary and self.rule.is_met(boundary, passes["count"])) or self._has_run_long(now_s):
            self._stop()

    def forked(self) -> None:
        self._passes, self._file = {}, PassesFile(os.environ[SCRATCH])

    @property
    def calls_model(self) -> bool:
        return shows_a_model(self._passes)

    def passes(self) -> dict[str, Passes]:
        by_recency = sorted(self._passes.items(), key=lambda each: (kind_of(each[0]) != OPTIMIZER, -each[1]["last_s"]))
        return dict(by_recency[:_MOST_REPORTED])

    def _on_optimizer(self, call: events.Call) -> events.Listening:
        yield
        self._has_optimizer = True

    def _note_compiling(self, now_s: float) -> None:
        """Start the time limit anew after a compilation, unless the program goes on compiling."""
        if (frames := dynamo.frames_compiled()) != self._frames:
            self.compiled_s, self._frames, self._compilations = now_s, frames, self._compilations + 1
            self._unsettled = _SETTLES_IN if self._compilations <= _MOST_COMPILATIONS else 0
        if self._unsettled:
            self._settled_s, self._unsettled = now_s, self._unsettled - 1

    def _has_run_long(self, now_s: float) -> bool:
        """Apply the rule to the likeliest boundary, with a time limit that suits what the program has shown."""
        if now_s - self._checked_s <= _BETWEEN_CHECKS_S:
            return False
        self._checked_s, seen, rule = now_s, dict(self._passes), self.rule
        if not (best := leader(seen, goes_on=True)):
            return False
        has_stepped = any(kind_of(name) == OPTIMIZER and each["count"] > 1 for name, each in seen.items())
        most = max(each["count"] for each in seen.values())
        enough_s = min((seconds for steps, seconds in rule.enough if most >= steps), default=math.inf)
        if self._has_optimizer and not has_stepped:
            rule = rule._replace(most=math.inf, limit_s=_FOR_AN_OPTIMIZER * rule.limit_s)
        elif enough_s < rule.limit_s < math.inf and self._loops.outlast(_FAR_BEYOND * rule.limit_s, sys._getframe()):
            rule = rule._replace(limit_s=enough_s)
        return rule.is_met(best, seen[best]["count"], now_s - max(seen[best]["stamps_s"][0], self._settled_s))
