"""Decides a sweep's suspects. The screen chose them, so only later rounds count here."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Observation, estimate, judge

MOST_ROUNDS = LOOKS[2]
SHOWS = 0.5  # of the threshold: a round with this much shows the change
_AGREEING_ALONE = 2  # of three rounds at most
_GONE = 0.25  # at most this much of a slowdown is left, on a log scale


def confirmed(seen: tuple[Observation, ...], threshold: float, among: int) -> Interval | Literal["open", "cleared"]:
    """Return the interval of a slowdown past the threshold, with the error rate held over `among` suspects.

    Giving a suspect up early can only lower that rate.
    """
    changes = [each.typical for each in seen]
    if len(seen) > 1 and (max(changes) < threshold or (len(seen) >= EARLY_ROUNDS and median(changes) < threshold)):
        return "cleared"
    judgement = judge(seen, SHOWS * threshold, among, among)
    if judgement.verdict == "slower" and judgement.interval and judgement.interval.centre > threshold:
        return judgement.interval
    return "open" if judgement.verdict == "inconclusive" else "cleared"


def shows_alone(changes: Sequence[float], threshold: float) -> bool | None:
    """Return whether processes that ran nothing else show the slowdown too; None while that is open."""
    showing = sum(change > SHOWS * threshold for change in changes)
    return True if showing >= _AGREEING_ALONE else False if len(changes) - showing >= _AGREEING_ALONE else None


def most_left(size: float, least: float) -> float:
    """Return how much of a slowdown may be left in a release that counts as its fix; `least` is the floor."""
    return max(least, _GONE * size)


def is_gone(seen: Sequence[Observation], most: float) -> bool | None:
    """Return whether a later release is back within `most` of the good one; None while that is open, or unknown."""
    if len(seen) > 1 and min(each.typical for each in seen) > most:
        return False
    if len(seen) not in (EARLY_ROUNDS, *LOOKS):
        return None
    found = estimate(seen)
    return True if found.high < most else False if found.low > most else None
