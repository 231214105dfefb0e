"""Works out in which later pass of a loop something new happens, from how the numbers that it tests have moved."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

_MIRRORED = {"Lt": "Gt", "Gt": "Lt", "LtE": "GtE", "GtE": "LtE"}


class Counter:
    """A statement that adds to a variable, as `step += 1` does."""

    def __init__(self) -> None:
        self.owed = 0  # for skipped passes. It is added when the statement next runs
        self.debtor: Any = None  # the loop that skips them


class Test:
    """A comparison or a remainder in the user's code. `kind` is the name of its operator in `ast`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.left: Any = None
        self.period, self.remainder = 0, 0
        self.hits = 0  # how often the remainder came up, the program's very first steps aside


class Trend(NamedTuple):
    """A test's values in one pass. For a comparison they are its left side less its right."""

    position: int
    first: float
    last: float
    is_repeated: bool = False  # an inner loop runs it, so one pass covers a stretch of values
    slope: int | None = None  # from one pass to the next

    def after(self, earlier: Trend) -> Trend:
        if earlier.slope is not None:
            return self._replace(slope=earlier.slope)
        slope = (self.first - earlier.first) / (self.position - earlier.position)
        return self._replace(slope=round(slope) if abs(slope - round(slope)) < 1e-6 else 0)


def turning_pass(test: Test, trend: Trend) -> int | None:
    """Return the pass in which a comparison first comes out otherwise."""
    if not trend.slope:
        return None
    sign, kind = (1, test.kind) if trend.slope > 0 else (-1, _MIRRORED.get(test.kind, test.kind))
    first, last, slope, is_strict = sign * trend.first, sign * trend.last, abs(trend.slope), kind in ("Gt", "LtE")
    if last > 0 or (last == 0 and not is_strict):
        return None
    distance = math.floor(-first) + 1 if is_strict else math.ceil(-first)
    return trend.position + (distance // slope if trend.is_repeated else -(-distance // slope))


def periodic_pass(test: Test, trend: Trend, start: int) -> tuple[int, int] | None:
    """Return the first pass from `start` on in which a remainder comes up, and about how many lie between two."""
    if not trend.slope or trend.slope < 0 or test.period < 2:
        return None
    missing = int(test.remainder - trend.first - (start - trend.position) * trend.slope) % test.period
    if trend.is_repeated:
        return start + missing // trend.slope, -(-test.period // trend.slope)
    common = math.gcd(trend.slope, test.period)
    if missing % common:
        return None
    every = test.period // common
    return start + missing // common * pow(trend.slope // common, -1, every) % every, every
