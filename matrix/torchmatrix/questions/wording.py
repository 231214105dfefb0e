"""Turns a finding into its answer. Every summary is made here, last, and no code reads one."""

from collections.abc import Iterator, Sequence
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.answers import Answer
from torchmatrix.model.records import Gap
from torchmatrix.portable.names import BYPASSED, MISSING, UNFOLLOWED, UNSEEN
from torchmatrix.questions.base import Finding, Pair, Question, Unchecked
from torchmatrix.questions.late import wording as late
from torchmatrix.questions.suites import wording as suites

_UNCHECKED = {
    "not asked": "--only left it out.",
    "too old": "This run was stored before the question was asked.",
    "column failed": "The column {column} failed.",
    "skipped": "It was skipped in {column}: {message}.",
    "budget": "The budget ended first.",
    "not reached": "It was not reached.",
    "fails": "It fails in {column}.",
    "no round": "No round was timed.",
    "platform": "It cannot be read on this platform.",
    "gaps": "",
}
_GAPS = {
    MISSING: "In {columns}, torchmatrix cannot find {names}, which this answer needs.",
    BYPASSED: "In {columns}, the program replaces {names}, which this answer needs.",
    UNSEEN: "In {columns}, torchmatrix cannot see {names}.",
    UNFOLLOWED: "In {columns}, torchmatrix could not follow {names}, which uses torch.",
}


def summary(question: Question[Any], pair: Pair, found: Finding[Any]) -> str:
    if isinstance(found.facts, Unchecked):
        ended = pair.log.ending(pair.case.id, found.facts.column)
        said = _UNCHECKED[found.facts.why].format(column=found.facts.column, message=ended.message if ended else "")
    elif pair.case.is_test:
        said = suites.summary(pair, found.facts)
    elif found.late:
        said = late.summary(question, pair, found)
    else:
        said = question.summary(pair, found.facts)
    return " Apart from that: ".join(filter(None, [" ".join(_gaps(found.gaps)), said]))


def _gaps(gaps: Sequence[Gap]) -> Iterator[str]:
    for why, sentence in _GAPS.items():
        if alike := [gap for gap in gaps if gap.why == why]:
            columns, names = dict.fromkeys(gap.column for gap in alike), dict.fromkeys(gap.name for gap in alike)
            yield sentence.format(columns=units.listed([*columns]), names=units.listed([*names]))


def did(question: Question[Any], found: Finding[Any]) -> str:
    """Return what a case does that has this change."""
    return question.got_worse[0] if found.is_worse else question.got_better


def as_answer(question: Question[Any], pair: Pair, found: Finding[Any]) -> Answer:
    words = (question.name, *question.words)
    blocks = found.blocks if found.blocks is not None else words if found.status == "unchecked" else ()
    trips = tuple(dict.fromkeys([*found.trips, *[question.name] * found.is_worse]))
    accepted = pair.settings.acceptance(pair.case.id, pair.column, found.size, question.name) if trips or blocks else ""
    said, brief = (summary(question, pair, each) for each in (found, question.briefly(found)))
    return Answer(
        **pair.names(),
        question=question.name,
        status=found.status,
        summary=said,
        brief="" if brief == said else brief,
        is_worse=found.is_worse,
        trips=trips,
        blocks=blocks,
        is_asked=found.facts not in (Unchecked("not asked"), Unchecked("too old")),
        is_undecided=found.is_undecided,
        is_unused=found.is_unused and found.status == "same",
        accepted=found.accepted or accepted,
        evidence=found.evidence,
    )
