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
from torchmatrix.questions.late import findings as late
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
        if late.is_late(of_ends):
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
