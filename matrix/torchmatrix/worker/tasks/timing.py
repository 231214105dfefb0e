"""Times bursts and steps, with the device synchronized before both readings of the clock."""

from __future__ import annotations

from functools import partial
from itertools import repeat
from time import perf_counter
from typing import Any, Callable, Iterator

from torchmatrix.portable.messages import BurstTurn, Finished, StepsTaken, StepsTurn, Task, Timed
from torchmatrix.portable.names import MAX_STEPS
from torchmatrix.worker.callables import laziness
from torchmatrix.worker.callables.bench import Bench, Step
from torchmatrix.worker.process.errors import Misuse
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks import loading

_LONGEST_RESETTING_S = 0.02  # a burst ends early, since a reset may take a thousand times as long as its call


def perform(link: Link, task: Task) -> Finished | StepsTaken:
    return loading.with_case(task, partial(_time, link, task))


def _time(link: Link, task: Task, bench: Bench, made: Any) -> Finished | StepsTaken:
    if not loading.is_sequence(made):
        return _serve_bursts(link, bench, made)
    return _serve_steps(link, bench, loading.steps(made), task)


def burst(bench: Bench, call: Callable[[], Any], loops: int, waits: bool = True) -> tuple[float, float]:
    """Time some calls, and return the seconds a call: until the device had finished, and until the call returned."""
    if bench.reset and loops > 1:
        deadline_s, times = perf_counter() + _LONGEST_RESETTING_S, [burst(bench, call, 1)]
        while len(times) < loops and perf_counter() < deadline_s:
            times.append(burst(bench, call, 1))
        done_s, returned_s = zip(*times)
        return sum(done_s) / len(times), sum(returned_s) / len(times)
    if bench.reset:
        bench.reset()
    calls, synchronize = repeat(None, loops), bench.synchronize if waits else int
    synchronize()
    began = perf_counter()
    for _ in calls:
        call()
    returned = perf_counter()
    synchronize()
    return (perf_counter() - began) / loops, (returned - began) / loops


def _phased(bench: Bench, call: Callable[[], Any], loops: int) -> Timed:
    phases_s: dict[str, float] = {}
    bench.phases_s = phases_s
    seconds, _ = burst(bench, call, loops)
    bench.phases_s = None
    return {"seconds": seconds, "phases_s": {name: total_s / loops for name, total_s in phases_s.items()}}


def _serve_bursts(link: Link, bench: Bench, call: Callable[[], Any]) -> Finished:
    bench.synchronize()
    turn: BurstTurn = link.hand_over({"is_sequence": False})
    while "finish" not in turn:
        if turn.get("lead_in"):  # another process has just had the caches
            burst(bench, call, turn["lead_in"])
        if turn.get("phased"):
            turn = link.hand_over(_phased(bench, call, turn["loops"]))
        else:
            seconds, returned_s = burst(bench, call, turn["loops"])
            turn = link.hand_over({"seconds": seconds, "returned_s": returned_s, "has_phases": bench.has_phases})
    laziness.require_repeatable(bench, call)
    return {}


def _serve_steps(link: Link, bench: Bench, steps: Iterator[Step], task: Task) -> StepsTaken:
    """Take as many steps as each turn asks for. No step is warmed or repeated."""
    step: Step | None = next(steps)
    bench.synchronize()
    turn: StepsTurn = link.hand_over({"is_sequence": True})
    index = 0
    while True:
        taken: list[Timed] = []
        for _ in range(turn["steps"]):
            assert step is not None
            if task.get("phased"):
                taken.append(_phased(bench, step.call, 1))
            else:
                seconds, returned_s = burst(bench, step.call, 1, waits=not task.get("unsynchronized"))
                taken.append({"seconds": seconds, "returned_s": returned_s, "work": step.work})
            index += 1
            if index > MAX_STEPS:
                raise Misuse(f"the sequence has more than {MAX_STEPS} steps")
            step = next(steps, None)
            if step is None:
                bench.synchronize()
                return {"steps": taken, "done": True, "has_phases": bench.has_phases}
        bench.synchronize()  # the next step's set-up must not run on into another column's turn
        turn = link.hand_over({"steps": taken})
