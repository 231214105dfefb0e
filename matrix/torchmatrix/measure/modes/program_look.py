"""Runs a program for the first time in each column, finds its step, and settles how far its rounds go."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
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
_MERE_IMPORTS_S = 0.5  # of a program's own time, which leaves out its libraries'
_AMONG_IMPORTS = 0.02  # of a program's own time: so much may be disturbed by another column's imports


class Survey(NamedTuple):
    seen: dict[str, Seen]
    ended: dict[str, CellEnded]
    plan: StepPlan | None
    has_earlier_phase: bool
    imports_first: bool


def survey(order: LookOrder) -> Survey:
    known = order.timing.steps if order.timing else None
    runs = _FirstRuns(order, known)
    runs.run_all()
    replies, ended = {column: runs.replies[column] for column in order.columns if column in runs.replies}, runs.ended
    boundary = known.boundary if known else _boundary(list(replies.values()))
    seen = {column: _seen(order.case, column, reply, boundary) for column, reply in replies.items()}
    ran = [each for column, each in seen.items() if column not in ended]
    if order.case.step and not boundary:
        missed = CellEnded("failed", f"--step {order.case.step} was not called twice before the script ended")
        ended = dict.fromkeys(seen, missed) | ended
    plan = known if known and known.stop_at else _plan(order.case, boundary, ran)
    return Survey(seen, ended, plan, any(_has_earlier_phase(each) for each in ran), any(map(_begins_with_imports, ran)))


class _FirstRuns:
    """Runs the columns one after the other. None goes further than the first, unless that one has failed."""

    def __init__(self, order: LookOrder, known: StepPlan | None) -> None:
        self._order, self._known, self._rule = order, known, _first_rule(order, known)
        wanted = known.boundary if known else order.case.step and f"{NAMED}:{order.case.step}"
        self._task: Task = order.options | {"do": "script", "unsynchronized": True, "surveys": True, "boundary": wanted}
        self._is_settled = bool(self._rule.boundary)
        self._told: set[str] = set()
        self.replies: dict[str, Mapping[str, Any]] = {}
        self.ended: dict[str, CellEnded] = {}

    def run_all(self) -> None:
        """The baseline runs second, since the user waits to hear of the other column."""
        if self._run_at_once():
            return
        workers, case, columns, *_ = self._order
        columns = [*columns[1::-1], *columns[2:]]
        # In its first run a module may fill a folder that both can really write, as by a download.
        is_plain = not (case.nproc or case.starts_ranks or workers.shares_files)
        for two in (columns[at : at + 2] for at in range(0, len(columns), 2)):
            if is_plain and workers.may_import_at_once(two):
                self._run_in_turn(two)
            for column in (each for each in two if each not in self.replies and each not in self.ended):
                self._run_in_turn([column])

    def _run_at_once(self) -> bool:
        """Run two columns at once, where nothing is measured. That is void if one fails, perhaps through the other."""
        order, workers = self._order, self._order.workers
        if not order.is_brief or len(order.columns) != 2 or workers.keeps_files or not workers.has_room(order.columns):
            return False
        with workers.children(order.columns, self._task | {"stop_rule": self._rule}, order.case) as children:
            children.start(ScriptRan)
            replies = children.at_once({column: ScriptTurn() for column in children.columns}, ScriptRan)
        workers.preload_if_wanted()
        self.replies.update({} if children.ended else replies)
        return not children.ended

    def _run_in_turn(self, columns: Sequence[str]) -> None:
        """Several columns import side by side. One that fails there, or may not wait, is left to run alone."""
        order, workers, is_alone = self._order, self._order.workers, len(columns) == 1
        keeps = workers.keeps_files and order.timing is None and order.columns[0] in columns
        kept: Task = {"keep_files": str(workers.folder.kept_files(order.case.id))} if keeps else {}
        roles = {column: (column, kept if column == order.columns[0] else Task()) for column in columns}
        task: Task = self._task | {"stop_rule": self._rule, "imports_first": not is_alone}
        with workers.children(columns, task, order.case, roles=roles) as children:
            started = children.start(ScriptRan)
            going_on = [c for c in columns if is_alone or (c in started and (c == columns[0] or _may_wait(started[c])))]
            for column in (each for each in columns if each not in going_on):
                children.end(column)
            for column in going_on:
                reply: ScriptRan | None = started.get(column)
                if reply is not None and not reply.get("done"):
                    children.on_first_pass(column, partial(self._tell, column, False))
                    reply = children.ask(column, {"stop_rule": self._rule}, ScriptRan)
                children.end(column)
                self._note(column, reply, children.ended.get(column))
        if kept:
            drop_files_with_secrets(Path(kept["keep_files"]))
        workers.preload_if_wanted()

    def _note(self, column: str, reply: ScriptRan | None, ended: CellEnded | None) -> None:
        self.ended |= {column: ended} if ended else {}
        if not ended or ended.status != "skipped":
            self._tell(column, ended is not None)
        if found := reply or (ended.reply if ended and "passes" in ended.reply else None):
            self.replies[column] = found
            if not self._is_settled:
                self._rule = _later_rule(self._rule, found, self._known.boundary if self._known else _boundary([found]))
                self._is_settled = bool(found.get("stopped"))

    def _tell(self, column: str, fails: bool) -> None:
        if fails or column not in self._told:
            self._order.on_start(column, fails)
        self._told.add(column)


def _may_wait(paused: ScriptRan) -> bool:
    """A module that has done work as it was imported may hold memory that the other column needs."""
    return not paused.get("used_device") and (paused.get("before_turns_s") or math.inf) < _MERE_IMPORTS_S


def _begins_with_imports(seen: Seen) -> bool:
    before_s = seen.reply.get("before_turns_s")
    return before_s is not None and before_s <= _AMONG_IMPORTS * seen.reply["seconds"]


def _first_rule(order: LookOrder, known: StepPlan | None) -> StopRule:
    """Return how far the first column goes. A run that answers no question need only show that the column works."""
    steps, is_watched = order.case.steps, bool(order.options)
    limit_s = {"auto": min(RUNS_WHOLE_S, order.workers.timeout_s / 2), "all": math.inf}.get(steps, _FINDS_STEPS_S)
    rule = StopRule(limit_s=limit_s if order.is_first else math.inf)
    rule = rule._replace(enough=((0, _FINDS_STEPS_S),)) if order.is_brief else rule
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
