"""Chooses how many calls make a burst, and how many bursts a round."""

import math
from collections.abc import Collection, Sequence
from statistics import fmean, median
from typing import NamedTuple

# Short enough that both sides of a pair meet the same load on the machine, long enough to dwarf the hand-over.
# For the same time spent, many short bursts measure a ratio better than a few long ones.
BURST_S = 0.001
# A burst starts on cold caches, which costs both sides some 60 us and so pulls a ratio towards 1. Quick calls get
# an untimed lead-in. For slower ones that would waste a whole call, so a longer burst dilutes the cost instead.
_LED_IN_CALL_S = BURST_S / 3
_COLD_BURST_S = 0.0025
_BURSTS = 26
_CALLS = 52  # a full round holds at least this many where they fit, so that a stall in every 50th call is seen
# With very unlike columns, the fast one still gets a burst worth timing unless the slow one's would pass this.
_SHORTEST_BURST_S = 0.0003
_LONGEST_BURST_S = 0.02
_ROUND_S = 0.12  # slow calls get fewer bursts, to keep a column's share of a full round near this
WARM_UP_S = 0.05  # a call longer than this has been warmed enough by the first
_LONG_CALL_S = 0.25  # one such call is long enough to average out the machine's short disturbances
_FULL_ROUNDS = 2  # after these, a round's length follows the noise
_MOST_GROWTH = 4  # of a full round
_PRECISE_ENOUGH = 0.3  # of the threshold: with this much noise a round, the first look decides
_OF_A_CHANGE = 0.25  # takes the threshold's place there, once every round has shown a large one
_STALL = math.log(1.08)  # by this much, all calls together must differ from the typical one
_SPREAD_OF_MAD = 1.48  # a bell's standard deviation over its median deviation


class Pace(NamedTuple):
    loops: int
    bursts: int
    warm_up: int
    lead_in: int


class PastRound(NamedTuple):
    bases_s: Sequence[float]
    columns_s: Sequence[float]
    untimed_s: float  # all that it cost besides its bursts, with its share of starting the parents


def pace_for(calls_s: Collection[float], past: Sequence[PastRound], threshold: float) -> Pace:
    """Return the pace for columns whose calls take this long, given one pair's earlier rounds."""
    slowest, fastest = max(*calls_s, 1e-9), max(min(calls_s), 1e-9)
    for_fastest = min(math.ceil(_SHORTEST_BURST_S / fastest), int(_LONGEST_BURST_S / slowest))
    is_led_in = slowest < _LED_IN_CALL_S
    loops = max(1, round((BURST_S if is_led_in else _COLD_BURST_S) / slowest), for_fastest)
    fewest = 1 if slowest > _LONG_CALL_S else 2 if slowest > WARM_UP_S / 2 else 3
    bursts = max(fewest, int(min(max(_BURSTS, _CALLS / loops), _ROUND_S / (loops * slowest))))
    if len(past) >= _FULL_ROUNDS and not _has_stalls(past[:_FULL_ROUNDS]):
        best = _best_bursts(past, loops * math.fsum(calls_s), threshold)
        bursts = max(fewest, bursts // _MOST_GROWTH, min(best, bursts * _MOST_GROWTH))
    warm_up = 0 if slowest > WARM_UP_S / 5 else 2 if is_led_in else 1
    return Pace(loops, bursts, warm_up, lead_in=math.ceil(loops / 8) if is_led_in else 0)


def _best_bursts(past: Sequence[PastRound], burst_s: float, threshold: float) -> int:
    """Return the number of bursts that buys the most precision in a given time, or enough of it.

    That is the optimum of two-stage sampling: more where bursts differ most, and fewer where processes do.
    """
    ratios = [_log_ratios(each) for each in past]
    within = [_variance(values) for values in ratios if len(values) > 1]
    if not within:
        return 1 + len(past) // 4  # single calls say nothing of their own noise
    of_bursts = median(within)
    of_rounds = _variance([median(values) for values in ratios])
    from_bursts = of_bursts * fmean(1 / len(values) for values in ratios)
    of_processes = max(of_rounds - from_bursts, from_bursts, 1e-12)  # a few rounds cannot prove it smaller
    best = math.sqrt(median(each.untimed_s for each in past) / burst_s * of_bursts / of_processes)
    to_resolve = max(threshold, _OF_A_CHANGE * min(abs(median(values)) for values in ratios))
    return round(min(best, of_bursts / (_PRECISE_ENOUGH * to_resolve) ** 2))


def _has_stalls(past: Sequence[PastRound]) -> bool:
    excess = [math.log(sum(each.columns_s) / sum(each.bases_s)) - median(_log_ratios(each)) for each in past]
    return min(excess) > _STALL or max(excess) < -_STALL


def _log_ratios(past: PastRound) -> list[float]:
    return [math.log(max(c, 1e-9) / max(b, 1e-9)) for b, c in zip(past.bases_s, past.columns_s, strict=False)]


def _variance(values: Sequence[float]) -> float:
    middle = median(values)
    return (_SPREAD_OF_MAD * median(abs(value - middle) for value in values)) ** 2
