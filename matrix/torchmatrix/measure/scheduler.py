"""Spends rounds on a stage's undecided pairs, renewing the parents as it goes."""

import time
from collections.abc import Mapping, Sequence
from statistics import fmean

from torchmatrix.measure.budget import Budget
from torchmatrix.measure.grouping import groups
from torchmatrix.measure.inspection import Inspector
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pending import OpenCase, open_cases
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.rounds import RoundPlayer
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.workers.generation import ReadyColumn
from torchmatrix.model.records import MAIN
from torchmatrix.stats.verdict import LOOKS, next_look

# Children share their parents' bias, so the first look rests on three generations, and each later one adds two.
_FIRST_GENERATIONS, _LATER_GENERATIONS = 3, 2
# Once few cases are left, starting parents is the main cost, and rounds grow by up to this factor to match it.
_MOST_EFFORT = 6
# Where a sweep over the cases takes this many times the parents' start, each sweep gets new parents.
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
        generations = _Generations(self._log, self._pool, self._progress, stage)
        while open_cases(stage, group, self._log):
            with self._pool.holding([stage.column(name) for name in group]) as ready:
                while cases := open_cases(stage, group, self._log):
                    generations.play_one(cases, ready)


class _Generations:
    def __init__(self, log: OpenLog, pool: ColumnPool, progress: Progress, stage: Stage) -> None:
        self._pool, self._progress, self._stage = pool, progress, stage
        self._inspector, self._player = Inspector(log, stage), RoundPlayer(log, stage)
        self._began: float | None = None
        self._round_s: dict[str, float] = {}
        self._plain_round_s: dict[str, float] = {}

    def play_one(self, cases: list[OpenCase], ready: Mapping[str, ReadyColumn]) -> None:
        began = time.monotonic()
        columns = dict.fromkeys(column for each in cases for column in each.columns)
        time_imports = self._stage.name == MAIN and any(mode_of(each.case).runs_program for each in cases)
        self._report(cases, "starting workers")
        with self._pool.workers([ready[column] for column in columns], time_imports) as workers:
            start_s = time.monotonic() - began
            for each in cases:
                self._inspector.skip_unfit(each.case, each.columns, workers.device.kind)
            done = min(each.done for each in cases)
            sweeps = _rounds_a_generation(done)
            plain_s = sweeps * sum(self._plain_round_s.get(each.case.id, start_s) for each in cases)
            effort = 1 if done < LOOKS[0] else min(_MOST_EFFORT, max(1 + (done >= LOOKS[1]), start_s / plain_s))
            share_s = start_s / sweeps / len(cases)
            for _ in range(sweeps):
                for index, each in enumerate(cases):
                    if each.done < each.until:
                        self._report(cases, each.case.id)
                        self._inspector.inspect(workers, each.case, each.columns)
                        round_began = time.monotonic()
                        self._player.play(workers, each, effort, share_s)
                        self._round_s[each.case.id] = share_s + time.monotonic() - round_began
                        if effort == 1:
                            self._plain_round_s[each.case.id] = time.monotonic() - round_began
                        cases[index] = each._replace(done=each.done + 1)
                if time.monotonic() - began > (1 + _CHEAP_START) * start_s:
                    break

    def _report(self, cases: list[OpenCase], doing: str) -> None:
        usual_s = fmean(self._round_s.values()) if self._round_s else None
        left_s = usual_s and sum(
            (max(each.until, LOOKS[1]) - each.done) * self._round_s.get(each.case.id, usual_s) for each in cases
        )
        self._began = self._began or time.monotonic()
        self._progress.update(doing, time.monotonic() - self._began, left_s)


def _rounds_a_generation(done: int) -> int:
    passed = max((look for look in LOOKS if look <= done), default=0)
    ahead = (next_look(done) or done) - passed
    return max(1, ahead // (_LATER_GENERATIONS if passed else _FIRST_GENERATIONS))
