"""Finds whose memory a peak or a leak is, and a setting that gives it back."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.model import units
from torchmatrix.model.answers import Curves
from torchmatrix.model.findings import LineMemory, ModuleMemory
from torchmatrix.model.records import Ended
from torchmatrix.model.results import MemoryChange
from torchmatrix.portable.names import OUTSIDE
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.memory.comparing import Sides, steps_to_repeat
from torchmatrix.questions.memory.following import GROWN, Seen, follow_growth, follow_tensors, follow_to_failure
from torchmatrix.questions.memory.remedy import reproduced, tried
from torchmatrix.store.folder import TRACES, file_name

_ON_THE_HOST = re.compile(r"DefaultCPUAllocator|^MemoryError|bad_alloc")  # in the words of an error
_MOST_ROWS = 30
_SNAPSHOT_STEPS = 3
# Of the measured change: a closer look counts if it shows the first, and needs no other if it shows the second.
_SHOWS, _EXPLAINS = 0.25, 0.5
_NOTABLE = 0.25
_SPREAD = 2  # like layers together must carry this many times the worst one's share, to be named in its place


class Row(NamedTuple):
    name: str
    remark: str
    base_bytes: int
    column_bytes: int

    @property
    def change(self) -> int:
        return self.column_bytes - self.base_bytes


def explain(lab: Lab, pair: Pair, sides: Sides, changes: Sequence[MemoryChange]) -> dict[str, Any]:
    leaks = [each for each in sides.growths() if each.is_leak]
    changed = [each for each in changes if each.verdict in ("more", "less")]
    # A leak comes before the peak that it raises, and the device before the host.
    change = min(
        changed,
        key=lambda each: (not (leaks and each.kind == "growth"), each.verdict != "more", each.kind != "allocated"),
    )
    is_leak = bool(leaks) and change.kind == "growth"
    on_device = leaks[-1].kind != "host" if is_leak else change.kind != "host" and lab.device != "cpu"
    found: dict[str, Any] = {"traces": list(_snapshots(lab, pair)) if lab.device == "cuda" else []}
    seen = follow_tensors(lab, pair, on_device, is_leak)
    tables = {} if seen.error else _tables(seen, change)
    said = [f"Its tensors could not be followed: {seen.error[:200]}."] if seen.error else []
    if not _shows(tables, change, _EXPLAINS) and not on_device and not is_leak:
        grown = follow_growth(lab, pair, steps_to_repeat(sides, False) if math.isfinite(sides.steps) else None)
        if not grown.error and _shows(by_counters := _tables(grown, change), change, _SHOWS):
            tables, seen = by_counters, seen._replace(steps=grown.steps, curves=((), ()))
    if _shows(tables, change, _SHOWS):
        said = list(_where(tables, change, is_leak, seen.steps))
        found |= _fields(pair, tables, change, seen.curves)
        for row in (row for row in tables.get("calls", ())[:1] if row.name in seen.calls[1] and not is_leak):
            call = seen.calls[1][row.name]
            found["reproducer"] = reproduced(lab, pair, call, seen.calls[0].get(row.name, call), on_device)
    said = said or ["A closer look does not show the change, so no place is named."]
    experiments = (
        tried(lab, pair, sides, change, is_leak, " ".join(seen.calls[1]))
        if change.verdict == "more" and pair.settings.experiments
        else []
    )
    return found | {"answer": " ".join(said), "experiments": experiments}


def explain_failure(lab: Lab, pair: Pair, failure: Ended) -> dict[str, Any]:
    """Name what has grown in a column that runs out of memory. The request that was refused counts as held."""
    on_device = lab.device != "cpu" and not _ON_THE_HOST.search(failure.message)
    seen = follow_to_failure(lab, pair, failure.column, on_device)
    if seen.error:
        return {"answer": f"Its tensors could not be followed: {seen.error[:200]}."}
    before, after = (sum(size for size, _ in each["kinds"].values()) for each in seen.tables)
    is_worse = failure.column == pair.column
    if (after <= before) if is_worse else (before <= after):
        return {"answer": f"Its tensors take no more in {failure.column}, so something else has filled the memory."}
    change = MemoryChange(
        **pair.names(),
        kind="allocated" if on_device else "host",
        base_bytes=before,
        column_bytes=after,
        verdict="more" if is_worse else "less",
    )
    tables = _tables(seen, change)
    return _fields(pair, tables, change, ((), ())) | {"answer": " ".join(_where(tables, change, False, seen.steps))}


def _tables(seen: Seen, change: MemoryChange) -> dict[str, list[Row]]:
    def rows(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Row]:
        found = (
            Row(name, {**old, **new}[name][1], *(side.get(name, [0])[0] for side in (old, new)))
            for name in {**old, **new}
        )
        return sorted(found, key=lambda row: -row.change if change.verdict == "more" else row.change)

    def scaled(table: Sequence[Row]) -> list[Row]:
        """The closer look is another process. Where it shows more than was measured, its shares are what holds."""
        size = max(1, sum(row.change for row in table) / (change.column_bytes - change.base_bytes))
        return [
            Row(row.name, row.remark, round(row.base_bytes / size), round(row.column_bytes / size)) for row in table
        ]

    tables = {name: scaled(rows(seen.tables[0][name], table)) for name, table in seen.tables[1].items()}
    return tables | {"lines": [row for row in tables["lines"] if row.change and not row.name.endswith(":0")]}


def _shows(tables: Mapping[str, Sequence[Row]], change: MemoryChange, share: float) -> bool:
    return sum(row.change for row in tables.get("kinds", ())) / (change.column_bytes - change.base_bytes) >= share


def _where(tables: Mapping[str, Sequence[Row]], change: MemoryChange, is_leak: bool, steps: int) -> Iterator[str]:
    measured, seen = change.column_bytes - change.base_bytes, sum(row.change for row in tables["kinds"])
    over = f" over its first {units.count(steps, 'step')}" if steps else ""

    def size(change_bytes: int) -> str:
        return f"{units.size(abs(change_bytes))}{' a step' * is_leak} {'more' if measured > 0 else 'less'}"

    one, modules = tables["modules"][0], tables["modules"]
    like = sum(row.change for row in modules if row.remark == one.remark) if one.remark else 0
    if like / (one.change or 1) > _SPREAD:
        yield f"The {one.remark} layers together hold {size(like)}, as in `{one.name}`."
    elif one.change / seen >= _NOTABLE:
        name = f"the module `{one.name}` ({one.remark})" if one.name and one.remark else one.name
        where = name if one.name == OUTSIDE else f"in {name}" if name else "in the model's own code"
        yield f"{size(one.change)} is made {where}."
    for line in (row for row in tables["lines"][:1] if row.change / seen >= _NOTABLE):
        yield f"{line.name} makes {size(line.change)}: `{line.remark}`."
    if tables["kinds"][0].name == GROWN:
        yield f"The process grows by that{over} outside its tensors, as with a library's cache."
    elif not is_leak:
        kinds = [f"{size(row.change)} {row.name}" for row in tables["kinds"] if row.change / seen >= _NOTABLE]
        yield f"At the peak{over}: {units.listed(kinds)}."


def _fields(
    pair: Pair, tables: Mapping[str, Sequence[Row]], change: MemoryChange, curves: Sequence[Sequence[int]]
) -> dict[str, Any]:
    def sizes(row: Row) -> dict[str, Any]:
        return {"base_bytes": row.base_bytes, "column_bytes": row.column_bytes}

    kinds = tables["kinds"]
    rest = Row(
        "the rest",
        "",
        change.base_bytes - sum(r.base_bytes for r in kinds),
        change.column_bytes - sum(r.column_bytes for r in kinds),
    )
    series = {side: tuple(map(float, curve)) for side, curve in zip(pair.sides, curves, strict=True)}
    within = Curves(
        case=pair.case.id,
        question="memory",
        title="Within one step, along its operators",
        unit="bytes",
        series=series,
        along="%",
    )
    return {
        "memory_modules": [
            ModuleMemory(name=row.name, type=row.remark, **sizes(row)) for row in tables["modules"][:_MOST_ROWS]
        ],
        "memory_lines": [
            LineMemory(
                file=row.name.rpartition(":")[0], line=int(row.name.rpartition(":")[2]), text=row.remark, **sizes(row)
            )
            for row in tables["lines"][:_MOST_ROWS]
        ],
        "memory_kinds": [ModuleMemory(name=row.name, **sizes(row)) for row in (*kinds, rest)],
        "curves": [within] if min(map(len, curves)) > 2 else [],
    }


def _snapshots(lab: Lab, pair: Pair) -> Iterator[str]:
    """Keep each column's first steps for PyTorch's memory viewer."""
    for side in pair.sides:
        path = Path(lab.kept(f"{file_name(pair.case.id)}-{file_name(side)}-memory.pickle"))
        lab.watch(pair.case, side, {"watch": {"snapshot": {"path": str(path)}}, "trace": str(path)}, _SNAPSHOT_STEPS)
        yield from [f"{TRACES}/{path.name}"] * path.exists()
