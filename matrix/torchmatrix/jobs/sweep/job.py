"""`torchmatrix sweep`: screen every case, confirm the suspects, then look for their fixes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from torchmatrix.analysis.sweep.summary import swept_cases
from torchmatrix.analysis.sweep.suspects import Suspects, Wanted
from torchmatrix.analysis.sweep.totals import Totals
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, plan_columns
from torchmatrix.jobs.sweep.like import record_calls
from torchmatrix.jobs.sweep.playing import SweepWork
from torchmatrix.measure.progress import Progress
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.stats.sharding import share
from torchmatrix.targets.operators import table_cases
from torchmatrix.targets.selection import Targets

_SCREEN_SHARE = 0.5  # of a budget: a suspect that is never confirmed is worth nothing


def sweep_targets(settings: Settings) -> Targets:
    """Return the table's cases, or the program of --like."""
    if settings.like is None:
        return Targets(settings, table_cases())
    if settings.shard or settings.executor != "local" or len(settings.devices) > 1:
        raise InputError("--like adds a program's calls up, so it is measured on one device and not in shards")
    return Targets(replace(settings, targets=(settings.like,), select=(), tags=(), only=("time",)))


def listed(settings: Settings) -> list[Case]:
    if settings.like:
        raise InputError("--list shows the table; a program's calls are known only once --like has run it")
    return share(sweep_targets(settings).cases(lambda _: ""), settings.shard)


def plan_sweep(settings: Settings, progress: Progress) -> Plan:
    # What a configuration says of its own targets is for the other commands.
    settings = replace(settings, targets=(), module=None, statement=None, setup=())
    settings = settings if settings.like else replace(settings, args=(), steps="auto", step=None, nproc=None)
    plan = plan_columns("sweep", settings, progress, sweep_targets(settings))
    if len(plan.columns) < 2:
        raise InputError("a sweep compares columns; give --torch at least two, or add --vary")
    return plan


def sweep(plan: Plan) -> Done:
    def work(run: OpenRun, listed: list[Case]) -> None:
        if plan.settings.like and run.log.calls is None:
            record_calls(run, listed, plan.columns, plan.settings)
        steps = _Sweep(plan, run)
        while not steps.run():
            pass  # a column failed, which makes new neighbours
        run.budget.ran_out = run.budget.ran_out and steps.has_work()

    return carry_out(plan, work)


class _Sweep:
    def __init__(self, plan: Plan, run: OpenRun) -> None:
        self._plan, self._log, self._run = plan, run.log, run
        self._cases = swept_cases(run.log, plan.settings, run.device.kind)
        self._order = {case.id: position for position, case in enumerate(self._cases)}

    def has_work(self) -> bool:
        suspects = self._suspects()
        return any(self._unscreened(suspects, suspects.pairs)) or any(self._open(suspects, suspects.pairs))

    def run(self) -> bool:
        """Take the columns in groups that fit together, and return whether all of them lasted.

        Each is then installed once. Only the search for fixes reaches further.
        """
        suspects = self._suspects()
        for group, portion in self._groups(suspects.pairs):
            pairs = [pair for pair in suspects.pairs if {column.id for column in group} >= set(pair)]
            with self._run.budget.portion(portion):
                self._screen_and_confirm(suspects, pairs, group)
            if any(map(self._log.column_failed, suspects.columns)):
                return False
        tried: set[tuple[str, str]] = set()
        while far := sorted({each.pair for each in self._open(suspects, suspects.pairs)} - tried):
            tried.update(far)
            for group, portion in self._groups(far):
                self._play(group, partial(self._open, suspects, suspects.pairs), portion)
        return not any(map(self._log.column_failed, suspects.columns))

    def _groups(self, pairs: Sequence[tuple[str, str]]) -> Iterable[tuple[list[Column], float]]:
        return self._run.scheduler.groups(self._plan.columns, pairs) if pairs else ()

    def _play(self, group: Sequence[Column], ask: Callable[[], Iterable[Wanted]], share: float = 1.0) -> None:
        work = SweepWork(self._log, [column.id for column in group], ask, self._order, self._run.pool.takes_one_context)
        self._run.scheduler.spend(group, work, share)

    def _suspects(self) -> Suspects:
        settings, ids = self._plan.settings, [column.id for column in self._plan.columns]
        return Suspects(self._log, ids, settings.threshold_for, settings.shards)

    def _screen_and_confirm(
        self, suspects: Suspects, pairs: Sequence[tuple[str, str]], group: Sequence[Column]
    ) -> None:
        """Do both. Under a budget, the time that confirming leaves goes to more of the screen."""
        left = math.inf
        while left > (left := sum(1 for _ in self._unscreened(suspects, pairs))):
            self._play(group, partial(self._unscreened, suspects, pairs), _SCREEN_SHARE)
            self._play(group, partial(self._open, suspects, pairs))

    def _unscreened(self, suspects: Suspects, pairs: Sequence[tuple[str, str]]) -> Iterator[Wanted]:
        for case in self._cases:
            yield from (Wanted("screen", case, *pair, check=True) for pair in pairs if not suspects.screen(case, *pair))

    def _open(self, suspects: Suspects, pairs: Sequence[tuple[str, str]]) -> Iterator[Wanted]:
        """Yield the next round of all that is open, the most important first."""
        yield from Totals(self._log, suspects).wanted()
        found = [each for pair in pairs for each in suspects.of_pair(self._cases, *pair)]
        for suspect in sorted(found, key=lambda each: (each.kind == "slower", -each.screen.change)):
            yield from suspects.standing(suspect).wanted
