"""Decides, as each answer comes in, whether to edit, to take an edit back, or to go on to the next question."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchmatrix.jobs.fix import changes
from torchmatrix.jobs.fix.copy import PrivateCopy
from torchmatrix.jobs.fix.failures import Mender
from torchmatrix.jobs.fix.source.edits import Edit, joined
from torchmatrix.jobs.fix.trials import CaughtTrials, Outcome, Warned, trials_of
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.model.answers import QUESTIONS, TIME, Answer
from torchmatrix.model.findings import Experiment
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Finding, Lab, Pair
from torchmatrix.questions.failure import caught
from torchmatrix.questions.late.observed import late_of

_MOST_ROUNDS = 12  # of edits; each is followed by a new comparison
Key = tuple[object, ...]


class Edited(Exception):
    """The edits have changed, so what has been measured is of another program."""


class _Unproven(NamedTuple):
    """Edits that the next comparison has yet to confirm."""

    case: str
    question: str
    finding: Key
    before: Sequence[Edit]


def is_in_the_way(answer: Answer) -> bool:
    """Return whether the gate would not pass an answer. An undecided time passes if it rules out a slowdown."""
    return answer.is_asked and not answer.accepted and (answer.is_worse or answer.question in answer.blocks)


def warnings_of(pair: Pair) -> tuple[list[Warned], list[Warned]]:
    """Return the column's warnings at the user's lines: those of its first run, and those of its late code alone."""
    late = late_of(pair)
    checks = [pair.check(pair.column), *([late.short.sides[1].checked] if late and late.short else [])]
    first, *later = ([Warned(e[2], e[3], e[1]) for e in each.watched.get("failure", ()) if e[2]] for each in checks)
    return first, [each for own in later for each in own if each not in first]


class Fixer:
    def __init__(self, copy: PrivateCopy, tell: Callable[[str], None]) -> None:
        self.copy, self._tell = copy, tell
        self.edits: Sequence[Edit] = ()
        self.explanations: dict[tuple[str, str], dict[str, Any]] = {}  # of what nothing mends, by case and question
        self.errors: dict[str, Outcome] = {}  # likewise, by case
        self._given_up: set[Key] = set()
        self._dead_ends: set[object] = set()
        self._unproven: _Unproven | None = None
        self._removes_warnings, self._rounds = True, 0

    def answered(self, lab: Lab, pair: Pair, answer: Answer) -> None:
        """Raises Edited."""
        question = ALL[answer.question]
        found = find(question, pair)
        is_new = self._judge(answer, key := _key(pair, answer, found))
        if question.name == "failure" and not pair.failure(pair.base) and not answer.accepted:
            self._adopt(self._running(lab, pair, is_new))
        elif is_new and answer.is_worse:
            self._try(pair, question.name, key, self._without_caught(lab, pair))
            fields = self.explanations[pair.case.id, question.name] = changes.explained(lab, question, pair, found)
            self._try(pair, question.name, key, self._remedied(lab, pair, question.name, fields.get("experiments", ())))
        if is_new:
            self._given_up.add(key)
        if is_new and question.name in ("failure", "result") and not pair.failures:
            self._without_optional()

    def timed(self, plan: Plan, run: OpenRun, pair: Pair, answer: Answer) -> None:
        """Raises Edited."""
        if self._judge(answer, key := (pair.case.id, TIME)) and answer.is_worse:
            self._try(pair, TIME, key, run.with_lab(pair, lambda lab: self._without_caught(lab, pair)) or self.edits)
            experiments = changes.timed(plan, run, pair)
            if any(each.workaround and each.statements for each in experiments):
                remedied = run.with_lab(pair, lambda lab: self._remedied(lab, pair, TIME, experiments))
                self._try(pair, TIME, key, remedied or self.edits)
            self._given_up.add(key)

    def _judge(self, answer: Answer, key: Key) -> bool:
        """Return whether something new is in the way. Take the last edits back if they broke it, or did not help."""
        is_new = is_in_the_way(answer) and key not in self._given_up
        if (unproven := self._unproven) and unproven.case == answer.case:
            is_own = answer.question == unproven.question
            is_earlier = QUESTIONS.index(answer.question) < QUESTIONS.index(unproven.question)
            if is_new and (is_earlier or (answer.is_worse and key == unproven.finding)):
                self._given_up.add(unproven.finding)
                self._unproven, self.edits = None, unproven.before
                self._tell("  Taking the last edit back, as the comparison does not confirm it.")
                raise Edited
            self._unproven = None if is_own else unproven
        return is_new

    def _running(self, lab: Lab, pair: Pair, is_new: bool) -> Sequence[Edit]:
        """Return the edits with all that trials in the column alone can add."""
        late, edits, (first, later) = late_of(pair), self.edits, warnings_of(pair)
        passes = (late.short, late.resumed) if late else ()
        has_failed = pair.failures or any(each and each.fails_in == pair.column for each in passes)
        try:
            with trials_of(lab, pair, self.copy) as trials:
                mender = Mender(trials, self._dead_ends)
                if has_failed and is_new:
                    edits, ending = mender.past_errors(edits, trials.run(edits))
                    self.errors[pair.case.id] = ending
                    if ending.error:
                        return edits
                    first, later = ([], [*ending.warnings]) if trials.is_short else ([*ending.warnings], [])
                elif has_failed:
                    return edits
                elif late and late.removed:
                    edits = mender.without_removed(edits, late.removed)
                if self._removes_warnings:  # what is not known to be exact must be where the results are compared
                    edits = mender.without_warnings(edits, first, only_exact=not pair.settings.asks("result"))
                    edits = mender.without_warnings(edits, later, only_exact=True)
                return edits
        finally:
            self.copy.hold(self.edits)

    def _without_caught(self, lab: Lab, pair: Pair) -> Sequence[Edit]:
        """Return the edits with those that avoid an error which the program catches in the new release only."""
        if pair.failures or not caught.may_catch(pair):
            return self.edits
        try:
            with trials_of(lab, pair, self.copy, kind=CaughtTrials) as trials:
                return Mender(trials, self._dead_ends).past_errors(self.edits, trials.run(self.edits))[0]
        finally:
            self.copy.hold(self.edits)

    def _remedied(self, lab: Lab, pair: Pair, question: str, tried: Sequence[Experiment]) -> Sequence[Edit]:
        return functools.reduce(joined, changes.edits_for(lab, pair, self.copy, question, tried), self.edits)

    def _try(self, pair: Pair, question: str, key: Key, edits: Sequence[Edit]) -> None:
        if edits is not self.edits and self._rounds < _MOST_ROUNDS:
            self._unproven = _Unproven(pair.case.id, question, key, self.edits)
            self._adopt(edits)

    def _without_optional(self) -> None:
        """An edit that only removed a warning may be what is in the way, unless it is known to be exact."""
        kept = [each for each in self.edits if each.is_exact or not each.is_optional]
        if len(kept) < len(self.edits):
            self.edits, self._removes_warnings = kept, False
            self._tell("  Taking back the edits that only removed warnings.")
            raise Edited

    def _adopt(self, edits: Sequence[Edit]) -> None:
        new = [each for each in edits if not any(each is known for known in self.edits)]
        if new and self._rounds < _MOST_ROUNDS:
            self._rounds, self.edits = self._rounds + 1, edits
            for each in new:
                self._tell(f"  Edited {each.source.name}:{each.line}. {each.reason}")
            raise Edited


def _key(pair: Pair, answer: Answer, found: Finding[Any]) -> Key:
    """Return what tells a finding from the next one of its question."""
    where: list[object] = [(each.error_type, each.file, each.line) for each in pair.failures]
    if answer.question == "result":
        changed = [each for each in found.adds.get("divergences", ()) if getattr(each, "kind", "") != "random"]
        where = [(each.kind, each.phase, each.module, each.step, each.line) for each in changed[:1]]  # type: ignore[attr-defined]
    elif answer.question == "failure" and found.late:
        where += [(type(each), getattr(each, "line", 0) or getattr(each, "use", "")) for each in found.late.causes]
    return answer.case, answer.question, answer.status, *where
