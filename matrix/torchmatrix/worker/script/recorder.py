"""Collects what a script's timers measure, and lets columns take turns at their readings."""

from __future__ import annotations

import os
import sys
import sysconfig
import threading
from time import perf_counter
from types import FrameType
from typing import NamedTuple

from torchmatrix.messages import Region, ScriptRan, ScriptTurn
from torchmatrix.worker import device
from torchmatrix.worker.link import Link

MAX_STEPS = 2000  # kept one by one for each timer; later passes still count in its sum
_MAX_CALLERS = 4
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), sysconfig.__file__))


class Place(NamedTuple):
    file: str
    line: int
    callers: tuple[int, ...]  # the lines of the user's code that led here, innermost first


class Mark(NamedTuple):
    """One reading of a clock."""

    place: Place
    number: int
    clock_s: float
    previous_line: int  # of the reading before
    cuda_started: bool


class Recorder:
    def __init__(self, link: Link, script: str, synchronized: bool) -> None:
        self._link, self._synchronized = link, synchronized
        self._script, self._folder = script, os.path.dirname(os.path.realpath(script)) + os.sep
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._users: dict[str, bool] = {}
        self._regions: dict[tuple[Place, int], Region] = {}
        self._latest: dict[int, tuple[int, float]] = {}  # by a region's id: its last pass's first reading, and time
        self._marks: list[Mark] = []
        self._last: Mark | None = None
        self._spans: set[tuple[int, int]] = set()
        self._turn: ScriptTurn = {}
        self._turn_began = 0.0
        self.paused_s = 0.0  # spent waiting for other columns; the script's clocks leave it out
        self.may_pause = True

    def is_users(self, filename: str) -> bool:
        """Return whether a file is the script or a module beside it. A library is not, even one installed below it."""
        if filename not in self._users:
            path = os.path.realpath(filename)
            library = "-packages" + os.sep in path or filename.startswith(("<", *_LIBRARIES))
            self._users[filename] = filename == self._script or (path.startswith(self._folder) and not library)
        return self._users[filename]

    def place(self, frame: FrameType | None) -> Place | None:
        """Return where a frame is, if it is in the user's code and in the script's own process."""
        if frame is None or not self.is_users(frame.f_code.co_filename) or os.getpid() != self._pid:
            return None
        callers: list[int] = []
        outer = frame.f_back
        while outer is not None and len(callers) < _MAX_CALLERS:
            if self.is_users(outer.f_code.co_filename):
                callers.append(outer.f_lineno)
            outer = outer.f_back
        return Place(frame.f_code.co_filename, frame.f_lineno, tuple(callers))

    def mark(self, place: Place, on_device: bool = False) -> Mark:
        """Note a reading of a clock, and wait there for the next turn if this one is over.

        An event is stamped by the device when it gets there, so it needs no synchronizing.
        """
        if self._synchronized and not on_device:
            device.synchronize_if_used()
        now = perf_counter()
        last = self._last
        number, previous_line = (last.number + 1, last.place.line) if last else (1, 0)
        mark = self._last = Mark(place, number, now - self.paused_s, previous_line, device.cuda_started())
        if number <= MAX_STEPS:
            self._marks.append(mark)
        if self._turn_is_over(number, now):
            self.wait_for_turn({"readings": number})
            self.paused_s += perf_counter() - now
        return mark

    def wait_for_turn(self, reply: ScriptRan) -> None:
        self._turn = self._link.hand_over(reply)
        self._turn_began = perf_counter()

    def _turn_is_over(self, readings: int, now: float) -> bool:
        """Return whether to hand over. A turn's first column runs for a time, and the others to the same reading."""
        if "until" in self._turn:
            due = readings >= self._turn["until"]
        else:
            due = now - self._turn_began >= self._turn.get("for_s", float("inf"))
        # Other threads, such as a loader's, would get ahead or time out while this one waits.
        return bool(due) and self.may_pause and threading.get_ident() == self._thread and not _has_helpers()

    def span(self, start: Mark, end: Mark, seconds: float | None = None) -> None:
        """Count the time between two readings that the script subtracted."""
        if start.number > end.number:
            start, end = end, start
        if start.number == end.number or (start.number, end.number) in self._spans or os.getpid() != self._pid:
            return
        if len(self._spans) > MAX_STEPS:
            self._spans.clear()
        self._spans.add((start.number, end.number))
        same_file = start.place.file == end.place.file
        region = self._region(start.place, end.place.line if same_file else start.place.line)
        seconds = end.clock_s - start.clock_s if seconds is None else seconds
        last_start, last_s = self._latest.get(id(region), (0, 0.0))
        if last_start == start.number:
            # A running clock, such as `while now() - began < limit`: its last value is the one that counts.
            region["sum_s"] -= last_s
            region["count"] -= 1
            del region["steps_s"][region["count"] :]
        self._latest[id(region)] = (start.number, seconds)
        region["previous_line"] = start.previous_line
        region["starts_cuda"] = region["starts_cuda"] or end.cuda_started > start.cuda_started
        self._add(region, seconds, 1)

    def repeats(self, place: Place, seconds: float, number: int) -> None:
        """Count `number` runs of a statement by `timeit`. It chooses that number itself, so they are no sequence."""
        region = self._region(place, place.line)
        region["repeated"] = True
        self._add(region, seconds, number)

    def regions(self) -> list[Region]:
        if not self._regions:
            # The readings were used in a way that cannot be followed, as by numpy.diff: take them as they came.
            for start, end in zip(self._marks, self._marks[1:]):
                if end.place.line >= start.place.line:
                    self.span(start, end)
        return list(self._regions.values())

    def _region(self, start: Place, end_line: int) -> Region:
        key = (start, end_line)
        if key not in self._regions:
            self._regions[key] = Region(
                file=start.file,
                start_line=start.line,
                end_line=end_line,
                callers=start.callers,
                steps_s=[],
                sum_s=0.0,
                count=0,
                repeated=False,
                previous_line=0,
                starts_cuda=False,
                source="",
            )
        return self._regions[key]

    @staticmethod
    def _add(region: Region, seconds: float, number: int) -> None:
        region["sum_s"] += seconds
        region["count"] += number
        if len(region["steps_s"]) < MAX_STEPS:
            region["steps_s"].append(seconds / number)


def _has_helpers() -> bool:
    processes = sys.modules.get("multiprocessing")
    return threading.active_count() > 1 or bool(processes and processes.active_children())
