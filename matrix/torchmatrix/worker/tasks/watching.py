"""Sets up all that watches one run of a program, and gathers what it saw."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from torchmatrix.portable.messages import ScriptRan, ScriptTurn, Task
from torchmatrix.portable.names import NAMED, TIMER
from torchmatrix.portable.stopping import StopRule
from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.events import Call
from torchmatrix.worker.files import private
from torchmatrix.worker.late.watching import Late
from torchmatrix.worker.outputs.printing import Printed
from torchmatrix.worker.process import dynamo, failures
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs import clocks, timers
from torchmatrix.worker.programs.boundaries import Boundaries
from torchmatrix.worker.programs.endings import Helpers
from torchmatrix.worker.programs.imports import ImportWatch
from torchmatrix.worker.programs.loops import Loops
from torchmatrix.worker.programs.recorder import Recorder
from torchmatrix.worker.programs.rewriting import Rewriter
from torchmatrix.worker.programs.shapes import InputShapes
from torchmatrix.worker.programs.starts import Start
from torchmatrix.worker.programs.steps import Steps
from torchmatrix.worker.programs.survey import Survey
from torchmatrix.worker.programs.transfers import TransferWatch
from torchmatrix.worker.programs.turns import Turns
from torchmatrix.worker.tasks.following import Following
from torchmatrix.worker.watchers import Surroundings, Watchers

_FIRST_CALLS = 8  # of models


class Watch:
    """Watches one process. Unless it `is_first`, the program has started it."""

    def __init__(self, link: Link, task: Task, is_first: bool = True) -> None:
        self._link, self._task, self._folder = link, task, os.getcwd()
        self._imports_torch, self._is_stopped = "torch" not in sys.modules, False
        self.has_begun, self._is_interrupted, self.start = False, False, Start()
        self.calls_model = False
        turns = self.turns = Turns(link, self._pausing, self._resumed)
        boundary, surveys = task.get("boundary", ""), task.get("surveys", False)
        rule, (kind, _, name) = StopRule(*task.get("stop_rule", ())), boundary.partition(":")
        self._loops = Loops(self._note_pass, turns.now_s)
        hooks_all = surveys and "passes" not in task.get("late", {})
        self.rewriter = Rewriter(name if kind == NAMED else "", self._loops, lambda loop: hooks_all or loop == boundary)
        turns.is_importing = self.rewriter.marks_imports = is_first and task.get("imports_first", False)
        self.recorder = Recorder(turns, task["file"], self.rewriter.loops, not task.get("unsynchronized"))
        self.recorder.takes_turns = not task.get("by_steps")
        self.helpers, self._transfers, self._shapes = Helpers(), TransferWatch(self.recorder), InputShapes()
        self._imports = ImportWatch(turns)
        self._watchers = Watchers(Surroundings(task, turns.since_start_s, lambda: self._imports.size_bytes, self))
        self._imports.before_library = self._watchers.loading
        printing = self.rewriter.machine_lines, turns.since_start_s, "exchange" in task
        self._printed = Printed(*printing, is_first) if task.get("keep_printed") else None
        self._steps = Steps(turns, boundary, rule, self._stop)
        self._survey = Survey(turns, self._loops, boundary, rule, self._stop_if_due) if surveys else None
        self._note = self._survey.note if self._survey else self._steps.note
        if "passes" in task.get("late", {}) and kind in (TIMER, NAMED):
            self._note = self._noting_as_work(self._note)
        self._boundaries = Boundaries(self._note, boundary)
        if self._survey:
            self._survey.on_pass, self._boundaries.on_model_call = self._watchers.passed, self._on_model_call
        if kind == TIMER or (surveys and not boundary):
            self.recorder.note_boundary = self._note
        if boundary or surveys:
            self._boundaries.subscribe()
        self._install(names_library=kind == NAMED and "." in name)
        self._late = Late(link, task, self.rewriter, self._steps_done, turns.since_start_s, self._stop)
        self.following = Following(link, self, self._watchers.meanwhile if "exchange" in task else None)
        self._began = turns.running_s(), 0.0  # and how long imports had taken by then

    @property
    def computes(self) -> bool:
        return self.calls_model or bool(self._survey and self._survey.calls_model)

    def wait_for_turn(self) -> None:
        if not self.turns.is_importing:
            self.turns.wait()

    def begin(self, since_start_s: float = 0.0) -> None:
        self._link.on_failure, self.has_begun = self._seen, True
        self._watchers.begin()
        self.turns.begin(since_start_s)
        self._steps.begin()
        self._late.begin()

    def forked(self) -> None:
        """Forget what was seen before the fork."""
        parts: Any = self.turns, self._steps, self._survey, self.recorder, self.helpers, self._imports
        for each in filter(None, (*parts, self._late, self._watchers)):
            each.forked()
        self.calls_model = False
        self._began = self.turns.running_s(), self.turns.import_s

    def join(self, start: Start) -> None:
        """Wait for the first turn of a process that the program has started."""
        self.start = start
        if self._printed:
            self._printed.join()
        self.turns.wait(joins=start)

    def interrupt(self) -> None:
        """Stop the program from a thread of our own. It may be blocked, and so may its device."""
        self._link.claim_end()
        self._is_interrupted = True
        self._stop()

    def left(self, is_interrupted: bool) -> ScriptRan:
        self._is_interrupted = is_interrupted
        try:
            return self.ended()
        except Misuse as error:
            return failures.failure(error)  # type: ignore[return-value]

    def ended(self, then: Callable[[], Any] = tuple) -> ScriptRan:
        """Stop the clock, call `then`, and return what was seen. Raises Misuse if a helper has failed."""
        self._link.claim_end()
        if not self._is_interrupted:
            device.synchronize_if_used()
        seconds, self.turns.may_pause = self.turns.since_start_s(), False
        self.helpers.require_no_failure()
        then()
        if "keep_files" in self._task and self._link.is_first:
            private.keep(self._folder, self._task["keep_files"])
        return {
            "done": True,
            "seconds": seconds,
            "import_s": 0.0 if self._imports_torch else self.turns.import_s,
            "before_turns_s": self.turns.before_turns_s,
            "regions": self.recorder.regions(),
            "left_at": sorted(self.recorder.left_at),
            "failed_helpers": self.helpers.failed_programs(),
            "transfers": list(self._transfers.found.values()),
            "used_device": device.cuda_started(),
            "written": private.written(self._folder) if self._survey and self._link.is_first else [],
            **self._seen(),
        }

    def _seen(self) -> ScriptRan:
        """Return what is known also of a program that has failed."""
        self._link.on_failure = dict
        self._late.end()
        # The first process reads the files of all. A profiler can be read only in the thread that has started it.
        unread = ["written"] * (not self._link.is_first) + ["profile"] * self._is_interrupted
        return {
            **self._identity(),
            "span_s": (self._began[0], self.turns.running_s()),
            "own_import_s": self.turns.import_s - self._began[1],
            "ticks": self.turns.ticks,
            "steps_s": self._steps.seen_s(),
            "passes": self._survey.passes() if self._survey else {},
            "has_compiled": bool(dynamo.frames_compiled()),
            "compiled_s": self._survey.compiled_s if self._survey else 0.0,
            "shapes": self._shapes.seen,
            **(self._printed.read(self._is_stopped) if self._printed else ScriptRan()),
            "watched": self._watchers.read(unread),
            "late": self._late.read(),
        }

    def _identity(self) -> ScriptRan:
        return {"rank": self.following.rank, "calls_model": self.calls_model}

    def _noting_as_work(self, note: Callable[[str, bool], None]) -> Any:
        """A loop around such a step is cut short even though it calls no model."""

        def noting(boundary: str, calls_model: bool = True) -> None:
            note(boundary, calls_model)
            if boundary == self._task["boundary"]:
                self._late.stepped()

        return noting

    def _steps_done(self) -> int:
        passes = self._survey.passes().get(self._task.get("boundary", "")) if self._survey else None
        return passes["count"] if passes else self._steps.count

    def _stop_if_due(self) -> None:
        """The loop of a process that only serves another, as by preparing data, does not measure the program."""
        if self._link.is_first or self.computes:
            self._stop()

    def _stop(self) -> None:
        self._is_stopped = True
        try:
            self._link.end_with({**self.ended(), "stopped": True})
        except Misuse as error:
            self._link.end_with(failures.failure(error))

    def _pausing(self) -> ScriptRan:
        seen: ScriptRan = self._identity() if self.turns.has_others else {}
        return {**seen, "watched": self._watchers.pausing()} if "watch" in self._task else seen

    def _resumed(self, turn: ScriptTurn) -> None:
        self.start = self.start._replace(name=turn.get("name", self.start.name))
        if turn.get("stop"):
            self._stop()
        if self._survey and "stop_rule" in turn:
            self._survey.rule = StopRule(*turn["stop_rule"])
        self._watchers.resumed(turn.get("orders", {}))
        self._late.resumed(turn.get("orders", {}).get("late"))

    def _note_pass(self, loop: str, calls_model: bool) -> None:
        if not (self._survey and self._boundaries.is_in_model):
            self._note(loop, calls_model)

    def _on_model_call(self, call: Call) -> None:
        self.turns.end_imports()  # at the latest: a module of the user's may train as it is imported
        self._loops.model_calls, self.calls_model = self._loops.model_calls + 1, True
        if self._loops.model_calls <= _FIRST_CALLS:
            self._watchers.loading()
        self._shapes.note(call.arguments, call.options)

    def _install(self, names_library: bool) -> None:
        patches.after_import("torch", lambda _: device.apply_settings(self._task))
        if names_library:
            self._imports.listeners.append(self._boundaries.hook_library)
            for module in list(sys.modules.values()):
                self._boundaries.hook_library(module)
        dynamo.watch()
        timers.install(self.recorder)
        clocks.install(self.recorder, self._boundaries.named.wrap, self._loops, self._task.get("clock_rate", 1))
        self.rewriter.rewrite_imports(self.recorder.is_users, self.turns)
        if self._task.get("times_cuda_start_apart"):
            self._imports.count_cuda_start()
        if self._task.get("watch_transfers"):
            self._transfers.install()
