"""Tells which comparisons keep a gate on time from passing, though they do not trip it."""

import math

from torchmatrix.model.results import Comparison
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.effort import rules_out_a_slowdown
from torchmatrix.stats.interval import Interval


def is_unsettled(each: Comparison, word: str, threshold_percent: float) -> bool:
    """Return whether a comparison leaves open what --fail-on `slower` or `changed` refuses."""
    if each.verdict != "inconclusive":
        return each.unlike and each.verdict != "slower"
    if not (each.ratio and each.low and each.high) or each.unlike:
        return True
    found, threshold = Interval(*map(math.log, (each.ratio, each.low, each.high))), as_threshold(threshold_percent)
    ways = (found, found.mirrored()) if word == "changed" else (found,)
    return not all(rules_out_a_slowdown(way, threshold) for way in ways)
