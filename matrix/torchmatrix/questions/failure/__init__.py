"""Does it still run, and what does torch warn will stop working?"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.answers import NewWarning
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Ended
from torchmatrix.model.results import Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Found, Lab, Pair, Question, place, step_at
from torchmatrix.questions.failure.explaining import explain

_LONGEST_WARNING = 160
_ANNOUNCES_A_BREAK = re.compile(r"(?i)deprecat|future|will be removed|will change")


class Failure(Question):
    name, title, words = "failure", "runs", ("warning",)
    page = "docs/questions.md"
    got_worse = "no longer runs", "no longer run"
    got_better = "runs"

    def options(self, case: Case) -> Task:
        return {"watch": {"warned": {}}}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return [
            [category, " ".join(message.split()), case.short_name(file), line, step_at(stamps_s, at_s)]
            for category, message, file, line, at_s in reply.get("watched", {}).get("warned", ())
        ]

    def answer(self, pair: Pair, gathered: Any, results: Results | None) -> Found:
        before, after = map(pair.failure, pair.sides)
        warnings = _new_warnings(pair)
        adds, trips = {"new_warnings": warnings}, ("warning",) * bool(warnings)
        if before and after:
            said = f"It fails in both columns. {_failed(pair, before)}"
            return Found("unchecked", said if is_same_error(before, after) else f"{said} {_failed(pair, after)}")
        if after:
            return Found("changed", _failed(pair, after), True, trips, adds=adds)
        if before:
            return Found("changed", f"It runs in {pair.column}{_how_far(pair, pair.column)}. {_failed(pair, before)}")
        said = f"Yes{_how_far(pair, pair.column)}"
        if warnings:
            first = warnings[0]
            text = f"{place(first.file, first.line)}: {first_sentence(first.message)}"
            said += f", with {units.count(len(warnings), 'new warning')}. {text}"
        later = " Its later code has not been run." if pair.check(pair.column).stopped else ""
        return Found("same", f"{said.rstrip('.')}.{later}", trips=trips, adds=adds)

    def change(self, ends: Pair, of_ends: Found, pair: Pair, found: Found) -> bool | str:
        """Follow the error that one end has. A release with another error hides whether it has that one."""
        sought = ends.failure(ends.column) or ends.failure(ends.base)
        failures = [pair.failure(side) for side in pair.sides]
        if sought is None or (found.status == "unchecked" and not all(failures)):
            return found.summary
        for other in (each for each in failures if each and not is_same_error(sought, each)):
            return f"Another error hides it. {_failed(pair, other)}"
        return bool(failures[0]) != bool(failures[1])

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        return explain(lab, pair)


def is_same_error(one: Ended, other: Ended) -> bool:
    """Return whether two errors have the same type and line. Their words change from release to release."""
    return len({(each.status, each.message.partition(":")[0], each.file, each.line) for each in (one, other)}) == 1


def first_sentence(text: str) -> str:
    sentence = re.split(r"(?<=[a-z)`'\"]\.)\s", text, maxsplit=1)[0]
    return sentence if len(sentence) <= _LONGEST_WARNING else sentence[:_LONGEST_WARNING].rpartition(" ")[0] + " ..."


def _failed(pair: Pair, ended: Ended) -> str:
    when = f"after step {ended.step}" if ended.step else "before its first step"
    where = f" at {place(ended.file, ended.line)}, `{ended.code}`" if ended.file else ""
    verb = "times out" if ended.status == "timeout" else "fails"
    return f"In {ended.column} it {verb}{where}{f', {when}' if pair.is_program else ''}: {ended.message.rstrip('.')}."


def _how_far(pair: Pair, column: str) -> str:
    check = pair.check(column)
    return f", for its first {units.count(check.steps, 'step')}" if check.stopped else ", to its end" * pair.is_program


def _new_warnings(pair: Pair) -> list[NewWarning]:
    """Return the column's warnings that the baseline lacks where it has run too, those of a coming break first."""
    before, after = (pair.check(side).watched.get("failure", ()) for side in pair.sides)
    reached = pair.check(pair.base).steps + 1 if pair.check(pair.base).stopped or pair.failure(pair.base) else None
    known = {_gist(message) for _, message, *_ in before} | {
        (kind, file, line) for kind, _, file, line, _ in before if file
    }
    found: dict[tuple[str, str, int], NewWarning] = {}
    for category, message, file, line, step in after:
        is_known = _gist(message) in known or ((category, file, line) in known and _is_reworded(message, before))
        if not is_known and (reached is None or step <= reached):
            warning = NewWarning(
                **pair.names(), category=category, message=message, file=file or None, line=line or None
            )
            found.setdefault((_gist(message), file, line), warning)
    return sorted(found.values(), key=lambda each: not _ANNOUNCES_A_BREAK.search(each.category + each.message))


def _gist(message: str) -> str:
    """Return a warning without its numbers, and without the place in torch's sources that triggered it."""
    return re.sub(r"0x[0-9a-f]+|[\d.]+|\S*/\S*", "", message.partition("(Triggered internally")[0]).strip()


def _is_reworded(message: str, earlier: Sequence[Sequence[Any]]) -> bool:
    words = set(_gist(message).lower().split())
    return any(2 * len(words & set(_gist(each[1]).lower().split())) > len(words) for each in earlier)


QUESTION = Failure()
