"""Searches the releases on a program's slowest call, which takes seconds where the program takes minutes."""

import math

from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.bisect.probing import Prober
from torchmatrix.jobs.explain.profiling import Profiler
from torchmatrix.jobs.explain.reducing import Reducer, worst
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Answer, Span, search


class Shortcut:
    def __init__(self, plan: Plan, run: OpenRun, ends: Pair) -> None:
        self._plan, self._run, self._ends = plan, run, ends
        self.operator = ""
        self.prober: Prober | None = None  # of the call
        self.answer = Answer()

    def guess(self, whole: Interval) -> Span | None:
        """Return the step at which the call that carries most of the change slowed down."""
        run, ends = self._run, self._ends
        if not ends.rounds or not math.isfinite(whole.high):
            return None
        recorded = Profiler(run, ends, ends.base_s()).profiled(["calls"])
        culprit = worst(Reducer(run.measurer, ends, ends.base_s() * math.expm1(whole.centre)).replays(recorded))
        if culprit is None:
            return None
        self.operator, self.prober = culprit.call.operator, Prober(self._plan, run, culprit.case)
        self.answer = search(len(self.prober.ids), self.prober, self.prober.change.threshold)
        return max(self.answer.steps, key=lambda step: step.interval.centre).span if self.answer.steps else None
