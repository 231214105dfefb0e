"""Spends time on what is still open, in groups of columns that fit together, renewing the parents as it goes."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from torchmatrix.measure.budget import Budget
from torchmatrix.measure.forecast import Forecast, Want
from torchmatrix.measure.grouping import Sides, groups
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.columns import Column


class Generation(NamedTuple):
    """New parents, as the work gets them."""

    workers: Workers
    start_s: float  # that starting parents takes
    chosen: Callable[[], list[Want]]  # what is open now and fits the budget
    report: Callable[[str], None]


class Work(Protocol):
    def wants(self) -> Sequence[Want]:
        """Return what is open, the most valuable first."""

    def times_imports(self, wants: Sequence[Want]) -> bool: ...

    def play(self, generation: Generation) -> None:
        """Do as much as one generation of parents should."""


class Scheduler:
    def __init__(self, pool: ColumnPool, budget: Budget, progress: Progress) -> None:
        self._pool, self._budget, self._progress = pool, budget, progress
        self._forecast = Forecast()

    def groups(
        self, columns: Sequence[Column], pairs: Sequence[Sides], optional: Sequence[Sides] = ()
    ) -> Iterator[tuple[list[Column], float]]:
        """Yield columns that fit together, in their order, each with its share of the budget that is left."""
        fitting = groups(pairs, optional, lambda names: self._pool.fit([each for each in columns if each.id in names]))
        for names, share in fitting if pairs else [({each.id for each in columns}, 1.0)]:
            yield [each for each in columns if each.id in names], share

    def spend(self, columns: Sequence[Column], work: Work, share: float = 1.0) -> None:
        """Play generations until the work wants nothing, or this share of the budget is spent."""

        def chosen() -> list[Want]:
            self._forecast.update(wants := work.wants())
            return self._forecast.affordable(wants, self._budget.left_s)

        with self._budget.portion(share):
            while work.wants():
                with self._pool.holding(columns) as ready:
                    while wants := chosen():
                        began = time.monotonic()
                        self._report("starting workers")
                        needed = [
                            ready[name] for name in dict.fromkeys(c for each in work.wants() for c in each.columns)
                        ]
                        generations = max(max(each.generations, each.at_once) for each in wants)
                        with self._pool.workers(needed, work.times_imports(wants), generations) as workers:
                            self._forecast.note_start(time.monotonic() - began)
                            for each in (workers, *workers.spares):
                                each.on_silence = self._report
                            work.play(Generation(workers, self._forecast.start_s, chosen, self._report))

    def _report(self, doing: str) -> None:
        self._progress.update(doing, self._forecast.spent_s, self._forecast.left_s(self._budget.left_s))
