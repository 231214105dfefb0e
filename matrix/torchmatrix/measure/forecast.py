"""Estimates how long the open work will take, and chooses the part of it that fits a budget."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

_SETTLES_S = 20  # the time over which the shown end follows a changed estimate


class Want(NamedTuple):
    """What one case still needs."""

    what: Any  # for the work that plays it
    columns: Sequence[str]
    seconds: float | None  # about; None where nothing is known of its cost, and it is then never put off
    generations: int = 1
    at_once: int = 1  # so many generations could each play a round before it is judged again


class Forecast:
    def __init__(self) -> None:
        self.start_s = 0.0  # of a generation
        self._began = self._asked = time.monotonic()
        self._end: float | None = None

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._began

    def note_start(self, seconds: float) -> None:
        self.start_s = (2 * (self.start_s or seconds) + seconds) / 3

    def affordable(self, wants: Sequence[Want], left_s: float) -> list[Want]:
        """Return those of unknown cost, or else as many from the front as can be finished, and at least one."""
        if unknown := [each for each in wants if each.seconds is None]:
            return unknown
        chosen, rounds_s, generations = [], 0.0, 0
        for each in wants:
            with_it = rounds_s + (each.seconds or 0), max(generations, each.generations)
            if with_it[0] + with_it[1] * self.start_s <= left_s:
                chosen.append(each)
                rounds_s, generations = with_it
        return chosen or list(wants[:1])

    def update(self, wants: Sequence[Want]) -> None:
        """Move the expected end towards what these need. There is none while a cost is unknown."""
        now = time.monotonic()
        if any(each.seconds is None for each in wants):
            self._end = None
            return
        generations = max((each.generations for each in wants), default=0)
        end = now + math.fsum(each.seconds or 0 for each in wants) + generations * self.start_s
        weight = 1 - math.exp((self._asked - now) / _SETTLES_S)
        smoothed = end if self._end is None else self._end + weight * (end - self._end)
        self._end, self._asked = max(smoothed, (now + end) / 2), now

    def left_s(self, most_s: float) -> float | None:
        """Return the time left, or None where that is not known or has passed."""
        left_s = min(most_s, (self._end or 0) - time.monotonic())
        return left_s if left_s > 0 else None
