"""Runs two processes of a program step by step, a leader and a follower, and returns what the follower found."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.model.cases import Case
from torchmatrix.portable.compared import StepCompared
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, step_at
from torchmatrix.questions.result.printed import Line

STEPS = 100  # of a program that goes on
_FEWEST_STEPS = 3
_LIMIT_S = 10  # after the first step
LEADER, FOLLOWER = "leader", "follower"


class Plan(NamedTuple):
    leader: str
    follower: str
    shares_draws: bool = False
    rounding: float | None = None  # by which the follower disturbs what it takes over
    steps: int | None = None  # exactly so many, however long they take
    runs_on: bool = True  # where the program ends by itself, and the draws are not shared
    extra: Mapping[str, Task] = {}  # further options, by role


class Lockstep(NamedTuple):
    steps: list[StepCompared]  # the last of a program that ends holds what comes after its last step
    printed: tuple[list[Line], list[Line]]
    is_whole: bool = False  # both were followed to the program's end
    ran_on: bool = False  # after those steps, each went on to the end by itself
    error: str = ""
    ended_first: str = ""  # the column that took fewer steps
    coarse: tuple[int, int] = (0, 0)
    last: Sequence[Any] = ({}, {})  # what the leader and the follower found in the last step


def lockstep(lab: Lab, pair: Pair, plan: Plan, enough: Callable[[StepCompared], bool] = lambda _: False) -> Lockstep:
    """Follow the program to its end, its first steps, the time limit, or a step that is `enough`."""
    most = plan.steps or (None if pair.is_whole else _most_steps(pair))
    with lab.exchange() as folder, lab.together(pair.case, _roles(plan, folder)) as processes:
        steps: list[StepCompared] = []
        coarse, deadline, is_enough = [0, 0], float("inf"), False
        last: list[Mapping[str, Any]] = [{}, {}]
        found: list[Any] = [{}, {}]
        while not any(each.get("done") for each in last) and len(steps) != most and not is_enough:
            if len(steps) >= _FEWEST_STEPS and time.monotonic() > deadline and not plan.steps:
                break
            turn = {"until": len(steps) + 1, "orders": {"lockstep": True}}
            last = [processes.turn(LEADER, turn)]
            last.append({} if "error" in last[0] else processes.turn(FOLLOWER, turn))
            found = [each.get("watched", {}).get("lockstep") or {} for each in last]
            coarse = [max(known, each.get("coarse", 0)) for known, each in zip(coarse, found, strict=True)]
            steps += [found[1]] if found[1] else []
            deadline, is_enough = min(deadline, time.monotonic() + lab.allowance_s(_LIMIT_S)), enough(found[1])
        ended = [bool(each.get("done")) for each in last]
        # Without shared draws they can go on by themselves, and what they print at the end is often the result.
        runs_on = pair.is_whole and not plan.shares_draws and not is_enough and plan.runs_on
        last = [
            each if each.get("done") else processes.turn(role, {} if runs_on else {"stop": True})
            for role, each in zip((LEADER, FOLLOWER), last, strict=True)
        ]
    return Lockstep(
        steps,
        (_lines(pair, last[0]), _lines(pair, last[1])),
        is_whole=all(ended),
        ran_on=runs_on and not all(ended),
        error=next((each["error"] for each in last if "error" in each), ""),
        ended_first="" if ended[0] == ended[1] else plan[ended.index(True)],  # type: ignore[arg-type]
        coarse=(coarse[0], coarse[1]),
        last=found,
    )


def _most_steps(pair: Pair) -> int:
    wanted = int(pair.case.steps) if pair.case.steps.isdigit() else STEPS
    return min(pair.steps, wanted) if any(map(pair.failure, pair.sides)) or pair.steps < wanted else wanted


def _roles(plan: Plan, folder: str) -> dict[str, tuple[str, Task]]:
    def options(role: str) -> Task:
        own = {"folder": folder, "leads": role == LEADER, "shares_draws": plan.shares_draws, "rounding": plan.rounding}
        extra = plan.extra.get(role, {})
        watch = {"lockstep": own | extra.get("watch", {}).get("lockstep", {})}
        return extra | {"watch": extra.get("watch", {}) | watch, "exchange": folder, "keep_printed": True}

    return {LEADER: (plan.leader, options(LEADER)), FOLLOWER: (plan.follower, options(FOLLOWER))}


def _lines(pair: Pair, reply: Mapping[str, Any]) -> list[Line]:
    stamps_s, at_s = [], 0.0
    for step_s in reply.get("steps_s", ()):
        stamps_s.append(at_s := at_s + step_s)
    return printed_lines(pair.case, reply, stamps_s)


def printed_lines(case: Case, reply: Mapping[str, Any], stamps_s: Sequence[float]) -> list[Line]:
    """Return the lines, each with the steps that were done when it was printed."""
    printed = reply.get("printed", ())
    return [Line(text, step_at(stamps_s, at_s) - 1, case.short_name(file), line) for text, at_s, file, line in printed]
