"""Plays the rounds that a sweep wants, one for each generation of parents."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from torchmatrix.analysis.sweep.suspects import Wanted
from torchmatrix.measure.batches import BatchPlayer, Turn
from torchmatrix.measure.forecast import Want
from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.scheduler import Generation
from torchmatrix.model.records import Swept

_DOING = {
    "screen": "screening",
    "confirm": "confirming",
    "alone": "confirming alone",
    "later": "looking for the fix of",
    "whole": "adding up",
}
_UNKNOWN_S = 0.05  # a round that has never been played


class SweepWork:
    """What `ask` wants of a group of columns. `order` has each case's place in the table."""

    def __init__(
        self,
        log: OpenLog,
        group: Collection[str],
        ask: Callable[[], Iterable[Wanted]],
        order: Mapping[str, int],
        apart: bool,
    ) -> None:
        self._log, self._group, self._ask, self._order, self._apart = log, group, ask, order, apart

    def wants(self) -> list[Want]:
        """Return the wanted rounds. The screen and the sums are never put off, since a part of them is no use."""
        alive = {name for name in self._group if not self._log.column_failed(name)}
        rounds = [each for each in self._ask() if alive >= set(each.pair)]
        whole = [each for each in rounds if each.stage in ("screen", "whole")]
        batches = [*([whole] if whole else []), *([each] for each in rounds if each.stage not in ("screen", "whole"))]
        return [
            Want(
                batch,
                list({column: None for each in batch for column in each.pair}),
                sum(each.to_come * self._cost_s(each) for each in batch),
                max(each.to_come for each in batch),
            )
            for batch in batches
        ]

    def times_imports(self, wants: Sequence[Want]) -> bool:
        return False

    def play(self, generation: Generation) -> None:
        """Play one round of each in company. A round alone only rules out other cases, and needs no new parents."""

        def record(round_: Swept) -> None:
            self._log.record(round_)
            generation.report(f"{_DOING[round_.stage]} {round_.case}")

        def wanted(alone: bool) -> list[Turn]:
            rounds = (each for want in generation.chosen() for each in want.what)
            return self._turns(each for each in rounds if (each.stage == "alone") == alone and workers.has(each.pair))

        workers = generation.workers
        player = BatchPlayer(workers, self._apart, record)
        player.play(wanted(alone=False))
        while turns := wanted(alone=True):
            for turn in turns:
                player.play([turn])

    def _turns(self, rounds: Iterable[Wanted]) -> list[Turn]:
        found: dict[tuple[int, str], dict[tuple[str, str], Wanted]] = defaultdict(dict)
        for each in rounds:
            same = found[self._order[each.case.id], each.stage]
            if each.pair not in same or each.check:  # two suspicions of one case may want the same round
                same[each.pair] = each
        return [list(found[key].values()) for key in sorted(found)]

    def _cost_s(self, wanted: Wanted) -> float:
        stages = (self._log.swept.get((stage, wanted.case.id, *wanted.pair)) for stage in (wanted.stage, "screen"))
        return next((rounds[-1].wall_s for rounds in stages if rounds), _UNKNOWN_S)
