"""Plays a sweep's rounds, many statements to a process. A crash or a hang costs the one that was running."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

import msgspec

from torchmatrix.analysis import series
from torchmatrix.analysis.outputs import first_change
from torchmatrix.analysis.sweep.suspects import Wanted
from torchmatrix.measure.workers.children import Children, shuffled
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import lacks_memory
from torchmatrix.model.cases import Case
from torchmatrix.model.outputs import OutputChange
from torchmatrix.model.records import Leaf, Swept
from torchmatrix.portable.messages import Loaded, LoadTurn, Ready, Timed
from torchmatrix.privacy import scrub
from torchmatrix.stats.pace import BURST_S

_IN_ONE_PROCESS = 200  # which bounds what caches and a fragmented heap can grow to
_BURSTS = 5
_FEWEST_BURSTS = 3
_ENOUGH_S = 0.02  # of the slowest column's calls, after the fewest bursts
_LONG_CALL_S = 0.1  # one such call is long enough to average out the machine's short disturbances
_PROCESS = Case(id="sweep", file="")  # names the log, and puts the process under the user's time limits


class _Side(NamedTuple):
    seconds: list[float]
    loaded: Loaded
    crash: str = ""


# The rounds of one case in one stage, which all its columns play together.
Turn = Sequence[Wanted]


class BatchPlayer:
    def __init__(self, workers: Workers, apart: bool, record: Callable[[Swept], None]) -> None:
        self._workers, self._apart, self._record = workers, apart, record

    def play(self, turns: Sequence[Turn]) -> None:
        """Play these in shared processes. Neighbours stay together, since they pay for the same lazy imports."""
        crowded: list[Turn] = []
        for start in range(0, len(turns), _IN_ONE_PROCESS):
            batch = shuffled(turns[start : start + _IN_ONE_PROCESS])
            columns = list(dict.fromkeys(column for turn in batch for column in _columns(turn)))
            # Where columns cannot be alive together, each goes through the whole batch by itself.
            passes = [list(self._timed(batch, [one])) for one in shuffled(columns)] if self._apart else []
            outcomes = zip(*passes, strict=True) if passes else ((each,) for each in self._timed(batch, columns))
            for turn, parts in zip(batch, outcomes, strict=True):
                sides = {column: side for part, _ in parts for column, side in part.items()}
                if not self._apart and any(
                    lacks_memory(each.crash or each.loaded.get("raised", "")) for each in sides.values()
                ):
                    crowded.append(turn)
                    continue
                for wanted in turn:
                    self._record(self._round(wanted, sides, sum(wall_s for _, wall_s in parts) / len(turn)))
        for turn in crowded:  # another column, or an earlier case, may have taken the room
            BatchPlayer(self._workers, True, self._record).play([turn])

    def _timed(self, batch: Sequence[Turn], columns: Sequence[str]) -> Iterator[tuple[dict[str, _Side], float]]:
        waiting, began = deque(batch), time.monotonic()
        while waiting:
            with self._workers.children(columns, {"do": "sweep"}, _PROCESS) as children:
                children.start(Ready)
                while waiting:
                    yield _time(children, waiting.popleft(), columns), time.monotonic() - began
                    began = time.monotonic()
                    if children.ended:
                        break

    def _round(self, wanted: Wanted, sides: dict[str, _Side], wall_s: float) -> Swept:
        base, column = sides[wanted.base], sides[wanted.column]
        errors = [scrub(error) if (error := one.crash or one.loaded.get("raised")) else "" for one in (base, column)]
        times_s = [] if any(errors) else list(zip(base.seconds, column.seconds, strict=False))
        shapes = [[leaf["shape"] for leaf in one.loaded.get("leaves", ())] for one in (base, column)]
        return Swept(
            stage=wanted.stage,
            case=wanted.case.id,
            base=wanted.base,
            column=wanted.column,
            parents=self._workers.id,
            base_s=float(f"{max(median(base.seconds), 1e-9):.4g}") if times_s else 0.0,
            change=round(series.typical_change(times_s), 4) if times_s else 0.0,
            base_error=errors[0],
            error=errors[1],
            crashed=bool(base.crash or column.crash),
            difference=_difference(base.loaded, column.loaded),
            unlike=bool(shapes[0] and shapes[1] and shapes[0] != shapes[1]),
            wall_s=round(wall_s, 4),
            among=wanted.among,
        )


def _columns(turn: Turn) -> list[str]:
    return list(dict.fromkeys(column for wanted in turn for column in wanted.pair))


def _time(children: Children, turn: Turn, alive: Sequence[str]) -> dict[str, _Side]:
    case, columns = turn[0].case, [column for column in _columns(turn) if column in alive]
    load: LoadTurn = {"code": case.args, "check": any(wanted.check for wanted in turn) and not case.random}
    children.restart_clocks()
    loaded = children.at_once({column: load for column in columns if column in children.columns}, Loaded)
    seconds: dict[str, list[float]] = {column: [] for column in columns}
    for done in range(1, _BURSTS + 1):
        running = [column for column in children.columns if column in loaded and "raised" not in loaded[column]]
        for column, reply in children.each({"burst_s": BURST_S}, Timed, running).items() if running else ():
            seconds[column].append(reply["seconds"])
        spent_s = max(map(sum, seconds.values()), default=0)
        if spent_s > (_ENOUGH_S if done >= _FEWEST_BURSTS else done * _LONG_CALL_S):
            break
    ended = {column: each.message for column, each in children.ended.items()}
    return {column: _Side(seconds[column], loaded.get(column, {}), ended.get(column, "")) for column in columns}


def _difference(base: Loaded, column: Loaded) -> OutputChange | None:
    if "leaves" not in base or "leaves" not in column:
        return None
    return first_change(*(msgspec.convert(each["leaves"], list[Leaf]) for each in (base, column)))
