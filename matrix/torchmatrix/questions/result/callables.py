"""Compares what a callable returns in two columns."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.outputs import compare_leaves, compare_outputs
from torchmatrix.model.answers import Divergence
from torchmatrix.model.records import Leaf
from torchmatrix.model.results import Output
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair


def look_closer(lab: Lab, pair: Pair) -> dict[str, Any]:
    """Compare the elements where only the summaries agree, and see whether each column repeats a difference."""
    output, _ = outcome(pair, {})
    found: dict[str, Any] = {}
    if output == "close":
        found["elements"] = _elements(lab, pair, *pair.sides)
        found["repeats"] = not found["elements"] or not any(_elements(lab, pair, side, side) for side in pair.sides)
    if output == "different":
        found["repeats"] = all(_repeats(lab, pair, side) for side in pair.sides)
    return found


def outcome(pair: Pair, closer: Mapping[str, Any]) -> tuple[Output, str]:
    if failed := next((side for side in pair.sides if pair.failure(side)), None):
        return "unchecked", f"It fails in {failed}."
    checks = [replace(pair.check(side), repeatable=closer.get("repeats")) for side in pair.sides]
    output, note = compare_outputs(checks[0], checks[1], pair.case.random)
    if output == "close" and closer.get("elements"):
        if any(check.drew for check in checks) or not closer["repeats"]:
            return "unchecked", "A few elements differ, and the call does not repeat its own output."
        return "different", closer["elements"]
    return output, note


def divergence(pair: Pair, note: str) -> Divergence:
    kind: Any = "nan" if "NaNs" in note or "infinities" in note else "value"
    kind = "shape" if any(word in note for word in ("shape", "dtype", "structure")) else kind
    return Divergence(**pair.names(), kind=kind, step=1, phase="output", detail=note.rstrip("."))


def _elements(lab: Lab, pair: Pair, writer: str, reader: str) -> str:
    with lab.exchange() as folder:
        for column, writes in ((writer, True), (reader, False)):
            watched = lab.watch(
                pair.case, column, {"elements": {"folder": folder, "writes": writes}, "exchange": folder}
            )
    return str(watched.reply.get("worst", ""))


def differs(lab: Lab, pair: Pair, options: Task) -> bool | None:
    """Return whether the column's elements differ from the baseline's under these options; None where it fails."""
    with lab.exchange() as folder:
        for column, own in ((pair.base, Task()), (pair.column, options)):
            task: Task = {"elements": {"folder": folder, "writes": column == pair.base}, "exchange": folder}
            watched = lab.watch(pair.case, column, task | own)
    leaves = msgspec.convert(watched.reply.get("leaves", []), list[Leaf])
    is_equal = compare_leaves(pair.check(pair.base).leaves, leaves)[0] != "different" and not watched.reply.get("worst")
    return None if watched.error else not is_equal


def _repeats(lab: Lab, pair: Pair, column: str) -> bool:
    again = msgspec.convert(lab.watch(pair.case, column, {}).reply.get("leaves", []), list[Leaf])
    return compare_leaves(pair.check(column).leaves, again)[0] != "different"
