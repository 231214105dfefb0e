"""Adds what the late code showed to a question's finding, and follows it in a bisection."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from torchmatrix.model.answers import Coverage, SavedFile, SourceLine
from torchmatrix.model.records import Ended
from torchmatrix.model.results import Cell
from torchmatrix.questions.base import Finding, Pair, Question, Unchecked
from torchmatrix.questions.failure.facts import Runs
from torchmatrix.questions.late.closer import Closer, pass_of, peaks_that_rose
from torchmatrix.questions.late.names import covered
from torchmatrix.questions.late.observed import Late, Removed, as_pair, closer_key, late_of

Cause = Ended | SavedFile | Removed


class Extended(NamedTuple):
    """What a finding rests on besides the first steps."""

    late: Late
    causes: Sequence[Cause] = ()  # why it no longer runs, the most certain first
    short: Pair | None = None  # the pair of passes that the finding's facts are about, if they are
    closer: Closer | None = None
    is_change: bool = False  # the first steps alone would not have this finding


def extended(question: Question[Any], pair: Pair, found: Finding[Any]) -> Finding[Any]:
    if (late := late_of(pair)) is None or isinstance(found.facts, Unchecked):
        return found
    if question.name == "failure":
        return _runs(question, pair, found, late)
    closer = msgspec.convert(pair.log.observed.get(closer_key(question.name, pair)), Closer | None)
    if found.is_worse or closer is None:
        return found if found.is_worse else found._replace(late=Extended(late))
    short = as_pair(pair, pass_of(late, closer).sides)
    own = question.find(short, closer.gathered)
    if own.is_worse and (question.name != "memory" or peaks_that_rose(own)):
        return own._replace(late=Extended(late, (), short, closer, True))
    is_whole = own.status != "unchecked" and (own.evidence.steps or 0) >= short.steps
    return found._replace(late=Extended(late, closer=closer if is_whole else None))


def _runs(question: Question[Any], pair: Pair, found: Finding[Any], late: Late) -> Finding[Any]:
    adds = {**found.adds, "coverage": list(_coverage(pair, late)), "saved_files": late.files}
    if pair.failures:
        return found._replace(adds=adds, late=Extended(late, late.removed))
    facts = cast(Runs, found.facts)._replace(went_on=late.short is not None)
    if late.short and not late.short.sides[0].ended:
        own = cast(Runs, question.find(as_pair(pair, late.short.sides), None).facts).warnings
        known = {(each.category, each.file, each.line) for each in facts.warnings}
        facts = facts._replace(
            warnings=[*facts.warnings, *(e for e in own if (e.category, e.file, e.line) not in known)]
        )
    found = found._replace(
        facts=facts, trips=("warning",) * bool(facts.warnings), adds=adds | {"new_warnings": facts.warnings}
    )
    causes = _causes(pair, late)
    if causes:
        is_worse = any(not isinstance(each, Ended) or each.column == pair.column for each in causes)
        return found._replace(status="changed", is_worse=is_worse, late=Extended(late, causes, is_change=True))
    return found._replace(
        status="unchecked" if late.short and late.short.is_apart else found.status, late=Extended(late)
    )


def _causes(pair: Pair, late: Late) -> list[Cause]:
    failure = late.short.failure if late.short else None
    files = [each for each in late.files if each.written_by == pair.base and each.status == "changed"]
    worse: list[Cause] = [*files, *late.removed]
    return worse if failure is None else [failure, *worse] if failure.column == pair.column else [*worse, failure]


def _coverage(pair: Pair, late: Late) -> Sequence[Coverage]:
    return [
        Coverage(
            case=pair.case.id,
            column=side,
            lines=len(found.run) + len(found.not_run),
            lines_run=len(found.run),
            not_run=tuple(SourceLine(file=file, line=line) for file, line in found.not_run),
            is_cut_short=late.short is not None,
        )
        for side in pair.sides
        if (found := covered(pair, late, side))
    ]


def with_late_failure(cell: Cell, pairs: Sequence[Pair]) -> Cell:
    """Return a cell as failed where its late code fails. It keeps the times of its first steps."""
    for pair in (each for each in pairs if cell.column in each.sides and cell.status == "ok"):
        causes = _causes(pair, late) if pair.settings.asks("failure") and (late := late_of(pair)) else []
        for ended in (each for each in causes if isinstance(each, Ended) and each.column == cell.column):
            place: dict[str, Any] = {"file": ended.file or None, "line": ended.line or None, "step": ended.step}
            place["code"] = ended.code
            place["process"] = ended.process
            return replace(cell, status="failed", message=ended.message, traceback=ended.traceback, **place)
        for use in (each.use for each in causes if isinstance(each, Removed) and cell.column == pair.column):
            return replace(cell, file=use.file, line=use.line)
    return cell


def is_late(found: Finding[Any]) -> bool:
    return bool(found.late and found.late.is_change)


def is_about_a_file(found: Finding[Any]) -> bool:
    """Return whether a finding depends on which release wrote the files."""
    late = found.late
    return is_late(found) and (isinstance(late.causes[0], SavedFile) if late.causes else late.closer.is_resumed)


def change(of_ends: Finding[Any], pair: Pair, found: Finding[Any]) -> bool | Finding[Any]:
    """Return whether a pair has the late change that a bisection's ends have, or else the finding that hides it."""
    if found.late is None or pair.failures:
        return found
    late: Late = found.late.late
    if not of_ends.late.causes:
        return is_late(found) or (not all(each.is_alike for each in (late.short, late.resumed) if each) and found)
    sought = of_ends.late.causes[0]
    if _identity(sought) in map(_identity, found.late.causes):
        return True
    if isinstance(sought, SavedFile):
        return (
            not any(e.path == sought.path and e.written_by == pair.base and e.status == "same" for e in late.files)
            and found
        )
    if not isinstance(sought, Ended) or late.short is None:
        return False
    # Where both have this failure there is no change. One that ends before its line may yet have it.
    place, sides = (sought.file, sought.line), late.short.sides
    has_it = [bool(each.ended and _identity(each.ended) == _identity(sought)) for each in sides]
    is_past = [place in each.covered.run or not (each.ended or each.checked.stopped) for each in sides]
    return not (all(has_it) or (all(is_past) and not any(has_it))) and found


def _identity(cause: Cause) -> object:
    if isinstance(cause, Ended):
        return cause.error_type, cause.file, cause.line
    return cause.path if isinstance(cause, SavedFile) else (cause.use.name, cause.keyword)
