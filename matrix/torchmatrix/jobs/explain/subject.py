"""A case in two columns whose times are compared, and the same on fewer threads where the machine is busy."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.measure.workers import cores
from torchmatrix.model import units
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Round
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.verdict import LOOKS, Judgement, judge

_MOST_ROUNDS = LOOKS[2]
_SHARE_OF_BUDGET = 0.5  # the rest is kept for the profiles


class Subject(NamedTuple):
    case: Case
    base: Column
    column: Column
    rounds: Sequence[Round]  # in which the two were paired

    def judged(self, log: RunLog, threshold: float) -> Judgement:
        seen = series.observe_part(self.rounds, log.main_part(self.case.id), self.base.id, self.column.id)
        return judge(seen, threshold)


def free_threads(run: OpenRun, subject: Subject) -> int | None:
    """Return for how many threads other programs leave cores, if that is fewer than the columns use.

    Threads without a core of their own wait for each other, in whichever operator they happen to be.
    """
    threads = {run.log.columns[each.id].threads or 1 for each in (subject.base, subject.column)}
    if run.device.kind != "cpu" or len(threads) > 1 or (used := min(*threads, cores.usable_cores())) == 1:
        return None
    free = max(1, round(cores.idle_cores()))
    return free if free < used else None


def on_threads(run: OpenRun, subject: Subject, threads: int, threshold: float) -> Subject:
    """Measure the pair again with so many threads."""
    case, name = subject.case, f"on {units.count(threads, 'thread')}"
    base, column = (replace(each, id=f"{each.id} {name}", threads=threads) for each in (subject.base, subject.column))
    stage = f"{case.id}: {subject.base.id} and {column.id}"

    def so_far() -> Subject:
        return Subject(case, base, column, run.log.rounds_of(stage, case.id, base.id, column.id))

    def is_open(_: str, __: Pair) -> bool:
        return len(so_far().rounds) < _MOST_ROUNDS and so_far().judged(run.log, threshold).is_open

    rule = GivenPairs([Pair(base.id, column.id)], is_open)
    with run.budget.portion(_SHARE_OF_BUDGET):
        run.measurer.measure(Stage(stage, [case], [base, column], rule, lambda _: threshold))
    return so_far()
