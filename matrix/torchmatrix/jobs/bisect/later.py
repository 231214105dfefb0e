"""Looks for a later release in which a slowdown is gone."""

import bisect
from collections.abc import Sequence

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.measure.measuring import Measurer
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.suspects import is_gone, most_left
from torchmatrix.stats.verdict import LOOKS

_MOST_ROUNDS = LOOKS[2]


class FixFinder:
    def __init__(self, log: RunLog, measurer: Measurer, good: Column, threshold: float) -> None:
        self._log, self._measurer, self._good, self._threshold = log, measurer, good, threshold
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

        def gone() -> bool | None:
            return is_gone(series.observe_part(self._log.rounds_of(stage, case.id, *pair[:2]), part, *pair[:2]), most)

        def is_open(*_: object) -> bool:
            return len(self._log.rounds_of(stage, case.id, *pair[:2])) < _MOST_ROUNDS and gone() is None

        self._measurer.measure(Stage(stage, [case], [self._good, column], GivenPairs([pair], is_open), lambda _: most))
        if gone() is False and column.id not in self.still_in:
            self.still_in.append(column.id)
        return bool(gone())
