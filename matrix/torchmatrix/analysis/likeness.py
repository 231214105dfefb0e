"""Tells where two columns did different work, on which a ratio of times would say nothing."""

import math
from collections.abc import Iterable, Iterator, Sequence

from torchmatrix.model.records import Checked, Round, Sample
from torchmatrix.model.results import TOTAL

_NOTABLE_SHARE = 0.01  # of a script's time, taken by passes that only one column made
_FEW_SHAPES = 4  # with more, the program varies them by itself


def difference(rounds: Iterable[Round], base: str, column: str) -> str:
    """Return how the columns' work differed in the first round in which it did, or nothing."""
    both = (round_.samples for round_ in rounds if base in round_.samples and column in round_.samples)
    found = (list(_differences(samples[base], samples[column], base, column)) for samples in both)
    return next(("; ".join(each) for each in found if each), "")


def _differences(old: Sample, new: Sample, base: str, column: str) -> Iterator[str]:
    if old.steps != new.steps:
        yield f"{column} took {new.steps} steps, and {base} {old.steps}"
    for name in old.parts | new.parts:
        timers = [sample.parts.get(name) for sample in (old, new)]
        before, after = (timer.passes if timer else 0 for timer in timers)
        extra_s = abs(after - before) * max(sum(timer.seconds) for timer in timers if timer)
        if extra_s > _NOTABLE_SHARE * min(sum(sample.parts[TOTAL].seconds) for sample in (old, new)):
            yield f"{column} made {after} passes through {name}, and {base} {before}"
    for name, one, other in ((base, old, new), (column, new, old)):
        yield from [f"only {name} {ending}" for ending in one.endings if ending not in other.endings][:1]


def other_inputs(base: Checked, column: Checked) -> str:
    """Return how the shapes differ that two programs gave their models, beyond what varies from batch to batch."""
    if not (base.shapes and column.shapes):
        return ""
    before, after = (sorted(check.shapes, key=math.prod) for check in (base, column))
    if set(before) & set(after) or (len(set(before + after)) > _FEW_SHAPES and _overlap(before, after)):
        return ""
    old, new = (list(shapes[len(shapes) // 2]) for shapes in (before, after))
    return f"The inputs' shapes differ, {old} in {base.column} and {new} in {column.column}, so a step is other work."


def _overlap(*sorted_shapes: Sequence[Sequence[int]]) -> bool:
    return max(math.prod(each[0]) for each in sorted_shapes) <= min(math.prod(each[-1]) for each in sorted_shapes)
