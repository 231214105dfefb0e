"""Finds a NaN that only the first runs printed, since they go further than the comparison of tensors."""

from collections.abc import Iterable
from typing import NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.result.lockstep import printed_lines
from torchmatrix.questions.result.observed import Limit
from torchmatrix.questions.result.printed import Line, Printed, newly_not_finite

# First runs are not seeded. A program that diverges in every other run agrees this often once in 128 times.
_REPEATS = 3


class Repeated(NamedTuple):
    """What further runs showed. With neither, the NaN follows the column."""

    is_in_both: bool = False
    doubts: tuple[Limit, ...] = ()


def later_nan(pair: Pair) -> Divergence | None:
    found = _in_first_runs(pair)
    return found and found.divergence()


def repeated(lab: Lab, pair: Pair) -> Repeated:
    """Run both columns again. Only a NaN in the other column too shows that it is the program's own."""
    first = _in_first_runs(pair)
    assert first and first.new
    odd, clean = pair.sides[::-1] if first.new.is_not_finite else pair.sides

    def prints_it(side: str) -> bool:
        watched = lab.watch(pair.case, side, {"keep_printed": True}, None if pair.is_whole else pair.steps)
        lines = printed_lines(pair.case, watched.reply, watched.stamps_s)
        found = _newly(pair, _first_lines(pair, clean), lines)
        return bool(found and found.new and found.new.is_not_finite)

    count = 1
    for _ in range(_REPEATS):
        if prints_it(clean):
            return Repeated(is_in_both=True)
        count += prints_it(odd)
    if count > _REPEATS:
        return Repeated()
    return Repeated(doubts=(Limit("nan in some runs", (odd, clean), count, 1 + _REPEATS),))


def _first_lines(pair: Pair, side: str) -> list[Line]:
    return [Line(*each) for each in pair.check(side).watched.get("result", ())]


def _in_first_runs(pair: Pair) -> Printed | None:
    return _newly(pair, *(_first_lines(pair, side) for side in pair.sides))


def _newly(pair: Pair, *sides: Iterable[Line]) -> Printed | None:
    return newly_not_finite(*([each for each in side if pair.is_whole or each.step < pair.steps] for side in sides))
