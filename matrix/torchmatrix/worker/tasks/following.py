"""Follows a program into each Python that it starts, which is then watched like the first and takes the same turns.

`measure/workers/group.py` is the other end. A forked copy goes on with the watch that it inherits.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import Any, Callable

from torchmatrix.portable.messages import Task
from torchmatrix.portable.names import SCRATCH
from torchmatrix.worker import events, patches
from torchmatrix.worker.process import failures, member
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs import ports, starts

TASK = "task.json"  # in the scratch folder
_ENDING = (signal.SIGTERM, signal.SIGKILL, signal.SIGINT)
_FIRSTS_OWN = ("folder", "weights", "planted", "planted_from")  # of a late order


class Following:
    def __init__(self, link: Link, watch: Any, meanwhile: Callable[[], None] | None) -> None:
        """`watch` is the `Watch` that this is part of."""
        self._link, self._watch = link, watch
        self._member = member.Member({"stop": watch.interrupt, "leave": lambda: self.leave(is_asked=True)}, meanwhile)
        self._starts = starts.Starts(watch.turns.since_start_s, self._member.listen, self._forked)
        self._start, self._pid, self._has_joined = starts.Start(outer_rank=os.environ.get("RANK")), 0, False
        self._rank: int | None = None
        events.KILL.subscribe(self._on_kill, needed_by=())
        events.GROUP_MADE.subscribe(self._on_group, needed_by=())
        patches.replace("multiprocessing.process:BaseProcess._bootstrap", patches.around(self._running), needed_by=())
        for name in ("_exit", "execv", "execve"):
            patches.replace_on(os, name, patches.around(self._leaving), needed_by=())
        patches.after_import("torch", lambda _: self._join())
        ports.move_stores()

    @property
    def rank(self) -> int | None:
        """Its process group's word counts before that of a variable, which a rank's own children inherit."""
        named = os.environ.get("RANK", "")
        is_own = named.isdigit() and named != self._start.outer_rank
        return self._rank if self._rank is not None else int(named) if is_own else None

    def begin_first(self, task: Task) -> None:
        """Leave what the other processes need to know."""
        late: Any = {name: each for name, each in task.get("late", {}).items() if name not in _FIRSTS_OWN}
        with open(os.path.join(os.environ[SCRATCH], TASK), "w") as file:
            json.dump([{**task, "late": late}, self._watch.recorder.folders], file)
        self._starts.begin("")

    def begin_other(self, start: starts.Start) -> None:
        self._start, self._pid, self._has_joined, self._rank = start, os.getpid(), False, None
        self._link.reroute(self._member)
        self._starts.begin(start.name)
        self._member.send({"started": True})
        if "torch" in sys.modules:
            self._join()

    def leave(self, error: BaseException | None = None, is_asked: bool = False) -> None:
        """Give the last reply of a process that the program has started, which then ends as it would."""
        if self._has_joined and self._pid == os.getpid():
            self._link.leave(lambda: failures.failure(error) if error else self._watch.left(is_asked))

    def _join(self) -> None:
        """Take part once torch is imported. A rank that its launcher has named is paired by that."""
        if self._pid == os.getpid() and not self._has_joined:
            self._link.may_end = True
            self._has_joined, name = True, self._start.name if self.rank is None else f"rank {self.rank}"
            self._member.listen()
            self._watch.join(self._start._replace(name=name))

    def _forked(self, start: starts.Start) -> None:
        self._member.forked()
        if start.name and self._watch.has_begun:
            self._watch.forked()
            self.begin_other(start)
        else:
            self._starts.begin(None)

    def _running(self, real: Any, process: Any, *arguments: Any, **options: Any) -> Any:
        """Run a process of multiprocessing's, which keeps its errors to itself."""
        run, start = process.run, starts.of_process(process)
        if start and not start.name:  # a loader's worker that a fork server has made
            self.leave()
            self._starts.begin(None)

        def noting_failure() -> None:
            try:
                run()
            except BaseException as error:
                # mp.spawn hands the error to its parent as text, and exits.
                cause = error if not isinstance(error, SystemExit) else error.__context__ if error.code else None
                if isinstance(cause, Exception):
                    self.leave(cause)
                raise

        vars(process)["run"] = noting_failure
        status = real(process, *arguments, **options)
        self.leave()
        return status

    def _leaving(self, real: Any, *arguments: Any) -> Any:
        self.leave()
        return real(*arguments)

    def _on_kill(self, call: events.Call) -> events.Listening:
        """A pool ends its workers with a signal, which would lose what they have seen."""
        if call.arguments[1] in _ENDING:
            self._member.ask_to_leave(call.arguments[0])
        yield

    def _on_group(self, call: events.Call) -> events.Listening:
        yield
        self._rank = call.arguments[0].rank() if hasattr(call.arguments[0], "rank") else self._rank
