"""Timing mode for a sequence: the columns take each step in turn, once."""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.measure.modes.base import Looked, LookOrder, Played, RoundOrder
from torchmatrix.measure.modes.callables import SEQUENCE, TIME, CallableMode
from torchmatrix.measure.modes.steady import by_phase
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Sharing
from torchmatrix.model.records import Readings, Sample
from torchmatrix.model.results import FIRST, LATER, TOTAL
from torchmatrix.portable.messages import Ready, StepsTaken, Task, Timed
from torchmatrix.portable.names import MAX_STEPS
from torchmatrix.stats.pace import BURST_S

# A switch between columns slows the step after it, so short steps go several to a turn.
_MOST_STEPS_A_TURN = 200


class SequenceOfSteps(CallableMode):
    name = kind = SEQUENCE
    sharing = Sharing.SET_UP

    def look(self, order: LookOrder) -> Looked:
        """On a device with a queue, also time the steps as a script without synchronization would."""
        looked = super().look(order)
        is_sequence = looked.timing and looked.timing.mode == self.name
        if order.workers.device.kind == "cpu" or not (order.is_first and is_sequence):
            return looked
        columns = [column for column in looked.seen if column not in looked.ended]
        task: Task = {"do": "time", "unsynchronized": True}
        with order.workers.children(columns, task, order.case, order.sharing) as children:
            children.start(Ready)
            for column, reply in children.each({"steps": MAX_STEPS}, StepsTaken).items():
                seen, steps_s = looked.seen[column], tuple(step["seconds"] for step in reply["steps"])
                looked.seen[column] = seen._replace(checked=replace(seen.checked, unsynchronized_s=steps_s))
        return looked._replace(ended=looked.ended | children.ended)

    def play(self, order: RoundOrder) -> Played:
        with order.workers.children(order.columns, TIME, order.case, order.sharing) as children:
            steps, last = _take_steps(children)
            samples = {column: _sample(steps[column], children.busy_s(column)) for column in last}
        if not order.with_parts or not any(end["has_phases"] for end in last.values()):
            return Played(samples, children.ended)
        # A step is never repeated in its process, so the phases are timed in new ones.
        with order.workers.children(samples, {"do": "time", "phased": True}, order.case, order.sharing) as phased:
            steps, last = _take_steps(phased)
        phases = {column: {name: _summed(each) for name, each in by_phase(steps[column]).items()} for column in last}
        samples = {column: replace(samples[column], parts=samples[column].parts | phases[column]) for column in last}
        return Played(samples, children.ended | phased.ended)


def _take_steps(children: Children) -> tuple[dict[str, list[Timed]], dict[str, StepsTaken]]:
    """Return each column's steps, and its last reply."""
    steps: dict[str, list[Timed]] = defaultdict(list)
    last: dict[str, StepsTaken] = {}
    count = 1
    children.start(Ready)
    while running := [column for column in children.columns if column not in last]:
        slowest_s = 1e-9
        for column, reply in children.each({"steps": count}, StepsTaken, running).items():
            steps[column] += reply["steps"]
            slowest_s = max(slowest_s, reply["steps"][-1]["seconds"])
            if reply.get("done"):
                last[column] = reply
        count = max(1, min(2 * count, _MOST_STEPS_A_TURN, int(BURST_S / slowest_s)))
    return steps, last


def _sample(steps: list[Timed], busy_s: float) -> Sample:
    steps_s = tuple(step["seconds"] for step in steps)
    work = tuple(step["work"] or 1.0 for step in steps) if any(step["work"] for step in steps) else ()
    parts = {TOTAL: replace(_summed(steps_s), steps_s=steps_s, work=work), FIRST: Readings(seconds=steps_s[:1])}
    return Sample(
        parts=parts | ({LATER: _summed(steps_s[1:])} if len(steps) > 1 else {}),
        returned_s=math.fsum(step["returned_s"] for step in steps),
        busy_s=busy_s,
        steps=len(steps),
    )


def _summed(steps_s: Sequence[float]) -> Readings:
    """Return steps as one reading. They differ from each other, and a slow one counts in full."""
    return Readings(seconds=(math.fsum(steps_s),), is_sum=True)
