"""Words two columns' peaks and growth."""

from collections.abc import Iterator, Sequence

from torchmatrix.model import units
from torchmatrix.model.records import Ended
from torchmatrix.model.results import MemoryChange
from torchmatrix.questions.base import Pair, over_steps, place
from torchmatrix.questions.memory.comparing import Sides, changes
from torchmatrix.questions.memory.leaks import Growth
from torchmatrix.questions.memory.readings import Usage

_WHERE = {"host": "on the host", "allocated": "on the GPU", "reserved": "reserved on the GPU"}
_LEAKS_IN = {"segments": "in shared memory", "proportional": "in its workers"}
_WORTH_NAMING = 0.1  # of the host's peak


def summary(pair: Pair, facts: Sides | Ended) -> str:
    if isinstance(facts, Ended):
        where = f"in {facts.column}, at {place(facts.file, facts.line)}"
        return f"It runs out of memory {where}, with no other column alive."
    found = list(changes(pair, facts))
    named = [f"Most of that is in process {each.process}." for each in found if each.process is not None][:1]
    return " ".join([*_sentences(pair, facts, found), *named, *_floors(pair, found)])


def _floors(pair: Pair, found: Sequence[MemoryChange]) -> Iterator[str]:
    if all(each.verdict == "same" for each in found):
        what = _WHERE | {"growth": f"a {pair.step_word}" if pair.is_program else "of growth"}
        named = (each for each in found if each.floor_bytes and each.kind != "reserved")
        floors = [f"{units.size(each.floor_bytes)} {what[each.kind]}" for each in named]
        yield f"Changes under {units.listed(floors)} count as the same."


def _sentences(pair: Pair, sides: Sides, found: Sequence[MemoryChange]) -> Iterator[str]:
    before, after = sides.growths()
    own = sides.usages[1][0]
    if after.is_leak:
        yield _leak(
            pair, after, own, f", as {pair.base} does ({units.size(before.bytes_a_step)})" if before.is_leak else ""
        )
    elif before.is_leak:
        yield f"It no longer leaks {units.size(before.bytes_a_step)} a {pair.step_word}."
    peaks = [each for each in found if each.kind != "growth"]
    changed = [each for each in peaks if each.verdict != "same"]
    for each in [] if after.is_leak != before.is_leak else (changed or peaks[1:] or peaks)[: 2 if changed else 1]:
        other = f", against {units.size(each.base_bytes)} in {pair.base}" if changed else ""
        doubt = ", though its processes disagree" if each.verdict == "inconclusive" else ""
        yield f"A peak of {units.size(each.column_bytes)} {_WHERE[each.kind]}{other}{doubt}{_includes(each, own)}."
    for each in (
        each
        for each in found
        if each.kind == "growth" and each.verdict != "same" and not (before.is_leak or after.is_leak)
    ):
        other = f"against {units.size(each.base_bytes)} in {pair.base}"
        yield f"It holds {units.size(each.column_bytes)} more after its last step than after its first, {other}."
    if own.card and (reserved := own.peaks(sides.steps).get("reserved")):
        left = units.percent(max(0, 1 - (reserved + own.outside) / own.card))
        yield f"{left} of the card is left; it and others take {units.size(own.outside)} outside torch's allocator."
    if pair.is_program and not after.is_leak:
        steps = over_steps(pair, min(after.steps, pair.steps))
        grows = f"It grows by {units.size(after.bytes_a_step)} a {pair.step_word} {steps}, but not as a leak would."
        yield (
            grows
            if after.bytes_a_step
            else f"No growth {steps}."
            if after.is_known
            else f"Too few {pair.step_word}s were seen to look for a leak."
        )


def _leak(pair: Pair, found: Growth, own: Usage, also: str) -> str:
    room = own.free if found.kind == "host" else own.card - own.outside - own.peaks(found.steps).get("reserved", 0)
    unit, machine = pair.step_word, "machine" if found.kind == "host" else "card"
    fills = (
        f" That would fill this {machine} after about {float(f'{room / found.bytes_a_step:.2g}'):,.0f} more."
        if room > 0
        else ""
    )
    rate = f"{units.size(found.bytes_a_step)} a {unit} {_LEAKS_IN.get(found.source) or _WHERE[found.kind]}"
    return f"It leaks {rate}{also}, seen {over_steps(pair, found.steps)}.{fills}"


def _includes(peak: MemoryChange, own: Usage) -> str:
    parts = {"mapped from files": own.mapped, "in its workers": max(own.series.get("helpers", [0]))}
    named = [
        f"{units.size(size)} {what}"
        for what, size in parts.items()
        if size > max(1 << 20, _WORTH_NAMING * peak.column_bytes)
    ]
    return f", with {units.listed(named)}" if named and peak.kind == "host" else ""
