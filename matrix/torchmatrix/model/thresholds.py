"""Converts thresholds at the edges. Inside, every threshold is a log ratio; users type and read percent."""

import math


def as_threshold(percent: float) -> float:
    return math.log1p(percent / 100)


def as_percent(threshold: float) -> float:
    return round(100 * math.expm1(threshold), 9)  # so that 3 comes back as 3
