"""Takes a closer look at each column's memory, one column at a time and over the same steps."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.portable.messages import RecordedCall, Tables, Task
from torchmatrix.questions.base import Lab, Pair

GROWN = "growth of the process"
_STEPS, _FEWEST_STEPS, _LIMIT_S = 24, 4, 4
_FAILURE_LIMIT_S = 60
Sizes = Mapping[str, Mapping[str, Sequence[Any]]]  # bytes and a remark, by table and by name


class Seen(NamedTuple):
    """Each field has the base's and then the column's."""

    tables: Sequence[Sizes] = ()
    curves: Sequence[Sequence[int]] = ((), ())
    calls: Sequence[Mapping[str, RecordedCall]] = ({}, {})
    steps: int = 0
    error: str = ""


def follow_tensors(lab: Lab, pair: Pair, on_device: bool, is_leak: bool) -> Seen:
    """Return what is alive at the peak, or for a leak what stays. The device's peak comes in the first few steps."""
    options = {"profiler": "memory", "on_device": on_device}
    after, steps = _run(
        lab, pair, pair.column, options, _FEWEST_STEPS if on_device and not is_leak else _STEPS, _LIMIT_S
    )
    before, in_base = _run(lab, pair, pair.base, options, steps, _LIMIT_S)
    if in_base < steps and "error" not in before:
        after, steps = _run(lab, pair, pair.column, options, in_base, math.inf)
    if error := after.get("error") or before.get("error"):
        return Seen(error=error)
    fields = ("stays" if is_leak else "peak", "curve", "recorded")
    return Seen(*((before[name], after[name]) for name in fields), steps=steps)  # type: ignore[arg-type,misc]


def follow_to_failure(lab: Lab, pair: Pair, failing: str, on_device: bool) -> Seen:
    """Return what is alive when one column runs out of memory, beside the other's peak up to the same step.

    Where that step is too far off, both are followed over the same first steps.
    """
    options, other = {"profiler": "memory", "on_device": on_device}, pair.sides[failing == pair.base]
    found, steps = _run(lab, pair, failing, options, pair.check(failing).steps + 1, _FAILURE_LIMIT_S)
    both = {failing: found, other: _run(lab, pair, other, options, steps, math.inf)[0]}
    if error := both[other].get("error") or (found.get("error") if "peak" not in found else ""):
        return Seen(error=error)
    fields = ("peak", "curve", "recorded")
    return Seen(*([both[side][name] for side in pair.sides] for name in fields), steps=steps)  # type: ignore[arg-type,misc]


def follow_growth(lab: Lab, pair: Pair, steps: int | None) -> Seen:
    """Return what the process grows by in each place, over so many steps or to its end."""
    found = [_run(lab, pair, side, {"profiler": "growth"}, steps or pair.steps + 1, math.inf)[0] for side in pair.sides]
    if error := found[0].get("error") or found[1].get("error"):
        return Seen(error=error)
    return Seen([_summed(each["turns"]) for each in found], steps=steps or 0)


def _summed(turns: Sequence[Tables]) -> Sizes:
    found: dict[str, dict[str, list[Any]]] = {"modules": {}, "lines": {}}
    for table, rows in (each for turn in turns for each in turn.items()):
        for name, row in rows.items():
            found["lines" if table == "lines" else "modules"].setdefault(name, [0, row["shapes"]])[0] += round(
                row["seconds"]
            )
    return found | {"kinds": {GROWN: [sum(size for size, _ in found["modules"].values()), ""]}}


def _run(
    lab: Lab, pair: Pair, column: str, options: dict[str, Any], steps: int, limit_s: float
) -> tuple[Mapping[str, Any], int]:
    """Return a profiler's reply, and the steps that were taken within the limit."""
    if not pair.is_program:
        return lab.profile(pair.case, column, options, 1), 0
    task: Task = {"watch": {"profile": options | {"file": pair.case.file, "calls": 1}}}
    with lab.together(pair.case, {column: (column, task)}) as processes:
        done, deadline = 0, math.inf
        reply: Mapping[str, Any] = {}
        while not reply.get("done") and done < steps and (done < _FEWEST_STEPS or time.monotonic() < deadline):
            processes.send(column, {"until": (done := done + 1), "orders": {"profile": True}})
            reply = processes.reply(column)
            deadline = min(deadline, time.monotonic() + limit_s)
        if not reply.get("done"):
            processes.send(column, {"stop": True})
            reply = processes.reply(column)
    failure = {"error": reply["error"]} if "error" in reply else {}
    return {**reply.get("watched", {}).get("profile", {}), **failure}, done
