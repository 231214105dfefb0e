"""Decides whether an undecided comparison is worth the time that deciding it would take."""

import math

from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import LOOKS, Judgement

# Where the user has set no budget, a run's doubtful cases share this, and each may have at least the second.
_RUN_S = 240
_CASE_S = 10
_WELL_PAST = math.log(1.05)  # beyond the threshold, or the threshold again where that is more
_LEANING = 5  # times as much, where the estimate is over halfway to the threshold


def allowance_s(cases: int, has_budget: bool) -> float:
    """Return how much more time a doubtful case may ask for. A budget lifts the limit: the user has named one."""
    return math.inf if has_budget else max(_CASE_S, _RUN_S / max(1, cases))


def is_worth_more(judgement: Judgement, threshold: float, round_s: float, allowed_s: float) -> bool:
    """Return whether to go on. The first look is always taken, and a flagged change is never dropped."""
    if not judgement.is_open or judgement.interval is None:
        return judgement.is_open
    if judgement.awaits_confirmation or len(judgement.values) < LOOKS[0]:
        return True
    # The first look's spread is too uncertain to forecast from, so only the way to the second counts.
    more_rounds = LOOKS[1] - LOOKS[0] if len(judgement.values) < LOOKS[1] else judgement.more_rounds
    leans = abs(judgement.interval.centre) > threshold / 2
    return more_rounds * round_s <= allowed_s * (_LEANING if leans else 1)


def rules_out_a_slowdown(found: Interval | None, threshold: float) -> bool:
    """Return whether an undecided comparison may pass a gate: it is not past the threshold, nor can it be far past."""
    return found is not None and found.low < threshold and found.high < threshold + max(threshold, _WELL_PAST)
