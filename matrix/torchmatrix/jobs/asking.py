"""Asks the questions that are counted, and tells each answer as it arrives."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from torchmatrix.config.settings import Settings
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.lab import WorkersLab
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Observed
from torchmatrix.portable.messages import Task
from torchmatrix.privacy import scrubbed_data
from torchmatrix.questions.answering import ALL, find, pairs_of
from torchmatrix.questions.base import Pair, Question
from torchmatrix.questions.wording import as_answer
from torchmatrix.report.content.answers import on_arrival


class Asker:
    """The examiner of a stage. `columns` are all of the run's, of which a group has only some."""

    def __init__(
        self,
        run: OpenRun,
        settings: Settings,
        names: Sequence[str],
        columns: Sequence[str],
        tells: bool = True,
        is_alone: bool = False,
    ) -> None:
        self._run, self._log, self._settings, self._progress = run, run.log, settings, run.progress
        self._questions, self._columns = [ALL[name] for name in names], columns
        self._tells, self._is_alone = tells, is_alone

    def options(self, case: Case) -> Task:
        whole: Task = {"watch": {}}
        for each in (question.options(case) for question in self._questions):
            whole |= each | {"watch": whole["watch"] | each.get("watch", {})}
        return whole

    def has_watched(self, check: Checked) -> bool:
        return all(question.name in check.watched for question in self._questions)

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> dict[str, Any]:
        return {each.name: _stored(each.digest(case, reply, stamps_s)) for each in self._questions}

    def is_done(self, case: Case, columns: Sequence[str]) -> bool:
        return not self._open(case, columns)

    def examine(self, workers: Workers, case: Case, columns: Sequence[str]) -> None:
        lab = WorkersLab(workers, self._log, self._run.budget, self._progress)
        for question, pair in self._open(case, columns):
            workers.preload_if_wanted()
            self._log.record(
                Observed(question=question.name, **pair.names(), found=_stored(question.gather(lab, pair)))
            )
            self.tell(question, pair)

    def pairs(self, case: Case, columns: Sequence[str]) -> list[Pair]:
        return [
            each for each in pairs_of(self._log, self._settings, case, self._columns) if set(each.sides) <= set(columns)
        ]

    def tell(self, question: Question[Any], pair: Pair) -> None:
        answer = as_answer(question, pair, find(question, pair))
        if self._tells and (self._is_alone or answer.status == "changed"):
            self._progress.tell(on_arrival(answer, names_case=not self._is_alone, names_column=len(self._columns) > 2))

    def _open(self, case: Case, columns: Sequence[str]) -> list[tuple[Question[Any], Pair]]:
        def has_run(column: str) -> bool:
            ended = self._log.ending(case.id, column)
            return ended.status != "skipped" if ended else (case.id, column) in self._log.checks

        pairs = [pair for pair in self.pairs(case, columns) if all(map(has_run, pair.sides))]
        return [
            (question, pair)
            for question in self._questions
            for pair in pairs
            if (question.name, *pair.key) not in self._log.observed
        ]


def _stored(found: Any) -> Any:
    """Return something as it will be read back, so that a resumed run decides the same."""
    return scrubbed_data(msgspec.json.decode(msgspec.json.encode(found)))
