"""Measures a stage: each cell's first run and the questions, then rounds on the undecided pairs."""

import time
from collections.abc import Callable, Sequence

from torchmatrix.analysis.pair import Pair
from torchmatrix.measure.bookings import Bookings
from torchmatrix.measure.forecast import Want
from torchmatrix.measure.inspection import Inspector
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pending import open_cases
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.rounds import RoundPlayer
from torchmatrix.measure.scheduler import Generation, Scheduler
from torchmatrix.measure.stages import Stage, StoppingRule
from torchmatrix.measure.suites.inspection import SuiteInspector
from torchmatrix.model.columns import Column
from torchmatrix.model.records import MAIN
from torchmatrix.stats.verdict import LOOKS

# Once a generation's rounds have taken this many times its start, new parents cost little and help most.
_CHEAP_START = 4


class Measurer:
    def __init__(self, log: OpenLog, pool: ColumnPool, scheduler: Scheduler, planned: Sequence[Column]) -> None:
        self._log, self._pool, self._scheduler = log, pool, scheduler
        self._columns = {column.id: column for column in planned}

    def add(self, column: Column) -> str:
        """Make a column known that was not planned, such as an experiment's, and return its id."""
        return self._columns.setdefault(column.id, column).id

    def columns(self, *pairs: Pair) -> list[Column]:
        return [self._columns[name] for name in dict.fromkeys(side for pair in pairs for side in pair.sides)]

    def time(self, pairs: Sequence[Pair], is_open: Callable[[Pair], bool], threshold: float | None = None) -> None:
        """Play rounds on pairs of one stage, each for as long as `is_open` says."""
        if pairs:
            cases, rule = list(dict.fromkeys(pair.case for pair in pairs)), StoppingRule(pairs, is_open)
            threshold_for = pairs[0].settings.threshold_for if threshold is None else lambda _: threshold
            self.measure(Stage(pairs[0].stage, cases, self.columns(*pairs), rule, threshold_for))

    def measure(self, stage: Stage) -> None:
        """Measure until the stage's rule is met or the budget is spent. Stored rounds are never measured again."""
        planned: list[str] = []
        while planned != (alive := [each.id for each in stage.columns if not self._log.column_failed(each.id)]):
            planned = alive
            pairs = {pair.sides: pair.against for case in stage.cases for pair in stage.rule.pairs(case, alive)}
            neighbours = [sides for sides, against in pairs.items() if against == "previous"]
            for group, share in self._scheduler.groups(list(map(stage.column, alive)), list(pairs), neighbours):
                work = _StageWork(self._log, stage, [column.id for column in group], self._pool.takes_one_context)
                self._scheduler.spend(group, work, share)
                if alive and self._log.column_failed(alive[0]):
                    break  # the next column becomes the baseline, and the groups form around that


class _StageWork:
    """One stage on columns that are held together."""

    def __init__(self, log: OpenLog, stage: Stage, group: Sequence[str], apart: bool) -> None:
        self._suites = SuiteInspector(log, stage, group)
        stage = stage._replace(cases=[case for case in stage.cases if not case.is_test])
        self._log, self._stage, self._group = log, stage, group
        self._inspector, self._player = Inspector(log, stage, group, apart), RoundPlayer(log, stage, apart)
        if apart:
            log.notice("The GPU is in the Exclusive_Process mode, so the columns ran one after the other.")

    def wants(self) -> list[Want]:
        alive = [column for column in self._group if not self._log.column_failed(column)]
        if alive and (self._suites.is_waiting() or self._inspector.waiting()):
            return [Want(None, alive, None, LOOKS[0] if self._stage.is_timed and self._stage.cases else 1)]
        cases = open_cases(self._stage, self._group, self._log)
        return [Want(each, each.columns, each.seconds, each.generations, each.ahead) for each in cases]

    def times_imports(self, wants: Sequence[Want]) -> bool:
        return self._stage.name == MAIN and any(each.what and each.what.needs_imports for each in wants)

    def play(self, generation: Generation) -> None:
        """Go over the open cases until each has had its batch."""
        workers = generation.workers
        self._suites.inspect(workers, generation.report)
        self._inspector.inspect(workers, generation.report)
        bookings = Bookings(self._player, workers, [each.what for each in self.wants()], self._stage.name == MAIN)
        share_s, began = generation.start_s / max(1, bookings.most), time.monotonic()
        while groups := bookings.next_pass([want.what for want in generation.chosen()]):
            for group in groups:
                self._player.play_all(group, share_s, lambda case: generation.report(case.id))
                if any(mode_of(each.open_case.case, self._log.timings).runs_program for each in group):
                    workers.preload_if_wanted()
            for each in (workers, *workers.spares):
                each.end_children()
            if time.monotonic() - began > _CHEAP_START * generation.start_s:
                break
