"""Finds in which ways one column compiles worse than another."""

from typing import Literal, NamedTuple

import msgspec

from torchmatrix.model.answers import Compiles, GraphBreak
from torchmatrix.questions.base import Pair

_STILL_RECOMPILING = 0.8  # of the steps that were seen
_OFTEN = 5
Worse = Literal["graphs", "breaks", "recompiles", "CUDA graphs", "time"]


class Compiled(NamedTuple):
    before: Compiles
    after: Compiles
    slower: float | None = None  # the ratio of their times from empty caches, where a change is proven

    @property
    def new_breaks(self) -> list[GraphBreak]:
        known = {(each.file, each.line) for each in self.before.breaks}
        return [each for each in self.after.breaks if (each.file, each.line) not in known]

    @property
    def gives_up(self) -> bool:
        return self.after.gave_up and not self.before.gave_up

    @property
    def worse(self) -> list[Worse]:
        before, after, slower = self
        # Where both never stop, the counts only tell how many steps each was given.
        is_comparable = not (never_ends(before) and never_ends(after))
        has_more_graphs, has_none = is_comparable and after.graphs > before.graphs, before.graphs and not after.graphs
        skipped = before.skipped_cuda_graphs
        ways: dict[Worse, object] = {
            "graphs": self.gives_up or has_more_graphs or has_none,
            "breaks": self.new_breaks and len(after.breaks) > len(before.breaks),
            "recompiles": is_comparable and recompiles(after) > recompiles(before),
            "CUDA graphs": skipped is not None and (after.skipped_cuda_graphs or 0) > skipped,
            "time": slower and slower > 1,
        }
        return [way for way, holds in ways.items() if holds]

    @property
    def is_better(self) -> bool:
        return bool(Compiled(self.after, self.before, self.slower and 1 / self.slower).worse)


def first_runs(pair: Pair) -> tuple[Compiles, Compiles]:
    stored = (pair.check(side).watched.get("compile") for side in pair.sides)
    before, after = (msgspec.convert(each, Compiles) if each else Compiles(graphs=0) for each in stored)
    return before, after


def only_eager_side(pair: Pair) -> str:
    """Return the column that runs no compiled code, where the other does."""
    eager = [side for side, each in zip(pair.sides, first_runs(pair), strict=True) if each.gave_up or not each.graphs]
    return eager[0] if len(eager) == 1 and "compile" in pair.check(eager[0]).watched else ""


def own_phases_s(found: Compiles) -> dict[str, float]:
    """Return the phases so that none holds another. The stored ones are nested, as Dynamo counts them."""
    names = ("Dynamo and the back end", "the back end", "the backward pass")
    frames_s, back_end_s, backward_s = (found.phases_s.get(name, 0.0) for name in names)
    own = {"Dynamo": frames_s - back_end_s, "the back end": back_end_s, "the backward pass": backward_s}
    return {name: seconds for name, seconds in own.items() if seconds > 0}


def recompiles(found: Compiles) -> int:
    return sum(each.count for each in found.recompiles)


def never_ends(found: Compiles) -> bool:
    return not found.gave_up and recompiles(found) >= _OFTEN and found.last_step >= _STILL_RECOMPILING * found.steps
