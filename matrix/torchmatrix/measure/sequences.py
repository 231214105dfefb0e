"""A round of a sequence: the columns take each step in turn, once."""

import math
from collections import defaultdict

from torchmatrix.measure.steady import BURST_S
from torchmatrix.measure.turns import Turns
from torchmatrix.model.records import Sample
from torchmatrix.protocol import Message

# A hand-over slows the step after it, so short steps go several to a turn.
_MOST_STEPS_A_TURN = 200


def take_steps(turns: Turns) -> tuple[dict[str, list[Message]], dict[str, Message]]:
    """Each column's steps, and its last reply."""
    steps: dict[str, list[Message]] = defaultdict(list)
    last: dict[str, Message] = {}
    count = 1
    while running := [column for column in turns.columns if column not in last]:
        slowest_s = 1e-9
        for column, reply in turns.each({"steps": count}, running).items():
            steps[column] += reply["steps"]
            slowest_s = max(slowest_s, reply["steps"][-1]["seconds"])
            if reply.get("done"):
                last[column] = reply
        count = max(1, min(2 * count, _MOST_STEPS_A_TURN, int(BURST_S / slowest_s)))
    return steps, last


def play_sequence(turns: Turns) -> tuple[dict[str, Sample], bool]:
    """The samples, and whether the case has phases, which need a pass of their own."""
    steps, last = take_steps(turns)
    samples = {
        column: Sample(
            seconds=tuple(step["seconds"] for step in steps[column]),
            first_s=steps[column][0]["seconds"],
            returned_s=math.fsum(step["returned_s"] for step in steps[column]),
            work=tuple(s["work"] or 1.0 for s in steps[column]) if any(s["work"] for s in steps[column]) else (),
            memory=reply["memory"],
            busy_s=turns.children[column].busy_s,
        )
        for column, reply in last.items()
    }
    return samples, any(reply["has_phases"] for reply in last.values())
