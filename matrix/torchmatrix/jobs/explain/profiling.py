"""Profiles a case in two columns. Profiles run in processes of their own, after all timing."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from torchmatrix.analysis import places, profiles
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.workers.children import shuffled
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Operator
from torchmatrix.portable.messages import Profile, RecordedCall, Task
from torchmatrix.store.folder import RunFolder, file_name

T = TypeVar("T")
Ask = Callable[[str, Task], Profile]
Recorded = list[dict[str, RecordedCall]]  # for each column

_PASSES = 3
_PROFILED_S = 0.05  # of calls in each pass
_MOST_CALLS = 30  # reading a profile back is slow
_PLACES_TIMES = 8  # as many calls for the places, which have nothing to read back


class Tables(NamedTuple):
    operators: Sequence[Operator] = ()
    kernels: Sequence[Operator] = ()
    python: Sequence[Operator] = ()
    traces: tuple[str, ...] = ()


class Profiler:
    """Each method returns what changed from the first column to the second, or nothing if that cannot be had."""

    def __init__(self, pool: ColumnPool, log: OpenLog, case: Case, columns: Sequence[Column], call_s: float) -> None:
        self._pool, self._log, self._case, self._columns = pool, log, case, columns
        self._sides, self._mode = [column.id for column in columns], mode_of(case, log.timings)
        self._calls = max(1, min(_MOST_CALLS, round(_PROFILED_S / call_s)))

    def everything(self, folder: RunFolder, gap_s: float | None) -> tuple[Tables, places.Attribution, Recorded]:
        """Profile in one generation. Places and calls are looked at only for a gap that was proven."""

        def work(ask: Ask) -> tuple[Tables, places.Attribution, Recorded]:
            tables = self._tried("profiled", lambda: self._tables(ask, folder)) or Tables()
            if gap_s is None:
                return tables, places.Attribution(), []
            where = self._tried("followed line by line", lambda: self._places(ask, gap_s)) or places.Attribution()
            return tables, where, self._tried("recorded", lambda: self._recorded(ask)) or []

        found = self._with_workers(work)
        if found is None:
            self._log.notice(f"{self._case.id} was not profiled: the budget ended first, or a column failed.")
        with contextlib.suppress(OSError):
            (folder.path / "traces").rmdir()  # if it is empty
        return found or (Tables(), places.Attribution(), [])

    def recorded(self) -> Recorded:
        return self._with_workers(lambda ask: self._tried("recorded", lambda: self._recorded(ask))) or []

    def _with_workers(self, work: Callable[[Ask], T]) -> T | None:
        timing = self._log.timings[self._case.id]
        return self._pool.with_workers(
            self._columns,
            lambda workers: work(
                lambda side, options: self._mode.profile(
                    workers, self._case, side, {"calls": self._calls, **options}, timing
                )
            ),
        )

    def _tried(self, done: str, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except CellEnded as ended:
            self._log.notice(f"{self._case.id} could not be {done}: {ended.message}")
            return None

    def _passes(self, ask: Ask, options: Task) -> list[list[places.Pass]]:
        found: dict[str, list[places.Pass]] = {side: [] for side in self._sides}
        for side in (side for _ in range(_PASSES) for side in shuffled(self._sides)):
            found[side].append(ask(side, options)["tables"])
        return list(found.values())

    def _tables(self, ask: Ask, folder: RunFolder) -> Tables:
        traces = [folder.path / "traces" / f"{file_name(self._case.id)}-{file_name(side)}.json" for side in self._sides]
        traces[0].parent.mkdir(exist_ok=True)
        sides = zip(self._sides, traces, strict=True)
        traced = [ask(side, {"profiler": "operators", "trace": str(path.absolute())})["tables"] for side, path in sides]
        operators, python = (self._passes(ask, {"profiler": name}) for name in ("operators", "python"))

        def table(name: str, passes: list[list[places.Pass]]) -> list[Operator]:
            shapes = {**traced[0].get(name, {}), **traced[1].get(name, {})}
            before, after = ([each[name] for each in side] for side in passes)
            return profiles.changes(before, after, shapes)

        saved = tuple(folder.relative(path) for path in traces if path.exists())
        functions = profiles.with_renamed_joined(table("python", python))
        return Tables(table("operators", operators), table("kernels", operators), functions, saved)

    def _places(self, ask: Ask, gap_s: float) -> places.Attribution:
        base, column = self._passes(ask, {"profiler": "places", "calls": self._calls * _PLACES_TIMES})
        return places.attribute(base, column, gap_s)

    def _recorded(self, ask: Ask) -> Recorded:
        return [
            ask(side, {"profiler": "calls", "calls": max(self._calls, _PASSES)})["recorded"] for side in self._sides
        ]
