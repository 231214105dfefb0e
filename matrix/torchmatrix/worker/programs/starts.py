"""Names each process that a program starts, alike in every column, and passes the name on to it.

A name says what was started and the how-manieth of those it is, such as `train#2`. Then a release that starts
something else besides shifts no other name. The workers of loaders and compilers get none, and are not followed.
"""

from __future__ import annotations

import collections
import json
import os
import re
import sys
import threading
from typing import Any, Callable, NamedTuple

from torchmatrix.portable.names import STARTED
from torchmatrix.worker import events
from torchmatrix.worker.process.failures import outwards
from torchmatrix.worker.programs.endings import POOLS

_NEEDED_BY = ("failure", "result", "compile", "memory", "time")
_HAVE_WORKERS = ("torch.utils.data.", "torchdata.", "torch._inductor.", "torch.utils.cpp_extension.", "triton.")
_HAVE_WORKERS += ("multiprocessing.resource_tracker.",)  # type: ignore[assignment]
_ON_PROCESS = "_torchmatrix_start"  # an attribute, which reaches the process also through a fork server
_ARGUMENTS, _VARIABLES = 1, 7  # among the arguments of Popen._execute_child
_OURS = "TORCHMATRIX_"


class Start(NamedTuple):
    name: str = ""  # empty for a process that is not followed
    at_s: float = 0.0  # since the program's own start
    may_be_pooled: bool = False  # it was forked, or started by multiprocessing
    is_pooled: bool = False  # it is a pool's worker, whose share of the tasks is a matter of chance
    outer_rank: str | None = None  # RANK in the process that started it


class _Starting(threading.local):
    start: Start | None = None


def inherited() -> Start:
    """Return how this interpreter was started."""
    return Start(*json.loads(os.environ.get(STARTED) or "[]"))


def of_process(process: Any) -> Start | None:
    found = vars(process).pop(_ON_PROCESS, None)
    return Start(*found) if found else None


class Starts:
    """Calls `before` ahead of each start of a process that is followed, and `forked` first in each forked copy."""

    def __init__(self, now_s: Callable[[], float], before: Callable[[], None], forked: Callable[[Start], None]) -> None:
        self._now_s, self._before, self._forked, self._starting = now_s, before, forked, _Starting()
        self._counts: collections.Counter[str] = collections.Counter()
        self._prefix: str | None = ""
        self._fork, self._path = Start(), os.environ.get("PYTHONPATH", "").split(os.pathsep)[0]
        events.PROCESS_START.subscribe(self._on_process, needed_by=_NEEDED_BY)
        events.PROGRAM_START.subscribe(self._on_program, needed_by=_NEEDED_BY)
        events.SHELL_START.subscribe(self._on_shell, needed_by=_NEEDED_BY)
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def begin(self, name: str | None) -> None:
        """Name the processes below this one after it. With None, none of them is followed."""
        self._prefix, self._starting.start = name and f"{name}/", None
        self._counts.clear()
        os.environ[STARTED] = "" if name is None else json.dumps(Start(f"{self._prefix}other"))

    def _next(self, what: str, may_be_pooled: bool, is_pooled: bool = False) -> Start:
        callers = (f"{frame.f_globals.get('__name__')}." for frame, _, _ in outwards(sys._getframe()))
        if self._prefix is None or any(each.startswith(_HAVE_WORKERS) for each in callers):
            return Start()
        self._before()
        self._counts[what] += 1
        name = f"{self._prefix}{what}#{self._counts[what]}"
        return Start(name, self._now_s(), may_be_pooled, is_pooled, os.environ.get("RANK"))

    def _with_variable(self, start: Start) -> events.Listening:
        before, os.environ[STARTED] = os.environ.get(STARTED, ""), json.dumps(start) if start.name else ""
        self._starting.start = start
        try:
            yield
        finally:
            os.environ[STARTED], self._starting.start = before, None

    def _on_process(self, call: events.Call) -> events.Listening:
        process = call.arguments[0]
        target = getattr(process, "_target", None)
        is_pooled = str(getattr(target, "__module__", "")).startswith(POOLS)
        start = self._next(getattr(target, "__name__", type(process).__name__), True, is_pooled)
        vars(process)[_ON_PROCESS] = tuple(start)
        yield from self._with_variable(start)

    def _on_shell(self, call: events.Call) -> events.Listening:
        if self._starting.start is None:
            yield from self._with_variable(self._next("shell", False))

    def _on_program(self, call: events.Call) -> events.Listening:
        """A program that gives the process its own variables would leave ours out."""
        given, outer = list(call.arguments), self._starting.start
        first = given[_ARGUMENTS][:1] if isinstance(given[_ARGUMENTS], (list, tuple)) else ["shell"]
        start = outer or self._next(re.sub(r"[\d.]+$", "", os.path.basename("".join(map(os.fsdecode, first)))), False)
        own = os.environ if given[_VARIABLES] is None else given[_VARIABLES]
        variables = {os.fsdecode(name): value for name, value in own.items()}
        if start.name:
            variables = {**{name: each for name, each in os.environ.items() if name.startswith(_OURS)}, **variables}
            paths = os.fsdecode(variables.get("PYTHONPATH", "")).split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([self._path, *paths])))
        given[_VARIABLES] = {**variables, STARTED: json.dumps(start) if start.name else ""}
        call.arguments, self._starting.start = tuple(given), Start()  # its fork lasts only until the exec
        try:
            yield
        finally:
            self._starting.start = outer

    def _before_fork(self) -> None:
        self._fork = self._starting.start or self._next("fork", True)

    def _after_fork(self) -> None:
        self._forked(self._starting.start or self._fork)
