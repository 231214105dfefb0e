"""`torchmatrix audit`: a script as written and synchronized, side by side."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.jobs.compare import plan_columns
from torchmatrix.jobs.launch import Done, Plan, carry_out
from torchmatrix.measure.crew import Crew
from torchmatrix.measure.inspection import ask_once
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.scripts import named, script_sample
from torchmatrix.measure.session import Session
from torchmatrix.measure.workers import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Audit, Finding, Region
from torchmatrix.model.records import MAIN, Round
from torchmatrix.privacy import scrubbed
from torchmatrix.protocol import Message
from torchmatrix.stats import audit as checks
from torchmatrix.store.folder import AUDIT

_PASSES = 3


def plan_audit(settings: Settings, progress: Progress) -> Plan:
    plan = plan_columns("audit", settings, progress)
    if not plan.targets.scripts:
        raise InputError(f"{settings.targets[0]} holds cases, which are always synchronized; audit takes a script")
    if len(plan.columns) != 1:
        raise InputError(f"audit runs in one column, not {len(plan.columns)}")
    return plan


def audit(plan: Plan) -> Done:
    (column,) = plan.columns

    def work(session: Session, cases: list[Case]) -> None:
        # In a new interpreter, first calls cost exactly what they cost the user.
        case = replace(cases[0], fresh=True)
        try:
            found = session.with_crew([column], lambda crew: _audit(session, crew, case, column.id))
        except CellEnded as ended:
            session.end_cell(MAIN, case, column, ended)
            return
        if found is not None:
            session.folder.write(AUDIT, scrubbed(found))

    return carry_out(plan, work)


def _audit(session: Session, crew: Crew, case: Case, column: str) -> Audit:
    def run(doing: str, **options: bool) -> Message:
        session.progress.tell(f"Running {case.id} {doing}.")
        return ask_once(crew, column, {"do": "script", **options}, case)

    watched = run("to count its copies", habits=True)
    as_written, synchronized = [], []
    for number in range(1, _PASSES + 1):
        as_written.append(run(f"as written, {number} of {_PASSES}", unsynchronized=True))
        synchronized.append(run(f"synchronized, {number} of {_PASSES}"))
        samples = {column: script_sample(synchronized[-1], case)}
        session.record(Round(stage=MAIN, case=case.id, kind="script", parents=crew.id, samples=samples))
    has_queue = watched["used_device"] or session.device.kind in ("mps", "xpu")
    timers = _timers(case, as_written, synchronized)
    habits = [habit | {"file": _other_file(habit["file"], case)} for habit in watched["habits"]] if has_queue else []
    findings = [
        *(checks.queue_findings(timers) if has_queue else ()),
        *checks.habit_findings(habits),
        *checks.first_call_findings(timers),
    ]
    regions = [checks.region(timed, has_queue) for timed in timers]
    return Audit(
        regions=tuple(regions),
        findings=tuple(findings),
        script=os.path.basename(case.file),
        device=session.device.name if has_queue else "cpu",
        answer=_answer(regions, findings, has_queue),
    )


def _timers(case: Case, as_written: Sequence[Message], synchronized: Sequence[Message]) -> list[checks.Timed]:
    written, synced = ([named(reply["regions"], case) for reply in passes] for passes in (as_written, synchronized))
    return [
        checks.Timed(name, _other_file(first["file"], case), [p[name] for p in written], [p[name] for p in synced])
        for name, first in synced[0].items()
        if all(name in one for one in (*written, *synced))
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
