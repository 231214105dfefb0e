"""Profiles a case in two columns that take turns. Profiles run in processes of their own, after all timing."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from torchmatrix.analysis.pair import Pair
from torchmatrix.analysis.paired import Paired, is_operator, paired_tables
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.modes.base import ProfileOrder
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.portable.messages import RecordedCall, Tables
from torchmatrix.store.folder import file_name

_PROFILED_S = 0.02  # of calls in each turn
_MOST_CALLS = 10  # reading a profile back is slow
_TURNS = 12  # in one pair of processes
_ENOUGH_TURNS, _MOST_PASSES, _FEWEST_PAIRS = 24, 6, 3
_ENOUGH_S, _LONGEST_S = 10, 30  # for one profiler, where it shows a change and where it shows none yet
WHAT = {
    "places": "the profile by module and line",
    "operators": "the profile by operator",
    "calls": "the recording of its calls",
    "python": "the profile by Python function",
}


class Profiled(msgspec.Struct, kw_only=True):
    """What is stored of one profiler, or of several together."""

    tables: dict[str, Paired] = {}
    recorded: list[dict[str, RecordedCall]] = []  # for each column
    operators: list[str] = []  # all that were called, also those too small for the table
    traces: list[str] = []
    untried: list[str] = []


class Profiler:
    def __init__(self, run: OpenRun, pair: Pair, call_s: float) -> None:
        self._run, self._pair, self._case, self._sides = run, pair, pair.case, pair.sides
        self._mode = mode_of(pair.case, run.log.timings)
        self._calls = max(1, min(_MOST_CALLS, round(_PROFILED_S / call_s)))
        self._failures: dict[str, str] = {}
        self._is_placed = False  # a module or line stands out, so that the other profiles only add detail

    def profiled(self, profilers: Sequence[str]) -> Profiled:
        """Return what these profilers show. Each is stored when it is finished, and then never run again."""

        def stored(name: str) -> Profiled | None:
            found = self._run.log.observed.get((f"profile {name}", *self._pair.key))
            return found and msgspec.convert(found, Profiled)

        if missing := [name for name in profilers if stored(name) is None]:
            self._run.pool.with_workers(self._run.measurer.columns(self._pair), partial(self._profile_each, missing))
        whole = Profiled()
        for name in profilers:
            found = stored(name) or Profiled(untried=[f"{WHAT[name]} ({self._failures.get(name, 'the budget ended')})"])
            whole.tables |= found.tables
            whole.recorded, whole.traces = whole.recorded or found.recorded, whole.traces + found.traces
            whole.operators += found.operators
            whole.untried += found.untried
        return whole

    def _profile_each(self, profilers: Sequence[str], workers: Workers) -> None:
        for name in profilers:
            try:
                self._run.log.observe(f"profile {name}", self._pair, self._profile(name, workers))
            except CellEnded as ended:
                self._failures[name] = f"it failed: {ended.message}"

    def _profile(self, name: str, workers: Workers) -> Profiled:
        folder, began = self._run.folder, time.monotonic()
        traced = self._sides if name == "operators" else ()
        paths = {side: folder.trace(f"{file_name(self._case.id)}-{file_name(side)}.json") for side in traced}
        timing = self._run.log.timings[self._case.id]
        order = ProfileOrder(workers, self._case, self._sides, timing, {"profiler": name}, self._calls, _TURNS)
        turns: list[list[Tables]] = [[], []]
        recorded: list[dict[str, RecordedCall]] = [{}, {}]
        for number in range(_MOST_PASSES):
            found = self._mode.profile(order._replace(traces={} if number else {s: str(p) for s, p in paths.items()}))
            count = min(len(found[side]["turns"]) for side in self._sides)
            for at, side in enumerate(self._sides):
                turns[at] += found[side]["turns"][:count]
                recorded[at] = found[side].get("recorded", {}) | recorded[at]
            tables, taken_s = paired_tables(*turns), time.monotonic() - began
            is_clear = _is_clear(tables) or (self._is_placed and taken_s > _ENOUGH_S)
            is_enough = name == "calls" or taken_s > (_ENOUGH_S if is_clear else _LONGEST_S)
            if len(turns[0]) >= (_FEWEST_PAIRS if is_enough else _ENOUGH_TURNS * (2 - is_clear)):
                break
        self._is_placed |= name == "places" and is_clear
        kept = [row.name for row in tables["calls"].rows] if "calls" in tables else []
        return Profiled(
            tables=tables,
            recorded=[{key: side[key] for key in kept if key in side} for side in recorded] if kept else [],
            operators=sorted(
                {key for side in turns for turn in side for key in turn.get("operators", ()) if is_operator(key)}
            ),
            traces=[
                folder.relative(each)
                for path in paths.values()
                for each in (path, path.with_suffix(".json.gz"))
                if each.exists()
            ],
        )


def _is_clear(tables: Mapping[str, Paired]) -> bool:
    """Return whether the largest change in the profiles is beyond their spread."""
    rows = [row for table in tables.values() for row in table.rows]
    return not rows or max(rows, key=lambda row: abs(row.delta_s)).is_supported
