"""Measures the releases that the search asks for, whatever change it seeks."""

from collections.abc import Callable, Sequence

from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.bisect.answers import AnswerChange
from torchmatrix.jobs.bisect.times import ENDS, TimeChange
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.model.answers import COUNTED
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import CaseBisection, Probe, Step
from torchmatrix.model.results import TOTAL
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Answer, Evidence, Purpose, Span
from torchmatrix.stats.verdict import Observation


class Prober:
    """Turns the search's places on the axis into pairs of one case, and its answer back into releases."""

    def __init__(self, plan: Plan, run: OpenRun, case: Case, part: str = TOTAL) -> None:
        self._plan, self._run, self.ids = plan, run, [column.id for column in plan.columns]
        self.ends = Pair(run.log, plan.settings, case, self.ids[0], self.ids[-1], ENDS)
        self.change = (
            AnswerChange(run, self.ends) if plan.settings.sought in COUNTED else TimeChange(run, self.ends, part)
        )

    def pairs(self, purpose: Purpose, *spans: Span) -> list[Pair]:
        """Return pairs that are measured together, in a stage of their own."""
        names = " ".join(self.ids[index] for index in sorted({index for span in spans for index in span}))
        stage = ENDS if purpose == "ends" else f"{purpose} {self.ends.case.id}: {names}"
        return [self.ends._replace(base=self.ids[low], column=self.ids[high], stage=stage) for low, high in spans]

    def cost(self, low: int, index: int, high: int) -> int:
        pair, log = self.pairs("probe", (low, index), (index, high))[0], self._run.log
        if pair.stage in log.stages or (pair.settings.sought, *pair.key) in log.observed:
            return 0
        return 1 if self._plan.environments.is_ready(self._plan.columns[index]) else 2

    def is_spent(self) -> bool:
        return self._run.budget.ran_out

    def measure(
        self, purpose: Purpose, spans: Sequence[Span], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        pairs = self.pairs(purpose, *spans)
        columns = self._run.measurer.columns(*pairs)
        self._plan.environments.announce([column for column in columns if column.id not in self._run.log.columns])
        return self.change.measure(purpose, pairs, is_open)

    def bisection(self, answer: Answer) -> CaseBisection:
        """Return the search's answer in releases, still without its sentences."""
        ids, change, log = self.ids, self.change, self._run.log

        # Each step is measured apart from the ends, so together they may come to more than those show.
        whole = max(answer.whole.centre, sum(size.centre for _, size in answer.steps)) if answer.whole else 0

        def step(purpose: Purpose, span: Span, size: Interval) -> Step:
            (pair,) = self.pairs(purpose, span)
            ratio, low, high = change.ratios(size, pair)
            has_share = purpose == "confirm" and high is not None and low != high
            return Step(
                case=pair.case.id,
                good=pair.base,
                bad=pair.column,
                ratio=ratio,
                low=low,
                high=high,
                share=size.centre / whole if has_share and whole > 0 else None,
                between=tuple(ids[span[0] + 1 : span[1]]) if purpose == "confirm" else (),
            )

        def probe(index: int) -> Probe:
            level, name = answer.levels[index], ids[index]
            ratio, low, high = change.ratios(level) if level else (None, None, None)
            message = log.columns[name].message if log.column_failed(name) else change.trouble(name)
            order = list(answer.levels).index(index)
            return Probe(version=name, order=order, ratio=ratio, low=low, high=high, message=message)

        return CaseBisection(
            case=self.ends.case.id,
            part=change.part,
            outcome=answer.outcome,
            answer="",
            steps=tuple(step("confirm", *found) for found in answer.steps),
            whole=step("ends", (0, len(ids) - 1), answer.whole) if answer.whole else None,
            probes=tuple(map(probe, sorted(answer.levels))),
            has_sizes=change.has_sizes,
        )
