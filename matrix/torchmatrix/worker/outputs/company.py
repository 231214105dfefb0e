"""Tells whether a program has started a thread or a process, after which its output may come in any order."""

from __future__ import annotations

from torchmatrix.worker import events


class Company:
    def __init__(self) -> None:
        self.is_alone = True
        for source in (events.THREAD_START, events.PROCESS_START, events.PROGRAM_START):
            source.subscribe(self._on_start, needed_by=())

    def _on_start(self, _: events.Call) -> events.Listening:
        self.is_alone = False
        yield
