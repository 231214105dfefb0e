"""Reads memory wherever a step may have ended, from counters that the kernel and the allocators keep anyway."""

from __future__ import annotations

import array
import bisect
import os
from typing import Any

from torchmatrix.worker.column import device, memory, outside
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

FIELDS = (
    *("at_s", "host", "host_peak", "in_use", "heap", "addresses", "segments"),
    *("allocated", "allocated_peak", "reserved_peak", "helpers"),
)
_MOST = 4000  # readings; then every other one is dropped
_SHARE_OF_TIME = 0.1  # that reading may take
# Other processes are slow to read. That is done after so long, or once there are so many times as many readings.
_BELOW_S, _BELOW_RATIO = 0.25, 1.1


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._rows = array.array("d", bytes(8 * len(FIELDS) * _MOST))  # made once, so as not to look like a leak
        self._start: memory.Host | None = None
        self._forget()
        outside.note_forks()

    def forked(self) -> None:
        self._forget()
        self._start, self._inherited_libraries = memory.host(), self.around.import_bytes()
        memory.reset_peaks(on_device=False)

    def _forget(self) -> None:
        self._count, self._next_s, self._every_s, self._inherited_libraries = 0, 0.0, 0.0, 0
        self._shared, self._is_apart = outside.SharedPages(), False
        self._counted: set[str] = set()  # the processes below
        self._earlier_peak = 0  # since the last reading
        self._segments = outside.Segments()
        self._below, self._most_below, self._below_due = outside.Below(), 0, (0.0, 0.0)
        self._proportional: list[tuple[float, int]] = []  # of the processes below, with the time

    def _libraries(self) -> int:
        return self.around.import_bytes() - self._inherited_libraries

    def begin(self) -> None:
        if self._start is None:
            memory.release_pools()
            self._start = memory.host()
        memory.reset_peaks()

    def loading(self) -> None:
        """Settle the peak so far. What is loaded after a peak must not be taken off it."""
        if self._start is not None:
            self._earlier_peak = self._peak(memory.host(), self._start)
            memory.reset_peaks(on_device=False)

    def passed(self, is_last: bool = False) -> None:
        now_s, start = self.around.now_s(), self._start
        if start is None or (now_s < self._next_s and not is_last) or device.is_capturing():
            return
        host, libraries = memory.host(), self._libraries()
        if now_s >= self._below_due[0] or self._count >= self._below_due[1]:
            self._read_below(now_s, start.own + libraries)
        if (program := self.around.program) and program.turns.has_others:
            self._shared.read()
            if not self._is_apart and program.computes:
                self._is_apart = True
                outside.read_apart()
        own = [host.own - start.own - libraries, self._peak(host, start), host.in_use - start.in_use]
        taken = [host.heap - start.heap, host.addresses - start.addresses, self._segments.size_bytes()]
        self._add([now_s, *own, *taken, *memory.on_device(), self._below.peak])
        self._earlier_peak = 0
        memory.reset_peaks()
        taken_s = self.around.now_s() - now_s
        self._next_s = now_s + (max(self._every_s, taken_s / _SHARE_OF_TIME) if self._count > _MOST // 8 else 0)

    def read(self) -> Any:
        self.passed(is_last=True)
        self._drop_those_apart()
        if self._start is None or not self._start.own:
            return None
        width = len(FIELDS)
        series = {name: self._rows[at : self._count * width : width].tolist() for at, name in enumerate(FIELDS)}
        known = list({bisect.bisect_left(series["at_s"], at_s): size for at_s, size in self._proportional}.items())
        series["proportional"] = [_between(known, at) for at in range(self._count)]
        sizes = {"mapped": memory.mapped_data(), "free": memory.free_on_host(), **memory.of_the_card()}
        among_others = {"shared": self._shared.by_inode, "pid": str(os.getpid()), "counted": sorted(self._counted)}
        return {**series, **sizes, **among_others, "processes": 1 + self._most_below}

    def _peak(self, host: memory.Host, start: memory.Host) -> int:
        return max(self._earlier_peak, host.peak - host.files - start.own - self._libraries())

    def _read_below(self, now_s: float, libraries: int) -> None:
        self._drop_those_apart()
        self._below = outside.below(libraries)
        self._counted.update(self._below.pids)
        self._most_below = max(self._most_below, self._below.processes)
        if self._below.processes:
            self._proportional.append((now_s, self._below.proportional))
        wait_s = max(_BELOW_S, (self.around.now_s() - now_s) / _SHARE_OF_TIME)
        self._below_due = now_s + wait_s, self._count * _BELOW_RATIO + 1

    def _drop_those_apart(self) -> None:
        """Forget the processes below, if one of them has since begun to compute and so reads itself."""
        if self._counted and not self._counted.isdisjoint(outside.apart()):
            self._counted, self._proportional, self._most_below, self._below = set(), [], 0, outside.Below()
            for row in range(self._count):
                self._rows[row * len(FIELDS) + FIELDS.index("helpers")] = 0

    def _add(self, row: list[float]) -> None:
        width = len(FIELDS)
        if self._count == _MOST:
            for index in range(_MOST // 2):
                first, second = (self._rows[at * width : (at + 1) * width] for at in (2 * index, 2 * index + 1))
                joined = [max(a, b) if name.endswith("peak") else b for name, a, b in zip(FIELDS, first, second)]
                self._rows[index * width : (index + 1) * width] = array.array("d", joined)
            self._count, self._every_s = _MOST // 2, 2 * row[0] / _MOST
        self._rows[self._count * width : (self._count + 1) * width] = array.array("d", row)
        self._count += 1


def _between(known: list[tuple[int, int]], at: int) -> float:
    """Return the value on the line through the nearest two that are known."""
    if len(known) < 2 or at <= known[0][0]:
        return known[0][1] if known else 0
    after = min(bisect.bisect_left(known, (at,)), len(known) - 1)
    (start, first), (end, second) = known[after - 1 : after + 1]
    return first + (second - first) * (min(at, end * _BELOW_RATIO + 1) - start) / (end - start)
