"""Splits pairs into groups whose columns fit on the disk and in memory together."""

from collections.abc import Callable, Collection, Iterator, Sequence

from torchmatrix.analysis.assessment import Pair


def groups(pairs: Sequence[Pair], fit: Callable[[Collection[str]], bool]) -> Iterator[tuple[set[str], float]]:
    """Yield each group, and its share of the pairs that were still waiting. `fit` is asked as late as possible."""
    waiting = list(pairs)
    while waiting:
        group = set(waiting[0][:2])
        for pair in waiting[1:]:
            if group >= set(pair[:2]):
                continue
            if not fit(group | set(pair[:2])):
                break
            group |= set(pair[:2])
        rest = [pair for pair in waiting if not group >= set(pair[:2])]
        yield group, 1 - len(rest) / len(waiting)
        # Neighbours that did not fit beside the baseline are not worth installing one of them again.
        waiting = [pair for pair in rest if pair.against != "previous" or pair.column not in group]
