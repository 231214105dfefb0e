"""Searches the releases on a program's slowest call, which takes seconds where the program takes minutes."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from torchmatrix.analysis import series
from torchmatrix.jobs.bisect.probing import Prober
from torchmatrix.jobs.explain.profiling import Profiler
from torchmatrix.jobs.explain.reducing import Reducer, worst
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Answer, Span, search


class Shortcut:
    def __init__(self, run: OpenRun, columns: Sequence[Column], prober: Prober, prober_for: Callable[[Case], Prober]):
        self._run, self._columns, self._prober, self._prober_for = run, columns, prober, prober_for
        self.operator = ""
        self.prober: Prober | None = None  # of the call
        self.answer = Answer()

    def guess(self, whole: Interval) -> Span | None:
        """Return the step at which the call that carries most of the change slowed down."""
        run, case, ends = self._run, self._prober.case, (self._columns[0], self._columns[-1])
        rounds = self._prober.rounds_of("ends", (0, len(self._columns) - 1))
        if not rounds or not math.isfinite(whole.high):
            return None
        base_s = median(series.levels(rounds, self._prober.part, ends[0].id))
        recorded = Profiler(run, case, ends, base_s).profiled(["calls"])
        culprit = worst(Reducer(run.log, run.measurer, *ends, base_s * math.expm1(whole.centre)).replays(recorded))
        if culprit is None:
            return None
        self.operator, self.prober = culprit.call.operator, self._prober_for(culprit.case)
        self.answer = search(len(self._columns), self.prober, self.prober.threshold)
        return max(self.answer.steps, key=lambda step: step.interval.centre).span if self.answer.steps else None
