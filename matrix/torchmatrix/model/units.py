"""Numbers and lists as people read them: with a unit, and no more digits than were measured."""

import math
from collections.abc import Sequence
from typing import Protocol

MISSING = "-"
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_BYTE_UNITS = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
# Three digits round anything from here on up to the next unit.
_ROUNDS_UP = 0.9995


class Estimate(Protocol):
    """A ratio with its interval: a comparison, a step, a probe or an experiment."""

    @property
    def ratio(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def _significant(value: float, digits: int) -> str:
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def seconds(value: float | None) -> str:
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    size, unit = next((pair for pair in _TIME_UNITS if abs(value) >= pair[0] * _ROUNDS_UP), _TIME_UNITS[-1])
    return f"{_significant(value / size, 3)} {unit}"


def round_seconds(value: float) -> str:
    """Word an axis's exact value: "5 ms", not "5.00 ms"."""
    number, _, unit = seconds(value).partition(" ")
    return f"{float(number):g} {unit}"


def signed_seconds(value: float) -> str:
    return ("+" if value > 0 else "") + seconds(value)


def duration(value_s: float) -> str:
    """Return a wall time, which nobody needs to three digits."""
    return f"{max(1, round(value_s))} s" if value_s < 120 else f"{round(value_s / 60)} min"


def size(value: int | None) -> str:
    if value is None:
        return MISSING
    for unit_bytes, unit in _BYTE_UNITS:
        if abs(value) >= unit_bytes:
            return f"{_significant(value / unit_bytes, 3)} {unit}"
    return f"{value} B"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{round(100 * share)}%"


def _ratio_digits(value: float, estimate: Estimate, *, fine: bool = True) -> str:
    low, high = estimate.low, estimate.high
    width = math.inf if low is None or high is None else high - low
    if value < 0.1:
        return _significant(value, 2)
    if value >= 10:
        return f"{value:.0f}" if width >= 2 or value >= 100 else f"{value:.1f}"
    if fine and width < 0.01:
        return f"{value:.3f}"
    return f"{value:.1f}" if 1 <= width < math.inf and value >= 2 else f"{value:.2f}"


def ratio(estimate: Estimate) -> str:
    """Word a ratio with two decimals at most, so that a column of them can be scanned."""
    return MISSING if estimate.ratio is None else _ratio_digits(estimate.ratio, estimate, fine=False) + "x"


def interval(estimate: Estimate) -> str:
    if estimate.low is None:
        return MISSING
    low = _ratio_digits(estimate.low, estimate)
    if estimate.high is None or math.isinf(estimate.high):
        return f"at least {low}"
    return f"{low} to {_ratio_digits(estimate.high, estimate)}"


def ratio_with_interval(estimate: Estimate) -> str:
    if estimate.ratio is None or estimate.low is None:
        return ratio(estimate)
    return f"{_ratio_digits(estimate.ratio, estimate)}x ({interval(estimate)})"


def factor(value: float) -> str:
    """Return a rough ratio that has no interval, such as a cliff's: "9x", "2.6x"."""
    return _significant(value, 2).removesuffix(".0") + "x"


def gain(ratio: float) -> str:
    """Return how many times faster a ratio below 1 is: "2.6x", "1.08x"."""
    return factor(1 / ratio) if ratio <= 0.5 else f"{1 / ratio:.2f}x"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: Sequence[str], most: int = 6) -> str:
    """Word a list, such as "a, b and c", or "a, b and 7 more"."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
