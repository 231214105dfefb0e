"""Runs a program for the first time in each column, finds its step, and settles how far its rounds go."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from torchmatrix.measure.modes.base import LookOrder, Seen
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, StepPlan
from torchmatrix.portable.boundaries import common_boundary, kind_of
from torchmatrix.portable.messages import ScriptRan, ScriptTurn, Task
from torchmatrix.portable.names import NAMED, TIMER
from torchmatrix.portable.stopping import StopRule
from torchmatrix.privacy import drop_files_with_secrets, scrub
from torchmatrix.stats import steps as stepping

RUNS_WHOLE_S = 20  # after its first step
_FINDS_STEPS_S = 3  # enough to tell the boundary, where the user has said how many steps to run
_FEWEST_STEPS = 5  # in a script that runs whole, for them to be a part
_FIRST_STEPS = 3  # show that a column runs, and warm its caches on disk
_EARLIER_PHASE_S = 1.0  # so much work at other boundaries before the first step is no mere start-up


class Survey(NamedTuple):
    seen: dict[str, Seen]
    ended: dict[str, CellEnded]
    plan: StepPlan | None
    has_earlier_phase: bool


def survey(order: LookOrder) -> Survey:
    """Run the columns one after the other. None goes further than the first, unless that one has failed."""
    ended: dict[str, CellEnded] = {}
    known = order.timing.steps if order.timing else None
    wanted = known.boundary if known else order.case.step and f"{NAMED}:{order.case.step}"
    rule = _first_rule(order, known)
    is_settled = bool(rule.boundary)
    task: Task = {"do": "script", "unsynchronized": True, "surveys": True, "boundary": wanted}
    replies = _side_by_side(order, task | {"stop_rule": rule})
    for column in () if replies else order.columns:
        own: Task = task | {"stop_rule": rule}
        if order.workers.keeps_files and not replies and order.timing is None:
            own["keep_files"] = str(order.workers.folder.kept_files(order.case.id))
        with order.workers.children([column], order.options | own, order.case) as children:
            children.start(ScriptRan)
            reply = children.each({}, ScriptRan).get(column)
        if "keep_files" in own:
            drop_files_with_secrets(Path(own["keep_files"]))
        ended |= children.ended
        if found := reply or (ended[column].reply if "passes" in ended[column].reply else None):
            replies[column] = found
            if not is_settled:
                rule = _later_rule(rule, found, known.boundary if known else _boundary([found]))
                is_settled = bool(found.get("stopped"))
        order.workers.preload_if_wanted()
    boundary = known.boundary if known else _boundary(list(replies.values()))
    seen = {column: _seen(order.case, column, reply, boundary) for column, reply in replies.items()}
    ran = [each for column, each in seen.items() if column not in ended]
    if order.case.step and not boundary:
        missed = CellEnded("failed", f"--step {order.case.step} was not called twice before the script ended")
        ended = dict.fromkeys(seen, missed) | ended
    plan = known if known and known.stop_at else _plan(order.case, boundary, ran)
    return Survey(seen, ended, plan, any(_has_earlier_phase(each) for each in ran))


def _side_by_side(order: LookOrder, task: Task) -> dict[str, Mapping[str, Any]]:
    """Run two columns at once, where nothing is measured. Return nothing if one fails, perhaps through the other."""
    workers = order.workers
    if not order.is_brief or len(order.columns) != 2 or workers.keeps_files or not workers.has_room(order.columns):
        return {}
    with workers.children(order.columns, order.options | task, order.case) as children:
        children.start(ScriptRan)
        replies = children.at_once({column: ScriptTurn() for column in children.columns}, ScriptRan)
    workers.preload_if_wanted()
    return {} if children.ended else {column: replies[column] for column in order.columns}


def _first_rule(order: LookOrder, known: StepPlan | None) -> StopRule:
    """Return how far the first column goes. A run that answers no question need only show that the column works."""
    steps, is_watched = order.case.steps, bool(order.options)
    limit_s = {"auto": min(RUNS_WHOLE_S, order.workers.timeout_s / 2), "all": math.inf}.get(steps, _FINDS_STEPS_S)
    rule = StopRule(limit_s=limit_s if order.is_first else math.inf)
    rule = rule._replace(enough=0, enough_s=_FINDS_STEPS_S) if order.is_brief else rule
    if steps.isdigit():
        rule = rule._replace(most=int(steps), fewest=int(steps) if is_watched else 0)
    if known and (most := order.steps or (known.stop_at and (known.stop_at if is_watched else _FIRST_STEPS))):
        rule = rule._replace(boundary=known.boundary, most=most)
    return rule


def _later_rule(rule: StopRule, reply: Mapping[str, Any], boundary: str) -> StopRule:
    """Return how far later columns go: as far as one that was stopped, and past the step in which one has failed."""
    steps = reply["passes"][boundary]["count"] if boundary in reply["passes"] else 0
    if "error" not in reply and not reply.get("is_lost"):
        return rule._replace(boundary=boundary, most=steps) if reply.get("stopped") and steps else rule
    if not steps:
        return rule._replace(limit_s=_FINDS_STEPS_S)
    return rule._replace(most=max(rule.most, steps + 2), fewest=max(rule.fewest, steps + 2))


def _boundary(replies: Sequence[Mapping[str, Any]]) -> str:
    goes_on = any(reply.get("stopped") for reply in replies)
    return common_boundary([reply["passes"] for reply in replies], goes_on) if replies else ""


def _seen(case: Case, column: str, reply: Mapping[str, Any], boundary: str) -> Seen:
    passes = reply["passes"].get(boundary, {"stamps_s": [], "count": 0})
    steps_s = _steps_s(passes["stamps_s"])
    compiling = _last_compiling(passes["stamps_s"], reply.get("compiled_s", 0.0))
    steady_s = steps_s[max(compiling, stepping.warm_up(steps_s)) :] if steps_s else []
    checked = Checked(
        case=case.id,
        column=column,
        steps=min(passes["count"], int(case.steps)) if case.steps.isdigit() else passes["count"],
        stopped=reply.get("stopped", False),
        processes=reply.get("processes") or 1,
        seconds=reply.get("seconds"),
        step_s=fmean(steady_s) if steady_s else None,
        longest_s=max(_steps_s([*passes["stamps_s"], reply.get("seconds") or passes.get("last_s", 0.0)])),
        has_compiled=reply.get("has_compiled", False),
        shapes=tuple(map(tuple, reply.get("shapes", ()))),
        is_lost=reply.get("is_lost", False),
        written=tuple(map(scrub, reply.get("written", ()))),
    )
    return Seen(checked, reply, passes["stamps_s"])


def _steps_s(stamps_s: Sequence[float]) -> list[float]:
    return [after - before for before, after in itertools.pairwise([0, *stamps_s])]


def _plan(case: Case, boundary: str, ran: Sequence[Seen]) -> StepPlan | None:
    if not boundary or not ran:
        return None
    compiled = max(_last_compiling(each.stamps_s, each.reply["compiled_s"]) for each in ran)
    if case.steps.isdigit():
        return StepPlan(boundary=boundary, stop_at=int(case.steps), compiles_until=compiled)
    if any(each.checked.stopped for each in ran):
        curves = [_steps_s(each.stamps_s) for each in ran if each.stamps_s]
        stop_at = max(
            (stepping.window(each, compiled, [c for c in curves if c is not each]) for each in curves),
            default=_FIRST_STEPS,
        )
        return StepPlan(boundary=boundary, stop_at=stop_at, compiles_until=compiled)
    # A timer in a loop is a part already, and a benchmark's loop runs as often as its speed allows.
    is_benchmark = kind_of(boundary) == TIMER or any(r["repeated"] for each in ran for r in each.reply["regions"])
    has_steps = max(each.checked.steps for each in ran) >= _FEWEST_STEPS and not is_benchmark
    return StepPlan(boundary=boundary, compiles_until=compiled) if case.step or has_steps else None


def _last_compiling(stamps_s: Sequence[float], compiled_s: float) -> int:
    """Return the last step in which Dynamo compiled, unless it goes on doing so, which is then the steady state."""
    step = bisect.bisect_left(stamps_s, compiled_s) + 1 if compiled_s else 0
    return step if 2 * step <= len(stamps_s) else 0


def _has_earlier_phase(seen: Seen) -> bool:
    earlier = [each for each in seen.reply["passes"].values() if seen.stamps_s and each["last_s"] < seen.stamps_s[0]]
    return any(each["last_s"] - each["stamps_s"][0] > _EARLIER_PHASE_S for each in earlier)
