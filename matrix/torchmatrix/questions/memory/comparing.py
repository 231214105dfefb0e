"""Compares two columns' peaks and growth, over the same steps."""

import math
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.model.results import MemoryChange
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.memory.leaks import Growth, growth, growth_of
from torchmatrix.questions.memory.readings import Usage, usage

WATCH: Task = {"watch": {"memory": {}}}
_SLACK_BYTES = 4 << 20  # allocators round up, so a smaller difference says nothing about the case
_PLAIN_BYTES = 64 << 20  # processes of one column do not differ by so much, where that also doubles their peak
_BESIDE_A_GPU_BYTES = 32 << 20  # on the host, where a driver's buffers come and go in pieces of 8 MiB
_PROCESSES = 2
_STEPS_FOR_A_LEAK = 200
_LEAK_S = 0.5  # for which a steady call is repeated, once it seems to leak
_OTHER_RATE = 1.5
_MOST_OF = 0.75  # of a rise, for one process to be named


class Sides(NamedTuple):
    """Each column's processes, and the steps over which they are compared."""

    usages: list[list[Usage]]
    steps: float

    @property
    def steps_seen(self) -> int:
        return min(each.steps[-1] for side in self.usages for each in side)

    @property
    def processes(self) -> int:
        """How many were read in each column: those of all runs, with the workers that they had."""
        return min(sum(each.processes for each in side) for side in self.usages)

    def peaks(self, kind: str) -> list[list[int]]:
        return [[each.peaks(self.steps).get(kind, 0) for each in side] for side in self.usages]

    def typical(self, kind: str) -> list[Usage]:
        """Return each column's process whose peak stands for the column, so that its parts are parts of that peak."""
        both = zip(self.usages, self.peaks(kind), strict=True)
        return [side[peaks.index(median_low(peaks))] for side, peaks in both]

    def growths(self) -> list[Growth]:
        """Return each column's growth. It is a leak only where every process shows one."""
        found = [[growth(each, self._steps_of(each)) for each in side] for side in self.usages]
        both = [min(side, key=lambda each: (each.is_leak, each.bytes_a_step)) for side in found]
        return [self._beside(own, other, side) for own, other, side in zip(both, both[::-1], self.usages, strict=True)]

    def _beside(self, own: Growth, other: Growth, usages: Sequence[Usage]) -> Growth:
        """A column that still grows about as fast as the other leaks has that leak too, if less evenly."""
        if own.is_leak or not other.is_leak:
            return own
        late = median_low(growth_of(other.source, each, self._steps_of(each)).late_bytes_a_step for each in usages)
        is_alike = other.bytes_a_step <= _OTHER_RATE * late <= _OTHER_RATE**2 * other.bytes_a_step
        return own._replace(source=other.source, bytes_a_step=late, is_leak=True) if is_alike else own

    def _steps_of(self, found: Usage) -> int:
        return int(min(self.steps, found.steps[-1] - 1))


def sides_of(pair: Pair, further: Any) -> Sides | None:
    first = [msgspec.convert(pair.check(side).watched.get("memory"), Usage | None) for side in pair.sides]
    if not all(first):
        return None
    usages = msgspec.convert(further, list[list[Usage]]) if further else [[each] for each in first]
    is_cut = not pair.is_whole or pair.check(pair.base).steps != pair.check(pair.column).steps
    return Sides(usages, max(1, pair.steps) if is_cut else math.inf)


def confirm(lab: Lab, pair: Pair) -> list[list[Usage]] | None:
    """Run new processes where the first ones differ on the host, whose figures vary, or seem to leak."""
    sides = sides_of(pair, None)
    if sides is None or pair.failures:
        return None
    leaks = [each for each in sides.growths() if each.is_leak]
    is_small = any(each.kind == "host" and each.bytes_a_step * each.steps < _PLAIN_BYTES for each in leaks)
    peak = next(changes(pair, sides)).verdict
    if not is_small and peak != "inconclusive":
        return None
    steps = None if math.isinf(sides.steps) or not pair.is_program else steps_to_repeat(sides, bool(leaks))
    options = WATCH | ({"watch_s": _LEAK_S} if leaks and pair.case.kind == "steady" else {})
    if peak != "same" and any(pair.check(side).has_compiled for side in pair.sides):
        # As in the first runs, since a compiler needs far less once its caches are filled.
        options["watch"] = options["watch"] | {"compiling": {"cold": True}}
    found: list[list[Usage]] = [[], []]
    for _ in range(_PROCESSES):
        for side, usages in zip(pair.sides, found, strict=True):
            watched = lab.watch(pair.case, side, options, steps)
            usages += filter(
                None, [None if watched.error else usage(watched.reply["watched"]["memory"], watched.stamps_s)]
            )
        if all(found) and _shows_nothing(pair, sides._replace(usages=found)):
            break
    return found if all(found) else None


def _shows_nothing(pair: Pair, sides: Sides) -> bool:
    return next(changes(pair, sides)).verdict == "same" and not any(each.is_leak for each in sides.growths())


def steps_to_repeat(sides: Sides, leaks: bool) -> int:
    """Return how far to go to pass each column's peak, or to see a leak."""
    highs = [(each.steps, each.up_to("host_peak", sides.steps)) for each, *_ in sides.usages]
    at_peak = max(
        steps[next(at for at, size in enumerate(sizes) if size >= 0.95 * max(sizes) or size == max(sizes))]
        for steps, sizes in highs
        if sizes
    )
    return int(min(sides.steps, _STEPS_FOR_A_LEAK if leaks else max(at_peak + 1, _STEPS_FOR_A_LEAK // 10)))


def changes(pair: Pair, sides: Sides) -> Iterator[MemoryChange]:
    """Yield a change for each kind, the host first."""
    for each in _changes(pair, sides):
        on_host = each.kind == "host" or (each.kind == "growth" and sides.growths()[1].kind == "host")
        yield replace(each, process=_most_risen(sides, on_host)) if each.verdict == "more" else each


def _most_risen(sides: Sides, on_host: bool) -> int | None:
    before, after = ({number: peaks[not on_host] for number, *peaks in side[0].by_process} for side in sides.usages)
    rises = {number: max(0, size - before.get(number, 0)) for number, size in after.items()}
    most = (number for number, size in rises.items() if size > _MOST_OF * sum(rises.values()))
    return next(most, None) if len(rises) > 1 else None


def _changes(pair: Pair, sides: Sides) -> Iterator[MemoryChange]:
    for kind in ("host", "allocated", "reserved"):
        before, after = sides.peaks(kind)
        if kind == "host" or any(before + after):
            slack = _slack(pair, sides, kind)
            yield _of_sizes(pair, kind, before, after, slack, varies=kind == "host")
    if pair.log.timings.get(pair.case.id, pair.case).kind == "sequence":
        before, after = ([_held_more(each) for each in side] for side in sides.usages)
        yield _of_sizes(pair, "growth", before, after)
    elif pair.is_program or any(each.is_leak for each in sides.growths()):
        old, new = (each.bytes_a_step if each.is_leak else 0 for each in sides.growths())
        verdict = "more" if new > _OTHER_RATE * old else "less" if old > _OTHER_RATE * new else "same"
        floor = max((_OTHER_RATE - 1) * old, *(each.floor_bytes_a_step for each in sides.growths()))
        yield _change(pair, "growth", old, new, verdict, floor)


def changes_in_rounds(pair: Pair) -> Iterator[MemoryChange]:
    """Yield the changes of a run whose memory was read in its rounds, as the first releases did."""
    for kind in ("host", "allocated", "reserved", "growth"):
        before, after = (getattr(pair.check(side).memory, f"{kind}_bytes", None) for side in pair.sides)
        if before is not None and after is not None:
            yield replace(_of_sizes(pair, kind, [before], [after]), floor_bytes=None)


def _held_more(found: Usage) -> int:
    """Return what a sequence holds after its last step, above its first."""
    held = found.series.get("allocated") or found.series.get("in_use") or [0]
    return max(0, held[max(0, len(held) - 2)] - held[0])


def _slack(pair: Pair, sides: Sides, kind: str) -> int:
    if kind != "host":
        return _SLACK_BYTES
    workers = min(max(each.processes for each in side) for side in sides.usages) - 1
    return (
        _SLACK_BYTES if pair.log.columns[pair.base].device == "cpu" else _BESIDE_A_GPU_BYTES
    ) + workers * _SLACK_BYTES


def _of_sizes(
    pair: Pair, kind: str, before: Sequence[int], after: Sequence[int], slack: int = _SLACK_BYTES, varies: bool = False
) -> MemoryChange:
    """Compare a size that each process of both columns has. One that `varies` needs several, unless it is plain."""

    def floor(size: int) -> float:
        return size * pair.settings.memory_threshold_percent / 100 + slack

    def exceeds(more: int, less: int) -> bool:
        return more > less + floor(less)

    is_plain = abs(after[0] - before[0]) > max(_PLAIN_BYTES, min(after[0], before[0]))
    if not exceeds(min(after), min(before)) and not exceeds(min(before), min(after)):
        verdict = "same"
    elif varies and len(before) < _PROCESSES and not is_plain and not pair.failures:
        verdict = "inconclusive"
    else:
        is_more, is_less = exceeds(min(after), max(before)), exceeds(min(before), max(after))
        verdict = "more" if is_more else "less" if is_less else "inconclusive"
    return _change(pair, kind, median_low(before), median_low(after), verdict, floor(min(before)))


def _change(pair: Pair, kind: Any, before: int, after: int, verdict: Any, floor: float) -> MemoryChange:
    return MemoryChange(
        **pair.names(),
        kind=kind,
        base_bytes=before,
        column_bytes=after,
        verdict=verdict,
        floor_bytes=round(floor) or None,
    )
