"""`torchmatrix audit`: a script as written and synchronized, side by side."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.analysis import audit as checks
from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, has_program, plan_columns
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.base import LookOrder
from torchmatrix.measure.modes.script import Script, run_once, step_options
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.timers import named
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Audit, Finding, Region
from torchmatrix.model.records import MAIN, Round
from torchmatrix.model.results import IMPORT
from torchmatrix.portable.messages import ScriptRan, Task
from torchmatrix.privacy import scrubbed
from torchmatrix.store.folder import AUDIT

_PASSES = 3


def plan_audit(settings: Settings, progress: Progress) -> Plan:
    plan = plan_columns("audit", settings, progress)
    if not has_program(plan.targets):
        raise InputError("audit takes a script, a notebook or -m MODULE; cases are always synchronized")
    if len(plan.columns) != 1:
        raise InputError(f"audit runs in one column, not {len(plan.columns)}")
    return plan


def audit(plan: Plan) -> Done:
    (column,) = plan.columns

    def work(run: OpenRun, cases: list[Case]) -> None:
        # In a new interpreter, first calls cost exactly what they cost the user.
        case = replace(cases[0], fresh=True)
        try:
            found = run.pool.with_workers(
                [column], lambda workers: _audit(workers, run.log, plan.progress, case, column.id)
            )
        except CellEnded as ended:
            run.log.end_cell(MAIN, case, column, ended)
            return
        if found is not None:
            run.folder.write(AUDIT, scrubbed(found))

    return carry_out(plan, work)


def _audit(workers: Workers, log: OpenLog, progress: Progress, case: Case, column: str) -> Audit:
    progress.tell(f"Running {case.id} to find its steps.")
    _, ended, timing = Script().look(LookOrder(workers, case, [column]))
    if timing is None:
        raise ended[column]
    plan = timing.steps
    stop = step_options(plan) if plan and plan.stop_at else {}
    if plan and stop:
        log.notice(f"{case.id} was stopped after {plan.stop_at} steps; --steps N or all looks further.")

    def run(doing: str, options: Task) -> ScriptRan:
        progress.tell(f"Running {case.id} {doing}.")
        return run_once(workers, case, column, options | stop)

    watched = run("to count its copies", {"watch_transfers": True})
    as_written, synchronized = [], []
    for number in range(1, _PASSES + 1):
        as_written.append(run(f"as written, {number} of {_PASSES}", {"unsynchronized": True}))
        synchronized.append(run(f"synchronized, {number} of {_PASSES}", {}))
        samples = {column: Script().sample(synchronized[-1], case, {})}
        samples[column].parts.pop(IMPORT)
        log.record(Round(stage=MAIN, case=case.id, kind=case.kind, parents=workers.id, samples=samples))
    has_queue = watched["used_device"] or workers.device.kind in ("mps", "xpu")
    timers = _timers(case, as_written, synchronized)
    transfers = [each | {"file": _other_file(each["file"], case)} for each in watched["transfers"]]
    findings = [
        *(checks.queue_findings(timers) if has_queue else ()),
        *checks.transfer_findings(transfers if has_queue else ()),
        *checks.first_call_findings(timers),
    ]
    regions = [checks.region(timed, has_queue) for timed in timers]
    return Audit(
        regions=tuple(regions),
        findings=tuple(findings),
        script=os.path.basename(case.file),
        device=workers.device.name if has_queue else "cpu",
        answer=_answer(regions, findings, has_queue),
    )


def _timers(case: Case, as_written: Sequence[ScriptRan], synchronized: Sequence[ScriptRan]) -> list[checks.Timed]:
    written, synced = ([named(reply["regions"], case) for reply in passes] for passes in (as_written, synchronized))
    return [
        checks.Timed(name, _other_file(first["file"], case), [p[name] for p in written], [p[name] for p in synced])
        for name, first in synced[0].items()
        if not first["label"] and all(name in one for one in (*written, *synced))
    ]


def _other_file(file: str, case: Case) -> str:
    return "" if file == case.file else os.path.relpath(file, os.path.dirname(case.file))


def _answer(regions: Sequence[Region], findings: Sequence[Finding], has_queue: bool) -> str:
    misleading = sum(region.misleading for region in regions)
    if not regions:
        verdict = "The script has no timers of its own."
    elif misleading:
        verdict = f"{misleading} of {len(regions)} timers mislead{'s' if misleading == 1 else ''}."
    elif has_queue:
        verdict = "Its timers agree with the synchronized ones."
    else:
        verdict = "The script ran on the CPU, where there is no queue to mislead its timers."
    return f"{verdict} {findings[0].message if findings else 'A clean bill: nothing to fix.'}"
