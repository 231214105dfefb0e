"""Ratios along an axis of releases or dates."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.index import Index
from torchmatrix.analysis.ordering import natural_key
from torchmatrix.model import units
from torchmatrix.model.findings import Bisection, CaseBisection
from torchmatrix.model.results import TOTAL, Comparison
from torchmatrix.report.content.comparisons import part_name
from torchmatrix.report.html import plot
from torchmatrix.report.html.plot import Chart, Point, Scale, Tick

# A round further than this from every estimate is drawn on the edge, so that it cannot flatten the chart.
_FURTHEST_ROUND = 1.5
_WIDEST_SWARM = 70


@dataclass(frozen=True)
class Level:
    """A ratio at one place of the axis."""

    slot: int
    style: str
    ratio: float
    low: float | None = None
    high: float | None = None
    rounds: Sequence[float] = ()


def _level(slot: int, comparison: Comparison | None) -> list[Level]:
    if comparison is None or not comparison.ratio:
        return []
    return [Level(slot, comparison.verdict, comparison.ratio, comparison.low, comparison.high, comparison.round_ratios)]


def _times(value: float) -> str:
    return f"{value:.3g}x" if value < 100 else f"{value:.0f}x"


def release_chart(index: Index, case: str, part: str = TOTAL) -> Chart | None:
    """Return each paired ratio times the baseline's time: raw times come from different rounds, and would mislead."""
    base, levels = index.base_of(case), []
    for slot, column in enumerate(index.columns):
        if column == base:
            levels.append(Level(slot, "base", 1.0))
        levels += _level(slot, next((each for each in index.pair(case, column) if each.part == part), None))
    if len(levels) < 2:
        return None
    base_s = index.seconds(case, base, part)
    title = ("Time" if base_s else "Ratio") + " by column" + ("" if part == TOTAL else f": {part_name(part)}")
    worded = units.round_seconds if base_s else _times
    return _levels_chart(title, index.columns, levels, index.cases[case].threshold, base_s or 1.0, worded)


def history_chart(title: str, dates: Sequence[str], points: Sequence[Comparison | None], threshold: float) -> Chart:
    levels = [level for slot, comparison in enumerate(points) for level in _level(slot, comparison)]
    return _levels_chart(title, dates, levels, threshold)


def probes_chart(bisection: Bisection, case: CaseBisection) -> Chart | None:
    axis = sorted({*bisection.candidates, *(probe.version for probe in case.probes)}, key=natural_key)
    slots = {version: slot for slot, version in enumerate(axis)}
    levels = [Level(slots[each.version], "base", each.ratio, each.low, each.high) for each in case.probes if each.ratio]
    if not levels:
        return None
    chart = _levels_chart(f"{case.case} along the releases", axis, levels, threshold=0)
    chart.caption = "Dots are the probed releases, relative to the good end."
    if bisection.sought == "result":
        scale = Scale([1.0, *(level.ratio for level in levels)])
        shown = {level.ratio: "same" if level.ratio == 1 else "different" for level in levels}
        chart.y_ticks = [Tick(100 * scale.y(value) / plot.HEIGHT, word) for value, word in shown.items()]
    for step in case.steps:
        if step.good in slots and step.bad in slots:
            left, right = (plot.slot_x(slots[version], len(axis)) for version in (step.good, step.bad))
            chart.paths.insert(0, ("culprit", plot.box(left, right)))
            chart.flags.append(Tick(50 * (left + right) / plot.WIDTH, step.bad))
    if chart.flags:
        chart.caption += " Shading marks a step."
    if broken := [plot.slot_x(slots[probe.version], len(axis)) for probe in case.probes if probe.ratio is None]:
        chart.draw("mark", "".join(f"M{x} 0V{plot.HEIGHT}" for x in broken))
        chart.caption += " A dashed line marks a release that could not be measured."
    return chart


def _levels_chart(
    title: str,
    slots: Sequence[str],
    levels: Sequence[Level],
    threshold: float,
    unit: float = 1.0,
    worded: Callable[[float], str] = _times,
) -> Chart:
    scale = Scale(unit * value for value in _extent(levels))
    chart = Chart(title, scale.ticks(worded), slots=slots)
    if threshold:
        band = 1 + threshold / 100
        chart.draw("band", plot.box(0, plot.WIDTH, scale.y(unit * band), scale.y(unit / band)))
    swarm = min(_WIDEST_SWARM, plot.WIDTH / len(slots) / 2)
    centres: list[Point] = []
    rounds: list[Point] = []
    bars: dict[str, str] = defaultdict(str)
    for level in levels:
        x = plot.slot_x(level.slot, len(slots))
        centres.append((x, scale.y(unit * level.ratio)))
        for position, value in enumerate(level.rounds):
            rounds.append((round(x + swarm * ((position + 0.5) / len(level.rounds) - 0.5)), scale.y(unit * value)))
        if level.low is not None:
            bars[level.style] += f"M{x} {scale.y(unit * level.low)}V{scale.y(unit * level.high) if level.high else 0}"
    chart.draw("trend", plot.line(centres))
    chart.draw("rounds", plot.dots(rounds))
    for style in dict.fromkeys(level.style for level in levels):
        chart.draw(f"bar {style}", bars[style])
        chart.draw(
            f"dot {style}", plot.dots(at for at, each in zip(centres, levels, strict=True) if each.style == style)
        )
    return chart


def _extent(levels: Sequence[Level]) -> list[float]:
    ratios = [1.0, *(level.ratio for level in levels)]
    least, most = min(ratios) / _FURTHEST_ROUND, max(ratios) * _FURTHEST_ROUND
    around = plot.drawable(value for level in levels for value in (level.low, level.high, *level.rounds))
    return [*ratios, max(least, min(around)), min(most, max(around))] if around else ratios
