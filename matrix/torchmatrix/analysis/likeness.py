"""Tells where two columns did different work, on which a ratio of times would say nothing."""

from collections.abc import Iterable, Iterator

from torchmatrix.model.records import Round, Sample

_NOTABLE_SHARE = 0.01  # of a script's time, taken by passes that only one column made


def difference(rounds: Iterable[Round], base: str, column: str) -> str:
    """Return how the columns' work differed in the first round in which it did, or nothing."""
    both = (round_.samples for round_ in rounds if base in round_.samples and column in round_.samples)
    found = (list(_differences(samples[base], samples[column], base, column)) for samples in both)
    return next(("; ".join(each) for each in found if each), "")


def _differences(old: Sample, new: Sample, base: str, column: str) -> Iterator[str]:
    if _steps(old) != _steps(new):
        yield f"{column} took {_steps(new)} steps, and {base} {_steps(old)}"
    for name in old.timers | new.timers:
        timers = [sample.timers.get(name) for sample in (old, new)]
        before, after = (timer.passes if timer else 0 for timer in timers)
        extra_s = abs(after - before) * max(timer.mean_s for timer in timers if timer)
        if extra_s > _NOTABLE_SHARE * min(sum(old.seconds), sum(new.seconds)):
            yield f"{column} made {after} passes through {name}, and {base} {before}"
    for name, one, other in ((base, old, new), (column, new, old)):
        if lines := sorted(set(one.left_at) - set(other.left_at)):
            yield f"only {name} left at line {lines[0]}"


def _steps(sample: Sample) -> int:
    return len(sample.seconds) if sample.summed else sample.steps.seen if sample.steps else 0
