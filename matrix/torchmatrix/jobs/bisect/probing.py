"""Answers the search's questions about one case with timed rounds."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.analysis import likeness, series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.envs import Environments
from torchmatrix.errors import InputError
from torchmatrix.measure.budget import Budget
from torchmatrix.measure.measuring import Measurer
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Sought
from torchmatrix.model.records import Round, Sample
from torchmatrix.model.results import TOTAL
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.cliffs import find_cliff, per_work, rise
from torchmatrix.stats.search import Certain, Evidence, Purpose, Span
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Observation

ENDS = "ends"
_LEAST_CLIFF = as_threshold(10)  # cliffs are coarser than times, and small differences in them mean nothing
# A round that only just ran out of time may have been unlucky; one that took twice as long was not.
_TIMEOUT_MARGIN = 2


class Wanted(NamedTuple):
    """What is sought in one case."""

    case: Case
    sought: Sought
    part: str
    threshold: float
    timeout_s: float


def fewest_rounds(sought: Sought) -> int:
    """Return the rounds that every pair gets. A cliff is sought in a whole first look."""
    return LOOKS[0] if sought == "cliff" else EARLY_ROUNDS


def stage_name(purpose: Purpose, case: Case, columns: Sequence[str]) -> str:
    return ENDS if purpose == "ends" else f"{purpose} {case.id}: {' '.join(columns)}"


class Prober:
    def __init__(
        self,
        wanted: Wanted,
        columns: Sequence[Column],
        log: RunLog,
        measurer: Measurer,
        budget: Budget,
        environments: Environments,
    ) -> None:
        self.case, self.sought, part, threshold, self._timeout_s = wanted
        self.part = log.main_part(self.case.id) if part == TOTAL else part
        self._columns, self._log, self._measurer = columns, log, measurer
        self._budget, self._environments = budget, environments
        self.threshold = max(threshold, _LEAST_CLIFF if self.sought == "cliff" else 0)
        self.remark = ""  # why the ends cannot be compared in the way that was asked for

    def cost(self, low: int, index: int, high: int) -> int:
        if self._stage_name("probe", [(low, index), (index, high)]) in self._log.stages:
            return 0
        return 1 if self._environments.is_ready(self._columns[index]) else 2

    def is_spent(self) -> bool:
        return self._budget.ran_out

    def measure(
        self, purpose: Purpose, spans: Sequence[Span], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        stage = self._stage_name(purpose, spans)
        pairs = [Pair(self._columns[low].id, self._columns[high].id) for low, high in spans]
        # A probe does not wait again for a release that is known to hang; a confirmation does.
        hanging = self._timed_out() if purpose == "probe" and self._seeks_time else set()
        live = [pair for pair in pairs if not hanging & set(pair[:2])]
        columns = [self._columns[index] for index in sorted({index for span in spans for index in span})]
        for column in columns:
            if not self._log.column_failed(column.id) and column.id not in self._log.columns:
                self._environments.announce([column])

        def wanted(_: str, pair: Pair) -> bool:
            rounds = len(self._log.rounds_of(stage, self.case.id, *pair[:2]))
            seen = self.observations(stage, pair)
            return rounds < fewest_rounds(self.sought) or (len(seen) >= EARLY_ROUNDS and is_open(seen))

        if live:
            alive = [column for column in columns if column.id not in hanging]
            self._measurer.measure(Stage(stage, [self.case], alive, GivenPairs(live, wanted), lambda _: self.threshold))
        return [self._evidence(stage, pair, hanging) for pair in pairs]

    def observations(self, stage: str, pair: Pair) -> tuple[Observation, ...]:
        rounds = self._log.rounds[stage, self.case.id]
        base, column = reversed(pair[:2]) if self.sought == "speedup" else pair[:2]
        if self._seeks_time:
            return series.observe_part(rounds, self.part_name(), base, column)
        reading = self._cliff_height()
        return series.observe(rounds, reading, base, column) if reading else ()

    def rounds_of(self, purpose: Purpose, span: Span) -> list[Round]:
        ids = [self._columns[index].id for index in span]
        return self._log.rounds_of(self._stage_name(purpose, [span]), self.case.id, *ids)

    @property
    def _seeks_time(self) -> bool:
        return self.sought in ("slowdown", "speedup")

    def _stage_name(self, purpose: Purpose, spans: Sequence[Span]) -> str:
        ids = [self._columns[index].id for index in sorted({index for span in spans for index in span})]
        return stage_name(purpose, self.case, ids)

    def _evidence(self, stage: str, pair: Pair, hanging: set[str]) -> Evidence:
        ended = {side: self._log.ended.get((stage, self.case.id, side)) for side in pair[:2]}
        late = {side for side, end in ended.items() if side in hanging or (end and end.status == "timeout")}
        alive = self._log.alive(stage, self.case.id, pair[:2])
        if late and self._seeks_time and {*alive, *late} == set(pair[:2]):
            return self._bound(pair, late)
        if len(alive) < 2:
            return None
        seen = self.observations(stage, pair)
        if not seen and stage == ENDS and self._log.rounds_of(stage, self.case.id, *pair[:2]):
            return self._nothing_to_read()
        return seen or None

    def _bound(self, pair: Pair, late: set[str]) -> Evidence:
        """Return the bound given by a timeout, which says that the round would have taken at least that long."""
        if len(late) == 2:
            return Certain(0.0, is_bound=True)
        (finished,) = (column for column in self._columns if column.id in set(pair[:2]) - late)
        stage = f"alone {self.case.id}: {finished.id}"
        self._measurer.measure(
            Stage(stage, [self.case], [finished], GivenPairs([], lambda *_: False), lambda _: self.threshold)
        )
        busy_s = [round_.samples[finished.id].busy_s for round_ in self._log.rounds[stage, self.case.id]]
        if not busy_s:
            return None
        ratio = self._timeout_s / median(busy_s)
        size = math.log(ratio) if ratio >= _TIMEOUT_MARGIN else 0.0
        return Certain(size if (finished.id == pair.base) == (self.sought == "slowdown") else -size, is_bound=True)

    def _timed_out(self) -> set[str]:
        ends = self._log.ended.values()
        return {end.column for end in ends if end.case == self.case.id and end.status == "timeout"}

    def _cliff_height(self) -> series.Reading | None:
        bad = self._columns[-1].id
        curves = [self._costs(round_.samples[bad]) for round_ in self._cliff_rounds()]
        cliff = find_cliff(curves, smallest_rise_s=0) if curves else None
        if cliff is None:
            return None

        def height(sample: Sample) -> Sequence[float]:
            costs = self._costs(sample)
            return (rise(costs, cliff.step),) if len(costs) > cliff.step else ()

        return height

    def _cliff_rounds(self) -> list[Round]:
        """Return the first look at the bad end, in which a cliff is sought."""
        return self._log.rounds_of(ENDS, self.case.id, self._columns[-1].id)[: LOOKS[0]]

    def _costs(self, sample: Sample) -> Sequence[float]:
        name = self.part_name()
        parts = [each for key, each in sample.parts.items() if name in (TOTAL, key) and each.steps_s]
        steps = next((each for each in parts if each.source is None), None) or max(
            parts, key=lambda each: sum(each.steps_s), default=None
        )
        return per_work(steps.steps_s[sample.warm_up :], steps.work) if steps else ()

    def _parts(self) -> list[str]:
        return series.parts(self._log.rounds[ENDS, self.case.id])

    def part_name(self) -> str:
        """Return the part's whole name. A timer may be named by the start of its name, such as its lines."""
        starting = [part for part in self._parts() if part.startswith(f"{self.part} ")]
        return starting[0] if len(starting) == 1 and self.part not in self._parts() else self.part

    def _nothing_to_read(self) -> Evidence:
        if self.sought == "cliff":
            if len(self._cliff_rounds()) < LOOKS[0]:
                return None  # the budget ended before a cliff could be ruled out
            self.remark = f"{self._columns[-1].id} shows no cliff."
            return Certain(0.0)
        if differs := likeness.difference(
            self._log.rounds[ENDS, self.case.id], self._columns[0].id, self._columns[-1].id
        ):
            self.remark = f"They did different work: {differs}. Choose a timer or `step` with --part."
            return None
        self.remark = f"It has no part {self.part!r}; it has {', '.join(self._parts())}."
        if len(self._log.cases) == 1:
            raise InputError(f"--part: {self.case.id} has no part {self.part!r}; it has {', '.join(self._parts())}")
        return None
