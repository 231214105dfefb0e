"""Does it still run, and what does torch warn will stop working?"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from torchmatrix.model import units as units
from torchmatrix.model.answers import Evidence, NewWarning
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Ended as Ended
from torchmatrix.model.results import Results as Results
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Finding, Pair, Question, step_at
from torchmatrix.questions.base import Lab as Lab
from torchmatrix.questions.base import place as place
from torchmatrix.questions.failure import wording
from torchmatrix.questions.failure.explaining import explain
from torchmatrix.questions.failure.facts import Runs, is_same_error

_ANNOUNCES_A_BREAK = re.compile(r"(?i)deprecat|future|will be removed|will change")


class Failure(Question[Runs]):
    name, title, words = "failure", "runs", ("warning",)
    page = "docs/questions.md"
    got_worse = "no longer runs", "no longer run"
    got_better = "runs"
    marks = "FAILS", "fixed"
    summary = staticmethod(wording.summary)
    explain = staticmethod(explain)

    def options(self, case: Case) -> Task:
        return {"watch": {"warned": {}}}

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return [
            [category, " ".join(message.split()), case.short_name(file), line, step_at(stamps_s, at_s)]
            for category, message, file, line, at_s in reply.get("watched", {}).get("warned", ())
        ]

    def find(self, pair: Pair, gathered: Any) -> Finding[Runs]:
        before, after = map(pair.failure, pair.sides)
        steps = after.step if after and after.step else pair.check(pair.column).steps
        evidence = Evidence(steps=steps, processes=max(pair.check(pair.column).processes, pair.case.nproc or 1))
        if before:
            return Finding("unchecked" if after else "changed", Runs(before, after), evidence=evidence)
        warnings = _new_warnings(pair)
        trips, adds = ("warning",) * bool(warnings), {"new_warnings": warnings}
        facts = Runs(None, after, warnings)
        return Finding("changed" if after else "same", facts, bool(after), trips, adds=adds, evidence=evidence)

    def briefly(self, found: Finding[Runs]) -> Finding[Runs]:
        if isinstance(facts := found.facts, Runs):
            before, after = (each and wording.shortened(each) for each in (facts.before, facts.after))
            found = found._replace(facts=facts._replace(before=before, after=after))
        if found.late:
            causes = [wording.shortened(each) for each in found.late.causes]
            found = found._replace(late=found.late._replace(causes=causes))
        return found

    def change(self, ends: Pair, of_ends: Finding[Runs], pair: Pair, found: Finding[Runs]) -> bool | Finding[Runs]:
        """Follow the error that one end has. A release with another error hides whether it has that one."""
        if not ends.failures or (found.status == "unchecked" and len(pair.failures) < 2):
            return found
        for other in (each for each in pair.failures if not is_same_error(ends.failures[-1], each)):
            return Finding("unchecked", Runs(None, other, hides=True))
        return len(pair.failures) == 1


def _new_warnings(pair: Pair) -> list[NewWarning]:
    """Return the column's warnings that the baseline lacks where it has run too, those of a coming break first."""
    before, after = (pair.check(side).watched.get("failure", ()) for side in pair.sides)
    reached = pair.check(pair.base).steps + 1 if pair.check(pair.base).stopped or pair.failure(pair.base) else None
    known = {gist(message) for _, message, *_ in before} | {
        (kind, file, line) for kind, _, file, line, _ in before if file
    }
    found: dict[tuple[str, str, int], NewWarning] = {}
    for category, message, file, line, step in after:
        is_known = gist(message) in known or ((category, file, line) in known and is_reworded(message, before))
        if not is_known and (reached is None or step <= reached):
            warning = NewWarning(
                **pair.names(), category=category, message=message, file=file or None, line=line or None
            )
            found.setdefault((gist(message), file, line), warning)
    return sorted(found.values(), key=lambda each: not _ANNOUNCES_A_BREAK.search(each.category + each.message))


@functools.cache
def gist(message: str) -> str:
    """Return a warning without its numbers, and without the place in torch's sources that triggered it."""
    return re.sub(r"0x[0-9a-f]+|[\d.]+|\S*/\S*", "", message.partition("(Triggered internally")[0]).strip()


def is_reworded(message: str, earlier: Sequence[Sequence[Any]]) -> bool:
    words = set(gist(message).lower().split())
    return any(2 * len(words & set(gist(each[1]).lower().split())) > len(words) for each in earlier)


QUESTION = Failure()
