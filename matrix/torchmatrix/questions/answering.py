"""Puts each question's answers into a run's results."""

import importlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.model.answers import QUESTIONS, TIME, Answer
from torchmatrix.model.cases import Case
from torchmatrix.model.records import MAIN, Ended
from torchmatrix.model.results import Results
from torchmatrix.model.run_log import RunLog
from torchmatrix.questions.base import Found, Pair, Question
from torchmatrix.questions.gaps import allowing_for_gaps

ALL: dict[str, Question] = {name: importlib.import_module(f"{__package__}.{name}").QUESTION for name in QUESTIONS}
_NOT_ASKED = Found("unchecked", "--only left it out.")
_TOO_OLD = Found("unchecked", "This run was stored before the question was asked.")


def pairs_of(log: RunLog, settings: Settings, case: Case, columns: Sequence[str]) -> list[Pair]:
    """Pair each column with the baseline, or with the first that has the case where the baseline lacks it."""
    lacking = [c for c in columns if (ended := log.ended.get((MAIN, case.id, c))) and ended.status == "skipped"]
    base = next((c for c in columns if c not in lacking and not log.column_failed(c)), columns[0])
    base = columns[0] if base == columns[-1] and log.column_failed(columns[0]) else base
    return [Pair(log, settings, case, base, column) for column in columns[1:] if column != base]


def find(question: Question, pair: Pair, results: Results | None = None) -> Found:
    log, key = pair.log, (question.name, pair.case.id, *pair.sides)
    for side in pair.sides:
        if log.column_failed(side):
            return Found("unchecked", f"The column {side} failed.")
        if (ended := log.ending(pair.case.id, side)) and ended.status == "skipped":
            return Found("unchecked", f"It was skipped in {side}: {ended.message}.", blocks=())
    if question.name != TIME and key not in log.observed:
        why = "The budget ended first." if log.finished and log.finished.out_of_budget else "It was not reached."
        return Found("unchecked", why)
    return allowing_for_gaps(question.name, pair, question.answer(pair, log.observed.get(key), results))


def as_answer(question: Question, pair: Pair, found: Found) -> Answer:
    words = (question.name, *question.words)
    blocks = found.blocks if found.blocks is not None else words if found.status == "unchecked" else ()
    trips = (*found.trips, *[question.name] * found.is_worse)
    accepted = pair.settings.acceptance(pair.case.id, pair.column, found.size, question.name) if trips or blocks else ""
    said = {
        "status": found.status,
        "summary": found.summary,
        "is_worse": found.is_worse,
        "accepted": found.accepted or accepted,
        "evidence": found.evidence,
    }
    said["is_asked"] = found not in (_NOT_ASKED, _TOO_OLD)
    return Answer(question=question.name, trips=tuple(dict.fromkeys(trips)), blocks=blocks, **pair.names(), **said)  # type: ignore[arg-type]


def answered(results: Results, log: RunLog | None, settings: Settings) -> Results:
    """Return the results with their answers. Without a log they are an earlier release's, which asked only of time."""
    if results.job in ("audit", "sweep"):
        return results
    pairs = list(_pairs(results, log, settings))
    for question in ALL.values():
        adds: dict[str, list[Any]] = defaultdict(list)
        for pair in pairs:
            if not settings.asks(question.name):
                found = _NOT_ASKED
            else:
                found = find(question, pair, results) if log or question.name == TIME else _TOO_OLD
            for name, items in {**found.adds, "answers": [as_answer(question, pair, found)]}.items():
                adds[name] += [each for each in items if each not in adds[name][-len(results.columns) * 4 :]]
        results = replace(results, **{name: (*getattr(results, name), *items) for name, items in adds.items()})
        results = question.amend(results, pairs) if log and settings.asks(question.name) else results
    return results


def _pairs(results: Results, log: RunLog | None, settings: Settings) -> Iterator[Pair]:
    known = {case.id: case for case in log.cases} if log else {}
    log = log or RunLog(_endings(results))
    columns = [column.id for column in results.columns]
    columns = columns[:: max(1, len(columns) - 1)] if results.job == "bisect" else columns  # its ends
    for info in results.cases:
        case = known.get(info.id) or Case(id=info.id, file="", kind=info.kind)
        yield from pairs_of(log, settings, case, columns) if columns else ()


def _endings(results: Results) -> Iterator[Ended]:
    for cell in results.cells:
        if cell.status != "ok" and "budget" not in cell.message:
            yield Ended(stage=MAIN, case=cell.case, column=cell.column, status=cell.status, message=cell.message)
