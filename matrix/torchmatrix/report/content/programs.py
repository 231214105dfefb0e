"""Words what was seen of a program: its steps, its files, and a change in its user's terms."""

from collections.abc import Iterator, Sequence
from statistics import median

from torchmatrix.model import units
from torchmatrix.model.cases import SERVER
from torchmatrix.model.results import STEP, CaseInfo, Cell, Comparison

_LONG, _MOVES_THE_MEAN = 5, 0.2


def per_hour(comparison: Comparison) -> str:
    """Return what a confirmed change in a step means for a long run."""
    if comparison.part != STEP or comparison.verdict not in ("slower", "faster") or not comparison.ratio:
        return ""
    minutes = 60 * abs(comparison.ratio - 1)
    amount = f"{minutes / 60:.1f} hours" if minutes >= 120 else units.count(max(1, round(minutes)), "minute")
    return f"That is about {amount} {'more' if comparison.ratio > 1 else 'less'} for each hour that it runs now."


def steps_seen(case: CaseInfo) -> str:
    if case.steps is None:
        return ""
    steps = case.steps
    if case.kind == SERVER:
        which = f"The first {steps.seen}" if steps.stopped else f"All {steps.seen}"
        return f"{which} requests were timed, {steps.warm_up} of them as warm-up."
    which = f"The first {steps.seen} steps" if steps.stopped else f"All {steps.seen} steps"
    later = " A cliff may lie later; --steps N looks further." if steps.stopped else ""
    return f"{which} were seen, {steps.warm_up} of them as warm-up. A step ends with {steps.boundary}.{later}"


def long_steps(case: CaseInfo, cell: Cell) -> str:
    """Tell the typical step from the rare long ones, where those move the mean."""
    steps_s = next((part.steps_s for part in cell.parts if part.name == STEP), ())[
        max(1, case.steps.warm_up if case.steps else 0) :
    ]
    typical_s = median(steps_s) if steps_s else 0
    long_s = [each for each in steps_s if each > _LONG * typical_s]
    if sum(long_s) <= _MOVES_THE_MEAN * sum(steps_s):
        return ""
    rare = f"{len(long_s)} of {len(steps_s)} take about {units.seconds(median(long_s))}"
    return f"In {cell.column} a typical step takes {units.seconds(typical_s)}, and {rare}. The verdict is on the mean."


def remarks(case: CaseInfo, cells: Sequence[Cell] = ()) -> Iterator[str]:
    if case.steps and any(cell.seconds for cell in cells):
        yield steps_seen(case)
    yield from filter(None, (long_steps(case, cell) for cell in cells))
    if not case.paired:
        yield "The columns could not take turns, so they ran one after the other, which is noisier."
    if case.written:
        yield f"It wrote to a private copy of {units.listed(case.written)}; the real ones are untouched."
