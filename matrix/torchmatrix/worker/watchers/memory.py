"""Reads memory wherever a step may have ended, from counters that the kernel and the allocators keep anyway."""

from __future__ import annotations

import array
from typing import Any

from torchmatrix.worker.column import device, memory
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

FIELDS = ("at_s", "host", "host_peak", "in_use", "allocated", "allocated_peak", "reserved_peak", "helpers")
_MOST = 4000  # readings; then every other one is dropped
_SHARE_OF_TIME = 0.1  # that reading may take
_HELPERS_S = 0.25  # between looks at other processes


class Watcher(BaseWatcher):
    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._rows = array.array("d", bytes(8 * len(FIELDS) * _MOST))  # made once, so as not to look like a leak
        self._count, self._next_s, self._every_s = 0, 0.0, 0.0
        self._start: memory.Host | None = None
        self._helpers, self._helpers_at_s = 0, -_HELPERS_S

    def begin(self) -> None:
        if self._start is None:
            memory.release_pools()
            self._start = memory.host()
        memory.reset_peaks()

    def passed(self, is_last: bool = False) -> None:
        now_s = self.around.now_s()
        if self._start is None or (now_s < self._next_s and not is_last) or device.is_capturing():
            return
        if now_s - self._helpers_at_s >= _HELPERS_S:
            self._helpers, self._helpers_at_s = memory.of_helpers(), now_s
        host, libraries = memory.host(), self.around.import_bytes()
        own = [host.own - self._start.own - libraries, host.peak - host.files - self._start.own - libraries]
        self._add([now_s, *own, host.in_use - self._start.in_use, *memory.on_device(), self._helpers])
        memory.reset_peaks()
        taken_s = self.around.now_s() - now_s
        self._next_s = now_s + (max(self._every_s, taken_s / _SHARE_OF_TIME) if self._count > _MOST // 8 else 0)

    def read(self) -> Any:
        self.passed(is_last=True)
        if self._start is None or not self._start.own:
            return None
        width = len(FIELDS)
        series = {name: self._rows[at : self._count * width : width].tolist() for at, name in enumerate(FIELDS)}
        return {**series, "mapped": memory.mapped_data(), "free": memory.free_on_host(), **memory.of_the_card()}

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
