"""Finds whose memory a peak or a leak is, and a setting that gives it back."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchmatrix.model import units
from torchmatrix.model.answers import Curves
from torchmatrix.model.findings import LineMemory, ModuleMemory
from torchmatrix.model.results import MemoryChange
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.memory.comparing import Sides
from torchmatrix.questions.memory.remedy import reproduced, tried
from torchmatrix.store.folder import TRACES, file_name

_MOST_ROWS = 30
_STEPS, _FEWEST_STEPS, _LIMIT_S = 24, 4, 8
_SHOWS = 0.25  # of the measured change, for the closer look to count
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
    after, steps = _followed(lab, pair, pair.column, on_device, None)
    before, _ = _followed(lab, pair, pair.base, on_device, steps)
    if error := after.get("error") or before.get("error"):
        said = [f"Its tensors could not be followed: {error[:200]}."]
    else:
        tables = {name: _rows(before, after, "stays" if is_leak else "peak", name, change) for name in after["peak"]}
        said = list(_where(tables, change, is_leak, steps))
        found |= _fields(pair, tables, change, (before["curve"], after["curve"]))
        call = next((after["recorded"][row.name] for row in tables["calls"][:1] if row.name in after["recorded"]), None)
        if (
            call
            and not is_leak
            and (made := reproduced(lab, pair, call, before["recorded"].get(tables["calls"][0].name, call), on_device))
        ):
            found["reproducer"], said = made[0], [*said, made[1]]
    experiments = (
        list(tried(lab, pair, sides, change, is_leak)) if change.verdict == "more" and pair.settings.experiments else []
    )
    said += [f"Measured workaround: {each.how}. {each.summary}" for each in experiments if each.workaround]
    return found | {"answer": " ".join(said), "experiments": experiments}


def _followed(lab: Lab, pair: Pair, column: str, on_device: bool, steps: int | None) -> tuple[Mapping[str, Any], int]:
    """Follow one column's tensors from its start, for so many steps or as many as time allows."""
    options = {"profiler": "memory", "on_device": on_device}
    if not pair.is_program:
        return lab.profile(pair.case, column, options, 1), 0
    task: Task = {"watch": {"profile": options | {"file": pair.case.file, "calls": 1}}}
    with lab.together(pair.case, {column: (column, task)}) as processes:
        done, deadline = 0, math.inf
        reply: Mapping[str, Any] = {}
        while (
            not reply.get("done")
            and done < (steps or _STEPS)
            and (steps or done < _FEWEST_STEPS or time.monotonic() < deadline)
        ):
            reply = processes.turn(column, {"until": (done := done + 1), "orders": {"profile": True}})
            deadline = min(deadline, time.monotonic() + _LIMIT_S)
        reply = reply if reply.get("done") else processes.turn(column, {"stop": True})
    return reply if "error" in reply else reply["watched"]["profile"], done


def _rows(
    before: Mapping[str, Any], after: Mapping[str, Any], when: str, table: str, change: MemoryChange
) -> list[Row]:
    old, new = before[when][table], after[when][table]
    rows = (
        Row(name, (old | new)[name][1], *(max(0, side.get(name, [0])[0]) for side in (old, new))) for name in old | new
    )
    return sorted(rows, key=lambda row: -row.change if change.verdict == "more" else row.change)


def _where(tables: Mapping[str, Sequence[Row]], change: MemoryChange, is_leak: bool, steps: int) -> Iterator[str]:
    measured, seen = change.column_bytes - change.base_bytes, sum(row.change for row in tables["kinds"])
    over = f" over its first {steps} steps" if steps else ""
    if seen / measured < _SHOWS and abs(seen) < 4 * max(
        (abs(row.change) for row in tables["modules"][1:2]), default=1 << 20
    ):
        yield f"Following its tensors{over} does not show the change, so no place is named."
        return

    def size(change_bytes: int) -> str:
        return f"{units.size(abs(change_bytes))}{' a step' * is_leak} {'more' if measured > 0 else 'less'}"

    one, modules = tables["modules"][0], tables["modules"]
    like = sum(row.change for row in modules if row.remark == one.remark) if one.remark else 0
    if like / (one.change or 1) > _SPREAD:
        yield f"The {one.remark} layers together hold {size(like)}, as in `{one.name}`."
    elif one.change / seen >= _NOTABLE:
        name = (
            f"the module `{one.name}` ({one.remark})" if one.name and one.remark else one.name or "the model's own code"
        )
        yield f"{size(one.change)} is made {'in ' * (not name.startswith('outside'))}{name}."
    for line in (row for row in tables["lines"][:1] if row.change / seen >= _NOTABLE):
        yield f"{line.name} makes {size(line.change)}: `{line.remark}`."
    if not is_leak:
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
        title="Within one step",
        unit="bytes",
        series=series,
        along="part of the step",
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
        lab.watch(pair.case, side, {"watch": {"snapshot": {"path": str(path)}}, "trace": str(path)}, _FEWEST_STEPS - 1)
        yield from [f"{TRACES}/{path.name}"] * path.exists()
