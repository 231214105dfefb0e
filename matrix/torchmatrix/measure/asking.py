"""Asks the questions that are counted, and not timed: what to watch in first runs, and what further processes show."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torchmatrix.config.settings import Settings
from torchmatrix.measure.log import OpenLog, as_stored
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.answers import Answer
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked
from torchmatrix.portable.messages import Task
from torchmatrix.questions.answering import ALL, find, pairs_of
from torchmatrix.questions.base import Lab, Pair, Question
from torchmatrix.questions.wording import as_answer


class Asker:
    """`columns` are all of the stage's, of which a group has only some."""

    def __init__(
        self,
        log: OpenLog,
        settings: Settings,
        lab_on: Callable[[Workers], Lab],
        names: Sequence[str],
        columns: Sequence[str],
        on_answer: Callable[[Answer], None] = lambda _: None,
    ) -> None:
        self._log, self._settings, self._lab_on, self._on_answer = log, settings, lab_on, on_answer
        self._questions, self._columns = [ALL[name] for name in names], columns

    def options(self, case: Case) -> Task:
        whole: Task = {"watch": {}}
        for each in (question.options(case) for question in self._questions):
            whole |= each | {"watch": whole["watch"] | each.get("watch", {})}
        return whole

    def has_watched(self, check: Checked) -> bool:
        return all(question.name in check.watched for question in self._questions)

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> dict[str, Any]:
        return {each.name: as_stored(each.digest(case, reply, stamps_s)) for each in self._questions}

    def ask(self, workers: Workers, case: Case, group: Sequence[str]) -> None:
        for question, pair in self.unasked(case, group):
            workers.preload_if_wanted()
            self._log.observe(question.name, pair, question.gather(self._lab_on(workers), pair))
            self._on_answer(as_answer(question, pair, find(question, pair)))

    def unasked(self, case: Case, group: Sequence[str]) -> list[tuple[Question[Any], Pair]]:
        def has_run(column: str) -> bool:
            ended = self._log.ending(case.id, column)
            return ended.status != "skipped" if ended else (case.id, column) in self._log.checks

        pairs = pairs_of(self._log, self._settings, case, self._columns)
        pairs = [pair for pair in pairs if all(side in group and has_run(side) for side in pair.sides)]
        asked = self._log.observed
        return [(each, pair) for each in self._questions for pair in pairs if (each.name, *pair.key) not in asked]
