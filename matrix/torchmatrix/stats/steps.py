"""Chooses how many of a program's steps to run, and tells its warm-up from its steady steps.

In every list of steps, the first runs from the program's start.
"""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean, median

from torchmatrix.stats.cliffs import find_cliff

_WINDOW_S = 1.0  # of steady steps in a round
_FEWEST_STEADY = 8
_LONG_STEP_S = 2  # half as many do where one takes this long
MOST_KEPT = 20_000  # steps that are stored one by one, and that `auto` runs
_MOST_BLOCKS = 200
_STILL_WARMING = 1.5  # times the steady level
_EARLY_STEPS = 10  # a slow step among these is warm-up even after a quick one, as when a compiler tries again
_RARE_AND_LONG = 4  # times the steady level
_CLEAR_CLIFF = 2  # in a single look, a busy machine can make a lower one
_WORTH_WAITING = 0.03  # of the time up to its end: a rare step must take so long for a round to run on to it


def warm_up(steps_s: Sequence[float]) -> int:
    """Return how many steps are warm-up: the first, and up to a third of them."""
    most = max(1, len(steps_s) // 3)
    level_s = _STILL_WARMING * median(steps_s[most : 2 * most + 1] or steps_s)
    count = 1 + max((index for index, s in enumerate(steps_s[: min(most, _EARLY_STEPS)]) if s > level_s), default=0)
    return count + sum(1 for _ in itertools.takewhile(lambda step_s: step_s > level_s, steps_s[count:most]))


def window(steps_s: Sequence[float], least_warm: int = 0, others: Sequence[Sequence[float]] = ()) -> int:
    """Return how many steps a round needs, given those of a longer look, and of the `others` columns.

    It ends on a rare long step, such as an evaluation, so that those count as often as they come. It passes a cliff.
    """
    warm = max(least_warm, warm_up(steps_s))
    steady_s = steps_s[warm:] or steps_s
    level_s = median(steady_s)
    fewest = _FEWEST_STEADY // (2 if level_s > _LONG_STEP_S else 1)
    mean_s = fmean(fmean(each[warm:] or each) for each in (steps_s, *others))
    count = warm + max(fewest, math.ceil(_WINDOW_S / max(mean_s, 1e-9)))
    if (cliff := find_cliff([steps_s[:MOST_KEPT]])) and cliff.ratio >= _CLEAR_CLIFF:
        count = max(count, cliff.step + max(fewest, cliff.step // 2))
    later = enumerate(zip(steps_s[warm:], itertools.accumulate(steps_s[warm:]), strict=True), warm + 1)
    ends = [
        number
        for number, (step_s, until_s) in later
        if step_s > max(_RARE_AND_LONG * level_s, _WORTH_WAITING * max(_WINDOW_S, until_s))
    ]
    return min(MOST_KEPT, next((end for end in ends if end >= count), count))


def blocks(steps_s: Sequence[float]) -> list[float]:
    """Return the means of equal runs of steps. The last takes what is left over."""
    size = max(1, len(steps_s) // _MOST_BLOCKS)
    starts = range(0, len(steps_s) - size + 1, size)
    return [fmean(steps_s[start : start + size if start != starts[-1] else None]) for start in starts]
