"""Answers the search's questions about one case from a counted question, with no timed round."""

import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from torchmatrix.analysis.assessment import Pair as Sides
from torchmatrix.jobs.asking import Asker
from torchmatrix.jobs.bisect.probing import stage_name
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.results import TOTAL
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Found, Pair
from torchmatrix.stats.search import Certain, Evidence, Purpose, Span
from torchmatrix.stats.verdict import Observation

_SIZELESS = math.log(2)  # stands for a change that has no size


class AnswerProber:
    part, threshold = TOTAL, 0.0

    def __init__(self, plan: Plan, run: OpenRun, case: Case) -> None:
        self._plan, self._run, self._ids = plan, run, [column.id for column in plan.columns]
        self.case, self.question = case, ALL[plan.settings.sought]
        self.ends: Span = 0, len(self._ids) - 1
        self.hidden: dict[int, str] = {}  # why a release could not be told
        self._sizes: dict[Span, float] = {}

    def cost(self, low: int, index: int, high: int) -> int:
        if (self.case.id, self._ids[index]) in self._run.log.checks:
            return 0
        return 1 if self._plan.environments.is_ready(self._plan.columns[index]) else 2

    def is_spent(self) -> bool:
        return self._run.budget.ran_out

    def measure(
        self, purpose: Purpose, spans: Sequence[Span], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        """Compare the first span. A probe's second has what is left of its stretch's change."""
        size = self._size(spans[0])
        if size is None:
            return [None] * len(spans)
        self._sizes[spans[0]] = size
        for span in spans[1:]:
            self._sizes[span] = self._sizes[spans[0][0], span[1]] - size
        return [Certain(self._sizes[span]) for span in spans]

    def pair(self, span: Span) -> Pair:
        return Pair(self._run.log, self._plan.settings, self.case, self._ids[span[0]], self._ids[span[1]])

    def found(self, span: Span) -> Found:
        return find(self.question, self.pair(span))

    def _size(self, span: Span) -> float | None:
        self._ask(span)
        found = self.found(span)
        change = self.question.change(self.pair(self.ends), self.found(self.ends), self.pair(span), found)
        if isinstance(change, str):
            self.hidden[span[1]] = change
            return None
        size = math.log(found.size) if found.size and found.size > 1 and self.found(self.ends).size else _SIZELESS
        return size * change

    def _ask(self, span: Span) -> None:
        """Run the releases that have not run yet, and then whatever the question needs of both."""
        plan, log, pair = self._plan, self._run.log, self.pair(span)
        columns = [plan.columns[index] for index in span]
        if (self.question.name, self.case.id, *pair.sides) in log.observed:
            return
        plan.environments.announce([column for column in columns if column.id not in log.columns])
        stage = stage_name("ends" if span == self.ends else "probe", self.case, pair.sides)
        for ended in filter(None, (log.ending(self.case.id, side) for side in pair.sides)):
            log.record(replace(ended, stage=stage))
        asker = Asker(self._run, plan.settings, plan.progress, [self.question.name], pair.sides, tells=False)
        rule = GivenPairs([Sides(*pair.sides)], lambda *_: False)
        self._run.measurer.measure(Stage(stage, [self.case], columns, rule, lambda _: 0.0, asker, is_timed=False))
