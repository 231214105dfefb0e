"""Timing mode for a steady case: the first call, then paired bursts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from torchmatrix.analysis import series
from torchmatrix.measure.modes.base import Played, RoundOrder
from torchmatrix.measure.modes.callables import STEADY, TIME, CallableMode
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Sharing
from torchmatrix.model.records import Readings, Round, Sample
from torchmatrix.model.results import FIRST, TOTAL
from torchmatrix.portable.messages import BurstTurn, Finished, Ready, Timed
from torchmatrix.stats.interval import FEWEST_ROUNDS
from torchmatrix.stats.pace import BURST_S, WARM_UP_S, PastRound, pace_for


class Steady(CallableMode):
    name = kind = STEADY
    is_steady = True
    sharing = Sharing.PROCESS

    def play(self, order: RoundOrder) -> Played:
        with order.workers.children(order.columns, TIME, order.case, order.sharing) as children:
            children.start(Ready)
            samples = _bursts(children, order)
        return Played(samples, children.ended)


def _known_s(earlier: Sequence[Round], columns: Sequence[str]) -> dict[str, float]:
    """Return each column's seconds a call in its first rounds, so that the loop count stays as it was calibrated."""
    levels = {column: series.levels(earlier, TOTAL, column)[:FEWEST_ROUNDS] for column in columns}
    return {column: min(levels_s) for column, levels_s in levels.items() if levels_s}


def _past(earlier: Sequence[Round], columns: Sequence[str]) -> list[PastRound]:
    """Return the earlier rounds of the two columns whose times differ most, where a stall would show."""
    found = []
    rounds = [round_ for round_ in earlier if round_.samples.keys() >= set(columns)]
    by_time = sorted(
        columns, key=lambda column: sum(sum(round_.samples[column].parts[TOTAL].seconds) for round_ in rounds)
    )
    for round_ in rounds:
        timed_s = sum(sample.loops * sum(sample.parts[TOTAL].seconds) for sample in round_.samples.values())
        sides = (round_.samples[column].parts[TOTAL].seconds for column in (by_time[0], by_time[-1]))
        found.append(PastRound(next(sides), next(sides), max(0.0, round_.wall_s - timed_s)))
    return found


def _bursts(children: Children, order: RoundOrder) -> dict[str, Sample]:
    earlier, threshold = order.earlier, order.threshold
    first = children.each({"loops": 1}, Timed)
    known_s = _known_s(earlier, children.columns)
    timed: dict[str, list[Timed]] = {}
    if not known_s.keys() >= set(children.columns):
        known_s, timed = _calibrate(children)
    if not children.columns:
        return {}
    pace = pace_for(known_s.values(), _past(earlier, children.columns), threshold)
    burst: BurstTurn = {"loops": pace.loops, "lead_in": pace.lead_in}
    if pace[:3] != (1, 1, 0) or not timed:  # otherwise the call that calibrated is all that the round needs
        _repeat(children, burst, pace.warm_up)
        timed = _repeat(children, burst, pace.bursts)
    has_phases = order.with_parts and any(replies[-1]["has_phases"] for replies in timed.values())
    phased = _repeat(children, burst | {"phased": True}, pace.bursts) if has_phases else {}
    samples = {}
    for column in children.finish({"finish": True}, Finished):
        parts = {TOTAL: tuple(reply["seconds"] for reply in timed[column])}
        if order.sharing is not Sharing.PROCESS:  # where other cases have not warmed the process
            parts[FIRST] = (first[column]["seconds"],)
        samples[column] = Sample(
            parts={name: Readings(seconds=each) for name, each in (parts | by_phase(phased.get(column, []))).items()},
            loops=pace.loops,
            returned_s=median(reply["returned_s"] for reply in timed[column]),
            busy_s=children.busy_s(column),
        )
    return samples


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


def _calibrate(children: Children) -> tuple[dict[str, float], dict[str, list[Timed]]]:
    """Return each column's seconds a call, and its last burst.

    All make the same calls, so that a case with state is in the same state in all.
    """
    loops = 1
    best_s: dict[str, float] = {}
    for attempt in range(20):
        last = _repeat(children, {"loops": loops}, 1)
        for column, (reply,) in last.items():
            best_s[column] = min(reply["seconds"], best_s.get(column, math.inf))
        slowest_s = max(best_s.values(), default=math.inf)
        if slowest_s > WARM_UP_S or (attempt > 1 and loops * slowest_s >= BURST_S / 2):
            break
        loops = max(1, min(loops * 10, round(BURST_S / max(slowest_s, 1e-9))))
    return best_s, last
