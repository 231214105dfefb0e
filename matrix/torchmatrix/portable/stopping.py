"""The one rule by which a program is stopped before its end."""

from __future__ import annotations

import math
from typing import NamedTuple

_FEWEST_FOR_A_TIME_LIMIT = 4  # steps
_BEYOND_DOUBT = 60  # passes of a boundary, after which no rarer one is likely to turn out to be the step


class StopRule(NamedTuple):
    """Stop after `most` steps, or else after `limit_s` and at least `fewest` steps. By default, never.

    While the `boundary` is not known, the likeliest one is counted, and `most` waits until that is beyond doubt.
    """

    boundary: str = ""
    most: float = math.inf
    limit_s: float = math.inf  # from the end of the first step, and of compiling
    fewest: int = 0
    # A program that is known to run far beyond `limit_s` is stopped once it has had any of these steps and seconds.
    enough: tuple[tuple[int, float], ...] = ((100, 4), (32, 8))

    def is_met(self, boundary: str, steps: int, taken_s: float = 0.0) -> bool:
        """Return whether to stop a program that has passed this boundary so often, in so long."""
        if self.boundary in ("", boundary) and steps >= (self.most if self.boundary else max(self.most, _BEYOND_DOUBT)):
            return True
        return taken_s > self.limit_s and steps >= max(self.fewest, _FEWEST_FOR_A_TIME_LIMIT)
