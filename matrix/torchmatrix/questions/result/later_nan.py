"""Finds a NaN that only the first runs printed, since they go further than the comparison of tensors."""

from collections.abc import Iterable

from torchmatrix.model.answers import Divergence
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.lockstep import printed_lines
from torchmatrix.questions.result.printed import Line, Printed, newly_not_finite

# First runs are not seeded. A program that diverges in every other run agrees this often once in 128 times.
_REPEATS = 3


def later_nan(pair: Pair) -> Divergence | None:
    found = _in_first_runs(pair)
    if found is None or (line := found.new) is None:
        return None
    return Divergence(
        kind="nan",
        phase="output",
        detail=found.sentence,
        step=line.step,
        file=line.file or None,
        line=line.line or None,
    )


def is_chance(lab: Lab, pair: Pair) -> bool:
    """Return whether further runs fail to show it again, in the same column alone."""

    def printed(side: str) -> list[Line]:
        watched = lab.watch(pair.case, side, {"keep_printed": True}, None if pair.is_whole else pair.steps)
        return printed_lines(pair.case, watched.reply, watched.stamps_s)

    def column_has_it(found: Printed | None) -> bool | None:
        return found.new.is_not_finite if found and found.new else None

    first = column_has_it(_in_first_runs(pair))
    return any(column_has_it(_newly(pair, *map(printed, pair.sides))) != first for _ in range(_REPEATS))


def _in_first_runs(pair: Pair) -> Printed | None:
    return _newly(pair, *([Line(*each) for each in pair.check(side).watched.get("result", ())] for side in pair.sides))


def _newly(pair: Pair, *sides: Iterable[Line]) -> Printed | None:
    return newly_not_finite(*([each for each in side if pair.is_whole or each.step < pair.steps] for side in sides))
