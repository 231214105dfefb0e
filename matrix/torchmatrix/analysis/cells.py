"""Sums up one case, and its cell in each column."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from statistics import median, median_low
from typing import Any

from msgspec.structs import replace

from torchmatrix.analysis import series
from torchmatrix.config.settings import Settings
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Round, Timing
from torchmatrix.model.results import FIRST, TOTAL, CaseInfo, Cell, Cliff, Memory, Part, Queue, Steps
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.thresholds import as_percent
from torchmatrix.portable import names as boundaries
from torchmatrix.stats.cliffs import curve, find_cliff
from torchmatrix.stats.interval import FEWEST_ROUNDS

# A call that returns in less than this share of its synchronized time leaves the device with work to do.
_DEVICE_BOUND = 0.7
# Separate cases are not paired, and a machine's level moves by up to a third between them.
_ADDS_UP = 1.35
_BOUNDARIES = {
    boundaries.OPTIMIZER: "the optimizer's step ({})",
    boundaries.MODULE: "the call of the module {}",
    boundaries.COMPILED: "the call of the compiled function {}",
    boundaries.NAMED: "the call of {}",
    boundaries.LOOP: "a pass of the loop at {}",
    boundaries.GRAPH: "the replay of a CUDA graph ({})",
    boundaries.REQUEST: "a request of the load",
    boundaries.TIMER: "the timer at {}",
}


def cell_of(
    log: RunLog, stages: Sequence[str], case: Case, column: str, has_queue: bool, is_timed: bool, memory: Memory | None
) -> Cell:
    if log.column_failed(column):
        info = log.columns[column]
        return Cell(case=case.id, column=column, status="failed", message=info.message, log=info.log)
    for stage in stages:
        if ended := log.ended.get((stage, case.id, column)):
            details: dict[str, Any] = {"message": ended.message, "traceback": ended.traceback, "log": ended.log}
            if ended.status != "skipped":
                details |= {"file": ended.file or None, "line": ended.line or None, "step": ended.step}
                details["code"] = ended.code
                details["process"] = ended.process
            return Cell(case=case.id, column=column, status=ended.status, memory=memory, **details)
    rounds = [round_ for stage in stages for round_ in log.rounds_of(stage, case.id, column)]
    if rounds:
        return _measured(case, column, rounds, log.checks.get((case.id, column)), has_queue, memory)
    is_wanted = log.finished is None or log.finished.out_of_budget
    if (case.id, column) in log.checks and (case.is_test or not (is_wanted and is_timed)):
        return Cell(case=case.id, column=column, status="ok", notes=case.notes, memory=memory)
    if log.finished is None:
        message = "not measured yet"
    else:
        message = "the budget ended first" if log.finished.out_of_budget else "not needed for the answer"
    return Cell(case=case.id, column=column, status="skipped", message=message, memory=memory)


def case_info(log: RunLog, settings: Settings, case: Case) -> CaseInfo:
    timing = log.timings.get(case.id) or Timing(case=case.id, kind=case.kind)
    rounds = [round_ for stage in log.stages for round_ in log.rounds[stage, case.id]]
    checks = [check for column in log.columns if (check := log.checks.get((case.id, column)))]
    return CaseInfo(
        id=case.id,
        kind=timing.kind,
        target=case.target,
        doc=case.doc,
        source=case.source,
        tags=case.tags,
        host=log.hosts.get(case.id, ""),
        threshold=as_percent(settings.threshold_for(case.id)),
        titles=timing.titles,
        steps=_steps(timing, checks, rounds),
        paired=all(round_.paired for round_ in rounds),
        written=tuple(sorted({name for check in checks for name in check.written})),
    )


def _steps(timing: Timing, checks: Sequence[Checked], rounds: Sequence[Round]) -> Steps | None:
    timed = [sample for round_ in rounds for sample in round_.samples.values() if sample.steps]
    counts = [each.steps for each in timed] or [each.steps for each in checks if each.steps]
    if not timing.steps or not counts:
        return None
    kind, _, name = timing.steps.boundary.partition(":")
    return Steps(
        boundary=_BOUNDARIES[kind].format(name),
        seen=min(counts),
        stopped=any(each.stopped for each in checks),
        warm_up=median_low(each.warm_up for each in timed) if timed else 0,
    )


def _measured(
    case: Case, column: str, rounds: Sequence[Round], check: Checked | None, has_queue: bool, memory: Memory | None
) -> Cell:
    samples = [round_.samples[column] for round_ in rounds]
    rounds_s, first_s = series.levels(rounds, TOTAL, column), series.levels(rounds, FIRST, column)
    returned_s = [sample.returned_s for sample in samples if sample.returned_s is not None]
    totals = series.readings(rounds, TOTAL, column)
    steps = [each.steps_s for each in totals if each.steps_s]
    parts = [_part(name, rounds, column) for name in series.parts(rounds) if name not in (TOTAL, FIRST)]
    cliffs = [_cliff(steps, totals[0].work), *(part.cliff for part in parts if part)]
    cell = Cell(
        case=case.id,
        column=column,
        status="ok",
        seconds=median(rounds_s),
        rounds_s=tuple(rounds_s),
        first_s=median(first_s) if first_s else None,
        returned_s=median(returned_s) if returned_s else None,
        steps_s=tuple(curve(steps)),
        work=totals[0].work,
        cliff=max(filter(None, cliffs), key=lambda cliff: cliff.ratio, default=None),
        parts=tuple(filter(None, parts)),
        memory=memory or (check.memory if check else None),
        notes=case.notes,
        cliff_unknown=len(rounds) < FEWEST_ROUNDS and bool(steps or any(part and part.steps_s for part in parts)),
    )
    return _with_queue_view(cell, check) if has_queue else cell


def with_sum(cell: Cell, case: Case, cells: Mapping[str, Cell]) -> Cell:
    """Note whether the cases named in `sum_of`, with the same parameters, add up to this one."""
    stem = PurePath(case.file).stem
    parameters = case.id.removeprefix(f"{stem}.{case.function}")
    apart = [cells.get(f"{stem}.{function}{parameters}") for function in case.sum_of]
    times_s = [part.seconds for part in apart if part and part.seconds]
    if not cell.seconds or not times_s or len(times_s) < len(apart):
        return cell
    ratio = cell.seconds / sum(times_s)
    answer = "The parts add up" if 1 / _ADDS_UP < ratio < _ADDS_UP else "The parts do not add up"
    note = f"{answer}: together they take {ratio:.2f}x the sum of {' and '.join(case.sum_of)}."
    return replace(cell, notes=(*cell.notes, note))


def _cliff(steps: Sequence[Sequence[float]], work: Sequence[float] = ()) -> Cliff | None:
    return find_cliff(steps, work) if len(steps) >= FEWEST_ROUNDS else None


def _part(name: str, rounds: Sequence[Round], column: str) -> Part | None:
    levels_s = series.levels(rounds, name, column)
    if not levels_s:
        return None
    found = series.readings(rounds, name, column)
    steps = [each.steps_s for each in found if len(each.steps_s) > 1]
    source = next((each.source for each in found if each.source), "")
    return Part(name=name, seconds=median(levels_s), source=source, steps_s=tuple(curve(steps)), cliff=_cliff(steps))


def _with_queue_view(cell: Cell, check: Checked | None) -> Cell:
    if cell.returned_s is not None and cell.seconds:
        cell = replace(cell, bound="device" if cell.returned_s < _DEVICE_BOUND * cell.seconds else "launches")
    if check is None or not check.unsynchronized_s:
        return cell
    # A rise that the synchronized curve shows too is a real cliff.
    rise = None if cell.cliff else find_cliff([check.unsynchronized_s], cell.work)
    fills_at = rise.step if rise and cell.bound == "device" else None
    return replace(cell, queue=Queue(unsynchronized_s=check.unsynchronized_s, fills_at=fills_at))
