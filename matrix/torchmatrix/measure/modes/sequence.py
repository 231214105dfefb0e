"""Timing mode for a sequence: the columns take each step in turn, once."""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from torchmatrix.measure.modes.base import CallableMode, Inspected, Played, RoundOrder
from torchmatrix.measure.modes.steady import by_phase
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Sample, Timing
from torchmatrix.model.results import FIRST, LATER, TOTAL
from torchmatrix.portable.messages import Ready, StepsTaken, Timed
from torchmatrix.stats.pace import BURST_S

# A hand-over slows the step after it, so short steps go several to a turn.
_MOST_STEPS_A_TURN = 200


class SequenceOfSteps(CallableMode):
    kind = "sequence"
    titles: Mapping[str, str] = {TOTAL: "All steps", FIRST: "First step", LATER: "Later steps"}
    sharing = Sharing.SET_UP

    def inspect(self, workers: Workers, case: Case, column: str, sharing: Sharing, timing: Timing | None) -> Inspected:
        """Also time the steps as a script without synchronization would, on a device with a queue."""
        checked, kind, _ = super().inspect(workers, case, column, sharing, timing)
        if kind == self.kind and workers.device.kind != "cpu":
            careless = workers.ask_once(column, {"do": "time", "unsynchronized": True}, StepsTaken, case)
            checked = replace(checked, unsynchronized_s=tuple(step["seconds"] for step in careless["steps"]))
        return Inspected(checked, kind)

    def play(self, order: RoundOrder) -> Played:
        with order.workers.children(order.columns, {"do": "time"}, order.case, order.sharing) as children:
            steps, last = _take_steps(children)
            samples = {column: _sample(steps[column], end, children.busy_s(column)) for column, end in last.items()}
        if not any(end["has_phases"] for end in last.values()):
            return Played(samples, children.ended)
        # A step is never repeated in its process, so the phases are timed in new ones.
        with order.workers.children(samples, {"do": "time", "phased": True}, order.case, order.sharing) as phased:
            steps, last = _take_steps(phased)
        samples = {column: replace(samples[column], phases_s=by_phase(steps[column])) for column in last}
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


def _sample(steps: list[Timed], end: StepsTaken, busy_s: float) -> Sample:
    return Sample(
        seconds=tuple(step["seconds"] for step in steps),
        summed=True,
        first_s=steps[0]["seconds"],
        returned_s=math.fsum(step["returned_s"] for step in steps),
        work=tuple(step["work"] or 1.0 for step in steps) if any(step["work"] for step in steps) else (),
        memory=end["memory"],
        busy_s=busy_s,
    )
