"""Lists the questions, pairs the columns for them, and derives a pair's finding."""

import importlib
from collections.abc import Sequence
from typing import Any

from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import QUESTIONS, TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN, Gap
from torchmatrix.model.results import Comparison
from torchmatrix.model.run_log import RunLog
from torchmatrix.portable.names import UNFOLLOWED, UNSEEN
from torchmatrix.questions import suites
from torchmatrix.questions.base import Finding, Pair, Question, Unchecked
from torchmatrix.questions.late.findings import extended

ALL: dict[str, Question[Any]] = {name: importlib.import_module(f"{__package__}.{name}").QUESTION for name in QUESTIONS}


def pairs_of(log: RunLog, settings: Settings, case: Case, columns: Sequence[str]) -> list[Pair]:
    """Pair each column with the baseline, or with the first that has the case where the baseline lacks it."""
    lacking = [c for c in columns if (ended := log.ended.get((MAIN, case.id, c))) and ended.status == "skipped"]
    lacking = [] if case.is_test else lacking  # a test that is new has an answer too
    base = next((c for c in columns if c not in lacking and not log.column_failed(c)), columns[0])
    base = columns[0] if base == columns[-1] and log.column_failed(columns[0]) else base
    return [Pair(log, settings, case, base, column) for column in columns[1:] if column != base]


def find(
    question: Question[Any], pair: Pair, comparisons: Sequence[Comparison] = (), is_late: bool = True
) -> Finding[Any]:
    """Derive a finding. Time's rests on the pair's `comparisons`, which are judged together with all others.

    Unless `is_late`, it rests on a program's first steps alone.
    """
    log, key = pair.log, (question.name, *pair.key)
    if question.name != TIME and log.has_only_times:
        return Finding("unchecked", Unchecked("too old"))
    for side in pair.sides:
        if log.column_failed(side):
            return Finding("unchecked", Unchecked("column failed", side))
        if (ended := log.ending(pair.case.id, side)) and ended.status == "skipped" and not pair.case.is_test:
            return Finding("unchecked", Unchecked("skipped", side), blocks=())
    if question.name != TIME and key not in log.observed:
        return Finding(
            "unchecked", Unchecked("budget" if log.finished and log.finished.out_of_budget else "not reached")
        )
    if pair.case.is_test:
        found = suites.find(question.name, pair, log.observed[key])
        return _allowing_for_gaps(question.name, pair.gaps(question.name), found)
    found = question.find(pair, comparisons if question.name == TIME else log.observed[key])
    found = found if question.name == TIME or not is_late else extended(question, pair, found)
    return _allowing_for_gaps(question.name, pair.gaps(question.name), found)


def _allowing_for_gaps(question: str, gaps: Sequence[Gap], found: Finding[Any]) -> Finding[Any]:
    """The one rule for patches and counters that a process had to do without: the answer is `unchecked`.

    A change for the worse stands only if no gap can have faked it.
    """
    if question != "failure" and any(
        gap.why not in (UNSEEN, UNFOLLOWED) for gap in gaps
    ):  # a crash shows without a patch
        return Finding("unchecked", Unchecked("gaps"), gaps=gaps)
    return found._replace(status="unchecked", blocks=None, gaps=gaps) if gaps and not found.is_worse else found
