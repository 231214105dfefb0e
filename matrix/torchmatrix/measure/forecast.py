"""Estimates how long the open cases will take, and chooses those that fit a budget."""

import math
import time
from collections.abc import Sequence
from statistics import fmean

from torchmatrix.measure.pending import OpenCase

_SETTLES_S = 20  # the time over which the shown end follows a changed estimate


class Forecast:
    def __init__(self) -> None:
        self.start_s = 0.0  # of a generation
        self._round_s: dict[str, float] = {}
        self._began = self._asked = time.monotonic()
        self._end: float | None = None

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._began

    def note_round(self, case: str, seconds: float) -> None:
        self._round_s[case] = (self._round_s.get(case, seconds) + seconds) / 2

    def note_start(self, seconds: float) -> None:
        self.start_s = (2 * (self.start_s or seconds) + seconds) / 3

    def generations(self, cases: Sequence[OpenCase]) -> int:
        """Return about how many generations the slowest to decide will need."""
        return max((_generations(each) for each in cases), default=0)

    def affordable(self, cases: Sequence[OpenCase], left_s: float) -> list[OpenCase]:
        """Return the cases to work on: the unseen ones, or else as many from the front as can be finished."""
        if unseen := [each for each in cases if each.is_unseen]:
            return unseen
        chosen, rounds_s, generations = [], 0.0, 0
        for each in cases:
            with_it = rounds_s + self._rounds_s([each]), max(generations, _generations(each))
            if with_it[0] + with_it[1] * self.start_s <= left_s:
                chosen.append(each)
                rounds_s, generations = with_it
        return chosen or list(cases[:1])

    def left_s(self, cases: Sequence[OpenCase], most_s: float) -> float | None:
        """Return the time left, smoothed. There is none before every case has had a round."""
        if any(each.is_unseen for each in cases):
            return None
        now = time.monotonic()
        end = now + self._rounds_s(cases) + self.generations(cases) * self.start_s
        weight = 1 - math.exp((self._asked - now) / _SETTLES_S)
        self._end, self._asked = end if self._end is None else self._end + weight * (end - self._end), now
        return min(most_s, max(self._end - now, (end - now) / 2))

    def _rounds_s(self, cases: Sequence[OpenCase]) -> float:
        def round_s(case: str) -> float:
            return self._round_s.get(case) or fmean(self._round_s.values() or [0])

        return math.fsum(each.expected * round_s(each.case.id) for each in cases)


def _generations(each: OpenCase) -> int:
    return math.ceil(each.expected / (1 if each.needs_new_parents else max(2, each.batch)))
