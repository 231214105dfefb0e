"""Timing mode for a steady case: the first call, then paired bursts."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.measure.modes.base import CallableMode, Played, RoundOrder
from torchmatrix.measure.workers.children import Children
from torchmatrix.messages import BurstTurn, Finished, Ready, Timed
from torchmatrix.model.records import Sample
from torchmatrix.model.results import FIRST, TOTAL
from torchmatrix.stats.interval import FEWEST_ROUNDS

# Short enough that both sides of a pair meet the machine in the same mood, long enough to dwarf the hand-over.
# For the same time spent, many short bursts measure a ratio better than a few long ones.
BURST_S = 0.001
# A burst starts on cold caches, which costs both sides some 60 us and so pulls a ratio towards 1. Quick calls get
# an untimed lead-in. For slower ones that would waste a whole call, so a longer burst dilutes the cost instead.
_LED_IN_CALL_S = BURST_S / 3
_COLD_BURST_S = 0.0025
BURSTS = 26
_CALLS = 52  # a round holds at least this many where they fit, so that a stall in every 50th call is seen
# With very unlike columns, the fast one still gets a burst worth timing unless the slow one's would pass this.
_SHORTEST_BURST_S = 0.0003
_LONGEST_BURST_S = 0.02
# Slow calls get fewer bursts, to keep a column's share of a round near this, but never fewer than the least.
_ROUND_S = 0.12
_FEWEST_BURSTS = 3
_LONG_CALL_S = 0.5  # two of these average the machine's moods as well as three shorter ones
_WARM_UP_S = 0.05  # a call longer than this has been warmed enough by the first


class Pace(NamedTuple):
    loops: int
    bursts: int
    warm_up: int
    lead_in: int


def pace_for(calls_s: Collection[float], effort: float = 1) -> Pace:
    slowest, fastest = max(*calls_s, 1e-9), max(min(calls_s), 1e-9)
    for_fastest = min(math.ceil(_SHORTEST_BURST_S / fastest), int(_LONGEST_BURST_S / slowest))
    is_led_in = slowest < _LED_IN_CALL_S
    loops = max(1, round((BURST_S if is_led_in else _COLD_BURST_S) / slowest), for_fastest)
    wanted = min(max(BURSTS, _CALLS / loops), _ROUND_S / (loops * slowest))
    bursts = max(_FEWEST_BURSTS - (slowest > _LONG_CALL_S), int(wanted * effort))
    warm_up = 0 if slowest > _WARM_UP_S else 2 if is_led_in else 1
    return Pace(loops, bursts, warm_up, lead_in=math.ceil(loops / 8) if is_led_in else 0)


class Steady(CallableMode):
    kind = "steady"
    titles: Mapping[str, str] = {TOTAL: "A call", FIRST: "First call"}
    is_steady = True

    def play(self, order: RoundOrder) -> Played:
        with order.workers.children(order.columns, {"do": "time"}, order.case) as children:
            children.start(Ready)
            return Played(_bursts(children, _known_s(order.earlier), order.effort), children.ended)


def _known_s(earlier: Mapping[str, Sequence[Sample]]) -> dict[str, float]:
    """Return each column's seconds a call in its first rounds, so that the loop count stays as it was calibrated."""
    return {c: min(median(s.seconds) for s in samples[:FEWEST_ROUNDS]) for c, samples in earlier.items() if samples}


def _bursts(children: Children, known_s: dict[str, float], effort: float) -> dict[str, Sample]:
    first = children.each({"loops": 1}, Timed)
    if not known_s.keys() >= set(children.columns):
        known_s = known_s | _calibrate(children)
    if not children.columns:
        return {}
    pace = pace_for(known_s.values(), effort)
    burst: BurstTurn = {"loops": pace.loops, "lead_in": pace.lead_in}
    _repeat(children, burst, pace.warm_up)
    timed = _repeat(children, burst, pace.bursts)
    has_phases = any(replies[-1]["has_phases"] for replies in timed.values())
    phased = _repeat(children, burst | {"phased": True}, pace.bursts) if has_phases else {}
    return {
        column: Sample(
            seconds=tuple(reply["seconds"] for reply in timed[column]),
            loops=pace.loops,
            returned_s=median(reply["returned_s"] for reply in timed[column]),
            first_s=first[column]["seconds"],
            phases_s=by_phase(phased.get(column, [])),
            memory=last["memory"],
            busy_s=children.busy_s(column),
        )
        for column, last in children.each({"finish": True}, Finished).items()
    }


def by_phase(replies: list[Timed]) -> dict[str, tuple[float, ...]]:
    """Return each phase's times. A phase that a burst or step did not enter took no time in it."""
    names = dict.fromkeys(name for reply in replies for name in reply["phases_s"])
    return {name: tuple(reply["phases_s"].get(name, 0.0) for reply in replies) for name in names}


def _repeat(children: Children, message: BurstTurn, times: int) -> dict[str, list[Timed]]:
    replies: dict[str, list[Timed]] = defaultdict(list)
    for _ in range(times):
        for column, reply in children.each(message, Timed).items():
            replies[column].append(reply)
    return replies


def _calibrate(children: Children) -> dict[str, float]:
    """Return each column's seconds a call. All make the same calls, so that a case with state stays alike in all."""
    loops = 1
    best_s: dict[str, float] = {}
    for attempt in range(20):
        for column, reply in children.each({"loops": loops}, Timed).items():
            best_s[column] = min(reply["seconds"], best_s.get(column, math.inf))
        slowest_s = max(best_s.values(), default=math.inf)
        if slowest_s > _WARM_UP_S or (attempt > 1 and loops * slowest_s >= BURST_S / 2):
            break
        loops = max(1, min(loops * 10, round(BURST_S / max(slowest_s, 1e-9))))
    return best_s
