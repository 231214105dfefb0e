"""Timing modes for a program: the columns take turns at its steps, or at its timers' readings."""

import itertools
import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from torchmatrix.analysis import series
from torchmatrix.measure.modes.base import Looked, LookOrder, Played, ProfileOrder, RoundOrder, TimingMode
from torchmatrix.measure.modes.callables import profiling_options
from torchmatrix.measure.modes.program_look import survey
from torchmatrix.measure.timers import timers
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Readings, Sample, StepPlan, Timing
from torchmatrix.model.results import IMPORT, STARTUP, STEP, TOTAL
from torchmatrix.portable.messages import Profile, ScriptRan, ScriptTurn, Task
from torchmatrix.portable.stopping import StopRule
from torchmatrix.stats import steps as stepping
from torchmatrix.stats.pace import BURST_S

_TURN_OF_STEPS_S = 0.01  # a shared machine changes its speed within 50 ms
_PROFILED_FROM = 12  # past the usual warm-up
_STEP_TITLES = {STEP: "A step", STARTUP: "Up to the first step's end"}


class Script(TimingMode):
    """A program that is run to its end."""

    name = kind = "script"
    runs_program = times_imports = True

    def look(self, order: LookOrder) -> Looked:
        seen, ended, plan, has_earlier_phase, imports_first = survey(order)
        titles = {TOTAL: "The whole script", **(_STEP_TITLES if plan else {})}
        timing = Timing(case=order.case.id, kind=self.kind, mode=Script.name, titles=titles, steps=plan)
        timing = replace(timing, imports_first=imports_first)
        if plan and plan.stop_at:
            titles, beside = {**titles, TOTAL: "From the start to the last step seen"}, (TOTAL,) * has_earlier_phase
            timing = replace(timing, mode=Steps.name, titles=titles, main=STEP, beside=beside)
        return Looked(seen, ended, timing if seen.keys() - ended.keys() else None)

    def opening(self, workers: Workers, columns: Sequence[str], timing: Timing) -> Task:
        task: Task = {"do": "script", "unsynchronized": self.is_cut_short, "times_cuda_start_apart": True}
        task["imports_first"] = timing.imports_first and workers.may_import_at_once(columns)
        return step_options(timing.steps) | task

    def play(self, order: RoundOrder) -> Played:
        plan, task = order.timing.steps, self.opening(order.workers, order.columns, order.timing)
        with order.workers.children(order.columns, task, order.case) as children:
            children.start(ScriptRan)
            last, turns = self._run(children, order)
        steps, warm_up = _step_parts(last, plan.compiles_until if plan else 0)
        samples = {
            column: self.sample(end, order.case, steps.get(column, {}), warm_up, children.busy_s(column))
            for column, end in last.items()
        }
        return Played(samples, children.ended, paired=turns > 1 or plan is not None or len(last) < 2)

    def profile(self, order: ProfileOrder) -> dict[str, Profile]:
        plan = order.timing.steps
        roles = {c: (c, profiling_options(order, c, order.calls if self.is_cut_short else 1)) for c in order.columns}
        task: Task = {"do": "script", "by_steps": True, "unsynchronized": self.is_cut_short}
        task["boundary"] = plan.boundary if plan else ""
        with order.workers.children(order.columns, task, order.case, roles=roles) as children:
            children.start(ScriptRan)
            last = self._profiled(children, order)
        children.require_all()
        return {column: end["watched"]["profile"] for column, end in last.items()}

    def may_clash(self, ended: CellEnded) -> bool:
        """Suspect every failure, since two copies of a script may want the same file or port."""
        return ended.status == "failed"

    def sample(
        self, end: ScriptRan, case: Case, steps: dict[str, Readings], warm_up: int = 0, busy_s: float = 0.0
    ) -> Sample:
        # A program that is cut short is not synchronized at its own timers, which on a GPU then mean nothing.
        own = {} if self.is_cut_short and end["used_device"] else timers(end["regions"], case)
        whole = {TOTAL: Readings(seconds=(end["seconds"],), is_sum=True)}
        # Columns that started side by side have slowed each other's start.
        disturbed = {name: Readings(seconds=()) for name in (STARTUP, TOTAL) if end.get("overlapped")}
        endings = [
            *(f"left at line {line}" for line in end["left_at"]),
            *(f"started {e}" for e in end["failed_helpers"]),
        ]
        return Sample(
            parts={**whole, **steps, **own, IMPORT: Readings(seconds=(end["import_s"],)), **disturbed},
            busy_s=busy_s,
            steps=len(end["steps_s"]),
            warm_up=warm_up,
            endings=tuple(endings),
        )

    def _run(self, children: Children, order: RoundOrder) -> tuple[dict[str, ScriptRan], int]:
        return run_to_the_end(children, _TURN_OF_STEPS_S if order.timing.steps else 4 * BURST_S, {})

    def _profiled(self, children: Children, order: ProfileOrder) -> dict[str, ScriptRan]:
        return children.each({"orders": {"profile": True}}, ScriptRan)


class Steps(Script):
    """A program that would run too long, and is compared by its first steps."""

    name = "steps"
    times_imports, is_cut_short = False, True

    def _run(self, children: Children, order: RoundOrder) -> tuple[dict[str, ScriptRan], int]:
        """Start the columns side by side once each has a `startup`, unless they would take each other's cores."""
        has_startup = all(series.readings(order.earlier, STARTUP, column) for column in order.columns)
        if not has_startup or order.timing.beside or not order.workers.has_room(order.columns):
            return super()._run(children, order)
        first = children.at_once({column: {"until": 1} for column in children.columns}, ScriptRan)
        last, turns = run_to_the_end(children, _TURN_OF_STEPS_S, {c: e for c, e in first.items() if e.get("done")})
        return {column: end | {"overlapped": True} for column, end in last.items()}, turns

    def _profiled(self, children: Children, order: ProfileOrder) -> dict[str, ScriptRan]:
        assert order.timing.steps and order.timing.steps.stop_at
        first = max(1, min(order.timing.steps.stop_at // 2, _PROFILED_FROM))
        last: dict[str, ScriptRan] = {}
        profiled = (
            ScriptTurn(until=first + at * order.calls, orders={"profile": True}) for at in order.numbered_turns()
        )
        for turn in itertools.chain([ScriptTurn(until=first)], profiled, [ScriptTurn(stop=True)]):
            running = [column for column in children.columns if column not in last]
            replies = children.each(turn, ScriptRan, running) if running else {}
            last |= {column: reply for column, reply in replies.items() if reply.get("done")}
        return last


def step_options(plan: StepPlan | None) -> Task:
    options: Task = {"boundary": plan.boundary} if plan else {}
    if plan and plan.stop_at:
        options |= {"stop_rule": StopRule(plan.boundary, plan.stop_at), "by_steps": True}
    return options


def run_once(workers: Workers, case: Case, column: str, options: Task) -> ScriptRan:
    """Run a script in one column alone. Raises CellEnded."""
    with workers.children([column], {**options, "do": "script"}, case) as children:
        children.start(ScriptRan)
        last, _ = run_to_the_end(children, math.inf, {})
    children.require_all()
    return last[column]


def _step_parts(last: Mapping[str, ScriptRan], compiles_until: int) -> tuple[dict[str, dict[str, Readings]], int]:
    """Return each column's steps and start-up, and the warm-up. The steady steps are the same in all columns."""
    curves = {column: end["steps_s"] for column, end in last.items() if end["steps_s"]}
    common = min(map(len, curves.values()), default=0)
    warm = max((stepping.warm_up(steps_s[:common]) for steps_s in curves.values()), default=0)
    warm = max(warm, min(compiles_until, common - 1))
    parts = {
        column: {
            STEP: Readings(
                seconds=tuple(stepping.blocks(steps_s[warm:common])),
                steps_s=tuple(float(f"{step_s:.4g}") for step_s in steps_s[: stepping.MOST_KEPT]),
                adds_up=True,
            ),
            STARTUP: Readings(seconds=(steps_s[0],)),
        }
        for column, steps_s in curves.items()
    }
    return parts, warm


def run_to_the_end(children: Children, turn_s: float, last: dict[str, ScriptRan]) -> tuple[dict[str, ScriptRan], int]:
    """Return each column's last reply, and how many turns they took. `last` has those that have ended already."""
    turns = 0
    while running := children.in_order(column for column in children.columns if column not in last):
        turn: ScriptTurn = {"for_s": turn_s} if len(running) > 1 and not last else {}
        turns += 1
        for column in running:
            reply = children.ask(column, turn, ScriptRan) or {}
            if reply.get("done"):
                last[column] = reply
            if "for_s" in turn:
                turn = {"until": reply["ticks"]} if "ticks" in reply and not reply.get("done") else {}
    return last, turns
