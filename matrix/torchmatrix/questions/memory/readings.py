"""Turns a process's readings of memory into its peaks and its growth, along its steps."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

_MOST_POINTS = 120
_HELD, _PEAKS = ("host", "in_use", "allocated"), ("host_peak", "allocated_peak", "reserved_peak", "helpers")
_FEWEST_STEPS = 16  # to tell growth from warm-up
_LEAST_BYTES_A_STEP = 4 << 10  # a list of losses grows by less, and so do our own notes
_LEAST_BYTES = 2 << 20
_STEADY = 0.85  # of the quickest stretch: the slowest of a leak grows at least so fast


class Usage(Struct, kw_only=True, omit_defaults=True):
    """One process. Each point covers the steps up to its own: the least that was held, and the highest peaks."""

    steps: list[int]
    series: dict[str, list[int]]
    mapped: int = 0
    free: int = 0
    card: int = 0
    outside: int = 0
    processes: int = 1  # the most at once, with those below it

    def up_to(self, name: str, steps: float) -> list[int]:
        return self.series.get(name, [])[: max(1, bisect.bisect_right(self.steps, steps))]

    def peaks(self, steps: float) -> dict[str, int]:
        """Return the peak of each kind that the process uses."""
        host, allocated, reserved, helpers = (max(self.up_to(name, steps), default=0) for name in _PEAKS)
        return {"host": max(0, host) + helpers + self.mapped} | (
            {"allocated": allocated, "reserved": reserved} if reserved else {}
        )


class Growth(NamedTuple):
    kind: str  # host or allocated
    bytes_a_step: int  # in the later steps
    steps: int
    is_leak: bool
    is_known: bool = True  # there were enough steps


def usage(seen: Mapping[str, Any] | None, stamps_s: Sequence[float]) -> Usage | None:
    if not seen or not seen["at_s"]:
        return None
    # A reading covers the time since the one before, and the first after a step's end is taken at once.
    steps = [bisect.bisect_right(stamps_s, at_s) + 1 for at_s in (-math.inf, *seen["at_s"][:-1])]
    stride = math.ceil(steps[-1] / _MOST_POINTS)
    points = [
        list(group) for _, group in itertools.groupby(range(len(steps)), lambda at: math.ceil((steps[at] - 1) / stride))
    ]
    series: dict[str, list[int]] = {}
    for name in (*_HELD, *_PEAKS):
        ends = [
            [seen[name][at] for at in point if at + 1 == len(steps) or steps[at + 1] != steps[at]] for point in points
        ]
        values = (
            [min(each) for each in ends] if name in _HELD else [max(seen[name][at] for at in point) for point in points]
        )
        series |= {name: [round(value) for value in values]} if any(values) else {}
    sizes = {name: seen.get(name, 0) for name in ("mapped", "free", "card", "outside")}
    return Usage(steps=[steps[point[-1]] for point in points], series=series, **sizes)


def growth(found: Usage, steps: int) -> Growth:
    """Return the growth that matters most: a leak before any other, and then the device's."""
    kinds = (("allocated", "allocated"), ("host", "in_use"))
    both = [_growth(kind, found.steps, found.up_to(name, steps)) for kind, name in kinds]
    return max(both, key=lambda each: (each.is_leak, each.bytes_a_step, each.is_known))


def _growth(kind: str, steps: Sequence[int], held: Sequence[int]) -> Growth:
    """Follow the least that is held in each fifth of the steps. The first fifth is warm-up.

    Only what the allocators have handed out counts, and not their pools. A cache slows down, and a leak does not.
    """
    count = len(held)
    if count < 10 or steps[count - 1] < _FEWEST_STEPS:
        return Growth(kind, 0, steps[count - 1] if count else 0, False, False)
    fifths = [range(count * at // 5, count * (at + 1) // 5) for at in range(1, 5)]
    lows = [(steps[each[0]], min(held[at] for at in each)) for each in fifths]
    lows += [(steps[count - 2], min(held[-2:]))] if steps[count - 2] > lows[-1][0] else []
    slopes = [(high - low) / (end - start) for (start, low), (end, high) in itertools.pairwise(lows)]
    (start, low), (end, high) = lows[0], lows[-1]
    rate = (high - low) / (end - start)
    is_large = rate >= _LEAST_BYTES_A_STEP and high - low >= _LEAST_BYTES
    is_steady = min(slopes) > 0 and min(slopes[-2:]) >= _STEADY * max(slopes[:2])
    return Growth(kind, max(0, round(rate)) if is_large else 0, steps[count - 1], is_large and is_steady)
