"""Draws up the losses, and the errors by step and by layer beside the yardstick."""

import math
from collections.abc import Iterator, Sequence

from torchmatrix.model.answers import Curves
from torchmatrix.portable.compared import OUTPUT, Key, StepCompared
from torchmatrix.questions.base import Pair

_MOST_POINTS = 100


def outputs(step: StepCompared) -> Iterator[tuple[Key, float]]:
    """Yield the error of each module's inexact outputs."""
    found = ((Key.of(text), error) for text, error in step["errors"].items() if step["roundings"][text])
    return ((key, error) for key, error in found if key.role == OUTPUT)


def curves(pair: Pair, steps: Sequence[StepCompared], again: Sequence[StepCompared]) -> Iterator[Curves]:
    losses = [step["losses"][0] for step in steps if step["losses"]]
    by_column = {side: [each[at] for each in losses] for at, side in enumerate(pair.sides)}
    yield from _drawn(pair, "The loss, each step from an equal state", by_column)
    runs = {pair.column: steps, "the yardstick": again}
    by_step = {
        name: [max((error for _, error in outputs(step)), default=0.0) for step in run if step["errors"]]
        for name, run in runs.items()
    }
    yield from _drawn(pair, "Largest error of an output, by step", by_step)
    layers = list(dict.fromkeys(key.module for step in steps for key, _ in outputs(step)))
    worst = {name: dict.fromkeys(layers, 0.0) for name in runs}
    for name, run in runs.items():
        for key, error in (each for step in run for each in outputs(step) if each[0].module in worst[name]):
            worst[name][key.module] = max(worst[name][key.module], error)
    by_layer = {name: list(each.values()) for name, each in worst.items()}
    yield from _drawn(pair, "Largest error of an output, by layer", by_layer, layers)


def _drawn(pair: Pair, title: str, series: dict[str, list[float]], layers: Sequence[str] = ()) -> Iterator[Curves]:
    count = max(map(len, series.values()))
    stride = math.ceil(count / _MOST_POINTS) or 1
    thinned = {
        name: tuple(float(f"{value:.5g}") if math.isfinite(value) else 0.0 for value in values[::stride])
        for name, values in series.items()
    }
    if count > 1 and any(any(each) for each in thinned.values()):
        yield Curves(
            case=pair.case.id,
            question="result",
            title=title,
            unit="number",
            series=thinned,
            along="layer" if layers else "step",
            last=count,
            labels=tuple(layers[::stride]),
        )
