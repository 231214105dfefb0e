"""Runs two processes of a program step by step, a leader and a follower, and returns what the follower found."""

import itertools
import math
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from torchmatrix.model.cases import Case
from torchmatrix.portable.compared import HEARTBEAT, LED, StepCompared, StepOrder
from torchmatrix.portable.messages import Task
from torchmatrix.questions.base import Lab, Pair, Processes, step_at
from torchmatrix.questions.result.judging import Step
from torchmatrix.questions.result.printed import Line
from torchmatrix.questions.result.sampling import Sampler
from torchmatrix.questions.result.tracks import FOLLOWER as FOLLOWER
from torchmatrix.questions.result.tracks import LEADER as LEADER
from torchmatrix.questions.result.tracks import Tracks
from torchmatrix.questions.result.written import File, Files

STEPS = 100  # of a program that goes on
_FEWEST_STEPS = 3
_LIMIT_S = 10  # after the first step, once every layer has been compared
_TO_THE_END_S = 60  # in its place, for a program whose end can be reached in that time
_PATIENCE_S, _SLOWER = 20, 2  # a process has stalled if it is silent for so long beyond so many times its own pace
_THREADS_TURN = 32  # steps that threads end in any order are compared so many at a time, so that calls find partners
_DISK_SHARE = 0.5  # of what is free
Reply = Mapping[str, Any]


class Plan(NamedTuple):
    leader: str
    follower: str
    shares_draws: bool = False
    disturbs: bool = False  # the follower moves what it takes over by one rounding error
    steps: int | None = None  # exactly so many, however long they take
    runs_on: bool = True  # where the program ends by itself, and the draws are not shared
    extra: Mapping[str, Task] = {}  # further options, by role
    only: Collection[str] | None = None  # the parts to give equal inputs, in place of a sample that rotates
    is_apart: bool = False  # the follower starts when the leader has ended


class Lockstep(NamedTuple):
    plan: Plan
    steps: list[Step]  # the last of a program that ends holds what comes after its last step
    reports: list[tuple[StepCompared, StepCompared]]  # the leader's and the follower's, of each of those
    printed: tuple[list[Line], list[Line]]
    unkept: tuple[tuple[int, int], ...]  # of each: the number of further lines, and their checksum
    written: tuple[Files, Files]
    repeats: dict[str, "Lockstep"]  # by column: two further processes, once `leaving` has needed their spread
    is_whole: bool = False  # both were followed to the program's end
    ran_on: bool = False  # after those steps, each went on to the end by itself
    failure: Reply = MappingProxyType({})
    ended_first: str = ""  # the column that took fewer steps
    numbers: Mapping[str, int] = MappingProxyType({})  # of the processes, by their names
    processes: int = 1  # that called a model, and were compared
    is_uneven: bool = False  # one of them ended in one column, and went on in the other

    @property
    def error(self) -> str:
        return str(self.failure.get("error", ""))

    def most(self, name: str) -> tuple[int, int]:
        """Return the largest figure of this name that the leader has reported, and the follower's."""
        leaders, followers = (max((both[at].get(name, 0) for both in self.reports), default=0) for at in (0, 1))  # type: ignore[type-var]
        return leaders, followers  # type: ignore[return-value]


Enough = Callable[[Sequence[Step], StepCompared], bool]  # gets the steps so far, and the follower's last report


def lockstep(lab: Lab, pair: Pair, plan: Plan, enough: Enough = lambda steps, report: False) -> Lockstep:
    """Follow the program to its end, its first steps, the time limit, or until it is `enough`."""
    with lab.exchange() as folder:
        found = _Following(lab, pair, plan, folder, enough).run()
    if found.failure.get("lacks_memory") and not plan.is_apart and not any(map(pair.failure, pair.sides)):
        lab.tell("Two copies of the program do not fit in memory, so one is compared after the other.")
        return lockstep(lab, pair, plan._replace(is_apart=True), enough)
    return found


class _Following:
    def __init__(self, lab: Lab, pair: Pair, plan: Plan, folder: str, enough: Enough) -> None:
        self._lab, self._pair, self._plan, self._folder, self._enough = lab, pair, plan, folder, enough
        room_bytes = int(_DISK_SHARE * shutil.disk_usage(folder).free / pair.processes)
        self._sampler = Sampler(room_bytes, plan.only, plan.is_apart)
        self._orders: list[StepOrder] = []
        self._tracks = Tracks()
        self._has_ended = {LEADER: [False], FOLLOWER: [False]}  # after each turn
        self._last: dict[str, Reply] = {LEADER: {}, FOLLOWER: {}}
        self._steps: list[Step] = []
        self._is_enough = False
        self._starts_at_once = lab.may_start_at_once(pair.case, [plan.leader, plan.follower])

    def run(self) -> Lockstep:
        Path(self._folder, HEARTBEAT).touch()  # or the two processes would race to make it
        if self._plan.is_apart:
            self._follow([LEADER], self._new_orders())
            self._follow([FOLLOWER], iter(self._orders[: len(self._has_ended[LEADER]) - 1]))
        else:
            self._follow([LEADER, FOLLOWER], self._new_orders())
        ended, last = list(zip(*self._has_ended.values(), strict=False))[-1], self._last.values()
        tracks, numbers = self._tracks, range(1, 1 + self._tracks.steps(FOLLOWER))
        leaders, followers = (_lines(self._pair, each) for each in last)
        return Lockstep(
            self._plan,
            [tracks.step(number) for number in numbers],
            [tracks.reports(number) for number in numbers],
            (leaders, followers),
            tuple(tuple(each.get("unkept", (0, 0))) for each in last),
            (written_files(self._pair, self._last[LEADER]), written_files(self._pair, self._last[FOLLOWER])),
            {},
            is_whole=all(ended),
            ran_on=self._runs_on and not all(ended),
            failure=next((each for each in last if "error" in each), {}),
            ended_first="" if ended[0] == ended[1] else self._plan[ended.index(True)],  # type: ignore[arg-type]
            numbers=tracks.numbers(),
            processes=max(1, tracks.compared),
            is_uneven=tracks.uneven,
        )

    @property
    def _runs_on(self) -> bool:
        """Without shared draws they can go on by themselves, and what they print at the end is often the result."""
        plan = self._plan
        return self._pair.is_whole and plan.runs_on and not (plan.shares_draws or self._is_enough)

    def _new_orders(self) -> Iterator[StepOrder]:
        pair, sampler, began = self._pair, self._sampler, math.inf
        wanted = int(pair.case.steps) if pair.case.steps.isdigit() else STEPS
        # A program that would go on is followed beyond its first run only to reach every layer.
        most: float = self._plan.steps or (min(pair.steps, wanted) if any(map(pair.failure, pair.sides)) else wanted)
        usual, most = (math.inf, math.inf) if pair.is_whole and not self._plan.steps else (min(pair.steps, most), most)
        while (done := len(self._orders)) < most and sampler.has_room:
            is_late = done >= usual or (done >= _FEWEST_STEPS and self._is_out_of_time(done, time.monotonic() - began))
            has_all = not pair.is_whole or pair.processes < 2 or self._tracks.compared >= pair.processes
            if is_late and has_all and sampler.is_done and not self._plan.steps:
                return
            left = min(pair.steps if pair.is_whole else math.inf, most) - done
            self._orders.append(sampler.order(done + 1, max(1, left)))
            yield self._orders[-1]
            began = min(began, time.monotonic())

    def _is_out_of_time(self, done: int, spent_s: float) -> bool:
        """A busy machine must not decide whether a short program's last steps are compared."""
        whole_s = spent_s * self._pair.steps / done if self._pair.is_whole else math.inf
        return spent_s > self._lab.allowance_s(_LIMIT_S) and whole_s > self._lab.allowance_s(_TO_THE_END_S)

    def _follow(self, roles: Sequence[str], orders: Iterator[StepOrder]) -> None:
        with self._lab.together(self._pair.case, {role: self._role(role) for role in roles}) as processes:
            for order in orders:
                self._take_step(processes, roles, order)
                if self._is_enough or any(self._last[role].get("done") for role in roles):
                    break
            for role in roles:
                if self._last[role] and not self._last[role].get("done"):
                    processes.send(role, {} if self._runs_on else {"stop": True})
                    self._last[role] = processes.reply(role, self._stall(role, is_to_the_end=True))
                    self._tracks.note(role, self._last[role], only_pooled=True)

    def _take_step(self, processes: Processes, roles: Sequence[str], order: StepOrder) -> None:
        """The first step has the program's start-up, which the two go through side by side if they may."""
        tracks, is_first = self._tracks, order["step"] == 1 and self._starts_at_once
        for role in roles if is_first else ():
            processes.send(role, self._turn(role, order))
        for role in roles:
            if not self._take_turn(processes, role, order, is_sent=is_first):
                return
            Path(self._folder, LED).touch()
        number = max(1, tracks.latest[roles[-1]])
        (leaders, followers), step = tracks.reports(number), tracks.step(number)
        if LEADER in roles:
            self._sampler.note(leaders.get("needs_bytes", {}), leaders.get("written_bytes", 0), step)
        if FOLLOWER in roles:
            self._steps += map(tracks.step, range(len(self._steps) + 1, number))
            self._steps[number - 1 : number] = [step]
            # One loss scaler has then skipped an update that the other has made.
            has_parted = step.is_sampled and step.overflows != followers.get("overflows", False)
            self._is_enough = self._enough(self._steps[:number], followers) or has_parted

    def _take_turn(self, processes: Processes, role: str, order: StepOrder, is_sent: bool) -> bool:
        """Return whether a role has taken its step. The follower goes on until each process has caught up."""
        tracks, has_stalled, is_again = self._tracks, self._stall(role), False
        while True:
            if is_again or not is_sent:
                processes.send(role, self._turn(role, order, is_again))
            reply = self._last[role] = processes.reply(role, has_stalled)
            has_arrived, is_done = tracks.note(role, reply), bool(reply.get("done"))
            if "error" in reply and not has_arrived:
                return False
            is_behind = not self._plan.is_apart and (tracks.lags or self._last[LEADER].get("done"))
            if role == LEADER or is_done or not (has_arrived and is_behind and "arrivals" in reply):
                self._has_ended[role].append(is_done)
                return True
            is_again = True

    def _turn(self, role: str, order: StepOrder, is_again: bool = False) -> dict[str, Any]:
        tracks, holds = self._tracks, not self._plan.is_apart
        turn = {"until": order["step"], "fewest_in_threads": _THREADS_TURN, "orders": {"lockstep": order}}
        # Where one process lags, all of a role's may be held, or wait for one that is.
        may_idle = is_again or (holds and order["step"] > 1 and tracks.lags == (role == LEADER))
        return turn | {"each": tracks.orders(role, self._orders[: order["step"]], holds), "may_idle": may_idle}

    def _stall(self, role: str, is_to_the_end: bool = False) -> Callable[[], bool]:
        """Return a function that tells whether a process has been silent for much longer than in its first run."""
        checks, began = [self._pair.check(side) for side in self._pair.sides], time.time()
        pace_s = max((check.seconds if is_to_the_end else check.longest_s or check.seconds) or 0.0 for check in checks)

        def has_stalled() -> bool:
            beaten = max(began, Path(self._folder, HEARTBEAT).stat().st_mtime)
            return time.time() - beaten > _PATIENCE_S + _SLOWER * pace_s

        return has_stalled

    def _role(self, role: str) -> tuple[str, Task]:
        plan, extra = self._plan, self._plan.extra.get(role, {})
        own = {"folder": self._folder, "leads": role == LEADER, "shares_draws": plan.shares_draws}
        watch = {"lockstep": own | {"disturbs": plan.disturbs} | extra.get("watch", {}).get("lockstep", {})}
        shared = [os.path.realpath(os.path.expanduser(each)) for each in self._pair.settings.really_written]
        watch["written"] = {"shared": shared}
        options: Task = {"watch": extra.get("watch", {}) | watch, "exchange": self._folder, "keep_printed": True}
        options["imports_first"] = not self._starts_at_once
        return plan.leader if role == LEADER else plan.follower, extra | options


def _lines(pair: Pair, reply: Reply) -> list[Line]:
    return printed_lines(pair.case, reply, list(itertools.accumulate(reply.get("steps_s", ()))))


def written_files(pair: Pair, reply: Reply) -> Files:
    stamps_s, short_name = list(itertools.accumulate(reply.get("steps_s", ()))), pair.case.short_name
    return {
        path: File(
            each,
            step_at(stamps_s, each.get("at_s", math.inf)) - 1,
            short_name(each.get("file", "")),
            each.get("line", 0),
        )
        for path, each in (reply.get("watched", {}).get("written") or {}).items()
    }


def printed_lines(case: Case, reply: Reply, stamps_s: Sequence[float]) -> list[Line]:
    """Return the lines, each with the steps that were done when it was printed."""
    printed = reply.get("printed", ())
    return [
        Line(text, step_at(stamps_s, at_s) - 1, case.short_name(file), *more) for text, at_s, file, *more in printed
    ]
