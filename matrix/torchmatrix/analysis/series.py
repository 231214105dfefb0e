"""Reads the observations of one part out of stored rounds."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from torchmatrix.analysis import likeness
from torchmatrix.model.records import Readings, Round, Sample
from torchmatrix.model.results import IMPORT, TOTAL
from torchmatrix.stats.verdict import Observation

# What a sample says of a part: several paired readings, one, or none.
Reading = Callable[[Sample], Sequence[float]]
_TICK_S = 1e-9  # a reading of zero has no logarithm


def parts(rounds: Iterable[Round]) -> list[str]:
    samples = (sample for round_ in rounds for sample in round_.samples.values())
    names = dict.fromkeys([TOTAL, *(name for each in samples for name, part in each.parts.items() if part.seconds)])
    return sorted(names, key=lambda name: name == IMPORT)


def readings(rounds: Iterable[Round], part: str, column: str) -> list[Readings]:
    samples = (round_.samples[column] for round_ in rounds if column in round_.samples)
    return [sample.parts[part] for sample in samples if part in sample.parts and sample.parts[part].seconds]


def observe_part(rounds: Sequence[Round], part: str, base: str, column: str) -> tuple[Observation, ...]:
    """Return a part's observations, of like work only."""
    if any(each.is_sum for each in readings(rounds, part, base)) and likeness.difference(rounds, base, column):
        return ()
    alike = [_same_passes(round_, part, base, column) for round_ in rounds]
    return observe(alike, lambda sample: sample.parts[part].seconds if part in sample.parts else (), base, column)


def _same_passes(round_: Round, part: str, *columns: str) -> Round:
    """Cut a timer to the passes that both columns made, since early ones cost more."""
    timers = {c: each for c in columns for each in readings([round_], part, c) if each.source is not None}
    counts = {len(timer.steps_s) for timer in timers.values()}
    if len(counts) < 2 or not min(counts):
        return round_
    cut = {c: replace(each, seconds=(statistics.fmean(each.steps_s[: min(counts)]),)) for c, each in timers.items()}
    return replace(round_, samples={c: replace(round_.samples[c], parts={part: timer}) for c, timer in cut.items()})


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
    return middle_half([math.log(max(c, _TICK_S) / max(b, _TICK_S)) for b, c in pairs])


def middle_half(values: Sequence[float]) -> float:
    """Return the mean of the middle half: it ignores disturbed bursts as a median does, and is a tenth more precise."""
    cut = min(math.ceil(len(values) / 4), (len(values) - 1) // 2)
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def levels(rounds: Iterable[Round], part: str, column: str) -> list[float]:
    """Return a part's seconds in each round. Bursts are repeats, but a program's rare long step counts in full."""
    found = readings(rounds, part, column)
    return [(statistics.fmean if each.adds_up else statistics.median)(each.seconds) for each in found]
