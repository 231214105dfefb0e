"""Times compilation in further processes."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import msgspec

from torchmatrix.model.answers import Compiles
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.compile.counts import counted
from torchmatrix.questions.late.observed import late_of

# Single processes differ by a tenth by themselves, and nobody minds a change of less than a blink.
_LARGE, _LARGE_S = 1.25, 0.25
_APART = 1.1  # between the slowest process of one column and the quickest of the other
_PROCESSES = 3
_LONG_S = 20  # a compilation this long is timed once more, and its first run counts too
_STEADY_STEPS = 3


def is_large(one_s: float, other_s: float) -> bool:
    return max(one_s, other_s) > max(_LARGE * min(one_s, other_s), min(one_s, other_s) + _LARGE_S)


def compile_once(
    lab: Lab, pair: Pair, column: str, first: Compiles, options: Mapping[str, Any], task: Task | None = None
) -> Compiles | None:
    """Run a column past the last step in which it compiled."""
    steps = first.last_step + _STEADY_STEPS if first.last_step + _STEADY_STEPS < first.steps else None
    steps = steps or (first.steps if pair.check(column).stopped else None)
    whole = (task or {}) | {"watch": (task or {}).get("watch", {}) | {"compiling": options}}
    watched = lab.watch(pair.case, column, whole, steps)
    return None if watched.error else counted(pair.case, watched.reply["watched"]["compiling"], watched.stamps_s)


def warm_run(lab: Lab, pair: Pair, column: str, first: Compiles) -> Compiles | None:
    """Return a process with filled caches. The pass through the late code was one, if it compiled the same graphs."""
    late = late_of(pair)
    side = late.short.sides[pair.sides.index(column)] if late and late.short else None
    found = msgspec.convert(side.checked.watched.get("compile"), Compiles | None) if side and not side.ended else None
    return found if found and found.graphs == first.graphs else compile_once(lab, pair, column, first, {})


def cold_times(lab: Lab, pair: Pair, first: Sequence[Compiles]) -> list[list[float]]:
    """Return each column's times from empty caches. The columns alternate, and stop once they prove alike."""
    is_long = max(each.cold_s or 0 for each in first) > _LONG_S
    times_s: list[list[float]] = [[each.cold_s or 0] if is_long else [] for each in first]
    for _ in range(1 if is_long else _PROCESSES):
        for side, known, found_s in zip(pair.sides, first, times_s, strict=True):
            found_s.append((compile_once(lab, pair, side, known, {"cold": True}) or known).cold_s or 0)
        if not is_large(*map(median, times_s)):
            break
    return times_s


def slower_by(base_s: Sequence[float], column_s: Sequence[float]) -> float | None:
    """Return the ratio of a large change that every process shows."""
    is_apart = min(column_s) > _APART * max(base_s) or min(base_s) > _APART * max(column_s)
    is_proven = is_apart and len(base_s) > 1 and is_large(median(base_s), median(column_s))
    return median(column_s) / median(base_s) if is_proven else None
