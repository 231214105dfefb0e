"""Judges every part of every pair in one stage, with the correction for their number."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

from torchmatrix.analysis import series
from torchmatrix.model.results import STARTUP_PARTS, TOTAL
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.verdict import LOOKS, Judgement, Observation, Series, correction, judge

# A start-up cost that changed by less than this is not worth rounds of its own.
_NOTABLE_STARTUP_S = 0.01


class Pair(NamedTuple):
    base: str
    column: str
    against: Literal["baseline", "previous", "both"] = "baseline"


def matrix_pairs(columns: Sequence[str]) -> list[Pair]:
    """Pair each column with the first, and with the one before it."""
    pairs = []
    for index, column in enumerate(columns[1:], 1):
        pairs.append(Pair(columns[0], column, "both" if index == 1 else "baseline"))
        if index > 1:
            pairs.append(Pair(columns[index - 1], column, "previous"))
    return pairs


class Assessment:
    def __init__(self, log: RunLog, stage: str, threshold_for: Callable[[str], float], shards: int = 1) -> None:
        self._log, self._stage, self._threshold_for = log, stage, threshold_for
        self._shards = shards  # a shard assumes that the others flag as many as it does
        self._flagged: Counter[bool] = Counter()  # start-up parts are a family of their own
        self._observed: dict[tuple[str, Pair], tuple[int, dict[str, tuple[Observation, ...]]]] = {}

    def recount(self, pairs: Iterable[tuple[str, Pair]]) -> None:
        families: dict[bool, list[Series]] = {False: [], True: []}
        for case, pair in pairs:
            for part, observations in self._observations(case, pair).items():
                families[part in STARTUP_PARTS].append((observations, self._threshold_for(case)))
        self._flagged = Counter({key: correction(family, self._shards) for key, family in families.items()})

    def judgements(self, case: str, pair: Pair) -> dict[str, Judgement]:
        return {
            part: judge(observations, self._threshold_for(case), self._flagged[part in STARTUP_PARTS])
            for part, observations in self._observations(case, pair).items()
        }

    def is_open(self, case: str, pair: Pair) -> bool:
        """Return whether a pair needs more rounds.

        After the first look, neighbours and start-up costs get rounds of their own only to confirm a change.
        """
        return len(self._observations(case, pair)[TOTAL]) < LOOKS[0] or any(
            judgement.is_open
            and (judgement.awaits_confirmation or (pair.against != "previous" and part not in STARTUP_PARTS))
            and (part not in STARTUP_PARTS or self._is_notable(case, part, pair))
            for part, judgement in self.judgements(case, pair).items()
        )

    def _is_notable(self, case: str, part: str, pair: Pair) -> bool:
        rounds = self._log.rounds[self._stage, case]
        base, column = (median(series.levels(rounds, part, side)) for side in pair[:2])
        return abs(column - base) >= _NOTABLE_STARTUP_S

    def _observations(self, case: str, pair: Pair) -> dict[str, tuple[Observation, ...]]:
        count = len(self._log.rounds[self._stage, case])
        if self._observed.get((case, pair), (-1,))[0] != count:
            rounds = self._log.shared(self._stage, case, pair.base, pair.column)
            found = {p: series.observe(rounds, series.part_reading(p), *pair[:2]) for p in series.parts(rounds)}
            self._observed[case, pair] = (count, {p: seen for p, seen in found.items() if seen or not rounds})
        return self._observed[case, pair][1]
