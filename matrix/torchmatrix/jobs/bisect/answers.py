"""Seeks a change in the answer to a counted question, with no timed round."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.asking import Asker
from torchmatrix.measure.stages import Stage, StoppingRule
from torchmatrix.model.results import TOTAL
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Finding
from torchmatrix.questions.failure.facts import Runs, is_same_error
from torchmatrix.questions.late import findings as late
from torchmatrix.questions.late.observed import first_covered
from torchmatrix.questions.wording import summary
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Certain, Evidence, Purpose

_SIZELESS = math.log(2)  # stands for a change that has no size


class AnswerChange:
    part, threshold = TOTAL, 0.0

    def __init__(self, run: OpenRun, ends: Pair) -> None:
        self._run, self._ends, self.question = run, ends, ALL[ends.settings.sought]
        self._hidden: dict[str, tuple[Pair, Finding[Any]]] = {}  # by the release that has no answer
        self._sizes: dict[tuple[str, str], float] = {}

    @property
    def has_sizes(self) -> bool:
        return find(self.question, self._ends).size is not None

    def measure(self, purpose: Purpose, pairs: Sequence[Pair], is_open: object) -> list[Evidence]:
        """Compare the first pair. A probe's second has what is left of the change between its two ends."""
        first = asked = pairs[0]
        is_late = purpose == "ends" or late.is_late(find(self.question, self._ends))
        if purpose != "ends" and late.is_about_a_file(find(self.question, self._ends)):
            asked = first._replace(base=self._ends.base)  # the files that the user has are the good end's
        if (self.question.name, *asked.key) not in asked.log.observed:
            self._ask(asked, is_late)
        found, of_ends = find(self.question, asked, is_late=is_late), find(self.question, self._ends)
        if self._follows_errors and len(pairs) > 1:
            return self._of_errors(pairs, found)
        if self._follows_errors and asked.failure(asked.column):
            change: bool | Finding[Any] = is_new_error(asked) or self.question.change(self._ends, of_ends, asked, found)
        elif late.is_late(of_ends):
            change = late.change(of_ends, asked, found)
        else:
            change = self.question.change(self._ends, of_ends, asked, found)
        if not isinstance(change, bool):
            self._hidden[first.column] = asked, change
            return [None] * len(pairs)
        size = math.log(found.size) if found.size and found.size > 1 and self.has_sizes else _SIZELESS
        self._sizes[first.sides] = size * change
        for pair in pairs[1:]:
            self._sizes[pair.sides] = self._sizes[first.base, pair.column] - size * change
        return [Certain(self._sizes[pair.sides]) for pair in pairs]

    @property
    def _follows_errors(self) -> bool:
        """Whether the bad end fails in its first steps. Each error on the way to it is then a step of its own."""
        return self.question.name == "failure" and [each.column for each in self._ends.failures] == [self._ends.column]

    def _of_errors(self, pairs: Sequence[Pair], found: Finding[Any]) -> list[Evidence]:
        probed = pairs[0].column
        new = [is_new_error(each) for each in pairs]
        if None in new or not (pairs[0].failures or found.status != "unchecked"):
            failure = pairs[0].failure(probed)
            self._hidden[probed] = pairs[0], Finding("unchecked", Runs(None, failure, hides=True)) if failure else found
            return [None] * len(pairs)
        return [Certain(_SIZELESS * bool(each)) for each in new]

    def ratios(self, size: Interval, pair: Pair | None = None) -> tuple[float | None, float | None, float | None]:
        return size.ratios() if pair is None else (find(self.question, pair).size,) * 3

    def trouble(self, column: str) -> str:
        return summary(self.question, *self._hidden[column]) if column in self._hidden else ""

    def _ask(self, pair: Pair, is_late: bool) -> None:
        """Run the releases that have not run yet, and then whatever the question needs of both."""
        run, rule = self._run, StoppingRule([pair])
        for ended in filter(None, (run.log.ending(pair.case.id, side) for side in pair.sides)):
            run.log.record(replace(ended, stage=pair.stage))
        asker = Asker(run.log, pair.settings, run.lab_on, [self.question.name], pair.sides, is_late=is_late)
        columns = run.measurer.columns(pair)
        run.measurer.measure(Stage(pair.stage, [pair.case], columns, rule, lambda _: 0.0, asker, is_timed=False))


def is_new_error(pair: Pair) -> bool | None:
    """Return whether a pair's column fails where its base has got past; None if the base fails too soon to tell."""
    before, after = map(pair.failure, pair.sides)
    if not (before and after) or is_same_error(before, after):
        return None if before and not after else bool(after and not before)
    old, new = (first_covered(pair, side) for side in pair.sides)
    # Statements count as their first lines.
    reached = [line for file, line in (new.run if new else ()) if file == after.file and line <= after.line]
    has_run_it = bool(old and reached and (after.file, max(reached)) in old.run)
    is_its_own = before.file == after.file and bool(reached) and max(reached) <= before.line <= after.line
    return (has_run_it and not is_its_own and before.step >= after.step) or None
