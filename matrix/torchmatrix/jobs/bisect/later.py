"""Looks for a later release in which a slowdown is gone."""

import bisect
from collections.abc import Sequence

from torchmatrix.analysis.pair import Pair
from torchmatrix.measure.measuring import Measurer
from torchmatrix.stats.suspects import is_gone, most_left
from torchmatrix.stats.verdict import LOOKS

_MOST_ROUNDS = LOOKS[2]


class FixFinder:
    def __init__(self, measurer: Measurer, good: str, threshold: float) -> None:
        self._measurer, self._good, self._threshold = measurer, good, threshold
        self.still_in: set[str] = set()

    def first_fixed(self, ends: Pair, part: str, size: float, later: Sequence[str]) -> str | None:
        """Return the first release without the slowdown. --find-fix halves its way, and assumes that a fix lasts."""
        most = most_left(size, self._threshold)

        def is_open(pair: Pair) -> bool:
            return len(pair.rounds) < _MOST_ROUNDS and is_gone(pair.observations(part), most) is None

        def is_fixed(column: str) -> bool:
            pair = ends._replace(base=self._good, column=column, stage=f"later {ends.case.id}: {self._good} {column}")
            self._measurer.time([pair], is_open, most)
            if (gone := is_gone(pair.observations(part), most)) is False:
                self.still_in.add(column)
            return bool(gone)

        if not ends.settings.find_fix:
            return next(filter(is_fixed, later), None)
        return later[bisect.bisect_left(later[:-1], True, key=is_fixed)] if later and is_fixed(later[-1]) else None
