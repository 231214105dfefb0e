"""Adds up the readings of memory of a program's processes."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

Seen = Mapping[str, Any]
_HELD = ("host", "in_use", "heap", "addresses", "proportional", "allocated")
_PEAKS = ("host_peak", "allocated_peak", "reserved_peak", "helpers")


def summed(every: Sequence[tuple[Seen, Sequence[float]]]) -> dict[str, Any]:
    """Sum the processes that were alive together, at the moments of the first one's readings.

    Each comes with its start and end. Pages that several have mapped count once.
    """
    lead = every[0][0]
    alive = {tuple(at for at, (_, (a, b)) in enumerate(every) if a <= start <= b) for _, (start, _) in every}
    groups = [group for group in alive if not any(set(group) < set(other) for other in alive)]
    covered = [_covering(seen["at_s"], lead["at_s"]) for seen, _ in every]
    found = {**lead, "processes": max(sum(every[at][0]["processes"] for at in group) for group in groups)}
    for name in (*_HELD, *_PEAKS, "segments"):
        own = [
            [max(seen[name][a:b]) if name in _PEAKS else seen[name][b - 1] for a, b in ranges]
            for (seen, _), ranges in zip(every, covered, strict=True)
        ]
        sums = []
        for group in groups:
            twice = _counted_twice([every[at][0] for at in group]) if name in ("host", "host_peak") else 0
            rows = zip(*(own[at] for at in group), strict=True)
            sums.append([max(row) if name == "segments" else sum(row) - twice for row in rows])
        found[name] = [max(row) for row in zip(*sums, strict=True)]
    return found | {"mapped": max(seen["mapped"] for seen, _ in every)}


def _covering(own_s: Sequence[float], lead_s: Sequence[float]) -> list[tuple[int, int]]:
    """Return for each of the leader's readings the range of a process's own that cover the same time."""
    ends = [bisect.bisect_right(own_s, at_s) for at_s in (-math.inf, *lead_s[:-1], math.inf)]
    return [
        (min(start, len(own_s) - 1), max(end, min(start + 1, len(own_s)))) for start, end in itertools.pairwise(ends)
    ]


def _counted_twice(group: Sequence[Seen]) -> int:
    sizes: dict[str, list[int]] = {}
    for inode, size in (each for seen in group for each in seen["shared"].items()):
        sizes.setdefault(inode, []).append(size)
    return sum(sum(each) - max(each) for each in sizes.values())
