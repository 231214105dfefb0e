"""Sets up all that watches one run of a program, and gathers what it saw."""

from __future__ import annotations

import os
import sys
import types
from typing import Any, Callable

from torchmatrix.portable.messages import ScriptRan, Task
from torchmatrix.portable.names import NAMED, TIMER
from torchmatrix.worker.column import device
from torchmatrix.worker.column.memory import MemoryWatch
from torchmatrix.worker.files import private
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs import clocks, timers
from torchmatrix.worker.programs.boundaries import Boundaries
from torchmatrix.worker.programs.imports import ImportWatch
from torchmatrix.worker.programs.printing import Printed, drew_random_numbers
from torchmatrix.worker.programs.recorder import Recorder
from torchmatrix.worker.programs.rewriting import Rewriter
from torchmatrix.worker.programs.steps import Steps
from torchmatrix.worker.programs.survey import Survey
from torchmatrix.worker.programs.transfers import TransferWatch
from torchmatrix.worker.programs.turns import Turns
from torchmatrix.worker.tasks import profiling


class Watch:
    def __init__(self, link: Link, task: Task) -> None:
        self._link, self._task, self._folder, self._turns = link, task, os.getcwd(), Turns(link)
        kind, _, name = task.get("boundary", "").partition(":")
        self.rewriter = Rewriter(name if kind == NAMED else "")
        self.recorder = Recorder(self._turns, task["file"], self.rewriter.loops, not task.get("unsynchronized"))
        self.recorder.takes_turns = "stop_at" not in task
        self._transfers = TransferWatch(self.recorder)
        self._printed = Printed(self.rewriter.clock_lines) if task.get("keep_printed") else None
        self._profiler = profiling.profiler(task) if task.get("profiler") else None
        self._imports_torch = "torch" not in sys.modules
        self._steps = self._step_watch()
        self._boundaries = Boundaries(self._steps.note, task.get("boundary", ""))
        self._seeks_steps = "survey_s" in task or bool(kind)
        if kind == TIMER or (self._seeks_steps and not kind):
            self.recorder.note_boundary = self._steps.note
        self._install(names_library=kind == NAMED and "." in name)
        self._began_s = self._seconds = 0.0

    def wait_for_turn(self) -> None:
        self._memory = MemoryWatch(types.SimpleNamespace(type="cpu"))
        self._turns.wait()

    def begin(self) -> None:
        if self._profiler and "profile_from" not in self._task:
            self._profiler.__enter__()
        self._steps.begin()
        self._began_s = self._turns.now_s()

    def end(self) -> None:
        device.synchronize_if_used()
        self._seconds, self._turns.may_pause = self._turns.now_s() - self._began_s, False
        if self._profiler:
            self._profiler.__exit__(None, None, None)

    def reply(self) -> ScriptRan:
        task = self._task
        if self._profiler:
            del sys.path[0]
            steps = task["stop_at"] - task["profile_from"] if "profile_from" in task else 1
            profile = profiling.read(self._profiler, steps)
            return {"done": True, "tables": profile["tables"], "recorded": profile["recorded"]}
        reply: ScriptRan = {
            "done": True,
            "seconds": self._seconds,
            "import_s": 0.0 if self._imports_torch else self._turns.import_s,
            "steps": self._steps.seen(),
            "regions": self.recorder.regions(),
            "left_at": sorted(self.recorder.left_at),
            "memory": {**self._host_memory(), **_device_memory()},
            "transfers": list(self._transfers.found.values()),
            "used_device": device.cuda_started(),
            "written": private.written(self._folder),
        }
        if self._printed:
            reply["printed"], reply["drew"] = self._printed.lines(), drew_random_numbers()
        if "keep_files" in task:
            private.keep(self._folder, task["keep_files"])
        return reply

    def _host_memory(self) -> dict[str, int]:
        found = {} if self._imports_torch else self._memory.read()
        return {kind: max(0, size - self._imports.size_bytes) for kind, size in found.items()}

    def _stop(self) -> None:
        self.end()
        self._link.end_with({**self.reply(), "stopped": True})

    def _step_watch(self) -> Steps | Survey:
        task = self._task
        if "survey_s" in task:
            return Survey(self._turns, task["survey_s"], lambda: self._boundaries.has_optimizer, self._stop)
        actions: dict[int, Callable[[], Any]] = {task["stop_at"]: self._stop} if "stop_at" in task else {}
        if self._profiler and "profile_from" in task:
            actions[task["profile_from"]] = self._profiler.__enter__
        return Steps(self._turns, task.get("boundary", ""), actions)

    def _install(self, names_library: bool) -> None:
        imports = self._imports = ImportWatch(self._turns)
        imports.once_loaded("torch", self._adopt)
        imports.once_loaded("torch._dynamo", dynamo.adopt)
        if names_library:
            imports.listeners.append(self._boundaries.hook_library)
            for module in list(sys.modules.values()):
                self._boundaries.hook_library(module)
        timers.install_timeit(self.recorder)
        clocks.install(self.recorder, self._boundaries.named)
        self.rewriter.take_over_imports(self.recorder.is_users, self._turns)

    def _adopt(self, torch: Any) -> None:
        device.apply_settings(self._task)
        timers.install_events(self.recorder, torch)
        if self._seeks_steps:
            self._boundaries.install(torch)
        if self._task.get("watch_transfers"):
            self._transfers.install(torch)


def _device_memory() -> dict[str, int]:
    if not device.cuda_started():
        return {}
    cuda = sys.modules["torch"].cuda
    return {"allocated": cuda.max_memory_allocated(), "reserved": cuda.max_memory_reserved()}
