"""Joins what the watchers of a server's processes saw, as if it were one process."""

from __future__ import annotations

import bisect
from typing import Any, Sequence

from torchmatrix.worker.column import memory

_MOST = 4000  # readings; then every other one is dropped
_SUMMED = ("in_use", "allocated", "allocated_peak", "reserved_peak")


class Held:
    """What a further process's allocators have handed out, which cannot be read from outside."""

    def __init__(self) -> None:
        self.series: list[tuple[float, ...]] = []

    def note(self, now_s: float) -> None:
        if len(self.series) >= _MOST:
            del self.series[1::2]
        self.series.append((now_s, memory.host().in_use, *memory.on_device()))


def joined(processes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return `watched`, `gaps` and `sources`."""
    watched: dict[str, Any] = {}
    gaps: dict[str, dict[str, str]] = {}
    for process in processes:
        for name, seen in process["watched"].items():
            watched[name] = (
                _both(name, watched[name], seen) if watched.get(name) and seen else watched.get(name) or seen
            )
        for question, causes in process["gaps"].items():
            gaps.setdefault(question, {}).update(causes)
    for series in (each["held"] for each in processes if each["held"] and watched.get("memory")):
        _add(watched["memory"], series)
    sources = {name: digest for each in processes for name, digest in each["sources"].items()}
    return {"watched": watched, "gaps": gaps, "sources": sources}


def _both(name: str, one: Any, other: Any) -> Any:
    """Workers compile the same code, each for the requests that it happens to get, so the most stands for all."""
    return max(one, other, key=lambda each: each["graphs"]) if name == "compiling" else one + other


def _add(first: dict[str, Any], series: Sequence[Sequence[float]]) -> None:
    times_s = [row[0] for row in series]
    for at, at_s in enumerate(first["at_s"]):
        row = series[min(bisect.bisect_left(times_s, at_s), len(series) - 1)]
        for name, size in zip(_SUMMED, row[1:]):
            first[name][at] += size
