"""Runs the further processes that the questions need, on one generation of parents."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torchmatrix.measure.budget import Budget
from torchmatrix.measure.modes.base import LookOrder, ProfileOrder
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.suites.sessions import Attempt, run_tests
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.suites import Outcome
from torchmatrix.portable.messages import ScriptRan, Task
from torchmatrix.questions.base import Watched

_TURNS = 8
_SHARE_OF_A_BUDGET = 0.05  # of what is left, for one look


class WorkersLab:
    def __init__(self, workers: Workers, log: RunLog, budget: Budget, progress: Progress) -> None:
        self._workers, self._log, self._budget, self.tell = workers, log, budget, progress.tell
        self.device = workers.device.kind

    def watch(self, case: Case, column: str, options: Task, steps: int | None = None) -> Watched:
        if case.is_test:
            ran: list[Outcome] = []
            run_tests(self._workers, [case], column, Attempt(options=options), lambda _, each: ran.append(each))
            return Watched(ran[0].reply, (), ran[0].ended.message if ran[0].ended else "")
        timing = self._log.timings.get(case.id)
        order = LookOrder(self._workers, case, [column], timing=timing, options=options, steps=steps, is_first=False)
        seen, ended, _ = mode_of(case, self._log.timings).look(order)
        _, reply, stamps_s = seen.get(column, (None, {}, ()))
        return Watched(reply, stamps_s, ended[column].message if column in ended else "")

    @contextlib.contextmanager
    def together(self, case: Case, roles: Mapping[str, tuple[str, Task]]) -> Iterator["_Processes"]:
        timing = self._log.timings.get(case.id)
        boundary = timing.steps.boundary if timing and timing.steps else ""
        task: Task = {"do": "script", "boundary": boundary, "by_steps": True, "unsynchronized": True}
        with self._workers.children((), task, case, roles=roles) as children:
            children.start(ScriptRan)
            yield _Processes(self._workers, children)

    def may_start_at_once(self, case: Case, columns: Sequence[str]) -> bool:
        timing = self._log.timings.get(case.id)
        compiles = any(check.has_compiled for each in columns if (check := self._log.checks.get((case.id, each))))
        # Where two processes' threads share cores, small operators take thirty times as long. A compiler uses one.
        return not (timing and timing.imports_first) or compiles or self._workers.has_room(columns)

    def exchange(self) -> contextlib.AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(prefix="torchmatrix-")

    def ask(self, column: str, task: Task) -> Mapping[str, Any]:
        try:
            return self._workers.ask_once(column, task, dict[str, Any])
        except CellEnded as ended:
            return {"error": ended.message}

    def profile(self, case: Case, column: str, options: Mapping[str, Any], calls: int) -> Mapping[str, Any]:
        order = ProfileOrder(self._workers, case, [column], self._log.timings[case.id], options, calls, _TURNS)
        try:
            return mode_of(case, self._log.timings).profile(order)[column]
        except CellEnded as ended:
            return {"error": ended.message}

    def column(self, name: str) -> Column:
        return self._workers.columns[name]

    def allowance_s(self, wanted_s: float) -> float:
        return min(wanted_s, _SHARE_OF_A_BUDGET * self._budget.left_s)

    def kept(self, name: str) -> str:
        return str(self._workers.folder.trace(name))


class _Processes:
    def __init__(self, workers: Workers, children: Children) -> None:
        self._workers, self._children = workers, children

    def send(self, role: str, turn: Any) -> None:
        if role not in self._children.ended:
            self._children.send(role, turn)

    def reply(self, role: str, has_stalled: Callable[[], bool] = bool) -> Mapping[str, Any]:
        tell, stall = self._workers.on_silence, None

        def on_silence(doing: str) -> None:
            nonlocal stall
            if has_stalled():
                raise (stall := CellEnded("timeout", doing))
            tell(doing)

        self._workers.on_silence = on_silence
        try:
            reply = None if role in self._children.ended else self._children.reply(role, ScriptRan)
        finally:
            self._workers.on_silence = tell
        if reply is None:
            ended = self._children.ended[role]
            how = {"lacks_memory": ended.lacks_memory, "has_stalled": ended is stall}
            how["has_timed_out"] = ended.status == "timeout"
            return {**ended.reply, **how, "error": ended.message, "done": True}
        return reply
