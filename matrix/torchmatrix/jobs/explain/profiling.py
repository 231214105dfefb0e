"""Profiles a case in two columns. Profiles run in processes of their own, after all timing."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from torchmatrix.analysis import profiles
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.pool import ColumnPool
from torchmatrix.measure.workers.children import shuffled
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.messages import Task
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Operator
from torchmatrix.store.folder import RunFolder, file_name

_PASSES = 3
_PROFILED_S = 0.05  # of calls in each pass
_MOST_CALLS = 30  # reading a profile back is slow
_Pass = dict[str, profiles.Table]


class Tables(NamedTuple):
    operators: list[Operator]
    kernels: list[Operator]
    python: list[Operator]
    traces: tuple[str, ...]


def profile(
    pool: ColumnPool, log: OpenLog, folder: RunFolder, case: Case, columns: Sequence[Column], call_s: float
) -> Tables:
    """Return what changed from the first column to the second. The tables are empty if that cannot be had."""
    sides, mode = [column.id for column in columns], mode_of(case, log.timings)
    calls = max(1, min(_MOST_CALLS, round(_PROFILED_S / call_s)))
    traces = {side: folder.path / "traces" / f"{file_name(case.id)}-{file_name(side)}.json" for side in sides}
    traces[sides[0]].parent.mkdir(exist_ok=True)

    def passes(workers: Workers) -> tuple[dict[str, list[_Pass]], list[_Pass]]:
        def one(side: str, options: Task) -> _Pass:
            return dict(mode.profile(workers, case, side, {**options, "calls": calls}, log.timings[case.id])["tables"])

        traced = [one(side, {"profiler": "operators", "trace": str(traces[side].absolute())}) for side in sides]
        found: dict[str, list[_Pass]] = {side: [] for side in sides}
        for side in (side for _ in range(_PASSES) for side in shuffled(sides)):
            found[side].append(one(side, {"profiler": "operators"}) | one(side, {"profiler": "python"}))
        return found, traced

    try:
        profiled = pool.with_workers(columns, passes)
    except CellEnded as ended:
        log.notice(f"{case.id} could not be profiled: {ended.message}")
        profiled = None
    if profiled is None:
        with contextlib.suppress(OSError):
            traces[sides[0]].parent.rmdir()
        return Tables([], [], [], ())
    found, traced = profiled

    def table(name: str) -> list[Operator]:
        shapes = {**traced[0].get(name, {}), **traced[1].get(name, {})}
        before, after = ([reply[name] for reply in found[side]] for side in sides)
        return profiles.changes(before, after, shapes)

    saved = tuple(folder.relative(path) for path in traces.values() if path.exists())
    return Tables(table("operators"), table("kernels"), table("python"), saved)
