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
from torchmatrix.questions.late import gathering, running
from torchmatrix.questions.late.closer import look_closer
from torchmatrix.questions.late.observed import LATE, closer_key, late_of
from torchmatrix.questions.wording import as_answer


class Asker:
    """`columns` are all of the stage's, of which a group has only some. `is_late` includes programs' late code."""

    def __init__(
        self,
        log: OpenLog,
        settings: Settings,
        lab_on: Callable[[Workers], Lab],
        names: Sequence[str],
        columns: Sequence[str],
        on_answer: Callable[[Answer], None] = lambda _: None,
        is_late: bool = True,
    ) -> None:
        self._is_late = is_late
        self._log, self._settings, self._lab_on, self._on_answer = log, settings, lab_on, on_answer
        self._questions, self._columns = [ALL[name] for name in names], columns

    @property
    def names(self) -> list[str]:
        return [each.name for each in self._questions]

    def pairs(self, case: Case) -> list[Pair]:
        return pairs_of(self._log, self._settings, case, self._columns)

    def options(self, case: Case) -> Task:
        whole: Task = {"watch": {}}
        for each in (question.options(case) for question in self._questions):
            whole |= each | {"watch": whole["watch"] | each.get("watch", {})}
        return whole | {"late": {"covers": True}} if self._covers(case) else whole

    def has_watched(self, check: Checked) -> bool:
        return all(question.name in check.watched for question in self._questions)

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> dict[str, Any]:
        found = {each.name: each.digest(case, reply, stamps_s) for each in self._questions}
        found |= {LATE: running.digest(case, reply)} if self._covers(case) else {}
        return {name: as_stored(each) for name, each in found.items()}

    def ask(self, workers: Workers, case: Case, group: Sequence[str]) -> None:
        for question, pair in self.unasked(case, group):
            workers.preload_if_wanted()
            lab = self._lab_on(workers)
            if (question.name, *pair.key) not in self._log.observed:
                self._log.observe(question.name, pair, question.gather(lab, pair))
            if self._lacks_late(question, pair):
                self._ask_late(lab, question, pair)
            self._on_answer(as_answer(question, pair, find(question, pair)))

    def tell(self, workers: Workers, name: str, pairs: Sequence[Pair]) -> None:
        """Pass on the answers of pairs whose observations were made elsewhere."""
        self._lab_on(workers)
        for pair in pairs:
            self._on_answer(as_answer(ALL[name], pair, find(ALL[name], pair)))

    def _covers(self, case: Case) -> bool:
        return case.kind == "script" and ALL["failure"] in self._questions

    def _lacks_late(self, question: Question[Any], pair: Pair) -> bool:
        has_late = self._is_late and pair.is_program and not pair.is_server
        return has_late and closer_key(question.name, pair) not in self._log.observed

    def _ask_late(self, lab: Lab, question: Question[Any], pair: Pair) -> None:
        """Late code adds nothing to an answer that is worse already, except to whether the program runs."""
        is_open = not find(question, pair, is_late=False).is_worse
        if (LATE, *pair.key) not in self._log.observed and (is_open or question.name == "failure"):
            self._log.observe(LATE, pair, gathering.gather(lab, pair, self._questions))
        late = late_of(pair)
        closer = look_closer(lab, pair, late, question) if late and is_open else None
        self._log.observe(closer_key(question.name, pair)[0], pair, closer)

    def unasked(self, case: Case, group: Sequence[str]) -> list[tuple[Question[Any], Pair]]:
        def has_run(column: str) -> bool:
            ended = self._log.ending(case.id, column)
            return ended.status != "skipped" if ended else (case.id, column) in self._log.checks

        pairs = [pair for pair in self.pairs(case) if all(side in group and has_run(side) for side in pair.sides)]
        asked = self._log.observed
        both = [(each, pair) for each in self._questions for pair in pairs]
        return [
            (each, pair) for each, pair in both if (each.name, *pair.key) not in asked or self._lacks_late(each, pair)
        ]
