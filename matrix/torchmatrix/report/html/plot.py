"""A chart's geometry. Marks are SVG paths that stretch with the page; labels are placed in percent and do not."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

WIDTH, HEIGHT = 1000, 200
# The narrowest axis, as a ratio: a tighter one would blow noise up into a trend.
_LEAST_SPAN = 1.2
_MARGIN = 0.08
_MOST_TICKS = 6

Point = tuple[int, int]


@dataclass(frozen=True)
class Tick:
    percent: float  # from the top, or from the left
    text: str


@dataclass
class Chart:
    title: str
    y_ticks: list[Tick]
    caption: str = ""
    along: str = "step"
    slots: Sequence[str] = ()  # labels of equally wide places along the axis; or else x_ticks
    x_ticks: Sequence[Tick] = ()
    paths: list[tuple[str, str]] = field(default_factory=list)  # CSS classes, and path data
    legend: list[tuple[str, str]] = field(default_factory=list)  # CSS classes, and text
    flags: list[Tick] = field(default_factory=list)  # words above the plot

    def draw(self, style: str, data: str) -> None:
        if data:
            self.paths.append((style, data))

    @property
    def grid(self) -> str:
        return "".join(f"M0 {round(tick.percent * HEIGHT / 100)}H{WIDTH}" for tick in self.y_ticks)


def drawable(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and 0 < value < math.inf]


class Scale:
    """Logarithmic, so that equal ratios are equal distances."""

    def __init__(self, values: Iterable[float | None]) -> None:
        known = drawable(values) or [1.0]
        low, high = math.log(min(known)), math.log(max(known))
        half = max(high - low, math.log(_LEAST_SPAN)) * (0.5 + _MARGIN)
        self._top, self._span = (low + high) / 2 + half, 2 * half

    def y(self, value: float) -> int:
        """Return a value's height. What lies beyond the axis is drawn on its edge."""
        share = (self._top - math.log(value)) / self._span if value > 0 else 1.0
        return round(HEIGHT * min(1.0, max(0.0, share)))

    def ticks(self, worded: Callable[[float], str]) -> list[Tick]:
        values = _round_values(math.exp(self._top - self._span), math.exp(self._top))
        return [Tick(100 * self.y(value) / HEIGHT, worded(value)) for value in values]


def _round_values(low: float, high: float) -> list[float]:
    if high / low < 6:
        step = round_step((high - low) / 5)
        return [step * multiple for multiple in range(math.ceil(low / step), math.floor(high / step) + 1)]
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 2, 5), (1, 3), (1,)):
        values = [value for decade in decades for digit in digits if low <= (value := digit * 10.0**decade) <= high]
        if len(values) <= _MOST_TICKS:
            break
    return values[:: math.ceil(len(values) / _MOST_TICKS)]


def round_step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= least)


def slot_x(position: float, slots: int) -> int:
    return round(WIDTH * (position + 0.5) / slots)


def line(points: Sequence[Point]) -> str:
    return "M" + " ".join(f"{x} {y}" for x, y in points) if len(points) > 1 else ""


def dots(points: Iterable[Point]) -> str:
    """Draw dots as strokes of no length with round caps: a sixth of the size of as many circles."""
    moves, last_x, last_y = [], 0, 0
    for x, y in points:
        moves.append(f"m{x - last_x} {y - last_y}h0")
        last_x, last_y = x, y
    return "".join(moves).replace(" -", "-")


def box(left: int, right: int, top: int = 0, bottom: int = HEIGHT) -> str:
    return f"M{left} {top}H{right}V{bottom}H{left}z"
