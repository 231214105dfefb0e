"""Plays the rounds that a sweep wants, one for each generation of parents, and shows the time left."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from torchmatrix.analysis.assessment import Pair
from torchmatrix.analysis.sweep.suspects import Wanted
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.batches import BatchPlayer, Turn
from torchmatrix.measure.grouping import groups
from torchmatrix.measure.progress import Progress
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Swept

_DOING = {
    "screen": "screening",
    "confirm": "confirming",
    "alone": "confirming alone",
    "later": "looking for the fix of",
    "whole": "adding up",
}
_UNKNOWN_S = 0.05  # a round that has never been played


class Player:
    def __init__(self, run: OpenRun, columns: Sequence[Column], cases: Sequence[Case], progress: Progress) -> None:
        self._run, self._progress = run, progress
        self._columns = {column.id: column for column in columns}
        self._order = {case.id: position for position, case in enumerate(cases)}
        self._began, self._start_s, self._left_s = time.monotonic(), 0.0, 0.0

    def groups(self, pairs: Iterable[tuple[str, str]]) -> Iterator[set[str]]:
        """Yield columns that fit together, each group under its share of the budget."""

        def fit(names: Collection[str]) -> bool:
            return self._run.pool.fit([self._columns[name] for name in names])

        for group, share in groups([Pair(*pair) for pair in pairs], fit):
            with self._run.budget.portion(share):
                yield group

    def play_all(self, group: Collection[str], ask: Callable[[], Iterable[Wanted]]) -> None:
        """Play what `ask` wants of a group, until that is nothing or the budget is spent."""
        log, pool = self._run.log, self._run.pool

        def wanted() -> list[Wanted]:
            alive = {name for name in group if not log.column_failed(name)}
            return self._affordable([each for each in ask() if alive >= {each.base, each.column}])

        with self._run.budget.portion():
            while wanted():
                with pool.holding([self._columns[name] for name in group]) as ready:
                    while rounds := wanted():
                        began = time.monotonic()
                        needed = [ready[name] for name in {name for each in rounds for name in each.pair}]
                        with pool.workers(needed, generations=max(each.to_come for each in rounds)) as workers:
                            self._start_s = time.monotonic() - began
                            self._play_generation(BatchPlayer(workers, pool.takes_one_context, self._record), wanted)

    def _play_generation(self, player: BatchPlayer, wanted: Callable[[], list[Wanted]]) -> None:
        """Play one shared round of each. Rounds alone rule out only the company, so they need no new parents."""
        player.play(self._turns([each for each in wanted() if each.stage != "alone"]))
        while alone := self._turns([each for each in wanted() if each.stage == "alone"]):
            for turn in alone:
                player.play([turn])

    def _turns(self, rounds: Sequence[Wanted]) -> list[Turn]:
        found: dict[tuple[int, str], dict[tuple[str, str], Wanted]] = defaultdict(dict)
        for each in rounds:
            same = found[self._order[each.case.id], each.stage]
            if each.pair not in same or each.check:  # two suspicions of one case may want the same round
                same[each.pair] = each
        return [list(found[key].values()) for key in sorted(found)]

    def _affordable(self, rounds: list[Wanted]) -> list[Wanted]:
        """Return the first that the budget can see through, rather than leave all of them half done."""
        starts_s = self._start_s * max((each.to_come for each in rounds), default=0)
        ends_s = list(itertools.accumulate(each.to_come * self._cost_s(each) for each in rounds))
        self._left_s = min(self._run.budget.left_s, starts_s + max(ends_s, default=0))
        room_s = self._run.budget.left_s - starts_s
        return [
            each
            for position, (each, end_s) in enumerate(zip(rounds, ends_s, strict=True))
            if end_s <= room_s or not position or each.stage in ("screen", "whole")
        ]

    def _cost_s(self, wanted: Wanted) -> float:
        stages = (self._run.log.swept.get((stage, wanted.case.id, *wanted.pair)) for stage in (wanted.stage, "screen"))
        return next((rounds[-1].wall_s for rounds in stages if rounds), _UNKNOWN_S)

    def _record(self, round_: Swept) -> None:
        self._run.log.record(round_)
        self._left_s -= _UNKNOWN_S if round_.stage == "screen" else round_.wall_s
        doing = f"{_DOING[round_.stage]} {round_.case}"
        self._progress.update(doing, time.monotonic() - self._began, max(1.0, self._left_s))
