"""Spends rounds on a stage's undecided pairs, renewing the parents as it goes."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from torchmatrix.measure.budget import Budget
from torchmatrix.measure.forecast import Forecast
from torchmatrix.measure.grouping import groups
from torchmatrix.measure.inspection import Inspector
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pending import OpenCase, open_cases
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.rounds import RoundPlayer
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.children import shuffled
from torchmatrix.measure.workers.generation import ReadyColumn, Workers
from torchmatrix.model.records import MAIN
from torchmatrix.model.results import TOTAL

# Once a generation's rounds have taken this many times its start, new parents cost little and help most.
_CHEAP_START = 4


class Scheduler:
    def __init__(self, log: OpenLog, pool: ColumnPool, budget: Budget, progress: Progress) -> None:
        self._log, self._pool, self._budget, self._progress = log, pool, budget, progress

    def measure(self, stage: Stage) -> None:
        """Measure until the stage's rule is met or the budget is spent. Stored rounds are never measured again."""
        planned: list[str] = []
        while planned != (alive := [each.id for each in stage.columns if not self._log.column_failed(each.id)]):
            planned = alive
            pairs = stage.rule.pairs(alive)
            fitting = groups(pairs, lambda names: self._pool.fit([stage.column(name) for name in names]))
            for group, share in fitting if pairs else [(set(alive), 1.0)]:
                with self._budget.portion(share):
                    self._measure_group(stage, [name for name in alive if name in group])
                if self._log.column_failed(alive[0]):
                    break  # the next column becomes the baseline, and the groups form around that

    def _measure_group(self, stage: Stage, group: Sequence[str]) -> None:
        work = _GroupWork(self._log, self._pool, self._budget, self._progress, stage, group)
        while work.open_cases():
            with self._pool.holding([stage.column(name) for name in group]) as ready:
                while cases := work.open_cases():
                    work.play_generation(cases, ready)


class _GroupWork:
    """The measuring of one stage on columns that are held together."""

    def __init__(
        self, log: OpenLog, pool: ColumnPool, budget: Budget, progress: Progress, stage: Stage, group: Sequence[str]
    ) -> None:
        self._log, self._pool, self._budget, self._progress = log, pool, budget, progress
        self._stage, self._group = stage, group
        apart = pool.takes_one_context
        self._inspector, self._player = Inspector(log, stage, apart), RoundPlayer(log, stage, apart)
        self._forecast = Forecast()
        if apart:
            log.notice("The GPU is in the Exclusive_Process mode, so the columns ran one after the other.")
        self._left_s: float | None = None

    def open_cases(self) -> list[OpenCase]:
        cases = open_cases(self._stage, self._group, self._log)
        self._left_s = self._forecast.left_s(cases, self._budget.left_s)
        return cases

    def play_generation(self, cases: Sequence[OpenCase], ready: Mapping[str, ReadyColumn]) -> None:
        """Start parents, and sweep over the open cases until each has had its batch."""
        began = time.monotonic()
        columns = dict.fromkeys(column for each in cases for column in each.columns)
        # Timed imports go one by one, and are nothing beside a program that runs too long to be run whole.
        whole = [each for each in cases if self._log.main_part(each.case.id) == TOTAL]
        time_imports = self._stage.name == MAIN and any(mode_of(each.case).runs_program for each in whole)
        self._report("starting workers")
        with self._pool.workers(
            [ready[c] for c in columns], time_imports, self._forecast.generations(cases)
        ) as workers:
            self._forecast.note_start(time.monotonic() - began)
            self._inspector.inspect(workers, cases, self._report)
            batches = {each.case.id: each.batch for each in cases}
            share_s, played = self._forecast.start_s / sum(batches.values()), Counter[str]()
            rounds_began = time.monotonic()
            while sweep := [
                each
                for each in self._forecast.affordable(self.open_cases(), self._budget.left_s)
                if played[each.case.id] < batches.get(each.case.id, 0)
                and workers.has(each.columns)
                and not (each.needs_new_parents and played[each.case.id])
            ]:
                self._sweep(workers, sweep, share_s)
                played.update(each.case.id for each in sweep)
                if time.monotonic() - rounds_began > _CHEAP_START * self._forecast.start_s:
                    break

    def _sweep(self, workers: Workers, cases: Sequence[OpenCase], share_s: float) -> None:
        """Play one round of each case: first those that run alone, then the others in shared processes."""
        sharers = [each for each in cases if self._player.may_share(each)]
        sharers = sharers if len(sharers) > 1 else []
        shared = {each.case.id for each in sharers}
        for each in [*(each for each in cases if each.case.id not in shared), *shuffled(sharers)]:
            self._report(each.case.id)
            began = time.monotonic()
            self._player.play(workers, each, each.case.id in shared, share_s)
            taken_s = time.monotonic() - began
            self._forecast.note_round(each.case.id, taken_s)
            self._left_s = self._left_s and max(1.0, self._left_s - taken_s)
        workers.end_children()

    def _report(self, doing: str) -> None:
        self._progress.update(doing, self._forecast.spent_s, self._left_s)
