"""Words what was seen of a program: its steps, its files, and a change in its user's terms."""

from collections.abc import Iterator

from torchmatrix.model import units
from torchmatrix.model.results import STEP, CaseInfo, Comparison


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
    which = f"The first {steps.seen} steps" if steps.stopped else f"All {steps.seen} steps"
    later = " A cliff may lie later; --steps N looks further." if steps.stopped else ""
    return f"{which} were seen, {steps.warm_up} of them as warm-up. A step ends with {steps.boundary}.{later}"


def remarks(case: CaseInfo) -> Iterator[str]:
    if case.steps:
        yield steps_seen(case)
    if not case.paired:
        yield "The columns could not take turns, so they ran one after the other, which is noisier."
    if case.written:
        yield f"It wrote to a private copy of {units.listed(case.written)}; the real ones are untouched."
