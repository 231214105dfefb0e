"""Does it need more memory, or leak?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.model import units
from torchmatrix.model.answers import Curves
from torchmatrix.model.cases import Case
from torchmatrix.model.results import Memory, MemoryChange, Results
from torchmatrix.portable.messages import Task
from torchmatrix.portable.names import OUT_OF_MEMORY
from torchmatrix.questions.base import Found, Lab, Pair, Question, over_steps, place
from torchmatrix.questions.memory.comparing import WATCH, Sides, changes, changes_in_rounds, confirm, sides_of
from torchmatrix.questions.memory.explaining import explain, explain_failure
from torchmatrix.questions.memory.readings import Growth, Usage, usage

_WHERE = {"host": "on the host", "allocated": "on the device", "reserved": "reserved on the device"}
_WORTH_NAMING = 0.1  # of the host's peak


class MemoryQuestion(Question):
    name = title = "memory"
    page = "docs/memory.md"
    got_worse = "needs more memory", "need more memory"
    got_better = "needs less memory"

    def options(self, case: Case) -> Task:
        return WATCH

    def digest(self, case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> Any:
        return usage(reply.get("watched", {}).get("memory"), stamps_s)

    def gather(self, lab: Lab, pair: Pair) -> Any:
        return confirm(lab, pair)

    def answer(self, pair: Pair, gathered: Any, results: Results | None) -> Found:
        failures = [each for each in map(pair.failure, pair.sides) if each]
        if len(failures) == 1 and OUT_OF_MEMORY.search(failures[0].message):
            ended = failures[0]
            where = f"in {ended.column}, at {place(ended.file, ended.line)}"
            said = f"It runs out of memory {where}, with no other column alive."
            return Found("changed", said, is_worse=ended.column == pair.column)
        if failures and not pair.steps:
            return Found("unchecked", f"It fails in {failures[0].column} first.")
        if (sides := sides_of(pair, gathered)) is None:
            return Found("unchecked", "Memory cannot be read on this platform.")
        found = list(changes(pair, sides))
        adds: dict[str, Any] = {"memory": found, "curves": list(_curves(pair, sides)) if pair.is_program else []}
        worse, better = ([each for each in found if each.verdict == verdict] for verdict in ("more", "less"))
        said = " ".join(_sentences(pair, sides, found))
        if worse or better:
            size = max(
                (each.column_bytes / each.base_bytes for each in worse or better if each.base_bytes), default=None
            )
            return Found("changed", said, bool(worse), adds=adds, size=size)
        return Found("unchecked" if any(each.verdict == "inconclusive" for each in found) else "same", said, adds=adds)

    def amend(self, results: Results, pairs: Sequence[Pair]) -> Results:
        """Give each cell its figures."""
        figures: dict[tuple[str, str], Memory] = {}
        for pair in pairs:
            if sides := sides_of(pair, pair.log.observed.get((self.name, pair.case.id, *pair.sides))):
                found = list(changes(pair, sides))
                for at, side in enumerate(pair.sides):
                    figures.setdefault((pair.case.id, side), _figures(sides.usages[at][0], found, at))
        cells = (replace(each, memory=figures.get((each.case, each.column), each.memory)) for each in results.cells)
        earlier = (each for pair in pairs for each in changes_in_rounds(pair))
        return replace(results, cells=tuple(cells), memory=(*results.memory, *earlier))

    def explain(self, lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
        if failures := [each for each in map(pair.failure, pair.sides) if each]:
            return explain_failure(lab, pair, failures[0]) if OUT_OF_MEMORY.search(failures[0].message) else {}
        sides = sides_of(pair, gathered)
        return explain(lab, pair, sides, list(changes(pair, sides))) if sides else {}


def _figures(found: Usage, known: Sequence[MemoryChange], at: int) -> Memory:
    sizes = {f"{each.kind}_bytes": (each.base_bytes, each.column_bytes)[at] for each in known}
    start = found.peaks(1)
    return Memory(
        **sizes,
        start_bytes=start.get("allocated", start["host"]),
        step_bytes=max(found.series.get("allocated_peak", found.series.get("host_peak", []))[1:-1], default=None),
        mapped_bytes=found.mapped or None,
        helpers_bytes=max(found.series.get("helpers", [0])) or None,
        outside_bytes=found.outside or None,
        card_bytes=found.card or None,
    )


def _sentences(pair: Pair, sides: Sides, found: Sequence[MemoryChange]) -> Iterator[str]:
    before, after = sides.growths()
    own = sides.usages[1][0]
    if after.is_leak:
        yield _leak(
            pair, after, own, f", as {pair.base} does ({units.size(before.bytes_a_step)})" if before.is_leak else ""
        )
    elif before.is_leak:
        yield f"It no longer leaks {units.size(before.bytes_a_step)} a step."
    peaks = [each for each in found if each.kind != "growth"]
    changed = [each for each in peaks if each.verdict != "same"]
    for each in [] if after.is_leak != before.is_leak else (changed or peaks[1:] or peaks)[: 2 if changed else 1]:
        other = f", not {units.size(each.base_bytes)}" if changed else ""
        doubt = ", though its processes disagree" if each.verdict == "inconclusive" else ""
        yield f"A peak of {units.size(each.column_bytes)} {_WHERE[each.kind]}{other}{doubt}{_includes(each, own)}."
    for each in (
        each
        for each in found
        if each.kind == "growth" and each.verdict != "same" and not (before.is_leak or after.is_leak)
    ):
        before_size, after_size = units.size(each.base_bytes), units.size(each.column_bytes)
        yield f"It holds {after_size} more after its last step than its first, not {before_size}."
    if own.card and (reserved := own.peaks(sides.steps).get("reserved")):
        left = units.percent(max(0, 1 - (reserved + own.outside) / own.card))
        yield f"{left} of the card is left; it and others take {units.size(own.outside)} outside torch's allocator."
    if pair.is_program and not after.is_leak:
        steps = over_steps(pair, min(after.steps, pair.steps))
        grows = f"It grows by {units.size(after.bytes_a_step)} a step {steps}, but not steadily as a leak would."
        yield (
            grows
            if after.bytes_a_step
            else f"No growth {steps}."
            if after.is_known
            else "Too few steps were seen to look for a leak."
        )


def _leak(pair: Pair, found: Growth, own: Usage, also: str) -> str:
    room = own.free if found.kind == "host" else own.card - own.outside - own.peaks(found.steps).get("reserved", 0)
    unit, machine = "step" if pair.is_program else "call", "machine" if found.kind == "host" else "card"
    fills = (
        f" That would fill this {machine} after about {float(f'{room / found.bytes_a_step:.2g}'):,.0f} more."
        if room > 0
        else ""
    )
    rate = f"{units.size(found.bytes_a_step)} a {unit} {_WHERE[found.kind]}"
    return f"It leaks {rate}{also}, seen {over_steps(pair, found.steps)}.{fills}"


def _includes(peak: MemoryChange, own: Usage) -> str:
    parts = {"mapped from files": own.mapped, "in its workers": max(own.series.get("helpers", [0]))}
    named = [
        f"{units.size(size)} {what}"
        for what, size in parts.items()
        if size > max(1 << 20, _WORTH_NAMING * peak.column_bytes)
    ]
    return f", with {units.listed(named)}" if named and peak.kind == "host" else ""


def _curves(pair: Pair, sides: Sides) -> Iterator[Curves]:
    firsts = [side[0] for side in sides.usages]
    last = int(min(sides.steps, *(each.steps[-1] for each in firsts)))
    for name, title in (("host_peak", "Peak on the host"), ("allocated_peak", "Peak on the device")):
        series = {
            side: tuple(map(float, each.up_to(name, last))) for side, each in zip(pair.sides, firsts, strict=True)
        }
        if min(map(len, series.values())) > 2:
            yield Curves(
                case=pair.case.id, question="memory", title=f"{title}, by step", unit="bytes", series=series, last=last
            )


QUESTION = MemoryQuestion()
