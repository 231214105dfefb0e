"""Shares out the next rounds among a generation and its spares, whose processes can then set up side by side."""

from collections import Counter
from collections.abc import Sequence

from torchmatrix.measure.pending import OpenCase
from torchmatrix.measure.rounds import Booking, RoundPlayer
from torchmatrix.measure.workers.children import shuffled
from torchmatrix.measure.workers.generation import Workers


class Bookings:
    """`cases` are those that are open when the generation begins. Where it `times_imports`, a later one has to."""

    def __init__(self, player: RoundPlayer, workers: Workers, cases: Sequence[OpenCase], times_imports: bool) -> None:
        self._player, self._generations = player, (workers, *workers.spares)
        self._batch = {each.case.id: each.batch for each in cases}
        self._left = {
            each.case.id: max(each.batch, each.ahead - (times_imports and each.needs_imports)) for each in cases
        }
        self._booked: Counter[tuple[str, str]] = Counter()
        self.most = sum(min(self._left[name], batch * len(self._generations)) for name, batch in self._batch.items())

    def next_pass(self, cases: Sequence[OpenCase]) -> list[list[Booking]]:
        """Return rounds of each case, in groups that set up together: first those that run alone, then the sharers."""
        cases = [each for each in cases if self._left.get(each.case.id) and self._free(each, self._generations)]
        sharers = [each for each in cases if self._player.may_share(each)]
        sharers = sharers if len(sharers) > 1 else []
        shared = {each.case.id for each in sharers}
        alone = [each for each in cases if each.case.id not in shared]
        return [*self._grouped(alone, False), *self._grouped(shuffled(sharers), True)]

    def _grouped(self, cases: Sequence[OpenCase], shares_process: bool) -> list[list[Booking]]:
        groups: list[list[Booking]] = []
        idle: Sequence[Workers] = ()  # in the last group
        for each in cases:
            name, free = each.case.id, self._free(each, self._generations)
            may_prepare = self._player.may_prepare(Booking(free[0], each, shares_process))
            # A first round tells what the others will cost, and whether they are needed.
            count = min(self._left[name], each.ahead, len(free)) if may_prepare and each.seconds is not None else 1
            if not may_prepare or len(self._free(each, idle)) < count:
                groups.append([])
                idle = self._generations
            chosen = self._free(each, idle)[:count]
            groups[-1] += [Booking(workers, each, shares_process) for workers in chosen]
            idle = [workers for workers in idle if workers not in chosen and may_prepare]
            self._booked.update((name, workers.id) for workers in chosen)
            self._left[name] -= count
        return groups

    def _free(self, case: OpenCase, among: Sequence[Workers]) -> list[Workers]:
        """Return the generations that may play another round of a case, those that have played the fewest first."""
        name = case.case.id
        most = 1 if case.needs_new_parents else self._batch[name]
        free = (each for each in among if self._booked[name, each.id] < most and each.has(case.columns))
        return sorted(free, key=lambda each: self._booked[name, each.id])
