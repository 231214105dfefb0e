"""Reads the observations of one part out of stored rounds."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from torchmatrix.analysis import likeness
from torchmatrix.model.records import Round, Sample
from torchmatrix.model.results import FIRST, IMPORT, LATER, STARTUP, STEP, TOTAL
from torchmatrix.stats.verdict import Observation

# What a sample says of a part: several paired readings, one, or none.
Reading = Callable[[Sample], Sequence[float]]
_TICK_S = 1e-9  # a reading of zero has no logarithm


def parts(rounds: Iterable[Round]) -> list[str]:
    found: dict[str, None] = {TOTAL: None}
    for round_ in rounds:
        for sample in round_.samples.values():
            names = (FIRST, LATER, STEP, STARTUP, *sample.phases_s, *sample.timers, IMPORT)
            found |= {name: None for name in names if name not in found and part_reading(name)(sample)}
    return list(found)


def part_reading(part: str) -> Reading:
    def read(sample: Sample) -> Sequence[float]:
        if part in (FIRST, IMPORT):
            seconds = sample.first_s if part == FIRST else sample.import_s
            return () if seconds is None else (seconds,)
        if part == LATER:
            return (math.fsum(sample.seconds[1:]),) if sample.summed and len(sample.seconds) > 1 else ()
        if part in (STEP, STARTUP) and sample.steps:
            return sample.steps.blocks_s if part == STEP else sample.steps.curve_s[:1]
        if part in sample.timers:
            return (sample.timers[part].mean_s,)
        times_s = sample.seconds if part == TOTAL else sample.phases_s.get(part, ())
        # Steps differ from each other, and a slow one counts in full; bursts are repeats of the same thing.
        return (math.fsum(times_s),) if sample.summed and times_s else times_s

    return read


def is_sum(rounds: Sequence[Round], part: str) -> bool:
    """Return whether a part grows with the amount of work, and is no time for one piece of it."""
    sample = next((sample for round_ in rounds for sample in round_.samples.values()), None)
    return part == TOTAL or bool(sample and sample.summed and part != FIRST)


def observe_part(rounds: Sequence[Round], part: str, base: str, column: str) -> tuple[Observation, ...]:
    """Return a part's observations, of like work only."""
    if is_sum(rounds, part) and likeness.difference(rounds, base, column):
        return ()
    return observe([_same_passes(round_, part, base, column) for round_ in rounds], part_reading(part), base, column)


def _same_passes(round_: Round, part: str, *columns: str) -> Round:
    """Cut a timer to the passes that both columns made, since early ones cost more."""
    timers = {c: timer for c in columns if c in round_.samples and (timer := round_.samples[c].timers.get(part))}
    counts = {len(timer.steps_s) for timer in timers.values()}
    if len(counts) < 2 or not min(counts):
        return round_
    cut = {c: replace(timer, mean_s=statistics.fmean(timer.steps_s[: min(counts)])) for c, timer in timers.items()}
    return replace(round_, samples={c: replace(round_.samples[c], timers={part: timer}) for c, timer in cut.items()})


def observe(rounds: Iterable[Round], reading: Reading, base: str, column: str) -> tuple[Observation, ...]:
    observations = []
    for round_ in rounds:
        if base in round_.samples and column in round_.samples:
            bases, columns = (reading(round_.samples[side]) for side in (base, column))
            pairs = [(max(b, _TICK_S), max(c, _TICK_S)) for b, c in zip(bases, columns, strict=False)]
            if pairs:
                overall = math.log(sum(c for _, c in pairs) / sum(b for b, _ in pairs))
                observations.append(Observation(round_.parents, typical_change(pairs), overall, round_.shared))
    return tuple(observations)


def typical_change(pairs: Sequence[tuple[float, float]]) -> float:
    """Return the log ratio of paired readings, each the base's and then the column's."""
    return _middle_half([math.log(max(c, _TICK_S) / max(b, _TICK_S)) for b, c in pairs])


def _middle_half(values: Sequence[float]) -> float:
    """Return the mean of the middle half: as deaf to disturbed bursts as a median, and a tenth more precise."""
    cut = min(math.ceil(len(values) / 4), (len(values) - 1) // 2)
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def levels(rounds: Iterable[Round], part: str, column: str) -> list[float]:
    """Return a part's seconds in each round. Bursts are repeats, but a program's rare long step counts in full."""
    samples = (round_.samples[column] for round_ in rounds if column in round_.samples)
    readings = ((part_reading(part)(sample), part == STEP and sample.steps) for sample in samples)
    return [(statistics.fmean if adds_up else statistics.median)(reading) for reading, adds_up in readings if reading]
