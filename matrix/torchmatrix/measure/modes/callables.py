"""What the timing modes share whose cases set themselves up and hand over what is to be timed."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from torchmatrix.measure.modes.base import Looked, LookOrder, ProfileOrder, Seen, TimingMode
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.records import Checked, Timing
from torchmatrix.model.results import FIRST, LATER, TOTAL
from torchmatrix.portable.messages import Check, Profile, Ready, Task

STEADY, SEQUENCE = "steady", "sequence"
TIME: Task = {"do": "time"}
_TITLES = {
    STEADY: {TOTAL: "A call", FIRST: "First call"},
    SEQUENCE: {TOTAL: "All steps", FIRST: "First step", LATER: "Later steps"},
}


class CallableMode(TimingMode):
    def look(self, order: LookOrder) -> Looked:
        """Also find out whether the case is steady or a sequence, which reading it cannot always tell."""
        workers, case, columns, sharing, timing, options, *_ = order
        with workers.children(columns, {**options, "do": "check"}, case, sharing) as children:
            replies = children.start(Check)
        ended = dict(children.ended)
        for column, reply in replies.items():
            kind = SEQUENCE if reply["is_sequence"] else STEADY
            timing = timing or Timing(case=case.id, kind=kind, mode=kind, titles=_TITLES[kind])
            if kind != timing.kind:
                ended[column] = CellEnded("failed", f"the case is {kind} here, and {timing.kind} in another column")
        failed = {column: each.reply for column, each in ended.items() if "watched" in each.reply}
        return Looked({c: _seen(case.id, c, reply) for c, reply in {**replies, **failed}.items()}, ended, timing)

    def opening(self, workers: Workers, columns: Sequence[str], timing: Timing) -> Task:
        return TIME

    def profile(self, order: ProfileOrder) -> dict[str, Profile]:
        task: Task = {"do": "profile", "calls": order.calls}
        roles = {column: (column, profiling_options(order, column)) for column in order.columns}
        with order.workers.children(order.columns, task, order.case, roles=roles) as children:
            children.start(Ready)
            for _ in order.numbered_turns() if self.is_steady else [1]:
                children.each({}, Ready)
            found = children.each({"stop": True}, Check)
        children.require_all()
        return {column: reply["watched"]["profile"] for column, reply in found.items()}


def profiling_options(order: ProfileOrder, column: str, divisor: int | None = None) -> Task:
    trace: Task = {"trace": order.traces[column]} if column in order.traces else {}
    calls = divisor or (order.calls if order.timing.kind == STEADY else 1)
    return {"watch": {"profile": {**order.options, **trace, "file": order.case.file, "calls": calls}}, **trace}


def _seen(case: str, column: str, reply: Mapping[str, Any]) -> Seen:
    stamps_s = reply.get("stamps_s", ())
    fields = {**reply, "type": "checked", "case": case, "column": column, "watched": {}, "steps": len(stamps_s)}
    return Seen(msgspec.convert(fields, Checked), reply, stamps_s)
