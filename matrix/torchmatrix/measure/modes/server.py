"""Timing mode for a server: each column runs under the user's load, and they take turns at its requests."""

import os
import statistics
from collections.abc import Mapping
from typing import Any, cast

from torchmatrix.measure.modes.base import Looked, LookOrder, Played, ProfileOrder, RoundOrder, Seen, TimingMode
from torchmatrix.measure.modes.program_look import RUNS_WHOLE_S
from torchmatrix.measure.modes.script import run_to_the_end
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import SERVER, Case
from torchmatrix.model.records import Checked, Readings, Sample, StepPlan, Timing
from torchmatrix.model.results import FIRST, P50, P99, STARTUP, TOTAL
from torchmatrix.portable.messages import Profile, Task
from torchmatrix.portable.names import REQUEST
from torchmatrix.portable.served import OTHER_PROTOCOL, LoadOrder, Served

_TURN_S = 0.05
_SHARE_TO_LISTEN = 0.8  # of --timeout, so that the worker can still say what is wrong
_WARM_UP_SHARE, _LONGEST_WARM_UP = 0.05, 20  # of the requests. Each worker's first ones are slow
_FEWEST_FOR_P99 = 100
_TITLES = {TOTAL: "The whole load", STARTUP: "Until it listens"}
_OF_REQUESTS = {P50: "The median request (p50)", P99: "A slow request (p99)", FIRST: "The first request"}


class Server(TimingMode):
    name = kind = SERVER
    runs_program = True

    def look(self, order: LookOrder) -> Looked:
        """Run the columns one after the other. Where the first one's load is stopped, the others go as far."""
        workers, case, known = order.workers, order.case, order.timing.steps if order.timing else None
        most = order.steps or (known.stop_at if known else None) or (int(case.steps) if case.steps.isdigit() else None)
        seen: dict[str, Seen] = {}
        ended: dict[str, CellEnded] = {}
        for column in order.columns:
            limit = LoadOrder(most=most) if most else LoadOrder()
            if not most and case.steps == "auto" and order.is_first and not (known or seen.keys() - ended.keys()):
                limit["limit_s"] = min(RUNS_WHOLE_S, workers.timeout_s / 2)
            task = _task(workers, case, order.options, limit)
            with workers.children([column], task, case) as children:
                children.start(Served)
                reply = children.each({}, Served).get(column)
            ended |= children.ended
            if "stamps_s" in (found := cast(Served, reply or ended[column].reply)):
                seen[column] = _seen(case, column, found)
                most = most or (found["ticks"] if found["stopped"] else None)
            workers.preload_if_wanted()
        ran = [cast(Served, each.reply) for column, each in seen.items() if column not in ended]
        return Looked(seen, ended, _timing(case, ran, most) if ran else None)

    def play(self, order: RoundOrder) -> Played:
        """Where requests cannot be told apart there are no turns, and one column runs after the other."""
        plan, played = order.timing.steps, Played({}, {})
        task = _task(order.workers, order.case, {}, {"most": plan.stop_at} if plan and plan.stop_at else {})
        for columns in [order.columns] if plan else [[each] for each in order.columns]:
            with order.workers.children(columns, task, order.case) as children:
                children.start(Served)
                last, _ = run_to_the_end(children, _TURN_S, {})
            played.ended.update(children.ended)
            played.samples.update({c: _sample(cast(Served, end), children.busy_s(c)) for c, end in last.items()})
        return played._replace(paired=bool(plan) or len(order.columns) < 2)

    def profile(self, order: ProfileOrder) -> dict[str, Profile]:
        raise CellEnded("skipped", "a server is not profiled")

    def may_clash(self, ended: CellEnded) -> bool:
        """Suspect every failure, since a load may give up while it waits for its turn."""
        return ended.status == "failed"


def _task(workers: Workers, case: Case, options: Task, limit: LoadOrder) -> Task:
    own = LoadOrder(command=case.load, variables=dict(os.environ), listen_s=_SHARE_TO_LISTEN * workers.timeout_s)
    return options | {"do": "serve", "load": options.get("load", {}) | own | limit}


def _seen(case: Case, column: str, reply: Served) -> Seen:
    watched: Mapping[str, Any] = reply["watched"]
    checked = Checked(
        case=case.id,
        column=column,
        steps=reply["ticks"],
        stopped=reply["stopped"],
        seconds=reply.get("seconds"),
        has_compiled=bool(watched.get("compiling")),
    )
    return Seen(checked, reply, reply["stamps_s"])


def _timing(case: Case, ran: list[Served], most: int | None) -> Timing:
    whole = {"case": case.id, "kind": SERVER, "mode": SERVER}
    if not all(each["ticks"] and set(each["unread"]) <= {OTHER_PROTOCOL} for each in ran):
        titles = _TITLES | {TOTAL: "The whole load, whose requests cannot be told apart"}
        return Timing(**whole, titles=titles, beside=())  # type: ignore[arg-type]
    titles = _TITLES | _OF_REQUESTS
    if min(each["ticks"] for each in ran) < _FEWEST_FOR_P99:
        titles[P99] = f"The slowest request (p99, of under {_FEWEST_FOR_P99})"
    plan = StepPlan(boundary=f"{REQUEST}:", stop_at=most)
    return Timing(**whole, titles=titles, main=P50, beside=(P99,), steps=plan)  # type: ignore[arg-type]


def _sample(end: Served, busy_s: float) -> Sample:
    """A request that follows a pause finds the caches filled by another column, and does not count."""
    every_s, after_pause = end["latencies_s"], set(end["after_pause"])
    warm_up = min(len(every_s) - 1, _LONGEST_WARM_UP, 1 + int(_WARM_UP_SHARE * len(every_s))) if every_s else 0
    steady_s = [each for at, each in enumerate(every_s) if at >= warm_up and at not in after_pause] or every_s[warm_up:]
    parts = {TOTAL: Readings(seconds=(end["seconds"],), is_sum=True), STARTUP: Readings(seconds=(end["startup_s"],))}
    if every_s:
        slow_s = sorted(steady_s)[-1 - len(steady_s) // _FEWEST_FOR_P99]
        figures = {P50: statistics.median(steady_s), P99: slow_s, FIRST: every_s[0]}
        parts |= {name: Readings(seconds=(seconds,)) for name, seconds in figures.items()}
    return Sample(parts=parts, busy_s=busy_s, steps=len(every_s), warm_up=warm_up)
