"""A robust interval for the level of a few rounds, some of which share their parents."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

# Enough to shrug off one disturbed round in six, while losing little precision on a quiet machine.
TRIM = 0.2
FEWEST_ROUNDS = 3


class Interval(NamedTuple):
    """On the log scale."""

    centre: float
    low: float
    high: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    def ratios(self) -> tuple[float, float | None, float | None]:
        low, high = (math.exp(end) if abs(end) < 100 else None for end in (self.low, self.high))
        return math.exp(self.centre), low, high

    def mirrored(self) -> "Interval":
        return Interval(-self.centre, -self.high, -self.low)


def interval(values: Sequence[float], parents: Sequence[str], alpha: float, trim: float = TRIM) -> Interval:
    """Return Tukey and McLaughlin's interval for a trimmed mean, widened where rounds of the same parents agree."""
    count = len(values)
    cut = int(count * trim)
    kept = sorted(values)[cut : count - cut]
    centre = math.fsum(kept) / len(kept)
    if count < FEWEST_ROUNDS or len(set(parents)) < 2:
        return Interval(centre, -math.inf, math.inf)

    winsorized = [min(max(value, kept[0]), kept[-1]) for value in values]
    level = math.fsum(winsorized) / count
    by_parents: dict[str, float] = defaultdict(float)
    for value, parent in zip(winsorized, parents, strict=True):
        by_parents[parent] += value - level
    groups = len(by_parents)
    as_rounds = math.fsum((value - level) ** 2 for value in winsorized) / (len(kept) * (len(kept) - 1))
    as_parents = math.fsum(total**2 for total in by_parents.values()) * groups / (groups - 1) / len(kept) ** 2
    # With no bias from parents there are `kept` observations; with nothing else, `groups`. The truth lies between.
    freedom = min(len(kept) - 1, (len(kept) + groups) / 2 - 1)
    half_width = _student(1 - alpha / 2, freedom) * math.sqrt(max(as_rounds, as_parents))
    return Interval(centre, centre - half_width, centre + half_width)


def warm_up() -> None:
    """Import scipy now, rather than at the first interval."""
    _student(0.5, 1)


@functools.lru_cache(maxsize=4096)
def _student(probability: float, freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def parents_share(values: Sequence[float], parents: Sequence[str]) -> float:
    """Return about what share of the rounds' variance lies between generations, from 0 to 1."""
    groups: dict[str, list[float]] = defaultdict(list)
    for value, parent in zip(values, parents, strict=True):
        groups[parent].append(value)
    within = [abs(a - b) for group in groups.values() for a, b in itertools.pairwise(group)]
    between = [abs(a[0] - b[-1]) for a, b in itertools.combinations(groups.values(), 2)]
    if not within or not between or not median(between):
        return 0.0
    return max(0.0, 1 - (median(within) / median(between)) ** 2)
