"""Turns a process's readings of memory into what it holds and its peaks, along its steps."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

_MOST_POINTS = 120
_HELD = ("host", "in_use", "heap", "addresses", "segments", "proportional", "allocated")
_PEAKS = ("host_peak", "allocated_peak", "reserved_peak", "helpers")


class Usage(Struct, kw_only=True, omit_defaults=True):
    """One run. Each point covers the steps up to its own: the least that was held, and the highest peaks."""

    steps: list[int]
    series: dict[str, list[int]]
    mapped: int = 0
    free: int = 0
    card: int = 0
    outside: int = 0
    processes: int = 1  # the most at once, with those below it
    by_process: list[tuple[int, int, int]] = []  # of several: each one's number, and its peaks on the host and the GPU

    def up_to(self, name: str, steps: float) -> list[int]:
        return self.series.get(name, [])[: max(1, bisect.bisect_right(self.steps, steps))]

    def peaks(self, steps: float) -> dict[str, int]:
        """Return the peak of each kind that the process uses."""
        host, allocated, reserved, helpers = (max(self.up_to(name, steps), default=0) for name in _PEAKS)
        return {"host": max(0, host) + helpers + self.mapped} | (
            {"allocated": allocated, "reserved": reserved} if reserved else {}
        )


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
    for name in filter(seen.get, (*_HELD, *_PEAKS)):
        ends = [
            [seen[name][at] for at in point if at + 1 == len(steps) or steps[at + 1] != steps[at]] for point in points
        ]
        values = (
            [min(each) for each in ends] if name in _HELD else [max(seen[name][at] for at in point) for point in points]
        )
        series |= {name: [round(value) for value in values]} if any(values) else {}
    sizes = {name: seen.get(name, 0) for name in ("mapped", "free", "card", "outside")}
    sizes["by_process"] = [tuple(map(round, each)) for each in seen.get("by_process", ())]
    return Usage(
        steps=[steps[point[-1]] for point in points], series=series, processes=seen.get("processes", 1), **sizes
    )
