"""Keeps what a program prints, by whatever way, with the user's line that led to it."""

from __future__ import annotations

import collections
import functools
import hashlib
import os
import re
import sys
from types import FrameType
from typing import Callable, Mapping, NamedTuple

from torchmatrix.portable.messages import Line, ScriptRan
from torchmatrix.worker import events
from torchmatrix.worker.outputs.company import Company
from torchmatrix.worker.outputs.descriptors import Descriptors
from torchmatrix.worker.outputs.surroundings import Descriptions, masker
from torchmatrix.worker.outputs.templates import Templates, without_machine
from torchmatrix.worker.process.failures import is_library, is_ours, outwards

_KEPT_LINES, _LONGEST_LINE = 150, 400  # from each end, of a first run, whose lines are stored
_MOST_LINES, _MOST_CHARACTERS = 50_000, 8 << 20  # of a process that is compared
_NOT_FINITE = re.compile(r"\b(nan|inf)\b", re.I)
_STYLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x08\x00]")
_BAR = re.compile(r"[-=>#.*_ \u2500-\u259f]{4,}(?!\d)")
_TQDMS_BAR = re.compile(r"\d%\||\[\d+:\d\d.*(?:/s|s/)")
# A warning as Python or torch's C++ and logging write it. The question `failure` has those.
_WARNING = re.compile(r"^\S+:\d+: \w*Warning: |^(?:\[rank\d+\]:\s*)?\[?[WIEV](?:\d{4} | \S+:\d+\])")
_COLLECTIVES = re.compile(
    r"^\[Gloo\] |^NCCL version |\bNCCL (?:INFO|WARN) "
)  # what their libraries say as they connect
_CARRIERS = ("logging", "pprint", "contextlib", "codecs", "colorama", "json", "csv", "loguru")
_SILENT = ("torch", "warnings", "_py_warnings", "traceback", "importlib")
_PRINTS_ITS_ARGUMENT = re.compile(r"p?print\w*|write|s?echo|log|debug|info|warning|error|set_(postfix|description)\w*")


class _Origin(NamedTuple):
    file: str = ""
    line: int = 0
    is_foreign: bool = False  # the words are a library's


class Printed:
    """With `is_whole`, all lines are kept, and those too that do not pass through Python's two streams.

    What a process prints before it has joined, or without ever importing torch, is caught by the one that started it.
    """

    def __init__(
        self,
        machine_lines: Mapping[str, Mapping[int, Templates]],
        now_s: Callable[[], float],
        is_whole: bool,
        is_first: bool = True,
    ) -> None:
        self._machine_lines, self._now_s = machine_lines, now_s
        self._company, self._descriptions, self._is_whole = Company(), Descriptions(), is_whole
        self._begin(os.getpid() if is_first else 0)
        self._descriptors = Descriptors(is_first) if is_whole and is_first else None
        for number, source in ((1, events.PRINT), (2, events.PRINT_TO_STDERR)):
            source.subscribe(functools.partial(self._on_print, number), needed_by=["result"])
        events.BAR_LABELLED.subscribe(self._on_label, needed_by=["result"])

    def join(self) -> None:
        """Begin anew in a process that the program has started."""
        self._begin(os.getpid())
        self._descriptors, self._company.is_alone = Descriptors(is_first=False) if self._is_whole else None, False

    def _begin(self, pid: int) -> None:
        self._pid = pid
        self._open: dict[tuple[int, int], tuple[str, _Origin]] = {}  # each unfinished line, by descriptor and thread
        self._first: list[Line] = []
        self._last: collections.deque[Line] = collections.deque(maxlen=_KEPT_LINES)
        self._not_finite: list[Line] = []  # the first with a NaN or an infinity, wherever it comes
        self._room, self._unkept, self._unkept_sum = _MOST_CHARACTERS, 0, 0

    def read(self, is_stopped: bool) -> ScriptRan:
        """Return the lines, without what names the release or the machine.

        Other processes of a program that `is_stopped` have got more or less far, so a line that they lack is no change.
        """
        for (number, thread), (_, origin) in list(self._open.items()):
            self._take(number, thread, "\n", origin)
        for number, text in self._descriptors.close() if self._descriptors else ():
            ended = text.split("\n")[: -1 if is_stopped else None]
            lines = (each for each in ended if not any(e.search(each) for e in (_WARNING, _TQDMS_BAR, _COLLECTIVES)))
            self._take(
                number, 0, "\n".join([*lines, ""]), _Origin(is_foreign=is_stopped or number == 2), is_ordered=False
            )
        mask = masker()
        kept = [*self._first, *(each for each in self._not_finite if each not in self._last), *self._last]
        return {"printed": [(mask(each[0]), *each[1:]) for each in kept], "unkept": (self._unkept, self._unkept_sum)}

    def _on_print(self, number: int, call: events.Call) -> events.Listening:
        text, origin = call.arguments[0], self._origin(sys._getframe())
        if not isinstance(text, str) or (origin and call.process != self._pid):
            return  # a loader's lines are read from the descriptor
        if self._descriptors and not self._descriptors.catches(number):
            return  # they go to another of the program's processes, or nothing is caught any more
        if origin:
            self._take(number, call.thread, self._descriptions.left_out(text), origin)
        if self._descriptors:
            self._descriptors.pass_by(text)
            call.arguments = ("",)
        yield
        call.result = len(text)

    def _on_label(self, call: events.Call) -> events.Listening:
        """A bar is drawn by the clock, so its labels are taken when they are set."""
        yield
        name, bar = call.function.__name__, call.arguments[0]
        text = getattr(bar, "postfix" if "postfix" in name else "desc", None)
        if isinstance(text, str) and (origin := self._origin(sys._getframe(), name)):
            self._take(0, call.thread, f"{text}\n", origin)

    def _origin(self, frame: FrameType, called: str = "") -> _Origin | None:
        """Return the user's nearest line. Return None for what torch, a warning or a bar's drawing writes."""
        is_label, authors, place = bool(called), [], ("", 0)
        for each, file, line in outwards(frame):
            package = str(each.f_globals.get("__name__")).partition(".")[0]
            if file in self._machine_lines or not is_library(file):
                place = file, line or 0
                break
            if not is_ours(file) and package not in _CARRIERS:
                authors.append((package, called := each.f_code.co_name))
        is_drawn = authors and authors[0][0] == "tqdm" and authors[0] != ("tqdm", "write") and not is_label
        if is_drawn or (authors and authors[0][0] in _SILENT):
            return None
        return _Origin(*place, bool(authors) and not _PRINTS_ITS_ARGUMENT.fullmatch(called))

    def _take(self, number: int, thread: int, text: str, origin: _Origin, is_ordered: bool = True) -> None:
        begun, first = self._open.pop((number, thread), ("", origin))
        *ended, rest = (begun + _joined(text, is_ordered)).replace("\r\n", "\n").replace("\r", "\n\r").split("\n")
        for line in ended:
            self._keep(line, first, is_ordered and self._company.is_alone)
            first = origin
        if rest:
            self._open[number, thread] = rest, first if rest.strip() else origin

    def _keep(self, line: str, origin: _Origin, is_ordered: bool) -> None:
        text = _STYLE.sub("", _BAR.sub(" ", line[1:]) if line.startswith("\r") else line).rstrip()
        if (known := self._machine_lines.get(origin.file, {}).get(origin.line)) is not None:
            text = without_machine(text, known)
        if not text.strip():
            return
        text = (text if self._descriptors else text[:_LONGEST_LINE]).encode(errors="replace").decode()
        kept = text, self._now_s(), origin.file, origin.line, origin.is_foreign, is_ordered
        self._room -= len(text)
        if len(self._first) < (_MOST_LINES if self._descriptors and self._room > 0 else _KEPT_LINES):
            self._first.append(kept)
            return
        if len(self._last) == _KEPT_LINES:
            self._unkept += 1
            self._unkept_sum ^= int(hashlib.sha256(f"{self._unkept}{self._last[0][0]}".encode()).hexdigest()[:15], 16)
        self._last.append(kept)
        self._not_finite = self._not_finite or ([kept] if _NOT_FINITE.search(text) else [])


def _joined(text: str, is_one_write: bool) -> str:
    """Put a tensor or an array on one line, since its breaks depend on the widths of its numbers."""
    return (
        re.sub(r"(?<=[\d.,\]fn])\s*\n+ +(?=[-\d\[.]|nan|inf|\w+=)", " ", text) if "[" in text and is_one_write else text
    )
