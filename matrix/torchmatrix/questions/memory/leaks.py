"""Finds how fast a process's memory grows, and whether that is a leak."""

import itertools
from typing import NamedTuple

from torchmatrix.questions.memory.readings import Usage

_FEWEST_STEPS = 16  # to tell growth from warm-up
_LEAST_BYTES_A_STEP = 4 << 10  # a list of losses grows by less, and so do our own notes
_LEAST_BYTES = 2 << 20
_LEAST_BYTES_A_WORKER = 4 << 20  # it goes on for a while copying pages of its parent's
_STEADY = 0.85  # of the quickest stretch: the slowest of a leak grows at least so fast
# The series that can show a leak: what the device's allocator and glibc have handed out, the files in /dev/shm, all
# that is resident, and what the workers add to the proportional set size.
_SOURCES = ("allocated", "in_use", "segments", "host", "proportional")


class Growth(NamedTuple):
    source: str
    bytes_a_step: int  # after the warm-up, if that is above the floor
    steps: int
    is_leak: bool
    is_known: bool = True  # there were enough steps
    late_bytes_a_step: int = 0  # in the last two stretches, however little
    floor_bytes_a_step: int = 0

    @property
    def kind(self) -> str:
        return "allocated" if self.source == "allocated" else "host"


def growth(found: Usage, steps: int) -> Growth:
    """Return the growth that matters most, a leak before any other, with the highest floor of any."""
    every = [growth_of(source, found, steps) for source in _SOURCES]
    # Pools make what is resident come and go, so there it is only steady growth that says anything.
    telling = [each for each in every if each.is_leak or each.source in ("allocated", "in_use")]
    telling = [
        each._replace(is_leak=not _is_in_heap(found, steps)) if each.source == "host" else each for each in telling
    ]
    most = max(telling, key=lambda each: (each.is_leak, each.bytes_a_step, each.is_known))
    return most._replace(floor_bytes_a_step=max(each.floor_bytes_a_step for each in every))


def growth_of(source: str, found: Usage, steps: int) -> Growth:
    """Follow one series. A cache slows down, and a leak does not."""
    last = found.steps[max(0, len(found.up_to(source, steps)) - 1)] if source in found.series else 0
    if not (lows := _lows(source, found, steps)):
        return Growth(source, 0, last, False, False)
    slopes = [_slope(*ends) for ends in itertools.pairwise(lows)]
    least = _LEAST_BYTES + _LEAST_BYTES_A_WORKER * (found.processes - 1) * (source == "proportional")
    rate, floor = _slope(lows[0], lows[-1]), max(_LEAST_BYTES_A_STEP, least / (lows[-1][0] - lows[0][0]))
    # One jump is no leak, however steady the little growth around it.
    is_steady = min(slopes) > 0 and min(slopes[-2:]) >= _STEADY * max(*slopes[:2], floor)
    late = round(_slope(lows[-3], lows[-1]))
    return Growth(source, round(rate) * (rate >= floor), last, rate >= floor and is_steady, True, late, round(floor))


def _is_in_heap(found: Usage, steps: int) -> bool:
    """Return whether glibc's heap accounts for the growth of what is resident, so that `in_use` has the last word.

    Either the heap has grown, or a buffer in it is being filled. Memory from elsewhere takes new addresses, or makes
    more resident than the heap could hold.
    """

    def rise(source: str) -> int:
        lows = _lows(source, found, steps)
        return lows[-1][1] - lows[0][1] if lows else 0

    half = rise("host") / 2
    beyond = found.up_to("host", steps)[-1] - (found.up_to("heap", steps) or [0])[-1]
    is_filling = rise("addresses") - rise("heap") < half and beyond < half
    return "addresses" not in found.series or rise("heap") > half or is_filling


def _lows(source: str, found: Usage, steps: int) -> list[tuple[int, int]]:
    """Return the least that is held in each fifth of the steps and at the end. The first fifth is warm-up."""
    held = found.up_to(source, steps)
    count = len(held)
    if count < 10 or found.steps[count - 1] < _FEWEST_STEPS:
        return []
    fifths = [range(count * at // 5, count * (at + 1) // 5) for at in range(1, 5)]
    lows = [(found.steps[each[0]], min(held[at] for at in each)) for each in fifths]
    return lows + ([(found.steps[count - 2], min(held[-2:]))] if found.steps[count - 2] > lows[-1][0] else [])


def _slope(start: tuple[int, int], end: tuple[int, int]) -> float:
    return (end[1] - start[1]) / (end[0] - start[0])
