"""Timing mode for a program: the columns take turns at its steps, or at its timers' readings."""

import math
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.analysis.printed import without_varying
from torchmatrix.measure.modes.base import Inspected, Played, RoundOrder, TimingMode
from torchmatrix.measure.timers import timers
from torchmatrix.measure.workers.children import Children, shuffled
from torchmatrix.measure.workers.generation import Sharing, Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Sample, StepPlan, StepTimes, Timing
from torchmatrix.model.results import STARTUP, STEP, TOTAL
from torchmatrix.portable.messages import Profile, ScriptRan, ScriptTurn, Task
from torchmatrix.portable.names import NAMED, TIMER
from torchmatrix.privacy import drop_files_with_secrets, scrub
from torchmatrix.stats import steps as stepping
from torchmatrix.stats.pace import BURST_S

RUNS_WHOLE_S = 20  # after its first step
_FINDS_STEPS_S = 3  # enough to tell the boundary, where the user has said how many steps to run
_TURN_OF_STEPS_S = 0.05
_FEWEST_STEPS = 5  # in a script that runs whole, for them to be a part
_FIRST_STEPS = 3  # show that a column runs, and warm its caches on disk
_PROFILED_FROM = 12  # past the usual warm-up
_STOPPED_TITLES = {TOTAL: "From the start to the last step seen"}


class Script(TimingMode):
    kind = "script"
    titles: Mapping[str, str] = {TOTAL: "The whole script"}
    runs_program = True

    def timing(self, case: Case, steps: StepPlan | None = None) -> Timing:
        titles = {**self.titles, STEP: "A step", STARTUP: "Up to the first step's end"} if steps else {**self.titles}
        titles |= _STOPPED_TITLES if steps and steps.stop_at else {}
        return Timing(case=case.id, kind=self.kind, titles=titles, steps=steps)

    def inspect(self, workers: Workers, case: Case, column: str, sharing: Sharing, timing: Timing | None) -> Inspected:
        """Also find the program's step, and whether it must be stopped, unless another column has shown that."""
        stopped = Checked(case=case.id, column=column, unreadable="the program was stopped before its end")
        if timing and timing.steps and timing.steps.stop_at:
            run_once(workers, case, column, step_options(replace(timing.steps, stop_at=_FIRST_STEPS)))
            return Inspected(stopped, self.kind, timing.steps)
        limit_s = {"auto": min(RUNS_WHOLE_S, workers.timeout_s / 2), "all": math.inf}.get(case.steps, _FINDS_STEPS_S)
        options: Task = {"survey_s": limit_s, "keep_printed": True, "boundary": case.step and f"{NAMED}:{case.step}"}
        if timing is None and workers.keeps_files:
            options["keep_files"] = str(workers.folder.kept_files(case.id))
        end = run_once(workers, case, column, options | {"unsynchronized": True})
        if "keep_files" in options:
            drop_files_with_secrets(Path(options["keep_files"]))
        whole = replace(stopped, unreadable="", printed=tuple(map(scrub, end["printed"])), drew=end["drew"])
        return Inspected(stopped if end.get("stopped") else whole, self.kind, _plan(case, end))

    def repeat(self, workers: Workers, case: Case, first: Checked) -> Checked:
        """Use a new interpreter, whose hashes and unseeded generators differ too."""
        end = run_once(workers, replace(case, fresh=True), first.column, {"keep_printed": True})
        again = [scrub(line) for line in end["printed"]]
        return replace(first, printed=without_varying(first.printed or (), again), repeatable=True)

    def play(self, order: RoundOrder) -> Played:
        plan = order.timing.steps
        task: Task = {**step_options(plan), "do": "script", "unsynchronized": bool(plan and plan.stop_at)}
        with order.workers.children(order.columns, task, order.case) as children:
            last, turns = _run_to_the_end(children, _TURN_OF_STEPS_S if plan else 4 * BURST_S)
        steps = _step_times(last)
        samples = {
            column: replace(
                script_sample(end, order.case, children.busy_s(column), keeps_timers=_has_true_timers(end, plan)),
                steps=steps.get(column),
                written=() if order.earlier else tuple(map(scrub, end["written"])),
                import_s=end["import_s"],
            )
            for column, end in last.items()
        }
        return Played(samples, children.ended, paired=turns > 1 or len(last) < 2)

    def profile(self, workers: Workers, case: Case, column: str, options: Task, timing: Timing) -> Profile:
        """Profile a program that is stopped early over a few steady steps, as times a step."""
        options = options | step_options(timing.steps)
        if "stop_at" in options:
            options["profile_from"] = max(1, min(options["stop_at"] // 2, _PROFILED_FROM))
            options["stop_at"] = options["profile_from"] + max(options["calls"], _FIRST_STEPS)
        return run_once(workers, case, column, options | {"unsynchronized": "stop_at" in options})

    def may_clash(self, ended: CellEnded) -> bool:
        """Suspect every failure, since two copies of a script may want the same file or port."""
        return ended.status == "failed"


def step_options(plan: StepPlan | None) -> Task:
    options: Task = {"boundary": plan.boundary} if plan else {}
    return options | {"stop_at": plan.stop_at} if plan and plan.stop_at else options


def run_once(workers: Workers, case: Case, column: str, options: Task) -> ScriptRan:
    """Run a script in one column alone. Raises CellEnded."""
    with workers.children([column], {**options, "do": "script"}, case) as children:
        last, _ = _run_to_the_end(children, math.inf)
    children.require_all()
    return last[column]


def script_sample(end: ScriptRan, case: Case, busy_s: float = 0.0, keeps_timers: bool = True) -> Sample:
    return Sample(
        seconds=(end["seconds"],),
        timers=timers(end["regions"], case) if keeps_timers else {},
        memory=end["memory"],
        busy_s=busy_s,
        left_at=tuple(end["left_at"]),
    )


def _has_true_timers(end: ScriptRan, plan: StepPlan | None) -> bool:
    """Return False on a GPU under a program that is stopped early, whose own timers are not synchronized."""
    return not (plan and plan.stop_at and end["used_device"])


def _plan(case: Case, end: ScriptRan) -> StepPlan | None:
    boundary, steps_s = end["steps"]["boundary"], end["steps"]["steps_s"]
    if case.step and not boundary:
        raise CellEnded("failed", f"--step {case.step} was not called twice before the script ended")
    if not boundary:
        return None
    plan = StepPlan(boundary=boundary)
    if case.steps.isdigit():
        return replace(plan, stop_at=int(case.steps))
    if end.get("stopped"):
        return replace(plan, stop_at=stepping.window(steps_s))
    # A timer in a loop is a part already, and a benchmark's loop runs as often as its speed allows.
    is_benchmark = boundary.startswith(TIMER) or any(region["repeated"] for region in end["regions"])
    return plan if case.step or (len(steps_s) >= _FEWEST_STEPS and not is_benchmark) else None


def _step_times(last: Mapping[str, ScriptRan]) -> dict[str, StepTimes]:
    """Return each column's steps. The steady ones are the same steps in all columns."""
    curves = {column: end["steps"]["steps_s"] for column, end in last.items() if end["steps"]["steps_s"]}
    common = min(map(len, curves.values()), default=0)
    warm = max((stepping.warm_up(steps_s[:common]) for steps_s in curves.values()), default=0)
    return {
        column: StepTimes(
            seen=len(steps_s),
            warm_up=warm,
            stopped=last[column].get("stopped", False),
            blocks_s=tuple(stepping.blocks(steps_s[warm:common])),
            curve_s=tuple(float(f"{step_s:.4g}") for step_s in steps_s[: stepping.MOST_KEPT]),
        )
        for column, steps_s in curves.items()
    }


def _run_to_the_end(children: Children, turn_s: float) -> tuple[dict[str, ScriptRan], int]:
    """Return each column's last reply, and how many turns they took."""
    last: dict[str, ScriptRan] = {}
    turns = 0
    children.start(ScriptRan)
    while running := shuffled(column for column in children.columns if column not in last):
        turn: ScriptTurn = {"for_s": turn_s} if len(running) > 1 and not last else {}
        turns += 1
        for column in running:
            reply = children.ask(column, turn, ScriptRan) or {}
            if reply.get("done"):
                last[column] = reply
            if "for_s" in turn:
                turn = {"until": reply["ticks"]} if "ticks" in reply else {}
    return last, turns
