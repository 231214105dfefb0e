"""Chooses, among the places that a program keeps passing, the one that ends its step."""

from __future__ import annotations

import bisect
from typing import Mapping, Sequence

from torchmatrix.portable.messages import Passes
from torchmatrix.portable.names import COMPILED, GRAPH, LOOP, MODULE, NAMED, OPTIMIZER, TIMER

_RANKS = {NAMED: 0, OPTIMIZER: 1, LOOP: 2, MODULE: 3, COMPILED: 3, GRAPH: 3, TIMER: 4}
_IDLE_LOOP = 5  # the rank of a loop that calls no model
_OFTEN = 20  # passes that show a boundary to be the main loop's, and not an evaluation's
_STILL_ACTIVE = 0.5  # a boundary that was last passed before this share of the run belongs to a phase that is over
_ALIKE = 1.25  # counts for one pass of the loop that differ by less are the same work

Seen = Mapping[str, Passes]


def kind_of(boundary: str) -> str:
    return boundary.partition(":")[0]


def shows_a_model(seen: Seen) -> bool:
    """Return whether a process has passed more than its own timers and loops without a model."""
    return any(_rank(name, each) < _RANKS[TIMER] for name, each in list(seen.items()))


def leader(seen: Seen, goes_on: bool) -> str:
    """Return the boundary of the best kind. In a program that `goes_on`, one that has ended is not the step."""
    repeated = {name: each for name, each in seen.items() if each["count"] > 1}
    if goes_on and any(_rank(name, each) < _RANKS[TIMER] for name, each in repeated.items()):
        repeated = _active({name: each for name, each in repeated.items() if _rank(name, each) < _RANKS[TIMER]})
    best = min((_rank(name, each) for name, each in repeated.items()), default=0)
    return _once_a_cycle({name: each for name, each in repeated.items() if _rank(name, each) == best})


def common_boundary(columns: Sequence[Seen], goes_on: bool) -> str:
    """Return a boundary that divides the program's own loop alike in all columns."""
    most_seen = max(columns, key=lambda seen: max((each["count"] for each in seen.values()), default=0))
    best = leader(most_seen, goes_on)
    loops = {name: each for name, each in most_seen.items() if kind_of(name) == LOOP}
    loop = leader(loops, goes_on=True)
    if not loop or kind_of(best) not in (OPTIMIZER, LOOP):
        return best
    if kind_of(best) == OPTIMIZER:
        counts = [count for seen in columns if (count := _per_pass(seen, best, loop))]
        return loop if counts and max(counts) > _ALIKE * min(counts) else best
    calls = [name for name, each in most_seen.items() if _rank(name, each) == _RANKS[MODULE]]
    once = [name for name in calls if all(_per_pass(seen, name, best) in (1, None) for seen in columns)]
    is_alone = len(once) == 1 and all((_per_pass(most_seen, name, best) or 0) < 1 for name in set(calls) - set(once))
    return once[0] if is_alone and most_seen[once[0]]["count"] <= most_seen[best]["count"] + 1 else best


def _per_pass(seen: Seen, name: str, loop: str) -> float | None:
    """Return how often a boundary comes in a pass of a loop; None where the loop had too few passes to tell."""
    ends_s = seen[loop]["stamps_s"] if loop in seen else []
    stamps_s = seen[name]["stamps_s"] if name in seen else []
    if stamps_s and len(stamps_s) < seen[name]["count"]:
        ends_s = ends_s[: bisect.bisect(ends_s, stamps_s[-1])]
    if len(ends_s) < 2:
        return None
    return (bisect.bisect(stamps_s, ends_s[-1]) - bisect.bisect(stamps_s, ends_s[0])) / (len(ends_s) - 1)


def _once_a_cycle(alike: Seen) -> str:
    """Return the rarest of those that are passed often."""
    active = _active(alike)
    if not active:
        return ""
    most = max(each["count"] for each in active.values())
    often = [name for name, each in active.items() if each["count"] >= min(_OFTEN, most - 1)]
    fewest = min(active[name]["count"] for name in often)
    # A cycle that was cut in the middle leaves counts one apart. The last in the cycle ends it.
    return max((name for name in often if active[name]["count"] <= fewest + 1), key=lambda n: active[n]["stamps_s"][0])


def _active(seen: Seen) -> dict[str, Passes]:
    first_s = min((each["stamps_s"][0] for each in seen.values()), default=0.0)
    last_s = max((each["last_s"] for each in seen.values()), default=0.0)
    return {name: each for name, each in seen.items() if each["last_s"] >= first_s + _STILL_ACTIVE * (last_s - first_s)}


def _rank(name: str, passes: Passes) -> int:
    return _IDLE_LOOP if kind_of(name) == LOOP and not passes["calls_model"] else _RANKS[kind_of(name)]
