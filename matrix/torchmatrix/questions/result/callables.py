"""Compares what a callable returns in two columns."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.outputs import Returned, compare_outputs, first_change
from torchmatrix.model.answers import Divergence, Kind
from torchmatrix.model.outputs import OutputChange
from torchmatrix.model.records import Leaf
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, Watched

_KINDS: dict[str, Kind] = dict.fromkeys(("nans", "infinities", "places"), "nan")
_KINDS |= dict.fromkeys(("structure", "dtype", "shape", "inner shape"), "shape")
_DOUBTS = {
    "declared random": "The case declares its output random.",
    "unreadable": "The output cannot be read: {unreadable}",
    "no value": "The callable returns no tensor or plain value.",
    "opaque": "Output {leaf.path} is {leaf.text}, which cannot be read.",
    "draws": "The call draws random numbers, and seeded streams differ between releases.",
    "draws inputs": "Set-up draws random inputs, which differ between these columns; use bench.randn.",
    "varies": "The output differs from one process to the next in the same column.",
    "few vary": "A few elements differ, and the call does not repeat its own output.",
}


def look_closer(lab: Lab, pair: Pair) -> dict[str, Any]:
    """Compare the elements where only the summaries agree, and see whether each column repeats a difference."""
    output = returned(pair, {}).output
    if pair.failures or output not in ("close", "different"):
        return {}
    if output == "different":
        return {"repeats": not any(_has_changed(pair, side, lab.watch(pair.case, side, {})) for side in pair.sides)}
    elements = _elements(lab, pair, *pair.sides).reply.get("worst")
    repeats = not elements or not any(_elements(lab, pair, side, side).reply.get("worst") for side in pair.sides)
    return {"elements": elements, "repeats": repeats}


def returned(pair: Pair, closer: Mapping[str, Any]) -> Returned:
    base, column = (replace(pair.check(side), repeatable=closer.get("repeats")) for side in pair.sides)
    found = compare_outputs(base, column, pair.case.random)
    if found.output != "close" or not closer.get("elements"):
        return found
    if base.drew or column.drew or not closer["repeats"]:
        return Returned("unchecked", doubt="few vary")
    return Returned("different", msgspec.convert(closer["elements"], OutputChange))


def divergence(pair: Pair, change: OutputChange) -> Divergence:
    kind, detail = _KINDS.get(change.kind, "value"), str(change).rstrip(".")
    return Divergence(**pair.names(), kind=kind, step=1, phase="output", detail=detail)


def summary(pair: Pair, found: Returned) -> str:
    if found.doubt:
        unreadable = pair.check(pair.base).unreadable or pair.check(pair.column).unreadable
        return _DOUBTS[found.doubt].format(unreadable=unreadable, leaf=found.opaque)
    return str(found.change or ("Identical." if found.output == "same" else "They differ by rounding only."))


def differs(lab: Lab, pair: Pair, options: Task) -> bool | None:
    """Return whether the column's elements differ from the baseline's under these options; None where it fails."""
    watched = _elements(lab, pair, *pair.sides, options)
    return None if watched.error else _has_changed(pair, pair.base, watched) or bool(watched.reply.get("worst"))


def _elements(lab: Lab, pair: Pair, writer: str, reader: str, options: Task | None = None) -> Watched:
    """Let one column write its output, and return the process in which another compared its own with that."""
    with lab.exchange() as folder:
        for column, writes, own in ((writer, True, Task()), (reader, False, options or Task())):
            task: Task = {"elements": {"folder": folder, "writes": writes}, "exchange": folder}
            watched = lab.watch(pair.case, column, task | own)
    return watched


def _has_changed(pair: Pair, column: str, again: Watched) -> bool:
    return bool(first_change(pair.check(column).leaves, msgspec.convert(again.reply.get("leaves", []), list[Leaf])))
