"""The search for the releases that made a change. It knows releases only by their place on the axis.

Each probe is measured live against both ends of its stretch, and every side that still carries a share of the
change is searched in turn. Nothing is reported that new rounds have not confirmed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from torchmatrix.model.findings import Outcome
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import EARLY_ROUNDS, LOOKS, Observation, estimate, judge

# A side with less of the whole change than this is drift, and not worth further installs.
SMALLEST_SHARE = 0.15
# A side that is this much slower is worth them, even beside a step that dwarfs it.
_ALWAYS_FOLLOWED = math.log(1.15)
# A step stands out if it is this much of the whole, or this many times the others' average.
_DOMINANT_SHARE = 0.4
_STANDS_OUT = 2
_NEARLY_ALL = 0.7
_PROBE_ROUNDS = LOOKS[3]

Span = tuple[int, int]
Purpose = Literal["ends", "probe", "confirm"]


class Certain(NamedTuple):
    """A change that needs no statistics: a different result, or at least this much because of a timeout."""

    size: float
    is_bound: bool = False


# Log ratios, signed so that the change being sought is positive. None: a release could not be measured.
Evidence = tuple[Observation, ...] | Certain | None


class Oracle(Protocol):
    def measure(
        self, purpose: Purpose, spans: Sequence[Span], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        """Measure new rounds on each span, for as long as `is_open` says."""

    def cost(self, low: int, index: int, high: int) -> int:
        """Return 0 if this probe is stored already, 1 if its environment is ready, and 2 if it must be installed."""

    def is_spent(self) -> bool: ...


class Found(NamedTuple):
    span: Span
    interval: Interval


@dataclass
class Answer:
    outcome: Outcome = "inconclusive"
    whole: Interval | None = None
    opposite: bool = False  # the ends differ, the other way
    steps: list[Found] = field(default_factory=list)
    levels: dict[int, Interval | None] = field(default_factory=dict)  # against the good end, in probing order
    drifts: bool = False
    unresolved: list[Span] = field(default_factory=list)


def search(
    count: int, oracle: Oracle, threshold: float, cases: int = 1, guess: Callable[[Interval], Span | None] | None = None
) -> Answer:
    """Find the steps among `count` releases. `cases` is how many are searched side by side, for the correction.

    Once the ends differ, `guess` may name a step. Confirmed as nearly all of the change, that is the answer.
    """
    answer = Answer()
    ends = (0, count - 1)
    verdict, answer.whole = _prove(oracle, "ends", ends, threshold, cases)
    answer.levels = {0: Interval(0, 0, 0), count - 1: answer.whole}
    if verdict != "slower" or answer.whole is None:
        answer.outcome = "no-change" if verdict in ("same", "faster") else "inconclusive"
        answer.opposite = verdict == "faster"
        return answer
    searching = _Search(oracle, answer, answer.whole.centre, threshold)
    if guess and count > 2 and (guessed := guess(answer.whole)):
        searching.confirm(guessed)
    if not any(step.interval.centre >= _NEARLY_ALL * answer.whole.centre for step in answer.steps):
        answer.steps, answer.unresolved, answer.drifts = [], [], False
        searching.narrow(ends, answer.whole)
    answer.steps.sort()
    answer.outcome = _outcome(answer, answer.whole.centre, count)
    if answer.outcome == "gradual":
        answer.steps.clear()
    return answer


class _Search:
    def __init__(self, oracle: Oracle, answer: Answer, whole: float, threshold: float) -> None:
        self._oracle, self._answer, self._whole = oracle, answer, whole
        self._floor = max(min(SMALLEST_SHARE * whole, _ALWAYS_FOLLOWED), min(threshold, whole / 2))
        self._broken: set[int] = set()

    def narrow(self, span: Span, size: Interval) -> None:
        low, high = span
        while not self._oracle.is_spent():
            middle = self._choose(low, high)
            if middle is None:
                return self.confirm(span)
            sides = [(low, middle), (middle, high)]
            evidence = self._oracle.measure("probe", sides, lambda seen: self._is_unclear(seen, size.centre))
            left, right = (_size(one) for one in evidence)
            if left is not None and right is not None:
                self._answer.levels[middle] = _chained(self._answer.levels[low], left)
                return self._follow(dict(zip(sides, (left, right), strict=True)))
            if not self._oracle.is_spent():
                self._broken.add(middle)
                self._answer.levels[middle] = None
        return self._answer.unresolved.append(span)

    def _choose(self, low: int, high: int) -> int | None:
        """Return the release to probe next.

        A ready release costs no install, so it is taken even where it splits the stretch unevenly.
        """
        inside = [index for index in range(low + 1, high) if index not in self._broken]
        middle = (len(inside) - 1) / 2
        ranked = [(self._oracle.cost(low, index, high), abs(at - middle), index) for at, index in enumerate(inside)]
        return min(ranked)[2] if ranked else None

    def _is_unclear(self, seen: tuple[Observation, ...], stretch: float) -> bool:
        if len(seen) not in (EARLY_ROUNDS, *LOOKS) or len(seen) >= _PROBE_ROUNDS:
            return len(seen) < _PROBE_ROUNDS
        found = _best_view(seen, self._floor)
        carries = found.centre >= self._floor and found.low > self._floor / 2
        most_hidden = max(self._floor, min(stretch / 2, 2 * _ALWAYS_FOLLOWED))
        is_clear = found.centre < self._floor and found.high < most_hidden
        return not carries and not is_clear

    def _follow(self, sides: dict[Span, Interval]) -> None:
        larger_first = sorted(sides, key=lambda side: -sides[side].centre)
        followed = [
            side
            for side in larger_first
            if sides[side].centre >= self._floor and (sides[side].low > 0 or side == larger_first[0])
        ]
        self._answer.drifts |= not followed
        for side in followed:
            self.narrow(side, sides[side])

    def confirm(self, span: Span) -> None:
        # Below the floor, so that a step right at it is still decided soon.
        verdict, found = _prove(self._oracle, "confirm", span, self._floor * 2 / 3, 1)
        if found is not None and verdict == "slower":
            self._answer.steps.append(Found(span, found))
        elif found is not None and found.high < _DOMINANT_SHARE * self._whole:
            self._answer.drifts |= found.centre > 0
        else:
            self._answer.unresolved.append(span)


def _prove(oracle: Oracle, purpose: Purpose, span: Span, threshold: float, cases: int) -> tuple[str, Interval | None]:
    (evidence,) = oracle.measure(purpose, [span], lambda seen: judge(seen, threshold, cases, cases).is_open)
    if evidence is None:
        return "inconclusive", None
    if isinstance(evidence, Certain):
        verdict = "slower" if evidence.size > 0 else "faster" if evidence.size < 0 else "same"
        return "inconclusive" if evidence.is_bound and not evidence.size else verdict, _size(evidence)
    judgement = judge(evidence, threshold, cases, cases)
    return judgement.verdict, judgement.interval


def _size(evidence: Evidence) -> Interval | None:
    if isinstance(evidence, Certain):
        return Interval(evidence.size, evidence.size, math.inf if evidence.is_bound else evidence.size)
    return _best_view(evidence, 0) if evidence and len(evidence) >= EARLY_ROUNDS else None


def _best_view(seen: tuple[Observation, ...], floor: float) -> Interval:
    """Return the typical call, unless a change shows clearly only when every call counts."""
    typical, calls = estimate(seen), estimate(seen, "calls")
    return calls if calls.low > max(floor, typical.high) else typical


def _chained(start: Interval | None, step: Interval) -> Interval:
    start = start or Interval(0, 0, 0)
    centre = start.centre + step.centre
    below = math.hypot(start.centre - start.low, step.centre - step.low)
    return Interval(centre, centre - below, centre + math.hypot(start.high - start.centre, step.high - step.centre))


def _outcome(answer: Answer, whole: float, count: int) -> Outcome:
    def stands_out(step: Found) -> bool:
        width = step.span[1] - step.span[0]
        others = (whole - step.interval.centre) / max(1, count - 1 - width)
        return step.interval.centre >= _DOMINANT_SHARE * whole or step.interval.centre / width >= _STANDS_OUT * others

    if any(map(stands_out, answer.steps)):
        return "found" if all(high - low == 1 for (low, high), _ in answer.steps) else "range"
    return "gradual" if (answer.drifts or answer.steps) and not answer.unresolved else "inconclusive"
