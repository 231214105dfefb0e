"""Looks for a later release in which a slowdown is gone."""

import bisect
import math
from collections.abc import Sequence

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.measure.scheduler import Scheduler
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.suspects import most_left
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, estimate

_MOST_ROUNDS = LOOKS[2]


class FixFinder:
    def __init__(self, log: RunLog, scheduler: Scheduler, good: Column, threshold: float) -> None:
        self._log, self._scheduler, self._good, self._threshold = log, scheduler, good, threshold
        self.still_in: list[str] = []

    def first_fixed(self, case: Case, part: str, size: float, later: Sequence[Column], halving: bool) -> Column | None:
        """Return the first release without the slowdown. `halving` tries fewer, and assumes that a fix lasts."""
        if not halving:
            return next((column for column in later if self.is_fixed(case, part, size, column)), None)
        if not later or not self.is_fixed(case, part, size, later[-1]):
            return None
        return later[bisect.bisect_left(later[:-1], True, key=lambda each: self.is_fixed(case, part, size, each))]

    def is_fixed(self, case: Case, part: str, size: float, column: Column) -> bool:
        stage, pair = f"later {case.id}: {self._good.id} {column.id}", Pair(self._good.id, column.id)
        most = most_left(size, self._threshold)

        def left() -> tuple[float, float]:
            seen = series.observe_part(self._log.shared(stage, case.id, *pair[:2]), part, *pair[:2])
            looked_at = len(seen) in (EARLY_ROUNDS, *LOOKS)
            return estimate(seen)[1:] if looked_at else (-math.inf, math.inf)

        def is_open(*_: object) -> bool:
            return len(self._log.shared(stage, case.id, *pair[:2])) < _MOST_ROUNDS and left()[0] <= most <= left()[1]

        self._scheduler.measure(Stage(stage, [case], [self._good, column], GivenPairs([pair], is_open), lambda _: most))
        if left()[0] > most and column.id not in self.still_in:
            self.still_in.append(column.id)
        return left()[1] < most
