"""Runs a stage's tests once in each column, and again where that is needed to answer for them."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from torchmatrix.measure.log import OpenLog, as_stored
from torchmatrix.measure.stages import Stage
from torchmatrix.measure.suites.sessions import Attempt, run_tests
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Gap
from torchmatrix.model.suites import Outcome
from torchmatrix.portable.tests import OUTERMOST
from torchmatrix.privacy import scrubbed
from torchmatrix.questions import suites
from torchmatrix.questions.base import Pair


class SuiteInspector:
    def __init__(self, log: OpenLog, stage: Stage, group: Sequence[str]) -> None:
        self._log, self._stage, self._group = log, stage, group
        self._cases = [case for case in stage.cases if case.is_test]
        self._questions = [name for name in suites.QUESTIONS if stage.asker and name in stage.asker.names]
        self._is_done = False

    def is_waiting(self) -> bool:
        self._is_done = self._is_done or not (any(map(self._unseen, self._group)) or self._unasked())
        return not self._is_done

    def inspect(self, workers: Workers, report: Callable[[str], None]) -> None:
        if not self.is_waiting():
            return
        first = Attempt(modules=OUTERMOST if suites.RESULT in self._questions else "")
        for column in self._group:
            run_tests(workers, self._unseen(column), column, first, partial(self._keep, column, report))
        for (question, _), pairs in self._unasked().items():
            for pair, found in suites.gather(question, pairs, partial(_again, workers, report)):
                self._log.observe(question, pair, found)
            assert self._stage.asker
            self._stage.asker.tell(workers, question, [pair for pair in pairs if suites.applies(question, pair)])
        self._is_done = True

    def _unseen(self, column: str) -> list[Case]:
        def has_run(case: Case) -> bool:
            check = self._log.checks.get((case.id, column))
            return check is not None and all(name in check.watched for name in self._questions)

        return [] if self._log.column_failed(column) else [case for case in self._cases if not has_run(case)]

    def _unasked(self) -> dict[tuple[str, str], list[Pair]]:
        """Return the pairs of this group that lack an observation, by question and column."""
        found: dict[tuple[str, str], list[Pair]] = {}
        pairs = [pair for case in self._cases for pair in self._stage.asker.pairs(case)] if self._stage.asker else []
        for pair in pairs:
            if all(side in self._group and not self._log.column_failed(side) for side in pair.sides):
                for name in (name for name in self._questions if (name, *pair.key) not in self._log.observed):
                    found.setdefault((name, pair.column), []).append(pair)
        return found

    def _keep(self, column: str, report: Callable[[str], None], case: Case, outcome: Outcome) -> None:
        report(f"{case.id} in {column}")
        if outcome.ended:
            self._log.record(replace(scrubbed(outcome.ended), stage=self._stage.name, case=case.id, column=column))
        for question, causes in outcome.lacks.items():
            for name, why in causes.items():
                self._log.record(Gap(question=question, case=case.id, column=column, name=name, why=why))
        watched = as_stored({name: suites.digest(name, outcome) for name in self._questions})
        self._log.record(Checked(case=case.id, column=column, seconds=outcome.seconds, watched=watched))


def _again(
    workers: Workers,
    report: Callable[[str], None],
    cases: Sequence[Case],
    column: str,
    number: int,
    modules: str = "",
    is_narrow: bool = True,
) -> dict[str, Outcome]:
    found: dict[str, Outcome] = {}

    def keep(case: Case, outcome: Outcome) -> None:
        report(f"{case.id} in {column}, again")
        found[case.id] = outcome

    workers.preload_if_wanted()
    run_tests(workers, cases, column, Attempt(number, modules, is_narrow), keep)
    return found
