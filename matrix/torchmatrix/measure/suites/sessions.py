"""Takes tests through a session of pytest's, and goes on in a new process after one that crashes or hangs."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Ended
from torchmatrix.model.suites import Calls, Outcome
from torchmatrix.portable.messages import Task
from torchmatrix.portable.tests import Step, TestsOrder

_LONGEST_ERROR = 2000


class Attempt(NamedTuple):
    number: int = 0  # each has other random numbers
    modules: str = ""  # which of their calls are kept, as in portable.tests
    is_narrow: bool = False  # files that hold none of the tests are not imported
    options: Task = {}  # noqa: RUF012


def run_tests(
    workers: Workers, cases: Sequence[Case], column: str, attempt: Attempt, on_outcome: Callable[[Case, Outcome], None]
) -> None:
    """Run each case once. Those of one TARGET share a session."""
    for _, own in itertools.groupby(sorted(cases, key=lambda case: case.args), lambda case: case.args):
        _Sessions(workers, list(own), column, attempt, on_outcome).run()


class _Sessions:
    def __init__(
        self,
        workers: Workers,
        cases: list[Case],
        column: str,
        attempt: Attempt,
        on_outcome: Callable[[Case, Outcome], None],
    ) -> None:
        self._workers, self._column, self._attempt, self._on_outcome = workers, column, attempt, on_outcome
        self._open, self._target = dict(enumerate(cases)), cases[0].args[0]
        # The session's log and its loaded files go by a case of their own.
        file = self._target if os.path.isfile(self._target) else os.path.join(self._target, "conftest.py")
        self._suite = Case(id=f"pytest {cases[0].short_name(self._target)}", file=file, kind=cases[0].kind)
        self._avoided: list[str] = []  # their import ends the process

    def run(self) -> None:
        while self._open:
            self._open = dict(enumerate(self._open.values()))
            order = TestsOrder(
                target=self._target,
                wanted=[(case.file, case.function) for case in self._open.values()],
                attempt=self._attempt.number,
                modules=self._attempt.modules,
                is_narrow=self._attempt.is_narrow,
                avoided=self._avoided,
            )
            task: Task = {**self._attempt.options, "do": "tests", "tests": order}
            with self._workers.children([self._column], task, self._suite) as children:
                self._follow(children)

    def _follow(self, children: Children) -> None:
        """Take one process to its end. Whatever ends it early fails what was in progress, so each gets further."""
        collects, order = "", None
        step: Step = {}
        for step in self._steps(children):
            collects, order = step.get("collects", collects), step.get("order", order)
            for at, ran in step.get("ran", ()):
                self._finish(at, _ending(ran), ran, dict(order or ()) if "error" in ran else {})
        if (lost := children.ended.get(self._column)) is None:
            return
        if order is not None:
            blamed = [at for at, _ in order if at in self._open][:1]
        else:
            is_new = collects and collects not in self._avoided
            inside = os.path.join(collects, "") if is_new else ""
            blamed = [at for at, case in self._open.items() if (case.file + os.sep).startswith(inside)]
            self._avoided.append(collects)
        for at in blamed:
            self._finish(at, lost, {}, dict(order or ()))

    def _steps(self, children: Children) -> Iterator[Step]:
        step = children.start(Step).get(self._column)
        while step is not None:
            yield step
            children.restart_clocks()  # --timeout is for one test
            step = None if step.get("done") else children.ask(self._column, Task(), Step)

    def _finish(self, at: int, ended: CellEnded | None, ran: Any, places: dict[int, Any]) -> None:
        case = self._open.pop(at)
        calls = [{**each, "file": case.short_name(each["file"])} for each in ran.get("calls", ())]
        outcome = Outcome(
            ended=self._ended(case, ended, places.get(at)) if ended else None,
            seconds=ran.get("seconds", self._workers.timeout_s if ended and ended.status == "timeout" else 0.0),
            warned=tuple(
                (category, " ".join(text.split()), case.short_name(file), line)
                for category, text, file, line in ran.get("warned", ())
            ),
            calls=msgspec.convert({"kept": calls, "made": ran.get("of_calls", 0)}, Calls),
            lacks=ran.get("lacks", {}),
            reply={**(ended.reply if ended else {}), "watched": {"warned": ran.get("warned", ())}},
        )
        self._on_outcome(case, outcome)

    def _ended(self, case: Case, ended: CellEnded, definition: Any) -> Ended:
        """Return the record, without its stage. An error that has no line of the user's is put at the test's own."""
        record = Ended(stage="", case=case.id, column=self._column, status=ended.status, message=ended.message)
        if ended.status == "skipped":
            return record
        folder = self._workers.folder
        log = folder.log(self._column, self._suite.id)
        message, traceback = word_failure(ended, case, self._workers.columns[self._column], self._workers.device.kind)
        file, line, code = ended.reply.get("place") or definition or ("", 0, "")
        return replace(
            record,
            message=message if len(message) <= _LONGEST_ERROR else f"{message[:_LONGEST_ERROR]} ...",
            traceback=traceback,
            log=folder.relative(log),
            file=case.short_name(file),
            line=line,
            code=code,
            functions=tuple(ended.reply.get("functions", ())),
        )


def _ending(ran: Any) -> CellEnded | None:
    if "error" in ran:
        # pytest goes on to spell out each operand of an assertion.
        return CellEnded("failed", ran["error"].partition("\n +  ")[0], ran)
    return CellEnded("skipped", ran["skip"]) if "skip" in ran else None
