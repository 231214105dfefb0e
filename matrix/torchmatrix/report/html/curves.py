"""Draws times, errors and memory along the steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchmatrix.model import units
from torchmatrix.model.answers import Curves, Divergence
from torchmatrix.model.findings import Region
from torchmatrix.model.results import STEP, Cell, Cliff
from torchmatrix.portable.compared import PROGRAM
from torchmatrix.questions.result.wording import percent
from torchmatrix.report.html import plot
from torchmatrix.report.html.plot import Chart, Point, Scale, Tick

# As many as a reader can tell apart by colour and dashes; further curves are grey.
_STYLES = 6
# Points in one chart, over all its curves: more than a screen resolves only makes the file larger.
_MOST_POINTS = 1600
_MOST_QUEUES = 4
ODDITIES = {"nan": "NaN", "infinite": "Infinity", "shape": "Another shape", "dtype": "Another dtype"}


@dataclass(frozen=True)
class Curve:
    name: str
    steps_s: Sequence[float]
    marked_step: int | None = None
    remark: str = ""


def _curve(name: str, steps_s: Sequence[float], cliff: Cliff | None) -> Curve:
    if cliff is None:
        return Curve(name, steps_s)
    return Curve(name, steps_s, cliff.step, f"cliff at step {cliff.step + 1}, {units.factor(cliff.ratio)}")


def sequence_charts(cells: Sequence[Cell]) -> Iterator[Chart]:
    stepped = [cell for cell in cells if len(cell.steps_s) > 1]
    if stepped:
        yield _chart("Time of each step", [_curve(cell.column, cell.steps_s, cell.cliff) for cell in stepped])
    # A cliff is a rise in the cost of a unit of work, which the times alone may not show.
    if uneven := [cell for cell in stepped if len(cell.work) == len(cell.steps_s) and len(set(cell.work)) > 1]:
        yield _chart("Time for a unit of work", [_curve(cell.column, _unit_costs(cell), cell.cliff) for cell in uneven])
    timers: dict[str, list[Curve]] = {}
    for cell in cells:
        for part in cell.parts:
            if len(part.steps_s) > 1:
                timers.setdefault(part.name, []).append(_curve(cell.column, part.steps_s, part.cliff))
    for name, curves in timers.items():
        yield _chart(
            "Time of each step, the first with start-up" if name == STEP else f"Each pass through {name}", curves
        )
    yield from _queue_charts(cells)


def _unit_costs(cell: Cell) -> list[float]:
    return [step_s / work if work else 0.0 for step_s, work in zip(cell.steps_s, cell.work, strict=True)]


def _queue_charts(cells: Sequence[Cell]) -> Iterator[Chart]:
    queued = [(cell, cell.queue) for cell in cells if cell.queue and len(cell.queue.unsynchronized_s) > 1]
    for cell, queue in queued if len(queued) <= _MOST_QUEUES else (queued[0], queued[-1]):
        remark = "" if queue.fills_at is None else f"the queue fills at step {queue.fills_at + 1}"
        careless = Curve("unsynchronized", queue.unsynchronized_s, queue.fills_at, remark)
        chart = _chart(f"The launch queue in {cell.column}", [Curve("synchronized", cell.steps_s), careless])
        if remark:
            chart.caption = "The jump is an artefact of unsynchronized timing, not a slowdown."
        yield chart


def region_chart(region: Region) -> Chart | None:
    curves = [Curve("synchronized", region.synchronized_steps_s), Curve("as written", region.as_written_steps_s)]
    return _chart("Each pass", curves) if any(len(curve.steps_s) > 1 for curve in curves) else None


def _chart(
    title: str, curves: Sequence[Curve], worded: Callable[[float], str] = units.round_seconds, last: int = 0
) -> Chart:
    """`last` is the step of the last value, where values were left out."""
    curves = [curve for curve in curves if curve.steps_s]
    steps = max(len(curve.steps_s) for curve in curves)
    scale = Scale(value for curve in curves for value in curve.steps_s)
    stride = round(plot.round_step(max(1, (last := last or steps) / 6)))
    x_ticks = [
        Tick(100 * plot.slot_x(step - 1, last) / plot.WIDTH, str(step))
        for step in sorted({1, *range(stride, last + 1, stride)})
    ]
    chart = Chart(title, scale.ticks(worded), x_ticks=x_ticks)
    named = _named(curves)
    for position, curve in enumerate(curves):
        if position not in named:
            chart.draw("curve other", plot.line(_points(curve, steps, scale, len(curves))))
    for number, position in enumerate(named):
        curve = curves[position]
        chart.draw(f"curve c{number}", plot.line(_points(curve, steps, scale, len(curves))))
        chart.legend.append((f"c{number}", f"{curve.name}: {curve.remark}" if curve.remark else curve.name))
        if curve.marked_step is not None and curve.marked_step < len(curve.steps_s):
            x = plot.slot_x(curve.marked_step, steps)
            chart.draw(f"mark c{number}", f"M{x} 0V{plot.HEIGHT}")
            chart.draw(f"dot c{number}", plot.dots([(x, scale.y(curve.steps_s[curve.marked_step]))]))
    if len(named) < len(curves):
        chart.legend.append(("other", units.count(len(curves) - len(named), "other column")))
    return chart


def _named(curves: Sequence[Curve]) -> list[int]:
    """Return the curves that get a style of their own: all if they are few, else both ends and those with a cliff."""
    if len(curves) <= _STYLES:
        return list(range(len(curves)))
    marked = [position for position, curve in enumerate(curves) if curve.marked_step is not None]
    return sorted(list(dict.fromkeys([0, len(curves) - 1, *marked]))[:_STYLES])


def _points(curve: Curve, steps: int, scale: Scale, curves: int) -> list[Point]:
    """Return a curve's points. A long one keeps the extremes of each stretch, so that no spike is lost."""
    values = curve.steps_s
    stretch = math.ceil(2 * len(values) * curves / _MOST_POINTS)
    kept = {0, len(values) - 1}
    for start in range(0, len(values), stretch):
        span = range(start, min(start + stretch, len(values)))
        kept |= {min(span, key=values.__getitem__), max(span, key=values.__getitem__)}
    return [(plot.slot_x(step, steps), scale.y(values[step])) for step in sorted(kept)]


def answer_charts(drawn: Iterable[Curves], found: Divergence | None = None) -> Iterator[Chart]:
    """Draw what lies behind the answers, and mark where a change was `found`.

    The axis is logarithmic, so a curve with a value below zero is left out.
    """
    for each in (each for each in drawn if min(min(values, default=0) for values in each.series.values()) >= 0):
        largest = max(max(values, default=0) for values in each.series.values())
        unit = 1 if each.unit != "bytes" else 1 << 30 if largest >= 1 << 30 else 1 << 20
        form = {1: "{:.3g}", 1 << 20: "{:.4g} MiB", 1 << 30: "{:.3g} GiB"}[unit]
        scaled = [Curve(name, [value / unit for value in values]) for name, values in each.series.items()]
        scaled = scaled[::-1] if each.has_errors else scaled  # so that the column has its usual colour
        chart = _chart(each.title, scaled, percent if each.has_errors else form.format, each.last)
        chart.along = each.along
        if each.labels:
            worst = next(iter(each.series.values()))
            layer = layer_name(each.labels[worst.index(max(worst))])
            chart.caption = f"In the order of the forward pass. The largest is in {layer}."
        if found and each.question == "result":
            _mark(chart, each, found)
        yield chart


def layer_name(label: str) -> str:
    return {"": "the model itself", PROGRAM: "the code outside the model"}.get(label, label)


def _mark(chart: Chart, drawn: Curves, found: Divergence) -> None:
    layer = PROGRAM if found.module is None else found.module
    if drawn.along == "step" and 0 < found.step <= drawn.last:
        x, name = plot.slot_x(found.step - 1, drawn.last), f"step {found.step}"
    elif layer in drawn.labels:
        x, name = plot.slot_x(drawn.labels.index(layer), len(drawn.labels)), layer_name(layer)
    else:
        return
    chart.draw("mark", f"M{x} 0V{plot.HEIGHT}")
    chart.flags.append(
        Tick(100 * x / plot.WIDTH, f"{ODDITIES[found.differs_in]}: {name}" if found.differs_in in ODDITIES else name)
    )
    if found.differs_in in ODDITIES and drawn.has_errors:
        chart.caption = f"{chart.caption} {ODDITIES[found.differs_in]} is drawn as an error of 100%.".strip()
