"""Draws up the losses, and the errors by step and by layer beside their tolerances."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence

from torchmatrix.model.answers import TOLERANCE, Curves
from torchmatrix.portable.compared import OUTPUT, layer_of
from torchmatrix.questions.base import Pair
from torchmatrix.questions.result.judging import Entry

_MOST_POINTS = 100


def outputs(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield the inexact outputs whose error is their own layer's."""
    found = (each for each in entries if each.measured.key.role == OUTPUT)
    return (each for each in found if each.measured.least and each.measured.on_equal_inputs)


def curves(pair: Pair, losses: Sequence[Sequence[tuple[float, float]]], entries: Sequence[Entry]) -> Iterator[Curves]:
    """`losses` has each step's, in both columns."""
    first = [step[0] for step in losses if step]
    stride = math.ceil(len(first) / _MOST_POINTS) or 1
    by_column = {side: [each[at] for each in first[::stride]] for at, side in enumerate(pair.sides)}
    differing = [each for each in entries if each.outcome == "differs"]
    if not differing:  # each step starts from the baseline's state, so equal losses would hide a change
        yield from _drawn(pair, "The loss, each step from an equal state", by_column, len(first))
    judged = [each for each in entries if each.outcome == "differs" or _agrees(each)]
    for along, group in (("step", lambda each: each.step), ("layer", lambda each: layer_of(each.measured.part))):
        worst, count = _worst(judged, group)
        series = {pair.column: [each.measured.error for each in worst], TOLERANCE: [each.tolerance for each in worst]}
        labels = [layer_of(each.measured.part) for each in worst] if along == "layer" else []
        if any(series[pair.column]):
            yield from _drawn(pair, f"Error against its tolerance, by {along}", series, count, labels)


def _agrees(entry: Entry) -> bool:
    return entry.outcome == "agrees" and any(outputs([entry]))


def _worst(entries: Sequence[Entry], group: Callable[[Entry], Hashable]) -> tuple[list[Entry], int]:
    """Return each group's first change, or else its largest error for its tolerance, and the number of groups.

    Neighbours may be joined.
    """
    places = {name: at for at, name in enumerate(dict.fromkeys(map(group, entries)))}
    stride = math.ceil(len(places) / _MOST_POINTS) or 1
    agreeing = (each for each in entries if each.outcome != "differs")
    ranked = sorted(agreeing, key=lambda each: each.measured.error / each.tolerance)
    ranked += [each for each in reversed(entries) if each.outcome == "differs"]
    worst = {places[group(each)] // stride: each for each in ranked}
    return [worst[at] for at in sorted(worst)], len(places)


def _drawn(
    pair: Pair, title: str, series: dict[str, list[float]], count: int, layers: Sequence[str] = ()
) -> Iterator[Curves]:
    rounded = {
        name: tuple(float(f"{value:.5g}") if math.isfinite(value) else 0.0 for value in values)
        for name, values in series.items()
    }
    if count > 1 and any(any(each) for each in rounded.values()):
        yield Curves(
            case=pair.case.id,
            question="result",
            title=title,
            unit="number",
            series=rounded,
            along="layer" if layers else "step",
            last=count,
            labels=tuple(layers),
        )
