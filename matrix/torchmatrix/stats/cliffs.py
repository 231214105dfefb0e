"""Finds a lasting, sudden rise in a sequence's cost per unit of work."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean, median, median_low

from torchmatrix.model.results import Cliff

SMALLEST_CLIFF = 1.5  # the level of a noisy machine moves by up to a third by itself
_SMALLEST_JUMP = 1.4  # between two neighbouring steps
_SMALLEST_REPEAT = 1.25  # between the two levels in a single round
_SUDDENNESS = 3  # the jump is at least this many times the growth a step beside it
_AGREEMENT = 0.75  # the share of rounds, and of steps, that must show it
_NEAR = 3  # steps on each side that make up the level at the edge
_SMALLEST_RISE_S = 20e-6  # below this a single reading of the clock says little


def curve(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Return each step's median over the rounds."""
    return [median(step) for step in zip(*rounds, strict=False)]


def per_work(steps_s: Sequence[float], work: Sequence[float]) -> list[float]:
    return [seconds / amount for seconds, amount in zip(steps_s, work or itertools.repeat(1), strict=False)]


def rise(costs: Sequence[float], step: int) -> float:
    """Return the level from `step` on over the level before it. The first step is start-up, and belongs to neither."""
    return median(costs[step:]) / max(median_low(costs[1:step]), 1e-12)


def find_cliff(
    rounds_s: Sequence[Sequence[float]], work: Sequence[float] = (), smallest_rise_s: float = _SMALLEST_RISE_S
) -> Cliff | None:
    rounds = [per_work(steps_s, work) for steps_s in rounds_s]
    costs = curve(rounds)
    if len(costs) < 4:
        return None
    logs = [math.log(max(cost, 1e-12)) for cost in costs]
    step = _best_split(logs)
    ratio = rise(costs, step)
    rise_s = median(curve(rounds_s)[step:]) * (1 - 1 / max(ratio, 1))
    repeats = sum(rise(one, step) >= _SMALLEST_REPEAT for one in rounds) >= _AGREEMENT * len(rounds)
    if ratio >= SMALLEST_CLIFF and rise_s >= smallest_rise_s and repeats:
        before, after = logs[1:step], logs[step:]
        if _lasts(before, after) and _is_sudden(before, after):
            return Cliff(step, ratio)
    return None


def _best_split(logs: Sequence[float]) -> int:
    """Return the rise that two levels fit best, with at least one step before it and two after."""
    values = list(logs[1:])
    if len(values) >= 7:  # long enough for a running median to remove a spike without moving the edge
        values = [median_low(values[max(0, index - 1) : index + 2]) for index in range(len(values))]
    sums, count = list(itertools.accumulate(values)), len(values)

    def separation(split: int) -> float:
        gap = (sums[-1] - sums[split - 1]) / (count - split) - sums[split - 1] / split
        return gap * math.sqrt(split * (count - split))

    return 1 + max(range(1, count - 1), key=separation)


def _lasts(before: Sequence[float], after: Sequence[float]) -> bool:
    middle = (median_low(before) + median(after)) / 2
    stays_up = sum(value > middle for value in after) >= _AGREEMENT * len(after) and median_low(after[-3:]) > middle
    # One step may be on the way up.
    return stays_up and sum(value < middle for value in before) >= _AGREEMENT * (len(before) - 1)


def _is_sudden(before: Sequence[float], after: Sequence[float]) -> bool:
    """Return whether a rise is a jump and not steady growth.

    Steady growth is even on a plain scale or on a log scale, so the jump must stand out on both.
    """
    at_edge = median(after[:_NEAR]) - median_low(before[-_NEAR:])
    plain = [[math.exp(value) for value in side] for side in (before, after)]
    return (
        at_edge >= (median(after) - median_low(before)) / 2
        and _jump(before, after) >= math.log(_SMALLEST_JUMP)
        and _jump(before, after) >= _SUDDENNESS * max(_growth(after), _growth(before[:-1]))
        # On a plain scale the higher level's noise looks like growth, but true growth shows on both sides.
        and _jump(*plain) >= _SUDDENNESS * fmean(_growth(side) for side in plain if len(side) > 1)
    )


def _jump(before: Sequence[float], after: Sequence[float]) -> float:
    return max(later - earlier for earlier, later in itertools.pairwise([*before[-2:], *after[:2]]))


def _growth(values: Sequence[float]) -> float:
    """Return the typical rise a step, from steps half the stretch apart."""
    lag = len(values) // 2
    return median((values[at + lag] - values[at]) / lag for at in range(len(values) - lag)) if lag else 0.0
