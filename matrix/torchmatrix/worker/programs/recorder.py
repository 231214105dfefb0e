"""Collects what a script's own timers measure."""

from __future__ import annotations

import itertools
import os
import threading
from types import FrameType
from typing import Callable, Mapping, NamedTuple

from torchmatrix.portable.messages import Region
from torchmatrix.portable.names import TIMER
from torchmatrix.worker.column import device
from torchmatrix.worker.process import project
from torchmatrix.worker.process.failures import is_library, outwards
from torchmatrix.worker.programs import labels
from torchmatrix.worker.programs.rewriting import Loop
from torchmatrix.worker.programs.turns import Turns

MAX_STEPS = 2000  # kept one by one for each timer; later passes still count in its sum
_MAX_CALLERS = 4


class Place(NamedTuple):
    file: str
    line: int
    callers: tuple[int, ...]  # the lines of the user's code that led here, innermost first


class Mark(NamedTuple):
    """One reading of a clock."""

    place: Place
    number: int
    clock_s: float  # without the time that noting the readings has taken
    previous_line: int  # of the reading before
    cuda_started: bool


class Recorder:
    def __init__(self, turns: Turns, script: str, loops: Mapping[str, list[Loop]], synchronized: bool) -> None:
        self.turns, self._loops, self._synchronized = turns, loops, synchronized
        self._script, self._thread = script, threading.get_ident()
        self.folders = (os.path.join(os.path.dirname(os.path.realpath(script)), ""), *project.folders())
        self._users: dict[str, bool] = {}
        self._regions: dict[tuple[Place, int], dict[str, Region]] = {}  # by label; "" has all passes
        self._latest: dict[int, tuple[int, float]] = {}  # by a region's id: its last pass's first reading, and time
        self._polls: dict[tuple[int, int], tuple[float, int]] = {}  # by frame and line: the first poll, and how many
        self._marks: list[Mark] = []
        self._last: Mark | None = None
        self._noting_s = 0.0
        self._spans: set[tuple[int, int]] = set()
        self.left_at: set[int] = set()  # the lines at which the script gave up a loop, a function or itself
        self.takes_turns = True  # at readings
        self.note_boundary: Callable[[str], None] | None = None

    def forked(self) -> None:
        self._thread, self._regions, self._latest, self._marks = threading.get_ident(), {}, {}, []
        self.left_at.clear()

    def add_folder(self, folder: str) -> None:
        self.folders += (os.path.join(folder, ""),)
        self._users.clear()

    def is_users(self, filename: str) -> bool:
        """Return whether a file is the script, a module beside it or the project's. A library never is."""
        if filename not in self._users:
            beside = os.path.realpath(filename).startswith(self.folders) and not is_library(filename)
            self._users[filename] = filename == self._script or beside
        return self._users[filename]

    def place(self, frame: FrameType | None) -> Place | None:
        """Return where a frame is, if it is in the user's code and in the script's own process."""
        if frame is None or not self.is_users(frame.f_code.co_filename) or not self.turns.is_own_process:
            return None
        callers = (line for _, file, line in outwards(frame.f_back) if self.is_users(file))
        return Place(frame.f_code.co_filename, frame.f_lineno, tuple(itertools.islice(callers, _MAX_CALLERS)))

    def mark(self, place: Place, on_device: bool = False, own_clock: bool = False) -> Mark:
        """Note a reading of a clock, and wait there for the next turn if this one is over.

        An event is stamped by the device when it gets there, so it needs no synchronizing.
        A reading that the script takes itself, with its `own_clock`, may be the boundary of its steps.
        """
        last, now_s = self._last, self.turns.now_s()
        if self._synchronized and not on_device and device.is_used():  # asking costs more in some releases
            self.leave_out(now_s)
            device.synchronize_if_used()
            now_s = self.turns.now_s()
        number, previous_line = (last.number + 1, last.place.line) if last else (1, 0)
        mark = self._last = Mark(place, number, now_s - self._noting_s, previous_line, device.cuda_started())
        if number <= MAX_STEPS:
            self._marks.append(mark)
        if own_clock and self.note_boundary:
            self.note_boundary(f"{TIMER}:line {place.line} of {os.path.basename(place.file)}")
        if self.takes_turns and threading.get_ident() == self._thread and self.turns.tick(is_step=False):
            self.turns.wait()
        self.leave_out(now_s)
        return mark

    def leave_out(self, since_s: float) -> None:
        """Keep our own work since a moment out of the script's timers."""
        self._noting_s += self.turns.now_s() - since_s

    def span(self, start: Mark, end: Mark, seconds: float | None = None, frame: FrameType | None = None) -> None:
        """Count the time between two readings that the script subtracted, in this frame."""
        if start.number > end.number:
            start, end = end, start
        if start.number == end.number or (start.number, end.number) in self._spans or not self.turns.is_own_process:
            return
        if len(self._spans) > MAX_STEPS:
            self._spans.clear()
        self._spans.add((start.number, end.number))
        same_file = start.place.file == end.place.file
        seconds = end.clock_s - start.clock_s if seconds is None else seconds
        for region in self._regions_at(start.place, end.place.line if same_file else start.place.line, frame):
            last_start, last_s = self._latest.get(id(region), (0, 0.0))
            if last_start == start.number:
                # A running clock, as in a progress report: its last value is the one that counts.
                region["sum_s"] -= last_s
                region["count"] -= 1
                del region["steps_s"][region["count"] :]
            self._latest[id(region)] = (start.number, seconds)
            region["previous_line"] = start.previous_line
            region["starts_cuda"] = region["starts_cuda"] or end.cuda_started > start.cuda_started
            _add(region, seconds, 1)

    def repeats(self, place: Place, end_line: int, seconds: float, number: int, frame: FrameType | None) -> None:
        """Count `number` passes whose number follows from their speed, as with `timeit`. They are no sequence."""
        for region in self._regions_at(place, end_line, frame):
            region["repeated"] = True
            _add(region, seconds, number)

    def poll(self, frame: FrameType, first_line: int, last_line: int, is_up: bool) -> None:
        """Count a pass of a loop that runs until a deadline. Its length is fixed, so its rate is what is timed."""
        key, now_s = (id(frame), frame.f_lineno), self.turns.now_s()
        began_s, passes = self._polls.pop(key, (now_s, 0))
        if not is_up:
            self._polls[key] = (began_s, passes + 1)
        elif passes and (place := self.place(frame)):
            self.repeats(place._replace(line=first_line), last_line, now_s - began_s, passes, frame)

    def regions(self) -> list[Region]:
        if not self._regions:
            # The readings were used in a way that cannot be followed, as by numpy.diff: take them as they came.
            for start, end in zip(self._marks, self._marks[1:]):
                if end.place.line >= start.place.line:
                    self.span(start, end)
        found: list[Region] = []
        for by_label in self._regions.values():
            found += by_label.values() if labels.tell_apart(by_label.keys() - {""}) else [by_label[""]]
        return found

    def _regions_at(self, start: Place, end_line: int, frame: FrameType | None) -> list[Region]:
        by_label = self._regions.setdefault((start, end_line), {})
        is_full = len(by_label) > labels.MOST_LABELS + 1
        label = "" if is_full else labels.label(frame, self._loops, (start.line, *start.callers))
        for each in dict.fromkeys(("", label)):
            if each not in by_label:
                by_label[each] = _new_region(start, end_line, each)
        return [by_label[each] for each in {"", label}]


def _new_region(start: Place, end_line: int, label: str) -> Region:
    return Region(
        file=project.in_working_tree(start.file),
        start_line=start.line,
        end_line=end_line,
        callers=start.callers,
        label=label,
        steps_s=[],
        sum_s=0.0,
        count=0,
        repeated=False,
        previous_line=0,
        starts_cuda=False,
        source="",
    )


def _add(region: Region, seconds: float, number: int) -> None:
    region["sum_s"] += seconds
    region["count"] += number
    if len(region["steps_s"]) < MAX_STEPS:
        region["steps_s"].append(seconds / number)
