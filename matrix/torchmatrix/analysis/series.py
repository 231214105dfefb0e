"""Reads the observations of one part out of stored rounds."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence

from torchmatrix.model.records import Round, Sample
from torchmatrix.model.results import FIRST, IMPORT, LATER, TOTAL
from torchmatrix.stats.verdict import Observation

# What a sample says of a part: several paired readings, one, or none.
Reading = Callable[[Sample], Sequence[float]]
_TICK_S = 1e-9  # a reading of zero has no logarithm


def parts(rounds: Iterable[Round]) -> list[str]:
    found: dict[str, None] = {TOTAL: None}
    for round_ in rounds:
        for sample in round_.samples.values():
            names = (FIRST, LATER, *sample.phases_s, *sample.timers, IMPORT)
            found |= {name: None for name in names if name not in found and part_reading(name)(sample)}
    return list(found)


def part_reading(part: str) -> Reading:
    def read(sample: Sample) -> Sequence[float]:
        if part in (FIRST, IMPORT):
            seconds = sample.first_s if part == FIRST else sample.import_s
            return () if seconds is None else (seconds,)
        if part == LATER:
            return (math.fsum(sample.seconds[1:]),) if sample.summed and len(sample.seconds) > 1 else ()
        if part in sample.timers:
            return (sample.timers[part].mean_s,)
        times_s = sample.seconds if part == TOTAL else sample.phases_s.get(part, ())
        # Steps differ from each other, and a slow one counts in full; bursts are repeats of the same thing.
        return (math.fsum(times_s),) if sample.summed and times_s else times_s

    return read


def observe(rounds: Iterable[Round], reading: Reading, base: str, column: str) -> tuple[Observation, ...]:
    observations = []
    for round_ in rounds:
        if base in round_.samples and column in round_.samples:
            bases, columns = (reading(round_.samples[side]) for side in (base, column))
            pairs = [(max(b, _TICK_S), max(c, _TICK_S)) for b, c in zip(bases, columns, strict=False)]
            if pairs:
                typical = _middle_half([math.log(c / b) for b, c in pairs])
                overall = math.log(sum(c for _, c in pairs) / sum(b for b, _ in pairs))
                observations.append(Observation(round_.parents, typical, overall, round_.shared))
    return tuple(observations)


def _middle_half(values: Sequence[float]) -> float:
    """Return the mean of the middle half: as deaf to disturbed bursts as a median, and a tenth more precise."""
    cut = min(math.ceil(len(values) / 4), (len(values) - 1) // 2)
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def levels(rounds: Iterable[Round], part: str, column: str) -> list[float]:
    """Return a part's seconds in each round."""
    readings = (part_reading(part)(r.samples[column]) for r in rounds if column in r.samples)
    return [statistics.median(reading) for reading in readings if reading]
