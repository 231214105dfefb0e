"""Takes a sweep's cases from the calls that the user's own program makes."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.modes.base import LookOrder, ProfileOrder
from torchmatrix.measure.modes.registry import MODES, mode_of
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Calls
from torchmatrix.portable.messages import RecordedCall
from torchmatrix.questions import reproducer
from torchmatrix.targets.selection import select
from torchmatrix.targets.statement import statement_case

_RECORDED_STEPS = 3
_MOST_CALLS = 300  # the costliest


def record_calls(run: OpenRun, programs: Sequence[Case], columns: Sequence[Column], settings: Settings) -> None:
    """Record in the first column that can run the program, and store its calls as statements."""
    causes = []
    for column in columns:
        try:
            found = run.pool.with_workers([column], functools.partial(_recorded, programs, column))
        except CellEnded as ended:
            causes.append(f"in {column.id}, {word_failure(ended, programs[0], column, run.device.kind)[0]}")
            continue
        if found == []:
            raise InputError(f"{settings.like} makes no call of torch that can be replayed; compiled code is not seen")
        if found:
            return run.log.record(_as_cases(found, column, settings))
    if causes:
        raise TorchmatrixError(f"{settings.like} cannot be recorded: {'; '.join(causes[:2])}")
    return None


def _recorded(programs: Sequence[Case], column: Column, workers: Workers) -> list[RecordedCall]:
    found: list[RecordedCall] = []
    for case in programs:
        _, ended, timing = mode_of(case).look(LookOrder(workers, case, [column.id]))
        if timing is None:
            raise ended[column.id]
        order = ProfileOrder(workers, case, [column.id], timing, {"profiler": "calls"}, _RECORDED_STEPS, turns=1)
        found += MODES[timing.mode].profile(order)[column.id]["recorded"].values()
    return found


def _as_cases(calls: Sequence[RecordedCall], column: Column, settings: Settings) -> Calls:
    counts: dict[Case, float] = {}
    named = Counter[str]()
    for call in itertools.islice(sorted(calls, key=lambda each: -each["seconds"]), _MOST_CALLS):
        call["settings"].pop("get_num_threads", None)  # the sweep has its own
        code = reproducer.snippet(call, call, column, column)
        name = f"{call['operator']}[{call['inputs']}{', with backward' * bool(call['backward'])}]"
        named[name] += 1
        statement = "; ".join(line.strip() for line in code.statement).replace(":; ", ": ")
        case = statement_case(name + f" #{named[name]}" * (named[name] > 1), "; ".join(code.set_up), statement)
        counts[replace(case, function=call["operator"], file="", source="", random=True)] = call["count"]
    chosen = select(list(counts), settings.select, settings.tags)
    return Calls(tuple(chosen), tuple(counts[case] for case in chosen))
