"""Sums up one case in one column."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from statistics import median

from msgspec.structs import replace

from torchmatrix.analysis import series
from torchmatrix.model.cases import Case
from torchmatrix.model.records import Checked, Round
from torchmatrix.model.results import FIRST, TOTAL, Cell, Cliff, Part, Queue
from torchmatrix.stats.cliffs import curve, find_cliff
from torchmatrix.stats.interval import FEWEST_ROUNDS

# A call that returns in less than this share of its synchronized time leaves the device with work to do.
_DEVICE_BOUND = 0.7
# Separate cases are not paired, and a machine's level moves by up to a third between them.
_ADDS_UP = 1.35


def measured_cell(case: Case, column: str, rounds: Sequence[Round], check: Checked | None, has_queue: bool) -> Cell:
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
        memory=check.memory if check else None,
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
