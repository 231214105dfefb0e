"""Seeks a slowdown, a speed-up or a cliff, with timed rounds."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import Literal

from torchmatrix.analysis import likeness, series
from torchmatrix.analysis.pair import Pair
from torchmatrix.errors import InputError
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.measure.stages import Stage, StoppingRule
from torchmatrix.model.answers import TIME
from torchmatrix.model.records import Round, Sample
from torchmatrix.model.results import TOTAL
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.cliffs import find_cliff, per_work, rise
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.search import Certain, Evidence, Purpose
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Observation

ENDS = "ends"
_LEAST_CLIFF = as_threshold(10)  # cliffs are coarser than times, and small differences in them mean nothing
# A round that only just ran out of time may have been unlucky; one that took twice as long was not.
_TIMEOUT_MARGIN = 2


def lacks_first_rounds(pair: Pair) -> bool:
    """Return whether a pair lacks the rounds that every one gets. A cliff is sought in a whole first look."""
    return len(pair.rounds) < (LOOKS[0] if pair.settings.sought == "cliff" else EARLY_ROUNDS)


class TimeChange:
    has_sizes = True

    def __init__(self, run: OpenRun, ends: Pair, part: str) -> None:
        self._run, self._log, self._ends, self._case, self._sought = run, run.log, ends, ends.case, ends.settings.sought
        self.part = ends.main_part if part == TOTAL else part
        self.threshold = max(ends.threshold, _LEAST_CLIFF if self._sought == "cliff" else 0)
        self.obstacle: Literal["no cliff", "unlike work", "no part"] | None = None  # to comparing the ends as asked

    def measure(
        self, purpose: Purpose, pairs: Sequence[Pair], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        def wants_more(pair: Pair) -> bool:
            return lacks_first_rounds(pair) or (len(seen := self._observations(pair)) >= EARLY_ROUNDS and is_open(seen))

        # A probe does not wait again for a release that is known to hang; a confirmation does.
        hanging = self._timed_out() if purpose == "probe" and self._sought != "cliff" else set()
        self._run.measurer.time([pair for pair in pairs if not hanging & set(pair.sides)], wants_more, self.threshold)
        return [self._evidence(pair, hanging) for pair in pairs]

    def ratios(self, size: Interval, pair: Pair | None = None) -> tuple[float | None, float | None, float | None]:
        return (size.mirrored() if self._sought == "speedup" else size).ratios()

    def trouble(self, column: str) -> str:
        ended, gaps = self._log.ending(self._case.id, column), self._log.gaps.get((TIME, self._case.id, column))
        return ended.message if ended else f"no verdict without {gaps[0].name}" if gaps else ""

    def parts(self) -> list[str]:
        return series.parts(self._log.rounds[ENDS, self._case.id])

    def part_name(self) -> str:
        """Return the part's whole name. A timer may be named by the start of its name, such as its lines."""
        starting = [part for part in self.parts() if part.startswith(f"{self.part} ")]
        return starting[0] if len(starting) == 1 and self.part not in self.parts() else self.part

    def _observations(self, pair: Pair) -> tuple[Observation, ...]:
        if self._sought == "cliff":
            return series.observe(pair.rounds, reading, *pair.sides) if (reading := self._cliff_height()) else ()
        signed = pair._replace(base=pair.column, column=pair.base) if self._sought == "speedup" else pair
        return signed.observations(self.part_name())

    def _evidence(self, pair: Pair, hanging: set[str]) -> Evidence:
        ended = {side: self._log.ended.get((pair.stage, self._case.id, side)) for side in pair.sides}
        late = {side for side, end in ended.items() if side in hanging or (end and end.status == "timeout")}
        alive = self._log.alive(pair.stage, self._case.id, pair.sides)
        if late and self._sought != "cliff" and {*alive, *late} == set(pair.sides):
            return self._bound(pair, late)
        if len(alive) < 2 or pair.gaps(TIME):
            return None
        seen = self._observations(pair)
        return self._nothing_to_read() if not seen and pair.stage == ENDS and pair.rounds else seen or None

    def _bound(self, pair: Pair, late: set[str]) -> Evidence:
        """Return the bound given by a timeout, which says that the round would have taken at least that long."""
        if len(late) == 2:
            return Certain(0.0, is_bound=True)
        (finished,) = (column for column in self._run.measurer.columns(pair) if column.id not in late)
        stage, rule = f"alone {self._case.id}: {finished.id}", StoppingRule()
        self._run.measurer.measure(Stage(stage, [self._case], [finished], rule, lambda _: self.threshold))
        busy_s = [round_.samples[finished.id].busy_s for round_ in self._log.rounds[stage, self._case.id]]
        if not busy_s:
            return None
        ratio = pair.settings.timeout_s / median(busy_s)
        size = math.log(ratio) if ratio >= _TIMEOUT_MARGIN else 0.0
        return Certain(size if (finished.id == pair.base) == (self._sought == "slowdown") else -size, is_bound=True)

    def _timed_out(self) -> set[str]:
        return {end.column for end in self._log.ended.values() if end.case == self._case.id and end.status == "timeout"}

    def _cliff_height(self) -> series.Reading | None:
        curves = [self._costs(round_.samples[self._ends.column]) for round_ in self._cliff_rounds()]
        cliff = find_cliff(curves, smallest_rise_s=0) if curves else None
        if cliff is None:
            return None
        return lambda sample: (rise(costs, cliff.step),) if len(costs := self._costs(sample)) > cliff.step else ()

    def _cliff_rounds(self) -> list[Round]:
        """Return the first look at the bad end, in which a cliff is sought."""
        return self._log.rounds_of(ENDS, self._case.id, self._ends.column)[: LOOKS[0]]

    def _costs(self, sample: Sample) -> Sequence[float]:
        name = self.part_name()
        parts = [each for key, each in sample.parts.items() if name in (TOTAL, key) and each.steps_s]
        steps = next((each for each in parts if each.source is None), None) or max(
            parts, key=lambda each: sum(each.steps_s), default=None
        )
        return per_work(steps.steps_s[sample.warm_up :], steps.work) if steps else ()

    def _nothing_to_read(self) -> Evidence:
        if self._sought == "cliff":
            if len(self._cliff_rounds()) < LOOKS[0]:
                return None  # the budget ended before a cliff could be ruled out
            self.obstacle = "no cliff"
            return Certain(0.0)
        self.obstacle = "unlike work" if likeness.difference(self._ends.rounds, *self._ends.sides) else "no part"
        if self.obstacle == "no part" and len(self._log.cases) == 1:
            raise InputError(f"--part: {self._case.id} has no part {self.part!r}; it has {', '.join(self.parts())}")
        return None
