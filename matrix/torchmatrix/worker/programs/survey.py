"""Notes, on a program's first run, each place that may end its step, and stops the program if it runs for long."""

from __future__ import annotations

import math
import sys
from typing import Callable

from torchmatrix.portable.boundaries import kind_of, leader
from torchmatrix.portable.messages import Passes, Task
from torchmatrix.portable.names import NAMED, OPTIMIZER, TIMER
from torchmatrix.worker.column import device
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.programs.loops import Loops
from torchmatrix.worker.programs.turns import Turns

_FEWEST_PASSES = 4
_FOR_AN_OPTIMIZER = 3  # times the limit, until one that exists has stepped twice: gradients may be accumulating
# A program that is known to run far beyond the limit is stopped once it has shown this much.
_ENOUGH_S, _ENOUGH_STEPS = 6, 100
_BEYOND_DOUBT = 60  # passes, after which no rarer boundary is likely to turn out to be the step
_FAR_BEYOND = 2  # times the limit
_SETTLES_IN = 3  # passes of any boundary, since a backward pass is compiled only when it first runs
_MOST_COMPILATIONS = 8
_MOST_STAMPS = 50_000
_MOST_REPORTED = 24
_LOOKS_S = 0.05


class Survey:
    def __init__(self, turns: Turns, task: Task, stop: Callable[[], None], on_pass: Callable[[], None]) -> None:
        self._turns, self._limit_s, self._stop, self._on_pass = turns, task["survey_s"], stop, on_pass
        self._fewest, self._most = task.get("past", ("", 0)), task.get("up_to", ("", 0))
        self._enough = task.get("enough", 0)
        self.compiled_s, self._frames = 0.0, 0
        self._compilations, self._unsettled, self._settled_s = 0, 0, 0.0
        self._wanted = task.get("boundary", "")
        self._passes: dict[str, Passes] = {}
        self._looked_s = 0.0
        self._idle: set[str] = set()  # the loops that have ended a pass without a model, and are not endless
        self.loops: Loops
        self.has_optimizer: Callable[[], bool]

    def note(self, boundary: str, calls_model: bool = True) -> None:
        if self._wanted not in ("", boundary):
            return
        if (
            not calls_model
            and not self._wanted
            and boundary not in self._passes
            and not self._is_worth_noting(boundary)
        ):
            return
        if not self._turns.is_own_process or device.is_capturing():
            return
        if kind_of(boundary) != TIMER:
            device.synchronize_if_used()
        passes = self._passes.setdefault(boundary, {"stamps_s": [], "count": 0, "last_s": 0.0, "calls_model": False})
        passes["calls_model"] |= calls_model
        passes["count"], passes["last_s"] = passes["count"] + 1, self._turns.since_start_s()
        if passes["count"] <= _MOST_STAMPS:
            passes["stamps_s"].append(passes["last_s"])
        if dynamo.is_used():
            self._note_compiling(passes["last_s"])
        self._on_pass()
        if (boundary, passes["count"]) == tuple(self._most):
            self._stop()
        if passes["last_s"] - self._looked_s > _LOOKS_S:
            self._looked_s = passes["last_s"]
            if self._has_run_long(passes["last_s"]):
                self._stop()

    def passes(self) -> dict[str, Passes]:
        by_recency = sorted(self._passes.items(), key=lambda each: (kind_of(each[0]) != OPTIMIZER, -each[1]["last_s"]))
        return dict(by_recency[:_MOST_REPORTED])

    def _note_compiling(self, now_s: float) -> None:
        """Start the limit anew after a compilation, unless the program goes on compiling."""
        if (frames := dynamo.frames_compiled()) != self._frames:
            self.compiled_s, self._frames, self._compilations = now_s, frames, self._compilations + 1
            self._unsettled = _SETTLES_IN if self._compilations <= _MOST_COMPILATIONS else 0
        if self._unsettled:
            self._settled_s, self._unsettled = now_s, self._unsettled - 1

    def _is_worth_noting(self, loop: str) -> bool:
        """Return whether a loop without a model is endless. Any other may only be preparing data."""
        if loop not in self._idle and not self.loops.is_endless(loop):
            self._idle.add(loop)
        return loop not in self._idle

    def _has_run_long(self, now_s: float) -> bool:
        seen = dict(self._passes)
        best = leader(seen, goes_on=True)
        if not best or seen[best]["count"] < _FEWEST_PASSES:
            return False
        boundary, steps = self._fewest
        if boundary in ("", best) and seen[best]["count"] <= steps:
            return False
        if (
            self._enough
            and seen[best]["count"] >= max(self._enough, _BEYOND_DOUBT)
            and not self._awaits_optimizer(best)
        ):
            return True
        taken_s = now_s - max(seen[best]["stamps_s"][0], self._settled_s)
        if self._awaits_optimizer(best):
            return taken_s > self._limit_s * _FOR_AN_OPTIMIZER
        has_enough = taken_s > _ENOUGH_S and max(each["count"] for each in seen.values()) >= _ENOUGH_STEPS
        return taken_s > self._limit_s or (
            has_enough
            and math.isfinite(self._limit_s)
            and self.loops.outlast(_FAR_BEYOND * self._limit_s, sys._getframe())
        )

    def _awaits_optimizer(self, best: str) -> bool:
        has_stepped = any(kind_of(name) == OPTIMIZER and each["count"] > 1 for name, each in self._passes.items())
        return self.has_optimizer() and not has_stepped and kind_of(best) != NAMED and not self._wanted
