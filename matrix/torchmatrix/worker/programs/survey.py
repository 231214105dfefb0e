"""Finds a program's step on its first run, and whether the program ends by itself."""

from __future__ import annotations

from typing import Callable

from torchmatrix.portable.messages import StepsSeen
from torchmatrix.portable.names import COMPILED, MODULE, NAMED, OPTIMIZER, TIMER
from torchmatrix.worker.column import device
from torchmatrix.worker.programs.turns import Turns

_RANKS = {NAMED: 0, OPTIMIZER: 1, MODULE: 2, COMPILED: 2, TIMER: 3}
_FEWEST_PASSES = 4
_OFTEN = 20  # passes that show a boundary to be the main loop's, and not an evaluation's
_STILL_ACTIVE = 0.5  # a boundary that was last passed before this share of the run belongs to a phase that is over
_FOR_AN_OPTIMIZER = 3  # times the limit, while one exists and has not stepped: gradients may be accumulating
_MOST_STAMPS = 50_000
_LOOKS_S = 0.05


class _Passes:
    def __init__(self) -> None:
        self.stamps_s: list[float] = []
        self.count, self.last_s = 0, 0.0


class Survey:
    def __init__(
        self, turns: Turns, limit_s: float, has_optimizer: Callable[[], bool], stop: Callable[[], None]
    ) -> None:
        self._turns, self._limit_s, self._has_optimizer, self._stop = turns, limit_s, has_optimizer, stop
        self._passes: dict[str, _Passes] = {}
        self._began_s = self._looked_s = 0.0

    def begin(self) -> None:
        self._began_s = self._turns.now_s()

    def note(self, boundary: str) -> None:
        if not self._turns.is_own_process or device.is_capturing():
            return
        if not boundary.startswith(TIMER):
            device.synchronize_if_used()
        passes = self._passes.get(boundary) or self._passes.setdefault(boundary, _Passes())
        passes.count, passes.last_s = passes.count + 1, self._turns.now_s()
        if passes.count <= _MOST_STAMPS:
            passes.stamps_s.append(passes.last_s)
        if passes.last_s - self._looked_s > _LOOKS_S:
            self._looked_s = passes.last_s
            if self._has_run_long(passes.last_s):
                self._stop()

    def seen(self) -> StepsSeen:
        leader = self._leader()
        stamps_s = [self._began_s, *(self._passes[leader].stamps_s if leader else ())]
        return {"boundary": leader, "steps_s": [after - before for before, after in zip(stamps_s, stamps_s[1:])]}

    def _has_run_long(self, now_s: float) -> bool:
        leader = self._leader()
        if not leader or self._passes[leader].count < _FEWEST_PASSES:
            return False
        waits = self._has_optimizer() and _rank(leader) > _RANKS[OPTIMIZER]
        return now_s - self._passes[leader].stamps_s[0] > self._limit_s * (_FOR_AN_OPTIMIZER if waits else 1)

    def _leader(self) -> str:
        """Return the boundary of the best kind that is passed once a cycle: the rarest of those passed often."""
        repeated = {name: each for name, each in list(self._passes.items()) if each.count > 1}
        best = min(map(_rank, repeated), default=0)
        alike = {name: each for name, each in repeated.items() if _rank(name) == best}
        if not alike:
            return ""
        first_s, last_s = min(e.stamps_s[0] for e in alike.values()), max(e.last_s for e in alike.values())
        active = [name for name, each in alike.items() if each.last_s >= first_s + _STILL_ACTIVE * (last_s - first_s)]
        most = max(alike[name].count for name in active)
        often = [name for name in active if alike[name].count >= min(_OFTEN, most - 1)]
        fewest = min(alike[name].count for name in often)
        # A cycle that was cut in the middle leaves counts one apart. The last in the cycle ends it.
        return max((name for name in often if alike[name].count <= fewest + 1), key=lambda n: alike[n].stamps_s[0])


def _rank(boundary: str) -> int:
    return _RANKS[boundary.partition(":")[0]]
