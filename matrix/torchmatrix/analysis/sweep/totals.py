"""Adds a program's replayed calls up, to compare whole columns."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from torchmatrix.analysis.sweep.suspects import Suspects, Wanted
from torchmatrix.config.settings import Settings
from torchmatrix.model.records import Swept
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.sweep import Total
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.verdict import LOOKS, Judgement, Observation, judge

# The sweep's own threshold is for single operators. Their sum is judged as `run` would judge the program.
_THRESHOLD = as_threshold(Settings().threshold_percent)
_MOST_ROUNDS = LOOKS[2]


class Totals:
    def __init__(self, log: RunLog, suspects: Suspects) -> None:
        self._log, self._columns = log, suspects.columns
        calls = zip(log.calls.cases, log.calls.counts, strict=True) if log.calls and suspects.pairs else ()
        # Only what every column can run, so that all sums are of the same work.
        self.calls = [
            (case, count)
            for case, count in calls
            if all((screen := suspects.screen(case, *pair)) and screen.base_s for pair in suspects.pairs)
        ]

    def wanted(self) -> Iterator[Wanted]:
        for column in self._columns[1:] if self.calls else ():
            played = len(self._generations(column))
            if played < _MOST_ROUNDS and self._judged(column)[0].is_open:
                to_come = max(1, LOOKS[0] - played)
                yield from (Wanted("whole", case, self._columns[0], column, to_come=to_come) for case, _ in self.calls)

    def totals(self) -> list[Total]:
        judged = {column: self._judged(column) for column in self._columns[1:] if self.calls}
        sums_s = [sum_s for _, each in judged.values() for sum_s in each]
        found = [Total(column=self._columns[0], seconds=median(sums_s))] if sums_s else []
        for column, (judgement, _) in judged.items():
            if judgement.interval:
                ratio, low, high = judgement.interval.ratios()
                figures = {"ratio": ratio, "low": low, "high": high}
                found.append(Total(column=column, seconds=ratio * median(sums_s), verdict=judgement.verdict, **figures))
        return found

    def _judged(self, column: str) -> tuple[Judgement, list[float]]:
        """Return the verdict, and the base's sum in each generation that timed every call."""
        seen, sums_s = [], []
        for parents, rounds in self._generations(column).items():
            if len(rounds) == len(self.calls) and all(each.base_s for each, _ in rounds):
                sums_s.append(math.fsum(count * each.base_s for each, count in rounds))
                change = math.log(math.fsum(n * each.base_s * math.exp(each.change) for each, n in rounds) / sums_s[-1])
                seen.append(Observation(parents, change, change))
        pairs = len(self._columns) - 1
        return judge(tuple(seen), _THRESHOLD, pairs, pairs), sums_s

    def _generations(self, column: str) -> dict[str, list[tuple[Swept, float]]]:
        found = defaultdict(list)
        for case, count in self.calls:
            for each in self._log.swept.get(("whole", case.id, self._columns[0], column), ()):
                found[each.parents].append((each, count))
        return found
